//! A finished profile, as numbers, as a table and as a trace.

use std::fmt::{self, Write};
use std::time::Duration;

use situ_core::Clock;

use super::Log;
use super::summary::Summary;

/// The kernels that a device ran during [`Device::profile`](crate::Device::profile).
/// It displays as a table.
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::ones([64, 64], "cpu")?;
/// let (_, profile) = x.device().profile(|| x.matmul(&x))?;
/// assert!(profile.kernel_time() <= profile.wall_time());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    clock: Clock,
    wall: Duration,
    rows: Vec<ProfileRow>,
}

/// The launches of one kernel with the same shapes.
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::ones([64, 64], "cpu")?;
/// let (_, profile) = x.device().profile(|| x.matmul(&x))?;
/// let row = &profile.rows()[0];
/// assert_eq!((row.name(), row.calls(), row.flops()), ("matmul", 1, 2 * 64 * 64 * 64));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ProfileRow {
    summary: Summary,
    variant: String,
    /// For each launch, the start and the end of each span, in nanoseconds from the first of all.
    launches: Vec<Vec<[u64; 2]>>,
    time: Duration,
}

/// Lays a clock's spans out one after another, from zero.
#[derive(Default)]
struct Timeline {
    /// The last span, by the clock.
    last: Option<[u64; 2]>,
    reached: u64,
}

impl Timeline {
    fn add(&mut self, [start, end]: [u64; 2]) -> [u64; 2] {
        // A kernel may start as the last is ending, but no time should count twice. One that
        // starts before the last did means that the GPU's clock was reset.
        let last_end = self.last.filter(|last| last[0] <= start).map_or(start, |last| last[1]);
        self.last = Some([start, end.max(last_end)]);
        let placed = self.reached.saturating_add(start.saturating_sub(last_end));
        self.reached = placed.saturating_add(end.saturating_sub(start.max(last_end)));
        [placed, self.reached]
    }
}

impl Profile {
    pub(super) fn new(device: String, clock: Clock, wall: u64, log: Log) -> Profile {
        let mut launches = vec![Vec::new(); log.summaries.len()];
        let mut timeline = Timeline::default();
        for (row, timer) in log.launches {
            let spans: Vec<_> = timer.spans().into_iter().map(|span| timeline.add(span)).collect();
            launches[row].extend((!spans.is_empty()).then_some(spans));
        }
        let mut rows = Vec::new();
        for (summary, number) in log.summaries {
            let launches = std::mem::take(&mut launches[number]);
            let time = launches.iter().flatten().map(|[start, end]| end - start).sum();
            let (variant, time) = (summary.variant(), Duration::from_nanos(time));
            rows.extend((!launches.is_empty()).then_some(ProfileRow {
                summary,
                variant,
                launches,
                time,
            }));
        }
        rows.sort_unstable_by_key(|row| (std::cmp::Reverse(row.time), row.launches[0][0][0]));
        Profile { device, clock, wall: Duration::from_nanos(wall), rows }
    }

    /// The rows, with the most time first.
    pub fn rows(&self) -> &[ProfileRow] {
        &self.rows
    }

    /// Where the kernels' times came from.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The time of all the kernels together.
    pub fn kernel_time(&self) -> Duration {
        self.rows.iter().map(ProfileRow::time).sum()
    }

    /// The time from the start of the work until the device was done, by the host's clock.
    /// Beyond the kernels it holds compiling, transfers, and the device's waits for the host.
    pub fn wall_time(&self) -> Duration {
        self.wall
    }

