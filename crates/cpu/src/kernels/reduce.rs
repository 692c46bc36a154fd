//! Sums, products, maxima and minima along an axis.
//!
//! No accumulator takes more than [`DEPTH`] terms. A longer axis is cut into parts, whose results
//! are reduced in their turn, which makes a tree.

use situ_core::{
    Along, Instruction, Kernel, Lane, Layout, Primitive, Program, ReduceOp, Result, View,
};

use super::{Cuts, Launch, TASK};
use crate::element::{Element, with_lane};
use crate::matrix::Matrix;
use crate::memory::{Memory, Scratch};
use crate::simd::vectorized;
use crate::threads;
use crate::view::Span;

const DEPTH: usize = 128;
/// The accumulators that share a row.
const LANES: usize = 32;
/// Rows shorter than this are transposed, so that vectors run across them.
const SHORT_ROW: usize = 32;
/// The columns of one task, and the fewest that are worth a loop.
const WIDEST: usize = 2048;
const NARROWEST: usize = 128;

pub(super) fn reduce(launch: Launch<'_>, op: ReduceOp, along: Along) -> Result<()> {
    let lane = launch.kernel.load.lane().expect("a reduction has a load program");
    let plan = Plan::new(along);
    let fold = with_lane!(any T = lane => fold::<T> as Fold);
    if plan.partials() == 1 {
        return plan.run(launch, op, lane, fold);
    }

    let along = Along { len: plan.partials(), ..along };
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
    plan.run(Launch { kernel: &first, ..launch }, op, lane, fold)?;

    let load = only(Instruction::Input(launch.inputs.len() as u16));
    let mut rest = Kernel { op: Primitive::Reduce(op, along), load, ..launch.kernel.clone() };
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
        let abreast = if inner > 1 && len > DEPTH { NARROWEST.div_ceil(inner) } else { 1 };
        let lanes = if inner == 1 { LANES } else { abreast };
        Plan { along, parts: Cuts::new(len, DEPTH * lanes), abreast }
    }

    /// The results for each output element.
    fn partials(&self) -> usize {
        let last = self.parts.count() - 1;
        last * self.abreast + self.parts.piece(last).1.min(self.abreast)
    }

    fn run(&self, launch: Launch<'_>, op: ReduceOp, lane: Lane, fold: Fold) -> Result<()> {
        let Plan { along: Along { outer, len, inner }, parts, abreast } = *self;
        let (dtype, partials) = (lane.dtype(), self.partials());
        let short = inner == 1 && len < SHORT_ROW && outer >= len;
        let outers = Cuts::new(outer, if short { 512 } else { (TASK / (len * inner)).min(WIDEST) });
        let columns = Cuts::even(inner, WIDEST, 16);
        threads::share(outers.count() * parts.count() * columns.count(), &|tasks| {
            let (mut loader, mut store) = (launch.loader()?, launch.store()?);
            let mut space = Scratch::<u8>::new(TASK * dtype.size())?;
            let mut totals = Scratch::<u8>::new((WIDEST + NARROWEST) * dtype.size())?;
            let mut fold = |span: Span, direction, totals: &mut [u8]| {
                let values = loader.read(span, &mut space);
                fold(op, direction, values, [span.rows, span.cols], totals);
            };
            for task in tasks {
                let (col, cols) = columns.piece(task % columns.count());
                let part = task / columns.count() % parts.count();
                let (first, count) = outers.piece(task / columns.count() / parts.count());
                let (start, terms) = parts.piece(part);
                for outer in (first..first + count).step_by(if inner == 1 { count } else { 1 }) {
                    let start = (outer * len + start) * inner + col;
                    let (span, direction, results) = match inner {
                        1 if short => (
                            Span { start, rows: len, cols: count, pitch: 1, step: len },
                            Direction::Down,
                            count,
                        ),
                        1 => (Span::tile(start, count, terms, len), Direction::Across, count),
                        _ => {
                            let wide = abreast.min(terms);
                            (
                                Span::tile(start, terms / wide, wide * cols, wide * inner),
                                Direction::Down,
                                wide * cols,
                            )
                        }
                    };
                    let mut next = direction;
                    for (row, rows) in Cuts::new(span.rows, TASK / span.cols).pieces() {
                        fold(span.part(row, 0, rows, span.cols), next, &mut totals);
                        next = Direction::Onward;
                    }
                    if terms > abreast && terms % abreast != 0 {
                        let rest = Span::line(span.index(span.rows, 0), terms % abreast * cols);
                        fold(rest, Direction::Onward, &mut totals);
                    }
                    let to = Span::line((outer * partials + part * abreast) * inner + col, results);
                    // SAFETY: a task has its own outer indices, part and columns.
                    unsafe { store.put(to, Matrix::rows(&totals, dtype, 0)) };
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

type Fold = fn(ReduceOp, Direction, Matrix<'_>, [usize; 2], &mut [u8]);

fn fold<T: Element>(
    op: ReduceOp,
    direction: Direction,
    values: Matrix<'_>,
    size: [usize; 2],
    totals: &mut [u8],
) {
    let totals: &mut [T] = bytemuck::cast_slice_mut(totals);
    macro_rules! with {
        ($start:ident, $combine:ident) => {
            if const { matches!(T::DTYPE, situ_core::DType::F32) } {
                vectorized!(_ => fold_with(direction, values, size, totals, T::$start, T::$combine))
            } else {
                fold_with(direction, values, size, totals, T::$start, T::$combine)
            }
        };
    }
    match op {
        ReduceOp::Sum => with!(ZERO, plus),
        ReduceOp::Max => with!(LOWEST, larger),
        ReduceOp::Min => with!(HIGHEST, smaller),
        _ => fold_with(direction, values, size, totals, T::ONE, T::times),
    }
}

#[inline(always)]
fn fold_with<T: Element>(
    direction: Direction,
    values: Matrix<'_>,
    [rows, cols]: [usize; 2],
    totals: &mut [T],
    start: T,
    combine: impl Fn(T, T) -> T,
) {
    if direction == Direction::Down {
        totals[..cols].fill(start);
    }
    for r in 0..rows {
        let row: &[T] = values.row(r, cols);
        if direction != Direction::Across {
            for (total, &value) in totals.iter_mut().zip(row) {
                *total = combine(*total, value);
            }
            continue;
        }
        let (chunks, rest) = row.as_chunks::<LANES>();
        let mut lanes = [start; LANES];
        if !rest.is_empty() {
            let mut padded = lanes;
            padded[..rest.len()].copy_from_slice(rest);
            lanes = padded;
        }
        for chunk in chunks {
            for i in 0..LANES {
                lanes[i] = combine(lanes[i], chunk[i]);
            }
        }
        // Hiding the halving from the loop above lets the compiler use whole vectors there.
        let mut lanes = std::hint::black_box(lanes);
        for half in [16, 8, 4, 2, 1] {
            for i in 0..half {
                lanes[i] = combine(lanes[i], lanes[i + half]);
            }
        }
        totals[r] = lanes[0];
    }
}
