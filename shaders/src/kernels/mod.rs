//! For each primitive, the choice of shader and of grid.

mod conv;
mod map;
mod matmul;
mod reduce;
mod rows;
mod team;
