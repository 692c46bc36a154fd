//! What the user has asked for: nodes, their views, and their history for gradients.

mod arrival;
mod call;
mod engine;
mod formula;
mod lookahead;
mod node;
mod remap;
mod tape;
mod value;
mod variable;

pub(crate) use arrival::{Journey, Outbound, Transfer};
pub(crate) use call::{Call, Callee, Sibling};
pub use engine::Engine;
pub(crate) use engine::Scheduler;
pub(crate) use formula::{Formula, LARGE, recompute_inputs, unrolled};
pub(crate) use lookahead::summed_lookup;
pub(crate) use node::{Causes, Node, Op, Recipe, SHRINKAGE, State, Stored, out_of_order};
pub use node::{Elementwise, Verdict};
pub(crate) use tape::Recording;
pub use tape::{CustomRecord, Input, Origin, Record, Recorded, Tape};
pub use tape::{is_recording, next_tape_id, with_recording};
pub use value::Value;
pub(crate) use value::covers;
