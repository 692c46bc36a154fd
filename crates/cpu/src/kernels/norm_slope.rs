//! `NormSlope`: two passes over each row, while it is in the cache.

use situ_core::{Result, Rows};

use super::{Cuts, Launch};
use crate::element::{Float, with_lane};
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::simd::vectorized;
use crate::threads;
use crate::view::Span;

/// Short rows are taken together, up to this many elements.
const BLOCK: usize = 2048;
/// Sums run in this many lanes, and move into f64 after each `RUN` of elements.
const LANES: usize = 16;
const RUN: usize = 1024;

pub(super) fn norm_slope(launch: Launch<'_>, rows: Rows, center: bool, eps: f64) -> Result<()> {
    with_lane!(float T = launch.operands[0].memory.lane() => run::<T>(launch, rows, center, eps))
}

fn run<T: Float>(
    launch: Launch<'_>,
    Rows { rows, cols }: Rows,
    center: bool,
    eps: f64,
) -> Result<()> {
    let (means, weight) = launch.operands[2..].split_at(usize::from(center));
    let groups = Cuts::new(rows, BLOCK / cols);
    threads::share(groups.count(), &|tasks| {
        let (mut store, len) = (launch.store()?, groups.size * cols);
        let (mut spaces, mut results) =
            (Scratch::<T>::new(3 * len)?, Scratch::<T>::new(len + LANES)?);
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            let span = Span::tile(first * cols, count, cols, cols);
            let mut spaces = spaces.chunks_mut(len).map(bytemuck::cast_slice_mut);
            let sources = launch.operands[..2].iter().chain(weight);
            let mut read = sources.zip(&mut spaces).map(|(source, space)| source.read(span, space));
            let (Some(x), Some(slopes), weight) = (read.next(), read.next(), read.next()) else {
                break;
            };
            vectorized!(_ => for (r, to) in results.chunks_mut(cols).take(count).enumerate() {
                to.copy_from_slice(slopes.row(r, cols));
                if let Some(weight) = weight {
                    to.iter_mut().zip(weight.row::<T>(r, cols)).for_each(|(to, &w)| *to = to.times(w));
                }
                let mean = means.first().map(|x| x.memory.skip(x.layout.position(first + r)).row(0, 1)[0]);
                pull_back(x.row(r, cols), mean, eps, to);
            });
            // SAFETY: a task has its own rows.
            unsafe { store.put(span, Matrix::of(&results, cols)) };
        }
        Ok(())
    })
}

/// Turns the `slopes` of a normalised row into those of the row `x`.
#[inline(always)]
fn pull_back<T: Float>(x: &[T], mean: Option<T>, eps: f64, slopes: &mut [T]) {
    let shift = mean.unwrap_or(T::ZERO);
    let [drift, square, mean_slope, product] =
        sums(x, shift, slopes).map(|sum| sum / x.len() as f64);
    let [drift, mean_slope] = if mean.is_some() { [drift, mean_slope] } else { [0.0; 2] };
    let variance = square - drift * drift;
    let scale = (if variance < 0.0 { 0.0 } else { variance } + eps).sqrt().recip();
    let along = (product - drift * mean_slope) * scale * scale;
    let [offset, along, scale] = [mean_slope - drift * along, along, scale].map(T::nearest);
    for (slope, &x) in slopes.iter_mut().zip(x) {
        *slope = slope.minus(offset).minus(x.minus(shift).times(along)).times(scale);
    }
}

/// The sums of the gaps of `x` from `shift`, of their squares, of `slopes`, and of slope times gap.
#[inline(always)]
fn sums<T: Float>(x: &[T], shift: T, slopes: &[T]) -> [f64; 4] {
    let mut totals = [0.0; 4];
    for (x, slopes) in x.chunks(RUN).zip(slopes.chunks(RUN)) {
        let mut lanes = [[T::ZERO; LANES]; 4];
        let mut add = |lane: usize, x: T, slope: T| {
            let gap = x.minus(shift);
            for (sums, term) in lanes.iter_mut().zip([gap, gap.times(gap), slope, slope.times(gap)])
            {
                sums[lane] = sums[lane].plus(term);
            }
        };
        let ((x, x_rest), (slopes, rest)) = (x.as_chunks::<LANES>(), slopes.as_chunks::<LANES>());
        for (x, slopes) in x.iter().zip(slopes) {
            (0..LANES).for_each(|lane| add(lane, x[lane], slopes[lane]));
        }
        x_rest.iter().zip(rest).for_each(|(&x, &slope)| add(0, x, slope));
        for (total, sums) in totals.iter_mut().zip(lanes) {
            *total += sums.into_iter().fold(T::ZERO, T::plus).into();
        }
    }
    totals
}