    /// A trace in Chrome's JSON format, which <https://ui.perfetto.dev> opens.
    pub fn trace_json(&self) -> String {
        let track = quoted(&format!("{}, by {}", self.device, clock_name(self.clock)));
        let mut json = format!(
            r#"{{"displayTimeUnit":"ns","traceEvents":[
{{"ph":"M","pid":1,"tid":1,"name":"thread_name","args":{{"name":{track}}}}}"#
        );
        for row in &self.rows {
            let Summary { name, shapes, variants, bytes, flops } = &row.summary;
            let (name, shapes) = (quoted(name), quoted(shapes));
            for spans in &row.launches {
                for (dispatch, [start, end]) in spans.iter().enumerate() {
                    let is_own = spans.len() == variants.len();
                    let variant = quoted(if is_own { &variants[dispatch] } else { &row.variant });
                    let [ts, dur] =
                        [*start, end - start].map(|x| format!("{}.{:03}", x / 1000, x % 1000));
                    // A reader that truncates to nanoseconds must not find neighbours overlapping.
                    let ts = ts + "1";
                    _ = write!(
                        json,
                        r#",
{{"ph":"X","pid":1,"tid":1,"name":{name},"ts":{ts},"dur":{dur},"args":{{"shapes":{shapes},"variant":{variant},"kernel_bytes":{bytes},"kernel_flops":{flops}}}}}"#
                    );
                }
            }
        }
        json + "\n]}\n"
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Profile { device, clock, wall, rows } = self;
        let [total, wall] = [self.kernel_time(), *wall].map(|time| time.as_secs_f64() * 1e3);
        let (calls, clock) = (rows.iter().map(ProfileRow::calls).sum::<u64>(), clock_name(*clock));
        let plural = if calls == 1 { "" } else { "s" };
        write!(f, "{device}: {calls} kernel{plural} took {total:.3} of {wall:.3} ms, by {clock}")?;
        if !rows.is_empty() {
            f.write_str("\n        ms      %  calls    us each     GB/s   GFLOP/s  kernel")?;
        }
        for row in rows {
            let (time, calls) = (row.time.as_secs_f64() * 1e3, row.calls());
            let (share, each) = (100.0 * time / total.max(1e-9), 1e3 * time / calls as f64);
            write!(f, "\n{time:10.3} {share:6.1} {calls:6} {each:10.1}")?;
            for (rate, width) in [(row.gb_per_second(), 9), (row.gflop_per_second(), 10)] {
                match rate > 0.0 {
                    true => write!(f, "{rate:width$.1}")?,
                    false => write!(f, "{:>width$}", "-")?,
                }
            }
            write!(f, "  {}: {}", printable(row.name()), row.shapes())?;
            if !row.variant.is_empty() {
                write!(f, "  ({})", row.variant)?;
            }
        }
        Ok(())
    }
}

impl ProfileRow {
    /// A [`Kernel`](crate::Kernel)'s name, or else the op with the steps that were fused before and
    /// after it, such as `matmul | add gelu`. This text and the next two are for people.
    pub fn name(&self) -> &str {
        &self.summary.name
    }

    /// What it reads and writes, as the kernel sees them.
    pub fn shapes(&self) -> &str {
        &self.summary.shapes
    }

    /// The shaders and tile sizes that were chosen. It is empty on the CPU.
    pub fn variant(&self) -> &str {
        &self.variant
    }

    /// How often it ran.
    pub fn calls(&self) -> u64 {
        self.launches.len() as u64
    }

    /// The time of all its calls.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The bytes of all its calls, where each element that a call reads or writes counts once.
    pub fn bytes(&self) -> u64 {
        self.summary.bytes.saturating_mul(self.calls())
    }

    /// The operations of all its calls. A multiply-add is two, and a function such as `exp` one.
    pub fn flops(&self) -> u64 {
        self.summary.flops.saturating_mul(self.calls())
    }

    /// [`bytes`](ProfileRow::bytes) over time, or 0 if the clock was too coarse to see any.
    pub fn gb_per_second(&self) -> f64 {
        self.per_nanosecond(self.bytes())
    }

    /// [`flops`](ProfileRow::flops) over time, or 0 if the clock was too coarse to see any.
    pub fn gflop_per_second(&self) -> f64 {
        self.per_nanosecond(self.flops())
    }

    fn per_nanosecond(&self, count: u64) -> f64 {
        if self.time.is_zero() { 0.0 } else { count as f64 / self.time.as_nanos() as f64 }
    }
}

fn clock_name(clock: Clock) -> &'static str {
    match clock {
        Clock::Timestamps => "GPU timestamps",
        Clock::Events => "CUDA events",
        _ => "the host's clock",
    }
}

/// `name` with nothing in it that a terminal would obey.
pub(super) fn printable(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_keep_their_gaps_and_survive_overlaps_and_a_reset_of_the_clock() {
        let mut timeline = Timeline::default();
        let read = [[100, 110], [115, 130], [120, 140], [125, 135], [3, 10], [12, 4], [20, 21]];
        let laid_out = [[0, 10], [15, 30], [30, 40], [40, 40], [40, 47], [49, 49], [59, 60]];
        assert_eq!(read.map(|span| timeline.add(span)), laid_out);
    }
}
