//! Tests of the example. They are one binary, so that they link once.

mod offscreen;
#[path = "../../src/painter.rs"]
mod painter;
#[path = "../../src/simulation.rs"]
mod simulation;
#[cfg(target_os = "linux")]
mod window;
