//! `Project` and `Unpack`: what is done with quantised weights.

use std::sync::Mutex;

use fearless_simd::prelude::*;
use situ_core::{Format, Gate, IndexedAxis, Projection, QuantizedMatrix, RUN, Result, TILE, lock};

use super::{Cuts, Launch, TASK, bags};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::quant::{self, Activations, Rounded, Sums};
use crate::simd::{Ahead, math, slices, vectorized};
use crate::threads;
use crate::view::{Source, Span};

/// The rows of a band meet a weight together. They stay in the L2 cache while it streams past.
const BAND: usize = 32;
const COLUMNS: usize = size_of::<Sums>() / size_of::<f32>();

pub(super) fn project(launch: Launch<'_>, projection: Projection) -> Result<()> {
    match projection.each().all(|matrix| matrix.format.meets_floats()) {
        true => run::<[f32; RUN]>(launch, projection),
        false => run::<Rounded>(launch, projection),
    }
}

fn run<A: Activations>(launch: Launch<'_>, projection: Projection) -> Result<()> {
    let [rows, depth] = [0, 1].map(|axis| launch.operands[0].layout.shape[axis]);
    let (bands, runs, width) = (Cuts::even(rows, BAND, 1), depth / RUN, projection.width());
    let mut x = Scratch::<A>::new(rows * runs)?;
    prepare(launch, projection.norm, bands, &mut x)?;
    let x = &x[..];
    let strips = |matrix: QuantizedMatrix| Cuts::new(matrix.rows, COLUMNS);
    let count: usize = projection.sections().map(|matrix| strips(matrix).count()).sum();

    threads::share(bands.count() * count, &|tasks| {
        let (mut store, mut space) = (launch.store()?, Scratch::<Sums>::new(2 * BAND)?);
        for task in tasks {
            let (first, height) = bands.piece(task / count);
            let (mut strip, mut number, mut start) = (task % count, 0, 0);
            let matrix = |number: usize| projection.matrices[number].expect("a strip has a matrix");
            while let Some(later) = strip.checked_sub(strips(matrix(number)).count()) {
                (strip, start, number) = (later, start + matrix(number).rows, number + 1);
            }
            let (column, columns) = strips(matrix(number)).piece(strip);
            let multiply = |number: usize, sums: &mut [Sums]| {
                let (format, x) = (matrix(number).format, &x[first * runs..][..height * runs]);
                sums.fill([0.0; COLUMNS]);
                for own in (0..columns).step_by(TILE) {
                    let tile = tile(launch.operands[1 + number], format, depth, column + own);
                    A::add_products(format, tile, x, sums, own);
                }
            };
            let (sums, others) = space[..2 * height].split_at_mut(height);
            multiply(number, sums);
            if let Some(gate) = projection.gate {
                multiply(1, others);
                apply(gate, sums.as_flattened_mut(), others.as_flattened());
            }
            let span = Span::tile(first * width + start + column, height, columns, width);
            // SAFETY: a task has its own columns of one band.
            unsafe { store.put(span, Matrix::of(sums.as_flattened(), COLUMNS)) };
        }
        Ok(())
    })
}

/// The bytes of the tile that holds `row`.
fn tile(words: Source<'_>, format: Format, depth: usize, row: usize) -> &[u8] {
    let size = TILE * depth / format.block_len() * format.block_bytes();
    &words.memory.skip(words.layout.offset).bytes[row / TILE * size..][..size]
}

/// Fills `to` band by band. In a band, the rows' first runs come first.
fn prepare<A: Activations>(
    launch: Launch<'_>,
    norm: Option<f64>,
    bands: Cuts,
    to: &mut [A],
) -> Result<()> {
    let (x, weight) = (launch.operands[0], launch.operands[launch.operands.len() - 1]);
    let depth = x.layout.shape[1];
    let targets: Vec<_> = to.chunks_mut(bands.size * depth / RUN).map(Mutex::new).collect();
    threads::share(bands.count(), &|tasks| {
        let (mut row, mut space) = (Scratch::<f32>::new(depth)?, Scratch::<u8>::new(4 * depth)?);
        for band in tasks {
            let ((first, height), mut to) = (bands.piece(band), lock(&targets[band]));
            for r in 0..height {
                x.matrix(0).at(first + r, 0).copy_to(1, depth, Target::of(&mut row, depth));
                if let Some(eps) = norm {
                    let weight = weight.matrix(0).dense(1, depth, &mut space);
                    normalize(&mut row, weight.row(0, depth), eps);
                }
                A::fill(row.as_chunks().0.iter().zip(to[r..].iter_mut().step_by(height)));
            }
        }
        Ok(())
    })
}

fn normalize(row: &mut [f32], weight: &[f32], eps: f64) {
    vectorized!(simd => {
        let mut squares = slices::moments(simd, row, 0.0, &mut Ahead([row.as_ptr().cast(); 2])).1;
        if !(1e-30..f64::INFINITY).contains(&squares) {
            squares = row.iter().map(|&x| f64::from(x).powi(2)).sum();
        }
        let scale = (squares / row.len() as f64 + eps).sqrt().recip() as f32;
        row.iter_mut().zip(weight).for_each(|(x, weight)| *x = *x * scale * weight);
    })
}

fn apply(gate: Gate, gates: &mut [f32], values: &[f32]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, gate: Gate, gates: &mut [f32], values: &[f32]) {
        let len = S::f32s::LEN;
        for (to, values) in gates.chunks_exact_mut(len).zip(values.chunks_exact(len)) {
            let x = S::f32s::from_slice(simd, to);
            let opened = match gate {
                Gate::Silu => x * math::sigmoid::<S>(x),
                Gate::GeluTanh => math::gelu_tanh::<S>(x),
            };
            (opened * S::f32s::from_slice(simd, values)).store_slice(to);
        }
    }
    vectorized!(simd => run(simd, gate, gates, values))
}

pub(super) fn unpack(launch: Launch<'_>, format: Format, indexed: IndexedAxis) -> Result<()> {
    let (words, index, depth) = (launch.operands[0], launch.operands[1], indexed.stride);
    let groups = Cuts::new(index.layout.numel(), TASK / depth);
    threads::share(groups.count(), &|tasks| {
        let (mut store, mut weights) = (launch.store()?, Scratch::<f32>::new(depth)?);
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            for i in first..first + count {
                let row = bags::index_at(index, index.layout.position(i), indexed)?;
                quant::dequantize(
                    format,
                    tile(words, format, depth, row),
                    row % TILE,
                    &mut weights,
                );
                // SAFETY: a task has its own rows.
                unsafe { store.put(Span::line(i * depth, depth), Matrix::of(&weights, 0)) };
            }
        }
        Ok(())
    })
}
