//! Matrix products on one thread. The right operand is packed into panels a few vectors wide, and
//! a register tile runs down each panel, reading the left operand's rows where they lie.

mod tile;
pub mod vector;

use situ_core::{Lane, Result};

use self::tile::Tile;
pub use self::tile::{TILE_ROWS, Terms, TileShape};
use crate::element::Float;
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;

/// How many of `terms` are summed in a row. A long sum takes several runs, to keep its accuracy.
pub fn run_of(terms: usize) -> usize {
    if terms <= 2048 { terms } else { terms.isqrt().max(256) }
}

/// Writes or adds the product of the dense `left` and a matrix whose rows start at `offsets` in
/// `right`. Its columns are rounded up to whole register tiles, in `right` and in the target.
pub fn multiply_scattered<T: Float>(
    left: Matrix<'_>,
    right: &[T],
    offsets: &[usize],
    [rows, cols]: [usize; 2],
    mut to: Target<'_>,
    add: bool,
) {
    // These rows of `left` stay in the L2 cache, and a tile's columns of `right` in the L1 cache.
    const BLOCK_ROWS: usize = 16 * TILE_ROWS;
    let width = TileShape::of(Lane::of(T::DTYPE)).cols;
    let (cols, to_pitch) = (cols.next_multiple_of(width), to.pitch);
    assert!(left.is_dense() && left.holds(rows, offsets.len()) && left.dtype == T::DTYPE);
    assert!(to.dtype == T::DTYPE && offsets.iter().all(|offset| offset + cols <= right.len()));
    let to = to.block(rows, cols);
    for first in (0..rows).step_by(BLOCK_ROWS) {
        for col in (0..cols).step_by(width) {
            for row in (first..rows.min(first + BLOCK_ROWS)).step_by(TILE_ROWS) {
                let tile = Tile {
                    left: left.at(row, 0).bytes.as_ptr(),
                    left_pitch: left.row_stride,
                    right: right[col..].as_ptr().cast(),
                    right_pitch: 0,
                    to: to.wrapping_add((row * to_pitch + col) * size_of::<T>()),
                    to_pitch,
                    rows: TILE_ROWS.min(rows - row),
                    depth: offsets.len(),
                    cols: width,
                    add,
                };
                // SAFETY: all three blocks were checked above.
                unsafe { tile.run_scattered::<T>(offsets) };
            }
        }
    }
}

/// A packed block of a right operand.
pub struct Panels {
    memory: Scratch<u8>,
    terms: Terms,
    shape: TileShape,
    depth: usize,
    cols: usize,
}

impl Panels {
    /// Makes room for a block of up to this size.
    pub fn new(terms: Terms, depth: usize, cols: usize) -> Result<Panels> {
        let (dtype, shape) = (terms.lane.dtype(), terms.tile());
        let memory = Scratch::new(depth * shape.padded(cols) * dtype.size())?;
        Ok(Panels { memory, terms, shape, depth, cols })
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
            let mut panel =
                Target::rows(&mut self.memory, self.terms.lane.dtype(), pitch).skip(col * depth);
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
        assert!(left.dtype == self.terms.lane.dtype() && to.dtype == left.dtype);
        let (size, to_pitch, run) = (to.dtype.size(), to.pitch, run_of(depth));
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
                    unsafe { tile.run(self.terms) };
                    k += run;
                }
            }
        }
    }
}
