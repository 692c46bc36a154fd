//! Fourier transforms, by RustFFT. A task takes some whole signals.

use std::any::Any;
use std::sync::{Arc, Mutex};

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::algorithm::butterflies::{Butterfly1, Butterfly2};
use rustfft::algorithm::{BluesteinsAlgorithm, Radix4};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use situ_core::{Along, DType, Lane, Result, Transform, lock};

use super::{Cuts, Launch, TASK};
use crate::element::{Element, with_lane};
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::threads;
use crate::view::Span;

/// Signals that lie across memory are taken at least this many at a time, to use whole cache lines.
const FEWEST_COLUMNS: usize = 8;
/// For real signals up to this length, a call each costs more than twice the arithmetic.
const LONGEST_WIDENED: usize = 32;
/// How many numbers of such signals go at once.
const WIDENED: usize = 1024;
/// Plans are kept up to this many, and this total length. The last one always is.
const MOST_PLANS: usize = 64;
const MOST_PLANNED_LEN: usize = 1 << 23;

/// RustFFT's planner brings all its algorithms, which would add 70 KB to a page's download.
const FEW_ALGORITHMS: bool = cfg!(target_family = "wasm");

type Key = (Transform, usize, DType);

/// The one that was used last comes last.
static PLANS: Mutex<Vec<(Key, Arc<dyn Any + Send + Sync>)>> = Mutex::new(Vec::new());

#[derive(Clone)]
enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    /// Of real signals, as complex ones.
    Widened(Arc<dyn Fft<T>>),
    /// To real signals, as complex ones.
    Narrowed(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

pub(super) fn fourier(launch: Launch<'_>, transform: Transform, along: Along) -> Result<()> {
    with_lane!(float T = Lane::of(launch.operands[0].memory.dtype) => {
        run::<T>(launch, transform, along)
    })
}

fn run<T: Element + FftNum>(launch: Launch<'_>, transform: Transform, along: Along) -> Result<()> {
    let (Along { outer, len, inner }, plan) = (along, Plan::<T>::of(transform, along.len));
    let [(read, read_parts), (written, written_parts)] = transform.sides(len);
    let operand = launch.operands[0];
    let source: &[T] =
        operand.memory.skip(operand.layout.offset).row(0, outer * read * inner * read_parts);
    let outers = Cuts::new(outer, TASK / (len * inner));
    let columns =
        Cuts::new(inner, (TASK / len).next_multiple_of(FEWEST_COLUMNS).max(FEWEST_COLUMNS));
    let signals = outers.size * columns.size;
    threads::share(outers.count() * columns.count(), &|tasks| {
        let mut store = launch.store()?;
        let mut staged =
            Scratch::<T>::new(signals * (read * read_parts).max(written * written_parts))?;
        let mut results = Scratch::<T>::new(signals * written * written_parts)?;
        let mut spare = Scratch::new(plan.spare_len())?;
        for task in tasks {
            let (first, count) = outers.piece(task / columns.count());
            let (col, cols) = columns.piece(task % columns.count());
            let given = &source[(first * read * inner + col) * read_parts..];
            let gathered = &mut staged[..count * cols * read * read_parts];
            transpose([count, read, cols], read_parts, (given, inner), gathered);
            let results = &mut results[..count * cols * written * written_parts];
            plan.apply(gathered, results, &mut spare);

            let results = match inner {
                1 => &*results,
                _ => {
                    let by_rows = &mut staged[..results.len()];
                    transpose([count, cols, written], written_parts, (results, written), by_rows);
                    by_rows
                }
            };
            let start = (first * written * inner + col) * written_parts;
            let span = match cols == inner {
                true => Span::line(start, results.len()),
                false => Span::tile(start, written, cols * written_parts, inner * written_parts),
            };
            // SAFETY: a task has its own outer indices and columns.
            unsafe { store.put(span, Matrix::of(results, span.cols)) };
        }
        Ok(())
    })
}

fn plan_complex<T: FftNum>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    let radix4 = |len: usize| {
        let base: Arc<dyn Fft<T>> = match len.ilog2() % 2 {
            0 => Arc::new(Butterfly1::new(direction)),
            _ => Arc::new(Butterfly2::new(direction)),
        };
        Arc::new(Radix4::new_with_base(len.ilog2() / 2, base))
    };
    match FEW_ALGORITHMS {
        false => FftPlanner::new().plan_fft(len, direction),
        true if len.is_power_of_two() => radix4(len),
        true => Arc::new(BluesteinsAlgorithm::new(len, radix4((2 * len - 1).next_power_of_two()))),
    }
}

