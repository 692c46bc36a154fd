//! The inside of `situ bench FILE.wgsl`: it reads users' shaders, fills their bindings, runs them,
//! and rejects the wrong ones. It opens no file and starts no thread, so a browser runs it too.
//!
//! This crate is internal and changes without notice.

#![forbid(unsafe_code)]

mod analysis;
mod arithmetic;
mod compare;
mod contest;
mod data;
mod description;
mod evidence;
mod export;
mod filler;
mod gpu;
mod launch;
mod layout;
mod mipmap;
mod notes;
mod options;
mod outcome;
mod pipeline;
mod plan;
mod plane;
mod pointers;
mod poison;
mod portability;
mod races;
mod rebind;
mod scope;
mod seeds;
mod sizes;
mod source;
mod standard;
mod texture;
mod variant;
mod vote;

pub use contest::{Contest, Verdict};
pub use data::{DataFile, Files};
pub use export::Export;
pub use gpu::Gpu;
pub use launch::{Access, Blob, Dispatch, Grid, Launch, Resource, Runner, Running, Shader, Step};
pub use options::{Options, Setting, maybe_named, not_negative};
pub use outcome::Rejection;
pub use plan::Plan;
pub use plane::Picture;
