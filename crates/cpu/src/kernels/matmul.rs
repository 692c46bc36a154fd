//! `Matmul`, and the blocking that it shares with convolution.

use situ_core::{Along, LEAN, ReduceOp, Result};

use super::{Cuts, Launch, bytes, matvec, reduce, small_products};
use crate::element::with_lane;
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::product::{Panels, TILE_ROWS, Terms, TileShape};
use crate::threads::{self, Resources};
use crate::view::{Source, Span};

/// A packed block stays in the L2 cache while the left operand's rows stream past it.
const PACKED_BYTES: usize = 256 << 10;
/// The longest run of a sum. A left operand that needs copying gets shallower and so wider
/// blocks, as it is copied again for each.
const DEPTH: usize = 1024;
const COPIED_DEPTH: usize = 256;
/// A deeper product gets the shallow blocks too, and is cut into parts this deep, which a
/// reduction adds. So rounding errors do not pile up.
const LONG_DEPTH: usize = 8192;
const PART: usize = 32 << 10;
/// Rows that are copied or stored together: whole register tiles, and whole vectors.
const STRIP: usize = 8 * TILE_ROWS;

/// A batch of matrix products.
pub(super) trait Products: Sync {
    /// The left operand, or `None` if no strides describe it.
    fn left(&self, batch: usize) -> Option<Matrix<'_>>;

    /// Writes the block at `(row, col)` of a left operand that is `None`.
    fn gather(&self, _batch: usize, _at: [usize; 2], _size: [usize; 2], _to: Target<'_>) {}

    /// Fills a panel with the right operand's block at `(row, col)`.
    fn pack(&self, batch: usize, at: [usize; 2], size: [usize; 2], to: Target<'_>);

    /// The flat index of a product's first element, and the steps to its next row and column.
    fn place(&self, batch: usize) -> [usize; 3];
}

pub(super) struct Sizes {
    pub batches: usize,
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    /// Blocks start at multiples of this depth.
    pub depth_unit: usize,
}

impl Sizes {
    fn outputs(&self) -> usize {
        self.batches * self.rows * self.cols
    }

    /// Mirroring transposes the left operand and the result, and spares the right one.
    pub fn copies_less_mirrored(&self) -> bool {
        self.rows.saturating_mul(self.depth + self.cols) < self.depth.saturating_mul(self.cols)
    }

    pub fn mirrored(self) -> Sizes {
        Sizes { rows: self.cols, cols: self.rows, ..self }
    }
}

struct Matmul<'a> {
    left: Source<'a>,
    right: Source<'a>,
    rows: usize,
    cols: usize,
}

impl Products for Matmul<'_> {
    fn left(&self, batch: usize) -> Option<Matrix<'_>> {
        Some(self.left.matrix(batch))
    }

    fn pack(&self, batch: usize, [row, col]: [usize; 2], [rows, cols]: [usize; 2], to: Target<'_>) {
        self.right.matrix(batch).at(row, col).copy_to(rows, cols, to);
    }

    fn place(&self, batch: usize) -> [usize; 3] {
        [batch * self.rows * self.cols, self.cols, 1]
    }
}

/// The product as `(rightᵀ leftᵀ)ᵀ`, which reads a layer's weights where they lie. So they are
/// never packed, and need no packed copy.
struct Mirrored<'a>(Matmul<'a>);

impl Products for Mirrored<'_> {
    fn left(&self, batch: usize) -> Option<Matrix<'_>> {
        Some(self.0.right.matrix(batch).transposed())
    }

    fn pack(&self, batch: usize, [row, col]: [usize; 2], [rows, cols]: [usize; 2], to: Target<'_>) {
        self.0.left.matrix(batch).transposed().at(row, col).copy_to(rows, cols, to);
    }

    fn place(&self, batch: usize) -> [usize; 3] {
        let [origin, row_step, col_step] = self.0.place(batch);
        [origin, col_step, row_step]
    }
}

