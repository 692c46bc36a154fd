//! Warm-up, samples, and their median and spread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

/// A sample is as many runs as last this long, so that the wait at its end hardly counts.
const SAMPLE_SECONDS: f64 = 0.005;

/// With this many samples and seconds behind it, a slow contestant sits out the other rounds.
const ENOUGH: (usize, f64) = (3, 1.5);

/// Time for the last contestant's threads to stop spinning.
const PAUSE: Duration = Duration::from_millis(15);

/// Does some work so many times, waits for the last, and returns the seconds that all took.
pub type Timer<'a> = Box<dyn FnMut(usize) -> Result<f64> + 'a>;

/// How long a workload is timed.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many turns each contestant has.
    pub rounds: usize,
    /// About how long a turn lasts.
    pub turn_seconds: f64,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace { rounds: 5, turn_seconds: 0.05 }
    }
}

/// The seconds of one run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The median.
    pub median: f64,
    /// The first quartile.
    pub low: f64,
    /// The third quartile.
    pub high: f64,
    /// How many samples there were.
    pub samples: usize,
}

impl Timing {
    /// The quartiles of one sample or more.
    pub fn of(mut samples: Vec<f64>) -> Timing {
        samples.sort_by(f64::total_cmp);
        let quantile = |fraction: f64| {
            let at = fraction * (samples.len() - 1) as f64;
            let (below, above) = (samples[at.floor() as usize], samples[at.ceil() as usize]);
            below + (above - below) * at.fract()
        };
        let (low, median, high) = (quantile(0.25), quantile(0.5), quantile(0.75));
        Timing { median, low, high, samples: samples.len() }
    }

    /// Half the distance between the quartiles, as a fraction of the median.
    pub fn spread(&self) -> f64 {
        (self.high - self.low) / 2.0 / self.median
    }
}

/// How long `work` takes.
pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Turns a panic into an error, so that one broken workload does not end a run.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}

struct Contestant<'a> {
    timer: Timer<'a>,
    /// The runs in a sample, or 0 before the warm-up.
    runs: usize,
    samples: Vec<f64>,
    spent: f64,
}

impl Contestant<'_> {
    /// Finds how many runs make a sample, and returns the seconds of that many.
    fn warm_up(&mut self) -> Result<f64> {
        self.runs = 1;
        loop {
            let took = (self.timer)(self.runs)?;
            if took >= SAMPLE_SECONDS || self.runs >= 1 << 16 {
                return Ok(took);
            }
            self.runs =
                (self.runs as f64 * (1.25 * SAMPLE_SECONDS / took).min(8.0)).ceil() as usize;
        }
    }

    fn take_turn(&mut self, length: f64) -> Result<()> {
        let end = self.spent + length;
        if self.runs == 0 {
            // A run as long as a turn was warmed up by its check, and is too dear to throw away.
            let took = self.warm_up()?;
            if took >= length {
                self.note(took);
            }
        }
        while self.spent < end {
            let start = Instant::now();
            let took = (self.timer)(self.runs)?;
            self.note(took);
            // A device's own clock leaves out the host's work.
            self.spent += (start.elapsed().as_secs_f64() - took).max(0.0);
        }
        Ok(())
    }

    fn note(&mut self, took: f64) {
        self.samples.push(took / self.runs as f64);
        self.spent += took.max(SAMPLE_SECONDS / 2.0);
    }
}

/// Times the contestants in turns, so that a change in the machine's load hits them all.
/// One that fails drops out.
pub fn race(timers: Vec<Result<Timer>>, pace: Pace) -> Vec<Result<Timing>> {
    let enter = |timer| Contestant { timer, runs: 0, samples: Vec::new(), spent: 0.0 };
    let mut field: Vec<_> = timers.into_iter().map(|timer| timer.map(enter)).collect();
    let has_rivals = field.len() > 1;
    for _ in 0..pace.rounds {
        for place in &mut field {
            let Ok(contestant) = place else { continue };
            let budget = ENOUGH.1 * pace.rounds as f64 / Pace::default().rounds as f64;
            if contestant.samples.len() >= ENOUGH.0 && contestant.spent >= budget {
                continue;
            }
            if has_rivals {
                std::thread::sleep(PAUSE);
            }
            if let Err(error) = contained(|| contestant.take_turn(pace.turn_seconds)) {
                *place = Err(error);
            }
        }
    }
    field.into_iter().map(|place| place.map(|contestant| Timing::of(contestant.samples))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_wait_is_spread_over_many_runs_and_a_failure_spares_the_others() {
        let quick: Timer = Box::new(|runs| Ok(50e-6 + 10e-6 * runs as f64));
        let mut times = [2.0, 9.0, 1.0].into_iter();
        let slow: Timer = Box::new(|_| Ok(times.next().expect("three samples are enough")));
        let broken: Timer = Box::new(|_| panic!("a broken workload"));
        let results = race(vec![Ok(quick), Ok(broken), Ok(slow)], Pace::default());
        let [Ok(quick), Err(_), Ok(slow)] = &results[..] else { panic!("{results:?}") };
        assert!((quick.median / 10e-6 - 1.0).abs() < 0.01 && quick.samples > 20, "{quick:?}");
        assert_eq!(*slow, Timing { median: 2.0, low: 1.5, high: 5.5, samples: 3 });
    }
}
