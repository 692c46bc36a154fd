//! Matrix products on one thread. The right operand is packed into panels a few vectors wide, and
//! a register tile runs down each panel, reading the left operand's rows where they lie.

mod tile;
pub mod vector;

use situ_core::{DType, Lane, Result};

use self::tile::Tile;
pub use self::tile::{TILE_ROWS, TileShape};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;

/// How many of `terms` are summed in a row. A long sum takes several runs, to keep its accuracy.
pub fn run_of(terms: usize) -> usize {
    if terms <= 2048 { terms } else { terms.isqrt().max(256) }
}

/// A packed block of a right operand.
pub struct Panels {
    memory: Scratch<u8>,
    dtype: DType,
    shape: TileShape,
    depth: usize,
    cols: usize,
}

impl Panels {
    /// Makes room for a block of up to this size.
    pub fn new(lane: Lane, depth: usize, cols: usize) -> Result<Panels> {
        let (dtype, shape) = (lane.dtype(), TileShape::of(lane));
        let memory = Scratch::new(depth * shape.padded(cols) * dtype.size())?;
        Ok(Panels { memory, dtype, shape, depth, cols })
    }

    /// Has `fill` write each panel, given its first column and how many it has.
    pub fn pack(
        &mut self,
        depth: usize,
        cols: usize,
        fill: &mut dyn FnMut(usize, usize, Target<'_>),
    ) {
        (self.depth, self.cols) = (depth, cols);
        for col in (0..cols).step_by(self.shape.cols) {
            let used = self.shape.cols.min(cols - col);
            let pitch = self.shape.padded(used);
            let mut panel = Target::rows(&mut self.memory, self.dtype, pitch).skip(col * depth);
            if used < pitch {
                // Stale padding could be subnormal, which some processors multiply very slowly.
                panel.row::<u8>(0, depth * pitch).fill(0);
            }
            fill(col, used, panel);
        }
    }

    pub fn pack_matrix(&mut self, matrix: Matrix<'_>, depth: usize, cols: usize) {
        self.pack(depth, cols, &mut |col, cols, to| matrix.at(0, col).copy_to(depth, cols, to));
    }

    /// Writes or adds the product of the dense matrix `left` and the start of this block. The
    /// target's rows must have room for [padded](TileShape::padded) columns.
    pub fn multiply(
        &self,
        left: Matrix<'_>,
        [rows, depth, cols]: [usize; 3],
        mut to: Target<'_>,
        add: bool,
    ) {
        assert!(
            left.is_dense() && left.holds(rows, depth) && depth <= self.depth && cols <= self.cols
        );
        assert!(left.dtype == self.dtype && to.dtype == self.dtype);
        let (size, to_pitch, run) = (self.dtype.size(), to.pitch, run_of(depth));
        let to = to.block(rows, self.shape.padded(cols));
        for row in (0..rows).step_by(TILE_ROWS) {
            for col in (0..cols).step_by(self.shape.cols) {
                let pitch = self.shape.padded(self.shape.cols.min(self.cols - col));
                let panel = &self.memory[col * self.depth * size..][..depth * pitch * size];
                let mut k = 0;
                while k < depth {
                    let tile = Tile {
                        left: left.at(row, k).bytes.as_ptr(),
                        left_pitch: left.row_stride,
                        right: panel[k * pitch * size..].as_ptr(),
                        right_pitch: pitch,
                        to: to.wrapping_add((row * to_pitch + col) * size),
                        to_pitch,
                        rows: TILE_ROWS.min(rows - row),
                        depth: run.min(depth - k),
                        cols: self.shape.padded(cols - col).min(pitch),
                        add: add || k > 0,
                    };
                    // SAFETY: all three blocks were checked above.
                    unsafe { tile.run(Lane::of(self.dtype)) };
                    k += run;
                }
            }
        }
    }
}
