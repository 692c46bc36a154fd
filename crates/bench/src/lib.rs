//! The benchmark that `situ bench` and `cargo bench` share: its workloads, how they are timed, and
//! the results.
//!
//! This crate is internal and changes without notice. The JSON of [`Results`] does not.

#![forbid(unsafe_code)]

mod baseline;
mod engine;
mod page;
mod results;
pub mod start;
mod table;
mod timing;
mod workloads;

pub use baseline::{Change, Verdict};
pub use engine::{Engine, Situ, Suite};
pub use page::Text;
pub use results::{Findings, Hardware, Pass, Results, Row, Work};
pub use table::{Table, duration, figure, share, spread};
pub use timing::{Pace, Timer, Timing, race, seconds};
pub use workloads::peaks::is_ceiling;
pub use workloads::{Input, Output, Size, TENFOLD, Workload};

/// As many threads as Situ's CPU back end uses.
pub fn cpu_threads() -> usize {
    let chosen = std::env::var("SITU_CPU_THREADS").ok().and_then(|text| text.parse().ok());
    let all = || std::thread::available_parallelism().map_or(1, usize::from);
    chosen.filter(|&count| count > 0).unwrap_or_else(all)
}
