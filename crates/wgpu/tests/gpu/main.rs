//! The back end and its shaders on a real adapter, against references computed on the host.

mod attention;
mod kernels;
mod maths;
mod orderings;
mod queue;
mod support;
