//! Reads a buffer through an index map, a run of elements at a time.

use situ_core::{AxisMap, IndexMap};

use crate::element::with_bits;
use crate::matrix::{Matrix, Target};
use crate::view::Span;

/// Along a shorter last axis, each of its places is read as a column instead.
const SHORTEST_RUN: usize = 8;

type Axes<'a> = &'a [(AxisMap, usize)];

/// What a map makes of a whole span.
pub enum Found {
    Nothing,
    /// Elements in a row, from this position.
    Run(usize),
    Mixed,
}

pub fn find(map: &IndexMap, span: Span) -> Found {
    let Some(((inner, stride), outer)) = map.axes.split_last() else { return Found::Mixed };
    let (first, last) = (span.start % inner.len, span.index(span.rows - 1, span.cols - 1));
    let (last, is_line) = (first + last - span.start, span.rows == 1 || span.pitch == span.cols);
    if last >= inner.len {
        return Found::Mixed;
    }
    let is_apart = last < inner.inside.start || first >= inner.inside.end;
    let in_order = is_line && (span.step, *stride, inner.scale, inner.divisor) == (1, 1, 1, 1);
    match position(outer, span.start / inner.len) {
        None => Found::Nothing,
        Some(_) if is_apart && !inner.reaches(first) => Found::Nothing,
        Some(base) if in_order && inner.inside.contains(&first) && last < inner.inside.end => {
            Found::Run(map.offset + base + inner.source(first))
        }
        Some(_) => Found::Mixed,
    }
}

fn position(axes: Axes<'_>, mut index: usize) -> Option<usize> {
    let mut position = 0;
    for (axis, stride) in axes.iter().rev() {
        let i = index % axis.len;
        position += axis.reaches(i).then(|| axis.source(i))? * stride;
        index /= axis.len;
    }
    Some(position)
}

/// Copies what the map reads, and leaves the rest of `to` as it is. Both have one dtype.
pub fn copy(map: &IndexMap, source: Matrix<'_>, span: Span, to: Target<'_>) {
    with_bits!(T = source.dtype => {
        let source: &[T] = source.row(0, source.bytes.len() / size_of::<T>());
        each_row(map, span, to, &|to: &mut [T], step, run| run.copy(source, to, step))
    })
}

/// Writes whether the map reads anything.
pub fn mask(map: &IndexMap, span: Span, mut to: Target<'_>) {
    (0..span.rows).for_each(|row| to.row::<u8>(row, span.cols).fill(0));
    each_row(map, span, to, &|to: &mut [u8], step, _| match step {
        1 => to.fill(1),
        _ => to.iter_mut().step_by(step).for_each(|to| *to = 1),
    })
}

/// Elements at the positions `base + (first + i * scale) / divisor * stride`.
#[derive(Clone, Copy)]
struct Run {
    base: usize,
    first: i64,
    scale: i64,
    divisor: i64,
    stride: usize,
}

impl Run {
    /// Fills every `step`th element of `to`.
    fn copy<T: Copy>(self, source: &[T], to: &mut [T], step: usize) {
        let Run { base, mut first, scale, divisor, stride } = self;
        if divisor > 1 {
            // This multiplication divides any number below 2³² exactly.
            let inverse = u128::from(u64::MAX / divisor as u64 + 1);
            let source = &source[base..];
            let mut next = |stride: usize| {
                let place = (u128::from(first as u64) * inverse) >> 64;
                first += scale;
                source[place as usize * stride]
            };
            return match (stride, step) {
                (1, 1) => to.fill_with(|| next(1)),
                _ => to.iter_mut().step_by(step).for_each(|to| *to = next(stride)),
            };
        }
        let (mut at, len) = (base + first as usize * stride, to.len());
        match (scale as isize * stride as isize, step) {
            (1, 1) => to.copy_from_slice(&source[at..at + len]),
            (-1, 1) => {
                let reversed = source[at + 1 - len..=at].iter().rev();
                to.iter_mut().zip(reversed).for_each(|(to, &from)| *to = from);
            }
            (jump, _) => to.iter_mut().step_by(step).for_each(|to| {
                *to = source[at];
                at = at.wrapping_add_signed(jump);
            }),
        }
    }
}

/// Is given a part of the target, the step between the elements there, and where they come from.
type Visit<'a, T> = &'a dyn Fn(&mut [T], usize, Run);

fn each_row<T: bytemuck::Pod>(map: &IndexMap, span: Span, mut to: Target<'_>, visit: Visit<'_, T>) {
    for row in 0..span.rows {
        let to = to.row(row, span.cols);
        // Indices that are not neighbours are lines of one element each.
        let len = if span.step == 1 { span.cols } else { 1 };
        for (col, to) in to.chunks_mut(len).enumerate() {
            line(&map.axes, map.offset, span.index(row, col), (to, 1), visit);
        }
    }
}

/// Visits the flat indices from `start`, one for every `step`th element of `to`.
fn line<T>(
    axes: Axes<'_>,
    offset: usize,
    start: usize,
    to: (&mut [T], usize),
    visit: Visit<'_, T>,
) {
    let Some((&(ref inner, stride), outer)) = axes.split_last() else { return };
    let ((to, step), mut done) = (to, 0);
    let count = to.len().div_ceil(step);
    if inner.len < SHORTEST_RUN && !outer.is_empty() {
        for (skipped, index) in (start..start + count.min(inner.len)).enumerate() {
            let (i, to) = (index % inner.len, (&mut to[skipped * step..], step * inner.len));
            if inner.reaches(i) {
                line(outer, offset + inner.source(i) * stride, index / inner.len, to, visit);
            }
        }
        return;
    }
    let (mut row, mut i) = (start / inner.len, start % inner.len);
    while done < count {
        let base = position(outer, row);
        for edge in [inner.inside.start, inner.inside.end, inner.len] {
            let len = edge.saturating_sub(i).min(count - done);
            if let Some(base) = base.filter(|_| len > 0 && inner.reaches(i)) {
                let (first, scale, divisor) = match inner.inside.contains(&i) {
                    true => (i as i64 * inner.scale + inner.shift, inner.scale, inner.divisor),
                    false => (inner.source(i) as i64, inner.scale * inner.folding()[0], 1),
                };
                let run = Run { base: offset + base, first, scale, divisor, stride };
                visit(&mut to[done * step..=(done + len - 1) * step], step, run);
            }
            (done, i) = (done + len, i + len);
        }
        (row, i) = (row + 1, 0);
    }
}
