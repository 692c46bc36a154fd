//! Every shader variant, forced through its target and compared with naive loops on the host.

mod compilers;
mod elementwise;
mod products;
mod reductions;
mod rig;
mod subgroups;
