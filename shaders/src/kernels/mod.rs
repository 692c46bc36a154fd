//! For each primitive, the choice of shader and of grid.

mod attention;
mod attention_slope;
mod conv;
mod factor;
mod fourier;
mod map;
mod matmul;
mod pool;
mod quant;
mod reduce;
mod rows;
mod scan;
mod scatter;
mod sort;
mod team;
mod tiles;
