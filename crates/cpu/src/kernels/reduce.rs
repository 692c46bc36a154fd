//! Sums, products, maxima and minima along an axis.
//!
//! No accumulator takes more than [`DEPTH`] terms. A longer axis is cut into parts, whose results
//! are reduced in their turn, which makes a tree.

use std::convert::identity;

use fearless_simd::prelude::*;
use situ_core::{
    Along, Instruction, Kernel, LEAN, Lane, Layout, Primitive, Program, ReduceOp, Result, View,
};

use super::{Cuts, Launch, TASK};
use crate::element::{Element, with_lane};
use crate::interpreter::Interpreter;
use crate::matrix::Matrix;
use crate::memory::{Memory, Scratch};
use crate::simd::{baseline, slices, vectorized};
use crate::threads;
use crate::view::Span;

const DEPTH: usize = 128;
/// A row is folded in runs, each with at least 16 accumulators.
const RUN: usize = 16 * DEPTH;
/// An axis shorter than this is transposed, so that vectors run across the outer one.
const SHORT: usize = 16;
/// The columns of one task, and the fewest that are worth a loop.
const WIDEST: usize = 2048;
const NARROWEST: usize = 128;

pub(super) fn reduce(launch: Launch<'_>, op: ReduceOp, along: Along) -> Result<()> {
    let lane = launch.kernel.load.lane().expect("a reduction has a load program");
    let plan = Plan::new(along);

    let along = Along { len: plan.partials(), ..along };
    in_parts(launch, op, along, lane, &|launch| plan.run(launch, op, lane))
}

