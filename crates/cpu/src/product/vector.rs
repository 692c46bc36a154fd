//! Products of a vector and a matrix. Memory bounds them, so the matrix is read once, in its order.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use half::{bf16, f16};
use situ_core::{DType, LEAN};

use crate::element::Float;
use crate::matrix::Matrix;
use crate::simd::stored::Stored;
use crate::simd::{load, load_short, prefetch, store_short, vectorized};

/// The elements of `space` that [`add_product`] needs.
pub const SPACE: usize = 16 * 1024;
/// The rows that are read side by side. They are far apart, so that each makes one long stream
/// with the rows that follow it, which the processor fetches ahead best.
const STREAMS: usize = 8;
const LONGEST: usize = SPACE / STREAMS;
/// The processor stops fetching ahead at each page's end, so a stream asks this many bytes ahead.
const LEAD: usize = 2048;

/// Whether [`add_product`] takes a dot product for each of `len` results.
pub fn takes_dots(matrix: Matrix<'_>, len: usize) -> bool {
    len == 1 || (matrix.row_stride == 1 && matrix.col_stride != 1)
}

/// `y += x * matrix`, for a matrix of any strides and of `T`'s lane.
pub fn add_product<T: Float>(x: &[T], matrix: Matrix<'_>, y: &mut [T], space: &mut [u8]) {
    let step = if takes_dots(matrix, y.len()) { matrix.row_stride } else { matrix.col_stride };
    match matrix.dtype {
        DType::F16 if step == 1 && !LEAN => {
            add_product_as::<f32, f16>(cast_slice(x), matrix, cast_slice_mut(y), space);
        }
        DType::BF16 if step == 1 && !LEAN => {
            add_product_as::<f32, bf16>(cast_slice(x), matrix, cast_slice_mut(y), space);
        }
        _ => add_product_as::<T, T>(x, matrix, y, space),
    }
}

/// Whether its rows are slices of `M`. If not, `M` is its lane's type, and blocks are copied.
fn has_rows_of<M>(matrix: Matrix<'_>) -> bool {
    matrix.col_stride == 1 && matrix.dtype.size() == size_of::<M>()
}

fn block_of<'a, M>(
    matrix: Matrix<'a>,
    rows: usize,
    cols: usize,
    space: &'a mut [u8],
) -> Matrix<'a> {
    if has_rows_of::<M>(matrix) { matrix } else { matrix.dense(rows, cols, space) }
}

fn add_product_as<T: Float, M: Stored<T>>(
    x: &[T],
    matrix: Matrix<'_>,
    y: &mut [T],
    space: &mut [u8],
) {
    if takes_dots(matrix, y.len()) {
        let matrix = matrix.transposed();
        let rows = if has_rows_of::<M>(matrix) { y.len() } else { SPACE / x.len().min(LONGEST) };
        for (row, y) in (0..).step_by(rows).zip(y.chunks_mut(rows)) {
            for (col, x) in (0..).step_by(LONGEST).zip(x.chunks(LONGEST)) {
                let block = block_of::<M>(matrix.at(row, col), y.len(), x.len(), space);
                vectorized!(simd => add_dots::<_, T, M>(simd, x, block, y));
            }
        }
        return;
    }
    // Short rows are taken many at a time, to spread the cost of a pass over `y`.
    let passes = x.len().div_ceil((LONGEST / y.len()).clamp(STREAMS, 64));
    let widest = if has_rows_of::<M>(matrix) { y.len() } else { LONGEST };
    let (mut weights, mut offsets) = ([T::ZERO; 64], [0; 64]);
    for pass in 0..passes {
        let rows = (x.len() - pass).div_ceil(passes);
        let spread = Matrix { row_stride: matrix.row_stride * passes, ..matrix.at(pass, 0) };
        for (col, y) in (0..).step_by(widest).zip(y.chunks_mut(widest)) {
            let block = block_of::<M>(spread.at(0, col), rows, y.len(), space);
            for r in 0..rows {
                (weights[r], offsets[r]) = (x[pass + r * passes], r * block.row_stride);
            }
            let values = block.row::<M>(0, offsets[rows - 1] + y.len());
            add_weighted(&weights[..rows], values, &offsets[..rows], y);
        }
    }
}

