//! The back end and its shaders on a real adapter, against references computed on the host.

mod kernels;
mod maths;
mod queue;
mod support;
