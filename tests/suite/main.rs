//! Tests of the public API on every device. They are one binary, so that they link once.

mod accuracy;
mod arguments;
mod corpus;
mod costs;
#[cfg(target_os = "linux")]
mod cuda;
mod everyday;
mod faults;
mod files;
mod gradients;
mod graphs;
mod holding;
mod index_maps;
mod interop;
mod kernel_mistakes;
mod kernels;
mod layouts;
mod machine;
mod memory;
mod model_costs;
mod norms;
mod numbers;
mod orders;
mod placement;
mod printing;
mod profiles;
mod random;
mod replay;
mod second_derivatives;
mod singular;
mod sizes;
mod training;
mod tuning;
mod waiting;
mod windows;
