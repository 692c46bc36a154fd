//! What a back end is, its events and its memory. It knows nothing of graphs.

mod backend;
mod blocking;
mod clock;
mod event;
#[cfg(not(target_family = "wasm"))]
pub mod exit;
mod memory;
mod stats;
mod timing;

pub use backend::{Backend, Capabilities, Download, HostData, Pinned, Prepared, Scratch};
pub use blocking::{block_on, now_or_never};
pub use clock::{Clock, ShaderInfo, Timer, now};
pub use event::Event;
pub(crate) use event::Witness;
pub(crate) use memory::{Pool, Storage};
pub use stats::{Counter, Counters, Stats};
pub(crate) use timing::Observers;
pub use timing::{Observer, Work};