pub(super) fn matmul(launch: Launch<'_>) -> Result<()> {
    let (left, right) = (launch.operands[0], launch.operands[1]);
    let [ref batch @ .., rows, depth] = left.layout.shape[..] else {
        unreachable!("a matrix has two axes")
    };
    let (batches, cols) = (batch.iter().product(), right.layout.shape[batch.len() + 1]);
    let sizes = Sizes { batches, rows, depth, cols, depth_unit: 16 };
    let lane = left.memory.lane();
    if !LEAN && small_products::suits(&sizes) && lane.dtype().is_float() {
        return with_lane!(float T = lane => small_products::multiply::<T>(launch, &sizes));
    }
    if rows.min(cols) == 1 && lane.dtype().is_float() {
        return matvec::matvec(launch, lane, &sizes);
    }
    let words = if LEAN { None } else { bytes::in_words(launch, [batch.len() + 1, batch.len()]) };
    let (left, right, terms, sizes) = match &words {
        Some([a, b]) => (a.source(), b.source(), Terms::BYTES, Sizes { depth: depth / 4, ..sizes }),
        None => (left, right, Terms::of(lane), sizes),
    };
    let matmul = Matmul { left, right, rows, cols };
    if sizes.copies_less_mirrored() && right.matrix(0).transposed().is_dense() {
        return multiply(launch, terms.mirrored(), &sizes.mirrored(), &Mirrored(matmul));
    }
    multiply(launch, terms, &sizes, &matmul)
}

pub(super) fn multiply(
    launch: Launch<'_>,
    terms: Terms,
    sizes: &Sizes,
    products: &dyn Products,
) -> Result<()> {
    let is_shallow = !products.left(0).is_some_and(Matrix::is_dense) || sizes.depth > LONG_DEPTH;
    let depths =
        Cuts::even(sizes.depth, if is_shallow { COPIED_DEPTH } else { DEPTH }, sizes.depth_unit);
    let parts = Cuts::even(depths.count(), PART / depths.size, 1);
    let along = Along { outer: 1, len: parts.count(), inner: sizes.outputs() };
    reduce::in_parts(launch, ReduceOp::Sum, along, terms.lane, &|launch| {
        multiply_parts(launch, terms, sizes, products, [depths, parts])
    })
}

