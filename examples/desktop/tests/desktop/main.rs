//! Tests of the example. They are one binary, so that they link once.

#[path = "../../examples/fluid_cost/by_hand.rs"]
mod by_hand;
#[path = "../../src/fluid.rs"]
mod fluid;
mod offscreen;
#[path = "../../src/painter.rs"]
mod painter;
#[path = "../../src/simulation.rs"]
mod simulation;
mod smoke;
#[cfg(target_os = "linux")]
mod window;