/// `y[r] += x · matrix[r]`.
#[inline(always)]
fn add_dots<S: Simd, T: Float, M: Stored<T>>(simd: S, x: &[T], matrix: Matrix<'_>, y: &mut [T]) {
    let width = T::Vector::<S>::LEN;
    let (whole, passes) = (x.len() / width * width, y.len().div_ceil(STREAMS));
    let rest = load_short(simd, &x[whole..], T::ZERO);
    for pass in 0..passes {
        let mut rows: [&[M]; STREAMS] = [&[]; STREAMS];
        for (r, row) in rows.iter_mut().enumerate() {
            *row = matrix.row((pass + r * passes).min(y.len() - 1), x.len());
        }
        let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); STREAMS];
        for i in (0..whole).step_by(width) {
            for r in 0..STREAMS {
                // SAFETY: all the slices are as long as `x`, and the vector ends within `whole`.
                let (a, b) = unsafe {
                    (load(simd, x.as_ptr().add(i)), M::load(simd, rows[r].as_ptr().add(i)))
                };
                prefetch(rows[r].as_ptr().wrapping_add(i).wrapping_byte_add(LEAD));
                sums[r] = T::fma(a, b, sums[r]);
            }
        }
        for (r, mut sum) in sums.into_iter().enumerate() {
            if whole < x.len() {
                sum = T::fma(rest, M::load_short(simd, &rows[r][whole..]), sum);
            }
            if let Some(y) = y.get_mut(pass + r * passes) {
                *y = y.plus(sum.reduce_sum());
            }
        }
    }
}

/// `y[i] += Σ weights[t] * values[offsets[t] + i]`.
pub fn add_weighted<T: Float, M: Stored<T>>(
    weights: &[T],
    values: &[M],
    offsets: &[usize],
    y: &mut [T],
) {
    assert!(offsets.iter().all(|offset| offset + y.len() <= values.len()));
    // SAFETY: checked above.
    vectorized!(simd => unsafe {
        // A long chain of sums needs others beside it to hide its latency.
        let done = match weights.len() {
            ..=STREAMS => 0,
            _ => add_weighted_vectors::<_, T, M, 8>(simd, weights, values, offsets, y),
        };
        let (values, y) = (&values[done..], &mut y[done..]);
        let done = add_weighted_vectors::<_, T, M, 1>(simd, weights, values, offsets, y);
        add_weighted_rest(simd, weights, &values[done..], offsets, &mut y[done..]);
    })
}

/// Does whole groups of `N` vectors, and returns how many elements that is.
#[inline(always)]
unsafe fn add_weighted_vectors<S: Simd, T: Float, M: Stored<T>, const N: usize>(
    simd: S,
    weights: &[T],
    values: &[M],
    offsets: &[usize],
    y: &mut [T],
) -> usize {
    let width = T::Vector::<S>::LEN;
    let mut done = 0;
    for y in y.chunks_exact_mut(N * width) {
        let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); N];
        for (&weight, &offset) in weights.iter().zip(offsets) {
            for (v, sum) in sums.iter_mut().enumerate() {
                let address = values.as_ptr().wrapping_add(offset + done + v * width);
                // SAFETY: `values` has as many elements as `y` after each offset.
                let value = unsafe { M::load(simd, address) };
                if N == 1 {
                    prefetch(address.wrapping_byte_add(LEAD));
                }
                *sum = T::fma(SimdBase::splat(simd, weight), value, *sum);
            }
        }
        for (v, &sum) in sums.iter().enumerate() {
            let y = &mut y[v * width..][..width];
            (T::Vector::<S>::from_slice(simd, y) + sum).store_slice(y);
        }
        done += N * width;
    }
    done
}

#[inline(always)]
fn add_weighted_rest<S: Simd, T: Float, M: Stored<T>>(
    simd: S,
    weights: &[T],
    values: &[M],
    offsets: &[usize],
    y: &mut [T],
) {
    if y.is_empty() {
        return;
    }
    let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
    for (&weight, &offset) in weights.iter().zip(offsets) {
        let value = M::load_short(simd, &values[offset..][..y.len()]);
        sum = T::fma(SimdBase::splat(simd, weight), value, sum);
    }
    store_short(load_short::<S, T::Vector<S>>(simd, y, T::ZERO) + sum, y);
}
