//! Running reductions. Sums and products carry spare digits, so a long sum stays accurate.

use bytemuck::Pod;
use situ_core::{Along, LEAN, Lane, ReduceOp, Result};

use super::{Cuts, Launch};
use crate::element::{Element, Float, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::threads;
use crate::view::Span;

const BLOCK: usize = 2048;

/// Replaces rows of values by the running totals of their columns. Then the `carry` holds them.
type Advance = fn(&mut [u8], &mut [u8], bool);

pub(super) fn scan(launch: Launch<'_>, op: ReduceOp, along: Along) -> Result<()> {
    let Along { outer, len, inner } = along;
    let lane = launch.kernel.load.lane().expect("a scan has a load program");
    let (dtype, size) = (lane.dtype(), lane.dtype().size());
    let advance = advance_for(op, lane);
    let carry_size = 2 * size;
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
                    advance(run, &mut carry[..cols * carry_size], row == 0);
                }
                // SAFETY: a task has its own outer indices and columns.
                unsafe { store.put(span, Matrix::rows(&values, dtype, span.cols)) };
            }
        }
        Ok(())
    })
}

fn advance_for(op: ReduceOp, lane: Lane) -> Advance {
    macro_rules! by {
        ($start:expr, $step:expr, $result:expr) => {
            |values, carry, fresh| advance(values, carry, fresh.then_some($start), $step, $result)
        };
    }
    match (op, lane) {
        (ReduceOp::Max, _) if !LEAN => with_lane!(number T = lane => {
            by!([T::LOWEST; 2], |[most, _], x| [most.larger(x); 2], |[most, _]: [T; 2]| most)
        }),
        (ReduceOp::Min, _) if !LEAN => with_lane!(number T = lane => {
            by!([T::HIGHEST; 2], |[least, _], x| [least.smaller(x); 2], |[least, _]: [T; 2]| least)
        }),
        (ReduceOp::Sum, Lane::F32) => sum_f32,
        (_, Lane::F32) => {
            by!(1.0, |product, x: f32| product * f64::from(x), |product: f64| product as f32)
        }
        (ReduceOp::Sum, Lane::F64) => by!([0.0; 2], f64::plus_carefully, |[sum, _]| sum),
        _ => with_lane!([I32 i32, U32 i32, I64 i64, F64 f64] T = lane => match op {
            ReduceOp::Sum => by!([T::ZERO; 2], |[sum, _], x| [sum.plus(x); 2], |[sum, _]| sum),
            _ => by!([T::ONE; 2], |[product, _], x| [product.times(x); 2], |[product, _]| product),
        }),
    }
}

/// Along a single column, each addition would wait for the one before. So four values at a time
/// are summed apart, and only their total joins that chain.
fn sum_f32(values: &mut [u8], carry: &mut [u8], fresh: bool) {
    let (mut start, mut done) = (fresh.then_some(0.0), 0);
    if !LEAN && let [carry] = bytemuck::cast_slice_mut::<_, f64>(carry) {
        let mut total = start.take().unwrap_or(*carry);
        for four in bytemuck::cast_slice_mut::<_, f32>(values).as_chunks_mut::<4>().0 {
            let mut sums = four.map(f64::from);
            (1..4).for_each(|i| sums[i] += sums[i - 1]);
            *four = sums.map(|sum| (total + sum) as f32);
            (total, done) = (total + sums[3], done + size_of_val(four));
        }
        *carry = total;
    }
    advance(
        &mut values[done..],
        carry,
        start,
        |sum, x: f32| sum + f64::from(x),
        |sum: f64| sum as f32,
    );
}

/// A total is twice as large as a value.
#[inline(always)]
fn advance<T: Pod, Total: Pod>(
    values: &mut [u8],
    carry: &mut [u8],
    start: Option<Total>,
    combine: impl Fn(Total, T) -> Total,
    result: impl Fn(Total) -> T,
) {
    let values: &mut [T] = bytemuck::cast_slice_mut(values);
    let carry: &mut [Total] = bytemuck::cast_slice_mut(carry);
    if let Some(start) = start {
        carry.fill(start);
    }
    let step = |total: &mut Total, value: &mut T| {
        *total = combine(*total, *value);
        *value = result(*total);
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
