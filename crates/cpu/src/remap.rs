//! Reads a buffer through an index map, a run of elements at a time.

use situ_core::{AxisMap, IndexMap};

use crate::element::with_bits;
use crate::matrix::{Matrix, Target};
use crate::simd::picks;
use crate::view::Span;

/// Along a shorter last axis, each of its places is read as a column instead.
const SHORTEST_RUN: usize = 8;
const LONGEST_TABLE: usize = 1 << 16;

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
        let i = if index < axis.len { std::mem::take(&mut index) } else { index % axis.len };
        position += axis.reaches(i).then(|| axis.source(i))? * stride;
        index = if index == 0 { 0 } else { index / axis.len };
    }
    Some(position)
}

/// If the last axis divides, the position that each of its elements adds. Else it is empty.
pub fn table(map: &IndexMap) -> Vec<u32> {
    let divided = map.axes.last().filter(|(axis, _)| axis.divisor > 1 && axis.len <= LONGEST_TABLE);
    let places = divided
        .iter()
        .flat_map(|(axis, stride)| (0..axis.len).map(move |i| axis.source(i) * stride));
    places.map(u32::try_from).collect::<Result<_, _>>().unwrap_or_default()
}

/// Copies what the map reads, and leaves the rest of `to` as it is. Both have one dtype.
pub fn copy(map: &IndexMap, table: &[u32], source: Matrix<'_>, span: Span, to: Target<'_>) {
    with_bits!(T = source.dtype => {
        let source: &[T] = source.row(0, source.bytes.len() / size_of::<T>());
        each_row(map, span, to, &|to: &mut [T], step, run| {
            let is_last = map.axes.last().is_some_and(|(last, _)| std::ptr::eq(last, run.axis));
            run.copy(&source[run.base..], if is_last { table } else { &[] }, to, step)
        })
    })
}

/// Writes whether the map reads anything. If it `may_repeat` and all rows are alike, it writes only
/// the first. It returns how many it wrote.
pub fn mask(map: &IndexMap, span: Span, may_repeat: bool, mut to: Target<'_>) -> usize {
    let alike = map.axes[..map.axes.len() - 1].iter().all(|(axis, _)| axis.is_identity());
    let period = map.axes.last().map(|(axis, _)| axis.len).filter(|_| alike && span.step == 1);
    // If only the last axis is mapped, one period is worked out, and the rest are copies.
    let rows = if period.is_some_and(|period| may_repeat && span.pitch.is_multiple_of(period)) {
        1
    } else {
        span.rows
    };
    let cols = period.map_or(span.cols, |period| period.min(span.cols));
    (0..rows).for_each(|row| to.row::<u8>(row, cols).fill(0));
    each_row(map, span.part(0, 0, rows, cols), to.at(0, 0), &|to: &mut [u8], step, _| match step {
        1 => to.fill(1),
        _ => to.iter_mut().step_by(step).for_each(|to| *to = 1),
    });
    for row in 0..rows {
        let (row, mut done) = (to.row::<u8>(row, span.cols), cols);
        while done < span.cols {
            row.copy_within(..done.min(span.cols - done), done);
            done *= 2;
        }
    }
    rows
}

/// Elements of one axis from `first` on, which are all inside the source or all beyond one end.
#[derive(Clone, Copy)]
struct Run<'a> {
    base: usize,
    axis: &'a AxisMap,
    stride: usize,
    first: usize,
}

impl Run<'_> {
    /// Fills every `step`th element of `to`.
    fn copy<T: bytemuck::Pod>(self, source: &[T], table: &[u32], to: &mut [T], step: usize) {
        let Run { axis, stride, first, .. } = self;
        let count = to.len().div_ceil(step);
        if axis.divisor > 1 && step == 1 && !table.is_empty() {
            return picks::pick(source, &table[first..first + count], to);
        }
        if axis.divisor > 1 {
            return (0..count).for_each(|i| to[i * step] = source[axis.source(first + i) * stride]);
        }
        let factor = if axis.inside.contains(&first) { 1 } else { axis.folding()[0] };
        let (at, jump) =
            (axis.source(first) * stride, (axis.scale * factor) as isize * stride as isize);
        match (jump, step) {
            (1, 1) => to.copy_from_slice(&source[at..at + count]),
            (-1, 1) => to
                .iter_mut()
                .zip(source[at + 1 - count..=at].iter().rev())
                .for_each(|(to, &x)| *to = x),
            _ => {
                let place = |i: usize| at.wrapping_add_signed(i as isize * jump);
                assert!(place(0).max(place(count - 1)) < source.len());
                // SAFETY: the places lie between those two, and `count` steps fit in `to`.
                (0..count).for_each(|i| unsafe {
                    *to.get_unchecked_mut(i * step) = *source.get_unchecked(place(i))
                });
            }
        }
    }
}

/// Is given a part of the target, the step between the elements there, and where they come from.
type Visit<'a, T> = &'a dyn Fn(&mut [T], usize, Run<'_>);

fn each_row<T: bytemuck::Pod>(map: &IndexMap, span: Span, mut to: Target<'_>, visit: Visit<'_, T>) {
    let is_line = (span.pitch, to.pitch) == (span.cols * span.step, span.cols);
    let span = if is_line { Span { rows: 1, cols: span.rows * span.cols, ..span } } else { span };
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
                let run = Run { base: offset + base, axis: inner, stride, first: i };
                visit(&mut to[done * step..=(done + len - 1) * step], step, run);
            }
            (done, i) = (done + len, i + len);
        }
        (row, i) = (row + 1, 0);
    }
}
