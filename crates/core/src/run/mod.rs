//! Issues planned kernels, waits for them, and decides when to do so unasked.

mod backlog;
mod cue;
mod evaluate;
mod loan;
mod runner;
mod transfer;
mod upload;
mod verdict;
mod wait;

pub(crate) use backlog::{Backlog, sort_by_age};
pub(crate) use cue::{
    Action, Cue, Log, MADE, Slot, allow_read, cue, note_escape, note_made, note_outside_data,
};
pub(crate) use evaluate::{Progress, Purpose, evaluate};
pub use loan::Loan;
pub(crate) use transfer::land;
pub(crate) use verdict::{acquit, judge};
pub(crate) use wait::issue;
pub use wait::{Outstanding, Waiting};
