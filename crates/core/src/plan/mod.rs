//! From a part of the graph to the kernels that compute it.

mod cache;
mod fusion;
mod lower;
mod outline;
mod snapshot;

pub(crate) use cache::Blueprints;
pub(crate) use fusion::{Members, partition};
pub(crate) use lower::Blueprint;
pub(crate) use outline::{Edge, Entry, EntryId, Outline, Role};
pub(crate) use snapshot::Snapshot;
