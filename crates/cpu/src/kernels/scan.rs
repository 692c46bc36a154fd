//! Running sums and products. They run in 64 bits, so a long f32 sum stays accurate.

use situ_core::{Along, Lane, ReduceOp, Result};

use super::{Cuts, Launch};
use crate::element::{Element, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::threads;
use crate::view::Span;

const BLOCK: usize = 2048;

/// Replaces rows of values by the running totals of their columns. Then the `carry` holds them.
type Advance = fn(ReduceOp, &mut [u8], &mut [u8], bool);

pub(super) fn scan(launch: Launch<'_>, op: ReduceOp, along: Along) -> Result<()> {
    let Along { outer, len, inner } = along;
    let lane = launch.kernel.load.lane().expect("a scan has a load program");
    let (dtype, size) = (lane.dtype(), lane.dtype().size());
    let advance: Advance = match lane {
        Lane::F32 => {
            |op, values, carry, fresh| advance(op, values, carry, fresh, f64::from, |x| x as f32)
        }
        _ => with_lane!([I32 i32, U32 i32, I64 i64, F64 f64] T = lane => {
            |op, values, carry, fresh| advance::<T, T>(op, values, carry, fresh, |x| x, |x| x)
        }),
    };
    let carry_size = if lane == Lane::F32 { 8 } else { size };
    let outers = Cuts::new(outer, BLOCK / (len * inner));
    let columns = Cuts::even(inner, 512, 16);
    threads::share(outers.count() * columns.count(), &|tasks| {
        let (mut loader, mut store) = (launch.loader()?, launch.store()?);
        let mut values = Scratch::<u8>::new(BLOCK * size)?;
        let mut carry = Scratch::<u8>::new(columns.size * carry_size)?;
        for task in tasks {
            let (first, count) = outers.piece(task / columns.count());
            let (col, cols) = columns.piece(task % columns.count());
            // A block is either whole outer indices, or some rows of one.
            for (row, rows) in Cuts::new(count * len, BLOCK / cols).pieces() {
                let start = (first * len + row) * inner + col;
                let span = match cols == inner {
                    true => Span::line(start, rows * cols),
                    false => Span::tile(start, rows, cols, inner),
                };
                loader.write(span, None, Target::rows(&mut values, dtype, span.cols));
                for run in values[..rows * cols * size].chunks_mut(len * cols * size) {
                    advance(op, run, &mut carry[..cols * carry_size], row == 0);
                }
                // SAFETY: a task has its own outer indices and columns.
                unsafe { store.put(span, Matrix::rows(&values, dtype, span.cols)) };
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn advance<T: Element, Wide: Element>(
    op: ReduceOp,
    values: &mut [u8],
    carry: &mut [u8],
    fresh: bool,
    widen: impl Fn(T) -> Wide,
    narrow: impl Fn(Wide) -> T,
) {
    let values: &mut [T] = bytemuck::cast_slice_mut(values);
    let carry: &mut [Wide] = bytemuck::cast_slice_mut(carry);
    let sums = op == ReduceOp::Sum;
    if fresh {
        carry.fill(if sums { Wide::ZERO } else { Wide::ONE });
    }
    let step = |total: &mut Wide, value: &mut T| {
        *total = if sums { total.plus(widen(*value)) } else { total.times(widen(*value)) };
        *value = narrow(*total);
    };
    if let [carry] = carry {
        let mut total = *carry;
        values.iter_mut().for_each(|value| step(&mut total, value));
        *carry = total;
        return;
    }
    for row in values.chunks_mut(carry.len()) {
        carry.iter_mut().zip(row).for_each(|(total, value)| step(total, value));
    }
}
