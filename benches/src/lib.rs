//! What `situ-compare` makes of a run: ratios, verdicts, and the manual's table and chart.

mod chart;
mod contest;
mod page;
mod targets;

pub use contest::{BARE, Contest};
pub use page::Page;
pub use targets::verdicts;
