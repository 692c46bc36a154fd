//! Sums of whole f32 rows that indices name, read where they lie: `GatherSum`, and its reverse.

use situ_core::{DType, IndexedAxis, Result};

use super::{Cuts, Launch, TASK};
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::simd::{prefetch, vectorized};
use crate::threads::{self, Resources};
use crate::view::{Source, Span};

/// Rows are asked for this many indices before they are needed.
const LEAD: usize = 12;

/// The index at a position of its buffer, if it is in range.
#[inline(always)]
pub(super) fn index_at(index: Source<'_>, position: usize, axis: IndexedAxis) -> Result<usize> {
    let value = match index.memory.dtype {
        DType::I32 => i64::from(index.memory.skip(position).row::<i32>(0, 1)[0]),
        _ => index.memory.skip(position).row::<i64>(0, 1)[0],
    };
    if (value as u64) < axis.size as u64 { Ok(value as usize) } else { Err(axis.out_of_range()) }
}

#[inline(always)]
fn fetch(row: *const f32, width: usize) {
    // A row that starts inside a cache line ends in one more.
    let width = width.min(256);
    (0..width).step_by(16).chain([width - 1]).for_each(|i| prefetch(row.wrapping_add(i)));
}

pub(super) fn gather_sum(launch: Launch<'_>, indexed: IndexedAxis) -> Result<()> {
    let (source, index) = (launch.operands[0], launch.operands[1]);
    let [bags, len, width] = [0, 1, 2].map(|axis| source.layout.shape[axis]);
    let table: &[f32] = source.memory.row(0, source.memory.bytes.len() / 4);
    let line = |x: Source<'_>, bag: usize| {
        let (first, step) = (x.layout.offset + bag * x.layout.strides[0], x.layout.strides[1]);
        (0..len).map(move |i| first + i * step)
    };
    let groups = Cuts::new(bags, (8 * TASK / (len * width)).min(TASK / width));
    threads::share(groups.count(), &|tasks| {
        let (mut store, mut sums) = (launch.store()?, Scratch::<f32>::new(groups.size * width)?);
        let (mut offsets, mut weights) = (Scratch::new(groups.size * len)?, vec![1.0; len]);
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            let offsets = &mut offsets[..count * len];
            for (bag, offsets) in (first..).zip(offsets.chunks_mut(len)) {
                for ((offset, place), start) in
                    offsets.iter_mut().zip(line(index, bag)).zip(line(source, bag))
                {
                    *offset = start + index_at(index, place, indexed)? * indexed.stride;
                }
            }
            sums.fill(0.0);
            vectorized!(_ => for (bag, sums) in sums.chunks_mut(width).take(count).enumerate() {
                if let Some(&given) = launch.operands.get(2) {
                    let all = line(given, first + bag).map(|at| given.memory.skip(at).row(0, 1)[0]);
                    weights.iter_mut().zip(all).for_each(|(to, weight)| *to = weight);
                }
                for (i, weight) in (bag * len..).zip(&weights) {
                    offsets.get(i + LEAD).inspect(|&&later| fetch(table[later..].as_ptr(), width));
                    sums.iter_mut().zip(&table[offsets[i]..]).for_each(|(sum, x)| *sum += weight * x);
                }
            });
            // SAFETY: a task has its own bags.
            unsafe { store.put(Span::line(first * width, count * width), Matrix::of(&sums, 0)) };
        }
        Ok(())
    })
}

/// Whether a scatter along the first of two axes moves whole rows of f32.
pub(super) fn scatters_rows(launch: Launch<'_>, axis: usize) -> bool {
    let (output, values, index) = (&launch.kernel.output, launch.operands[0], launch.operands[1]);
    let is_wide = matches!(output.layout.shape[..], [_, width] if width >= 8);
    (axis, output.dtype, is_wide) == (0, DType::F32, true)
        && [&output.layout, values.layout, index.layout].map(|x| x.strides[1]) == [1, 1, 0]
}

/// Each thread reads all the indices, and adds the rows that are bound for its share of the output.
pub(super) fn add_rows(launch: Launch<'_>, indexed: IndexedAxis) -> Result<()> {
    let (output, values, index) =
        (&launch.kernel.output.layout, launch.operands[0].matrix(0), launch.operands[1]);
    let (blocks, width) = (Cuts::new(output.shape[0], 1024), output.shape[1]);
    let shares = Cuts::new(indexed.size, indexed.size.div_ceil(Resources::current().threads));
    threads::share(shares.count(), &|tasks| {
        // SAFETY: a task has its own rows of the output.
        let mut to = unsafe { launch.output() }.skip(output.offset).with_pitch(indexed.stride);
        let mut moves = [(0, 0); 1024];
        for (start, size) in tasks.map(|task| shares.piece(task)) {
            for (first, count) in blocks.pieces() {
                let mut own = 0;
                for i in first..first + count {
                    let position = index.layout.offset + i * index.layout.strides[0];
                    moves[own] = (i, index_at(index, position, indexed)?);
                    own += usize::from(moves[own].1.wrapping_sub(start) < size);
                }
                vectorized!(_ => for (step, &(i, row)) in moves[..own].iter().enumerate() {
                    if let Some(&(i, row)) = moves[..own].get(step + LEAD) {
                        fetch(values.row::<f32>(i, width).as_ptr(), width);
                        fetch(to.row::<f32>(row, width).as_ptr(), width);
                    }
                    let sums = to.row::<f32>(row, width).iter_mut();
                    sums.zip(values.row::<f32>(i, width)).for_each(|(sum, value)| *sum += value);
                });
            }
        }
        Ok(())
    })
}