/// Has `produce` store partial results, laid out as `along`, and reduces them to the output.
pub(super) fn in_parts(
    launch: Launch<'_>,
    op: ReduceOp,
    along: Along,
    lane: Lane,
    produce: &dyn Fn(Launch<'_>) -> Result<()>,
) -> Result<()> {
    if along.len == 1 {
        return produce(launch);
    }
    let count = along.outer * along.len * along.inner;
    let buffer = Memory::allocate(count * lane.dtype().size())?;
    let partials = View { buffer, dtype: lane.dtype(), layout: Layout::contiguous(&[count]) };
    let only = |instruction| {
        let mut program = Program::default();
        program.push(instruction, lane);
        program
    };
    let first = Kernel {
        store: only(Instruction::Result),
        output: partials.clone(),
        ..launch.kernel.clone()
    };
    produce(Launch { kernel: &first, ..launch })?;

    let load = only(Instruction::Input(launch.inputs.len() as u16));
    let mut rest = Kernel {
        op: Primitive::Reduce(op, along),
        load,
        operands: Vec::new(),
        ..launch.kernel.clone()
    };
    rest.inputs.push(partials);
    // SAFETY: it is the running kernel, but for a finished input that nothing else has.
    unsafe { super::run(&rest) }
}

struct Plan {
    along: Along,
    /// Of the reduced axis.
    parts: Cuts,
    /// Narrow rows are laid side by side, this many at a time, and each has its own result.
    abreast: usize,
}

impl Plan {
    fn new(along: Along) -> Plan {
        let Along { len, inner, .. } = along;
        // Together they should be whole vectors.
        let unit = if inner < SHORT { 16 >> inner.trailing_zeros() } else { 1 };
        let abreast = NARROWEST.div_ceil(inner).next_multiple_of(unit);
        let abreast = if inner > 1 && len > DEPTH { abreast } else { 1 };
        Plan {
            along,
            parts: Cuts::new(len, if inner == 1 { TASK } else { DEPTH * abreast }),
            abreast,
        }
    }

    /// The results for each output element.
    fn partials(&self) -> usize {
        let last = self.parts.count() - 1;
        last * self.abreast + self.parts.piece(last).1.min(self.abreast)
    }

    fn run(&self, launch: Launch<'_>, op: ReduceOp, lane: Lane) -> Result<()> {
        let Plan { along: Along { outer, len, inner }, parts, abreast } = *self;
        let is_short = len < SHORT && inner < SHORT && outer >= SHORT;
        let outers =
            if is_short { (WIDEST / inner).min(512) } else { (TASK / (len * inner)).min(WIDEST) };
        let (outers, columns) = (Cuts::new(outer, outers), Cuts::even(inner, WIDEST, 16));
        threads::share(outers.count() * parts.count() * columns.count(), &|tasks| {
            let (mut folder, mut store) = (Folder::new(launch, op, lane)?, launch.store()?);
            // SAFETY: a task has its own outer indices, part and columns.
            let mut put = |span, totals: Matrix<'_>| unsafe { store.put(span, totals) };
            for task in tasks {
                let (col, cols) = columns.piece(task % columns.count());
                let part = task / columns.count() % parts.count();
                let (first, count) = outers.piece(task / columns.count() / parts.count());
                let (term, terms) = parts.piece(part);
                let from = |outer: usize| (outer * len + term) * inner + col;
                let to = |outer: usize| (outer * self.partials() + part * abreast) * inner + col;
                if is_short {
                    for i in 0..inner {
                        let span = Span::tile(from(first) + i, len, count, inner);
                        folder.fold(Span { step: len * inner, ..span }, Direction::Down, i * count);
                    }
                    match inner {
                        1 => put(Span::line(first, count), folder.totals(0)),
                        _ => put(
                            Span::tile(to(first), count, inner, inner),
                            folder.totals(count).transposed(),
                        ),
                    }
                } else if inner == 1 {
                    folder.fold(Span::tile(from(first), count, terms, len), Direction::Across, 0);
                    put(Span::line(to(first), count), folder.totals(0));
                } else {
                    let wide = abreast.min(terms);
                    for outer in first..first + count {
                        let span = Span::tile(from(outer), terms / wide, wide * cols, wide * inner);
                        folder.fold(span, Direction::Down, 0);
                        let rest = Span::line(span.index(span.rows, 0), terms % wide * cols);
                        folder.fold(rest, Direction::Onward, 0);
                        put(Span::line(to(outer), span.cols), folder.totals(0));
                    }
                }
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// A total for each row.
    Across,
    /// A total for each column.
    Down,
    /// As `Down`, but continuing the totals.
    Onward,
}

/// One thread's totals, and its way to load values into them.
struct Folder<'a> {
    loader: Interpreter<'a>,
    op: ReduceOp,
    lane: Lane,
    space: Scratch<u8>,
    totals: Scratch<u8>,
}

impl<'a> Folder<'a> {
    fn new(launch: Launch<'a>, op: ReduceOp, lane: Lane) -> Result<Folder<'a>> {
        let size = lane.dtype().size();
        let (space, totals) = (Scratch::new(TASK * size)?, Scratch::new((WIDEST + 16) * size)?);
        Ok(Folder { loader: launch.loader()?, op, lane, space, totals })
    }

    /// Folds a span into the totals from `first` on. To go across, it must be one [`TASK`] at most.
    fn fold(&mut self, span: Span, mut direction: Direction, first: usize) {
        let Some(most) = TASK.checked_div(span.cols) else { return };
        for (row, rows) in Cuts::new(span.rows, most).pieces() {
            let values = self.loader.read(span.part(row, 0, rows, span.cols), &mut self.space);
            let (op, size) = (self.op, [rows, span.cols]);
            let totals = &mut self.totals[first * self.lane.dtype().size()..];
            match self.lane {
                Lane::F32 => {
                    vectorized!(simd => fold::<_, f32>(simd, op, direction, values, size, totals))
                }
                lane @ (Lane::Bool | Lane::F64) => with_lane!([Bool u8, F64 f64] T = lane => {
                    fold::<_, T>(baseline(), op, direction, values, size, totals)
                }),
                lane => with_lane!(integer T = lane => match LEAN {
                    true => fold_one_by_one::<T>(op, direction, values, size, totals),
                    false => fold::<_, T>(baseline(), op, direction, values, size, totals),
                }),
            }
            direction = Direction::Onward;
        }
    }

    fn totals(&self, pitch: usize) -> Matrix<'_> {
        Matrix::rows(&self.totals, self.lane.dtype(), pitch)
    }
}

/// As [`fold`] in a tenth of the code, for integers, whose order does not matter.
fn fold_one_by_one<T: Element>(
    op: ReduceOp,
    direction: Direction,
    values: Matrix<'_>,
    [rows, cols]: [usize; 2],
    totals: &mut [u8],
) {
    let (start, combine): (T, fn(T, T) -> T) = match op {
        ReduceOp::Sum => (T::ZERO, T::plus),
        ReduceOp::Max => (T::LOWEST, T::larger),
        ReduceOp::Min => (T::HIGHEST, T::smaller),
        _ => (T::ONE, T::times),
    };
    let totals: &mut [T] = bytemuck::cast_slice_mut(totals);
    if direction == Direction::Down {
        totals[..cols].fill(start);
    }
    for r in 0..rows {
        let row = values.row::<T>(r, cols).iter().copied();
        match direction {
            Direction::Across => totals[r] = row.fold(start, combine),
            _ => totals.iter_mut().zip(row).for_each(|(total, x)| *total = combine(*total, x)),
        }
    }
}

#[inline(always)]
fn fold<S: Simd, T: Element>(
    simd: S,
    op: ReduceOp,
    direction: Direction,
    values: Matrix<'_>,
    [rows, cols]: [usize; 2],
    totals: &mut [u8],
) {
    let totals: &mut [T] = bytemuck::cast_slice_mut(totals);
    macro_rules! with {
        ($start:expr, |$a:ident, $b:ident| $combined:expr, |$all:ident| $total:expr) => {{
            let combine = identity(
                #[inline(always)]
                |$a: T::Vector<S>, $b: T::Vector<S>| $combined,
            );
            if direction == Direction::Down {
                totals[..cols].fill($start);
            }
            for r in 0..rows {
                let row: &[T] = values.row(r, cols);
                if direction == Direction::Across {
                    let start = SimdBase::splat(simd, $start);
                    let mut $all = start;
                    for run in row.chunks(RUN) {
                        let [a, b, c, d] = slices::fold(simd, run, $start, start, combine);
                        $all = combine($all, combine(combine(a, b), combine(c, d)));
                    }
                    totals[r] = $total;
                } else {
                    slices::update(simd, &mut totals[..cols], row, combine);
                }
            }
        }};
    }
    // A vector that holds a NaN sums to one.
    match op {
        ReduceOp::Sum => with!(T::ZERO, |a, b| a + b, |all| all.reduce_sum()),
        ReduceOp::Max => {
            with!(T::LOWEST, |a, b| (a.simd_gt(b) | a.simd_ne(a)).select(a, b), |all| if all
                .simd_ne(all)
                .any_true()
            {
                all.reduce_sum()
            } else {
                all.reduce_max()
            })
        }
        ReduceOp::Min => {
            with!(T::HIGHEST, |a, b| (a.simd_lt(b) | a.simd_ne(a)).select(a, b), |all| if all
                .simd_ne(all)
                .any_true()
            {
                all.reduce_sum()
            } else {
                all.reduce_min()
            })
        }
        _ => with!(T::ONE, |a, b| a * b, |all| all.reduce_product()),
    }
}
