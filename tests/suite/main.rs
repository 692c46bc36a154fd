//! Tests of the public API on every device. They are one binary, so that they link once.

mod arguments;
mod corpus;
mod costs;
#[cfg(target_os = "linux")]
mod cuda;
mod faults;
mod files;
mod gradients;
mod graphs;
mod holding;
mod interop;
mod kernel_mistakes;
mod kernels;
mod layouts;
mod model_costs;
mod numbers;
mod placement;
mod printing;
mod profiles;
mod random;
mod second_derivatives;
mod sizes;
mod training;
mod tuning;
mod waiting;
