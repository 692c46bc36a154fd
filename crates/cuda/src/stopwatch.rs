//! Times launches for a profile, by a marker on either side.

use std::sync::Mutex;

use situ_core::{Result, Timer, lock};

use crate::marker::{Kind, Marker};
use crate::stream::Turn;

/// A timed stretch of the stream.
pub struct Lap {
    timer: Timer,
    start: Marker,
    end: Marker,
}

/// The start of the latest lap, and its time in nanoseconds. The driver gives only differences,
/// in an f32, so a fixed origin would blur the times of a long run.
#[derive(Default)]
pub struct Stopwatch(Mutex<Option<(Marker, u64)>>);

impl Turn<'_> {
    /// Runs `work`. With a timer, the time that the card takes for it is recorded there.
    pub fn timed<T>(
        &mut self,
        timer: Option<&Timer>,
        work: impl FnOnce(&Turn) -> Result<T>,
    ) -> Result<T> {
        let Some(timer) = timer else { return work(self) };
        let mark = || self.markers.record(self.cuda, self.stream, Kind::Timing);
        let (start, value, end) = (mark()?, work(self)?, mark()?);
        lock(&self.batch.laps).push(Lap { timer: timer.clone(), start, end });
        Ok(value)
    }
}

impl Stopwatch {
    /// Gives finished laps to their timers. They are there when it returns, on whichever thread.
    pub fn read(&self, laps: &Mutex<Vec<Lap>>) {
        let mut latest = lock(&self.0);
        for Lap { timer, start, end } in lock(laps).drain(..) {
            let at = latest.as_ref().map_or(0, |(marker, at)| at + marker.nanoseconds_to(&start));
            timer.record(at, at + start.nanoseconds_to(&end));
            *latest = Some((start, at));
        }
    }
}