/// Packs `count` matrices of numbers, whose rows are `pitch` apart, by columns.
fn transpose<T: Element>(
    [count, rows, cols]: [usize; 3],
    parts: usize,
    (from, pitch): (&[T], usize),
    to: &mut [T],
) {
    fn each<N: Copy>([count, rows, cols]: [usize; 3], from: &[N], pitch: usize, to: &mut [N]) {
        for (matrix, to) in (0..count).zip(to.chunks_exact_mut(rows * cols)) {
            let from = &from[matrix * rows * pitch..];
            // The short side is innermost, so that each of its cache lines is used up.
            if cols <= rows {
                for row in 0..rows {
                    let numbers = from[row * pitch..][..cols].iter().enumerate();
                    numbers.for_each(|(col, &number)| to[col * rows + row] = number);
                }
            } else {
                for (col, to) in to.chunks_exact_mut(rows).enumerate() {
                    to.iter_mut().enumerate().for_each(|(row, to)| *to = from[row * pitch + col]);
                }
            }
        }
    }
    match (pitch, parts) {
        (1, _) => to.copy_from_slice(&from[..to.len()]),
        (_, 1) => each([count, rows, cols], from, pitch, to),
        _ => each::<[T; 2]>([count, rows, cols], cast_slice(from), pitch, cast_slice_mut(to)),
    }
}

impl<T: Element + FftNum> Plan<T> {
    fn of(transform: Transform, len: usize) -> Plan<T> {
        let (key, mut plans) = ((transform, len, T::DTYPE), lock(&PLANS));
        let known = plans.iter().position(|plan| plan.0 == key).map(|place| plans.remove(place).1);
        let plan = known.and_then(|plan| plan.downcast_ref().cloned());
        // A planner keeps all that it has made, so each plan has its own.
        let plan = plan.unwrap_or_else(|| match transform {
            Transform::Forward => Plan::Complex(plan_complex(len, FftDirection::Forward)),
            Transform::Backward => Plan::Complex(plan_complex(len, FftDirection::Inverse)),
            Transform::FromReal if FEW_ALGORITHMS || len <= LONGEST_WIDENED => {
                Plan::Widened(plan_complex(len, FftDirection::Forward))
            }
            Transform::ToReal if FEW_ALGORITHMS => {
                Plan::Narrowed(plan_complex(len, FftDirection::Inverse))
            }
            Transform::FromReal => Plan::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            Transform::ToReal => Plan::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        });
        while plans.len() >= MOST_PLANS
            || plans.iter().map(|plan| plan.0.1).sum::<usize>() > MOST_PLANNED_LEN
        {
            plans.remove(0);
        }
        plans.push((key, Arc::new(plan.clone())));
        plan
    }

    fn spare_len(&self) -> usize {
        match self {
            Plan::Complex(plan) => plan.get_outofplace_scratch_len(),
            Plan::Widened(plan) | Plan::Narrowed(plan) => {
                WIDENED.max(plan.len()) + plan.get_inplace_scratch_len()
            }
            Plan::FromReal(plan) => plan.get_scratch_len(),
            Plan::ToReal(plan) => plan.get_scratch_len(),
        }
    }

    /// Transforms `signals`, which it spoils. The lengths are right, so no call can fail.
    fn apply(&self, signals: &mut [T], results: &mut [T], spare: &mut [Complex<T>]) {
        match self {
            Plan::Complex(plan) => {
                let (signals, results) = (cast_slice_mut(signals), cast_slice_mut(results));
                plan.process_outofplace_with_scratch(signals, results, spare);
            }
            Plan::Widened(plan) => {
                let ((wide, spare), len) =
                    (spare.split_at_mut(WIDENED.max(plan.len())), plan.len());
                let mut spectra = cast_slice_mut(results).chunks_exact_mut(len / 2 + 1);
                for signals in signals.chunks(wide.len() / len * len) {
                    let wide = &mut wide[..signals.len()];
                    wide.iter_mut().zip(signals).for_each(|(to, &re)| *to = Complex::from(re));
                    plan.process_with_scratch(wide, spare);
                    for (whole, half) in wide.chunks_exact(len).zip(&mut spectra) {
                        half.copy_from_slice(&whole[..=len / 2]);
                        half[0] = Complex::from(whole[0].re);
                    }
                }
            }
            Plan::Narrowed(plan) => {
                let (len, (wide, spare)) = (plan.len(), spare.split_at_mut(plan.len()));
                let spectra = cast_slice::<T, Complex<T>>(signals).chunks_exact(len / 2 + 1);
                for (half, signal) in spectra.zip(results.chunks_exact_mut(len)) {
                    for (at, to) in wide.iter_mut().enumerate() {
                        *to = match half.get(at) {
                            Some(real) if (2 * at).is_multiple_of(len) => real.re.into(),
                            own => own.copied().unwrap_or_else(|| half[len - at].conj()),
                        };
                    }
                    plan.process_with_scratch(wide, spare);
                    signal.iter_mut().zip(&*wide).for_each(|(to, from)| *to = from.re);
                }
            }
            Plan::FromReal(plan) => {
                let spectra = cast_slice_mut(results).chunks_exact_mut(plan.complex_len());
                for (signal, spectrum) in signals.chunks_exact_mut(plan.len()).zip(spectra) {
                    _ = plan.process_with_scratch(signal, spectrum, spare);
                }
            }
            Plan::ToReal(plan) => {
                let spectra = cast_slice_mut(signals).chunks_exact_mut(plan.complex_len());
                for (spectrum, signal) in spectra.zip(results.chunks_exact_mut(plan.len())) {
                    // It reports the imaginary parts that it has to ignore.
                    _ = plan.process_with_scratch(spectrum, signal, spare);
                }
            }
        }
    }
}
