//! Products of a vector and a matrix. Memory bounds them, so the matrix is read once, in its order.

use fearless_simd::prelude::*;

use crate::element::Float;
use crate::matrix::Matrix;
use crate::simd::{load, load_short, store_short, vectorized};

/// The elements of `space` that [`add_product`] needs.
pub const SPACE: usize = 16 * 1024;
/// The rows that are read side by side.
const STREAMS: usize = 8;

/// `y += x * matrix`, for a matrix of any strides and of `T`'s lane. `y` may be a piece of a
/// result of `len` elements, and the order of its sums does not depend on which.
pub fn add_product<T: Float>(
    x: &[T],
    matrix: Matrix<'_>,
    len: usize,
    y: &mut [T],
    space: &mut [u8],
) {
    let longest = SPACE / STREAMS;
    let is_transposed = len == 1 || (matrix.row_stride == 1 && matrix.col_stride != 1);
    if is_transposed {
        let rows = SPACE / x.len().min(longest) / STREAMS * STREAMS;
        for (row, y) in (0..).step_by(rows).zip(y.chunks_mut(rows)) {
            for (col, x) in (0..).step_by(longest).zip(x.chunks(longest)) {
                let block = matrix.transposed().at(row, col).dense(y.len(), x.len(), space);
                vectorized!(simd => add_dots(simd, x, block, y));
            }
        }
        return;
    }
    // Short rows come in taller blocks, which still span only a few pages.
    let rows = (longest / len).clamp(STREAMS, 64);
    for (col, y) in (0..).step_by(longest).zip(y.chunks_mut(longest)) {
        for (row, x) in (0..).step_by(rows).zip(x.chunks(rows)) {
            let block = matrix.at(row, col).dense(x.len(), y.len(), space);
            let offsets: [usize; 64] = std::array::from_fn(|i| i * block.row_stride);
            let values = block.row(0, offsets[x.len() - 1] + y.len());
            add_weighted(x, values, &offsets[..x.len()], y);
        }
    }
}

/// `y[r] += x · matrix[r]`.
#[inline(always)]
fn add_dots<S: Simd, T: Float>(simd: S, x: &[T], matrix: Matrix<'_>, y: &mut [T]) {
    let width = T::Vector::<S>::LEN;
    let whole = x.len() / width * width;
    for (first, y) in (0..).step_by(STREAMS).zip(y.chunks_mut(STREAMS)) {
        let mut rows = [x; STREAMS];
        for (r, row) in rows.iter_mut().enumerate() {
            *row = matrix.row(first + r.min(y.len() - 1), x.len());
        }
        let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); STREAMS];
        for i in (0..whole).step_by(width) {
            for r in 0..STREAMS {
                // SAFETY: all the slices are as long as `x`, and the vector ends within `whole`.
                let (a, b) =
                    unsafe { (load(simd, x.as_ptr().add(i)), load(simd, rows[r].as_ptr().add(i))) };
                sums[r] = T::fma(a, b, sums[r]);
            }
        }
        let rest = load_short(simd, &x[whole..], T::ZERO);
        for (r, y) in y.iter_mut().enumerate() {
            let mut sum = sums[r];
            if whole < x.len() {
                sum = T::fma(rest, load_short(simd, &rows[r][whole..], T::ZERO), sum);
            }
            *y = y.plus(sum.reduce_sum());
        }
    }
}

/// `y[i] += Σ weights[t] * values[offsets[t] + i]`.
pub fn add_weighted<T: Float>(weights: &[T], values: &[T], offsets: &[usize], y: &mut [T]) {
    assert!(offsets.iter().all(|offset| offset + y.len() <= values.len()));
    // SAFETY: checked above.
    vectorized!(simd => unsafe {
        let done = add_weighted_vectors::<_, T, 4>(simd, weights, values, offsets, y);
        let (values, y) = (&values[done..], &mut y[done..]);
        let done = add_weighted_vectors::<_, T, 1>(simd, weights, values, offsets, y);
        add_weighted_rest(simd, weights, &values[done..], offsets, &mut y[done..]);
    })
}

/// Does whole groups of `N` vectors, and returns how many elements that is.
#[inline(always)]
unsafe fn add_weighted_vectors<S: Simd, T: Float, const N: usize>(
    simd: S,
    weights: &[T],
    values: &[T],
    offsets: &[usize],
    y: &mut [T],
) -> usize {
    let width = T::Vector::<S>::LEN;
    let mut done = 0;
    for y in y.chunks_exact_mut(N * width) {
        let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); N];
        for (&weight, &offset) in weights.iter().zip(offsets) {
            for (v, sum) in sums.iter_mut().enumerate() {
                // SAFETY: `values` has as many elements as `y` after each offset.
                let value = unsafe { load(simd, values.as_ptr().add(offset + done + v * width)) };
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
fn add_weighted_rest<S: Simd, T: Float>(
    simd: S,
    weights: &[T],
    values: &[T],
    offsets: &[usize],
    y: &mut [T],
) {
    if y.is_empty() {
        return;
    }
    let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
    for (&weight, &offset) in weights.iter().zip(offsets) {
        let value = load_short(simd, &values[offset..][..y.len()], T::ZERO);
        sum = T::fma(SimdBase::splat(simd, weight), value, sum);
    }
    store_short(load_short::<S, T::Vector<S>>(simd, y, T::ZERO) + sum, y);
}