/// Stores the results of each part of the blocks of the depth, one part after another.
fn multiply_parts(
    launch: Launch<'_>,
    terms: Terms,
    sizes: &Sizes,
    products: &dyn Products,
    [depths, parts]: [Cuts; 2],
) -> Result<()> {
    let (dtype, size, shape) = (terms.lane.dtype(), terms.lane.dtype().size(), terms.tile());
    let copies_left = !products.left(0).is_some_and(Matrix::is_dense);
    let blocks = Blocks::new(sizes, depths, shape, size);
    let Blocks { rows, cols, .. } = blocks;
    let transposes = products.place(0)[2] != 1;
    let pitch = shape.padded(cols.size);
    let strip = if copies_left || transposes {
        STRIP
    } else {
        (4096 / pitch / TILE_ROWS).clamp(1, 8) * TILE_ROWS
    };

    threads::share(parts.count() * sizes.batches * blocks.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut panels = Panels::new(terms, depths.size, cols.size)?;
        let mut copy =
            Scratch::<u8>::new(if copies_left { STRIP * depths.size * size } else { 0 })?;
        // Sums outlive their strip only if they take several blocks.
        let lasting = depths.count() > 1;
        let mut sums =
            Scratch::<u8>::new((if lasting { rows.size } else { strip } * pitch + 16) * size)?;
        let is_direct = !transposes && store.is_plain(dtype);
        let mut packed = None;
        for task in tasks {
            let (part, batch) =
                (task / blocks.count() / sizes.batches, task / blocks.count() % sizes.batches);
            let [(first, count), (col, width)] = blocks.block(task % blocks.count());
            let (left, [origin, row_step, col_step]) =
                (products.left(batch), products.place(batch));
            let (origin, (skipped, steps)) = (origin + part * sizes.outputs(), parts.piece(part));
            for step in 0..steps {
                let (k, depth) = depths.piece(skipped + step);
                if packed.replace([batch, col, k]) != Some([batch, col, k]) {
                    panels.pack(depth, width, &mut |c, cols, to| {
                        products.pack(batch, [k, col + c], [depth, cols], to)
                    });
                }
                for (row, height) in Cuts::new(count, strip).pieces() {
                    let left = match left {
                        Some(left) => left.at(first + row, k).dense(height, depth, &mut copy),
                        None if LEAN => unreachable!(),
                        None => {
                            let to = Target::rows(&mut copy, dtype, depth);
                            products.gather(batch, [first + row, k], [height, depth], to);
                            Matrix::rows(&copy, dtype, depth)
                        }
                    };
                    let start = origin + (first + row) * row_step + col * col_step;
                    if is_direct && shape.padded(width) == width {
                        // SAFETY: a task has its own block of one part of one product.
                        let to = unsafe { launch.output() }.skip(start).with_pitch(row_step);
                        panels.multiply(left, [height, depth, width], to, step > 0);
                        continue;
                    }
                    let sums = &mut sums[if lasting { row * pitch * size } else { 0 }..];
                    panels.multiply(
                        left,
                        [height, depth, width],
                        Target::rows(sums, dtype, pitch),
                        step > 0,
                    );
                    if step + 1 < steps {
                        continue;
                    }
                    let results = Matrix::rows(sums, dtype, pitch);
                    let (span, results) = match transposes {
                        true => (Span::tile(start, width, height, col_step), results.transposed()),
                        false => (Span::tile(start, height, width, row_step), results),
                    };
                    // SAFETY: a task has its own block of one part of one product.
                    unsafe { store.put(span, results) };
                }
            }
        }
        Ok(())
    })
}

/// One product's rows and columns, cut into tasks.
#[derive(Clone, Copy)]
struct Blocks {
    rows: Cuts,
    cols: Cuts,
    /// Of the pieces of `rows`. A band goes through all the columns before the next starts.
    bands: Cuts,
}

impl Blocks {
    /// Each thread packs the columns that it works on. So threads get different columns, unless
    /// there are so many rows that packing is cheap beside them.
    fn new(sizes: &Sizes, depths: Cuts, shape: TileShape, size: usize) -> Blocks {
        let threads = Resources::current().threads.div_ceil(sizes.batches);
        let panels = sizes.cols.div_ceil(shape.cols);
        let shortest = if panels < 4 * threads { 2 * STRIP } else { 8 * STRIP };
        let bands = (sizes.rows / shortest).max(threads / panels).clamp(1, threads);
        let fitting = (PACKED_BYTES / (depths.size * size)).min(512) / shape.cols;
        let shared = panels.div_ceil(threads.div_ceil(bands));
        let cols = Cuts::even(sizes.cols, fitting.clamp(1, shared) * shape.cols, shape.cols);
        // With one block of depth, a thread's next task finds it packed, so tasks can be small.
        let tallest = if depths.count() == 1 { 2 * STRIP } else { 11 * STRIP };
        let pieces = sizes.rows.div_ceil(bands).div_ceil(tallest);
        let rows = Cuts::even(sizes.rows, sizes.rows.div_ceil(bands * pieces), TILE_ROWS);
        Blocks { rows, cols, bands: Cuts::new(rows.count(), rows.count().div_ceil(bands)) }
    }

    fn count(&self) -> usize {
        self.rows.count() * self.cols.count()
    }

    /// The start and length of a task's rows, and of its columns.
    fn block(&self, task: usize) -> [(usize, usize); 2] {
        let (first, pieces) = self.bands.piece(task / (self.bands.size * self.cols.count()));
        let task = task - first * self.cols.count();
        [self.rows.piece(first + task % pieces), self.cols.piece(task / pieces)]
    }
}
