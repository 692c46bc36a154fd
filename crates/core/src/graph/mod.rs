//! What the user has asked for: nodes, their views, and their history for gradients.

mod arrival;
mod custom;
mod engine;
mod formula;
mod node;
mod remap;
mod tape;
mod value;
mod variable;

pub(crate) use arrival::{Journey, Outbound, Transfer};
pub use engine::Engine;
pub(crate) use engine::Scheduler;
pub(crate) use formula::{Formula, LARGE, recompute_inputs, unrolled};
pub(crate) use node::{Call, Causes, Node, Op, Recipe, SHRINKAGE, State, Stored, out_of_order};
pub use node::{Elementwise, Verdict};
pub(crate) use tape::Recording;
pub use tape::{CustomRecord, Input, Origin, Record, Recorded, Tape};
pub use tape::{is_recording, next_tape_id, with_recording};
pub use value::Value;
pub(crate) use value::covers;
