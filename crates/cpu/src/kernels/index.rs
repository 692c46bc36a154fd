//! `Gather` and `Scatter`. Where one index serves a whole run of elements, the run moves at once.

use bytemuck::cast_slice_mut;

use situ_core::{DType, Dims, IndexedAxis, Kernel, LEAN, Lane, Layout, ReduceOp, Result, View};

use super::{Cuts, Launch, TASK, bags};
use crate::element::{Element, Float, with_bits, with_lane};
use crate::matrix::{Matrix, Target};
use crate::memory::{Memory, Scratch};
use crate::threads;
use crate::view::{Source, Span, reach};

const BLOCK: usize = 2048;
/// Where more floats than this may meet, their sum keeps its rounding errors.
const FEW: usize = 128;

/// The positions that an index tensor picks in a view of the same shape.
struct Picks<'a> {
    view: Layout,
    index: Layout,
    indices: Matrix<'a>,
    axis: IndexedAxis,
}

/// Where some consecutive flat indices lie.
enum Places<'a> {
    Spaced { position: usize, stride: usize },
    Listed(&'a [usize]),
}

impl Places<'_> {
    #[inline(always)]
    fn at(&self, i: usize) -> usize {
        match *self {
            Places::Spaced { position, stride } => position + i * stride,
            Places::Listed(places) => places[i],
        }
    }
}

impl<'a> Picks<'a> {
    fn new(view: &Layout, index: Source<'a>, axis: IndexedAxis) -> Picks<'a> {
        Picks {
            view: view.coalesced(),
            index: index.layout.coalesced(),
            indices: index.memory,
            axis,
        }
    }

    /// Calls `visit` with the start within `line`, the length and the places of each run.
    fn walk(
        &self,
        line: Span,
        space: &mut [usize],
        mut visit: impl FnMut(usize, usize, Places<'_>),
    ) -> Result<()> {
        let mut done = 0;
        while done < line.cols {
            let view = reach(&self.view, line.part(0, done, 1, line.cols));
            let index = reach(&self.index, line.part(0, done, 1, view.cols));
            let indices = self.indices.skip(index.position);
            let places = &mut space[..if index.col_stride == 0 { 1 } else { index.cols }];
            let indices = Matrix { row_stride: index.col_stride, ..indices };
            for (i, place) in places.iter_mut().enumerate() {
                let value = match indices.dtype {
                    DType::I32 => i64::from(indices.row::<i32>(i, 1)[0]),
                    _ => indices.row::<i64>(i, 1)[0],
                };
                if value as u64 >= self.axis.size as u64 {
                    return Err(self.axis.out_of_range());
                }
                *place = view.position + i * view.col_stride + value as usize * self.axis.stride;
            }
            match index.col_stride {
                0 => visit(
                    done,
                    index.cols,
                    Places::Spaced { position: places[0], stride: view.col_stride },
                ),
                _ => visit(done, index.cols, Places::Listed(places)),
            }
            done += index.cols;
        }
        Ok(())
    }
}

pub(super) fn gather(launch: Launch<'_>, axis: IndexedAxis) -> Result<()> {
    let (source, dtype) = (launch.operands[0].memory, launch.operands[0].memory.dtype);
    let picks = Picks::new(launch.operands[0].layout, launch.operands[1], axis);
    let lines = Cuts::new(picks.view.numel(), BLOCK);
    threads::share(lines.count(), &|tasks| {
        let mut store = launch.store()?;
        let (mut places, mut results) = (Scratch::new(BLOCK)?, Scratch::<u8>::new(BLOCK * 8)?);
        let is_direct = store.is_plain(dtype);
        for (start, len) in tasks.map(|task| lines.piece(task)) {
            picks.walk(Span::line(start, len), &mut places, |at, len, places| {
                let mut to = match is_direct {
                    // SAFETY: a task has its own line.
                    true => unsafe { launch.output() }.skip(start + at),
                    false => Target::rows(&mut results, dtype, 0).skip(at),
                };
                match places {
                    Places::Spaced { position, stride } => {
                        Matrix { col_stride: stride, ..source.skip(position) }.copy_to(1, len, to);
                    }
                    Places::Listed(places) => with_bits!(T = dtype => {
                        let source: &[T] = source.row(0, source.bytes.len() / size_of::<T>());
                        for (to, &at) in to.row(0, len).iter_mut().zip(places) {
                            *to = source[at];
                        }
                    }),
                }
            })?;
            if !is_direct {
                // SAFETY: a task has its own line.
                unsafe { store.put(Span::line(start, len), Matrix::rows(&results, dtype, 0)) };
            }
        }
        Ok(())
    })
}

/// Only elements that differ along the axis collide, so a task takes all of it, in order.
pub(super) fn scatter(
    launch: Launch<'_>,
    axis: usize,
    indexed: IndexedAxis,
    combine: Option<ReduceOp>,
) -> Result<()> {
    let add = combine == Some(ReduceOp::Sum);
    let (output, values) = (&launch.kernel.output, launch.operands[0]);
    if add && indexed.size > 0 && matches!(output.dtype, DType::F16 | DType::BF16) {
        return add_halves(launch, indexed);
    }
    let picks = Picks::new(&output.layout, launch.operands[1], indexed);
    let values = Source { layout: &values.layout.coalesced(), ..values };
    let shape: &Dims = &output.layout.shape;
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let is_long = add && output.dtype.is_float() && len > FEW && is_crowded(launch, axis, indexed)?;
    if !LEAN && add && !is_long && bags::scatters_rows(launch, axis) {
        return bags::add_rows(launch, indexed);
    }
    let size = is_long.then(|| Memory::of(&output.buffer).size());
    let errors = size.map(Memory::allocate).transpose()?;
    let outers = Cuts::new(shape[..axis].iter().product(), TASK / (len * inner));
    let columns = Cuts::even(inner, if len * inner > TASK { 256 } else { inner }, 16);
    threads::share(outers.count() * columns.count(), &|tasks| {
        let (mut places, mut space) = (Scratch::new(BLOCK)?, Scratch::<u8>::new(BLOCK * 8)?);
        // SAFETY: elements of different tasks differ off the axis, so they cannot collide.
        let mut to = unsafe { launch.output() }.with_pitch(1);
        // SAFETY: it is used at the same places, and nothing else has it.
        let open = |errors| unsafe { Target::shared(Memory::of(errors).raw(), output.dtype, 1) };
        let mut errors = errors.as_ref().map(open);
        for task in tasks {
            let (first, count) = outers.piece(task / columns.count());
            let (col, cols) = columns.piece(task % columns.count());
            let span = match cols == inner {
                true => Span::line(first * len * inner, count * len * inner),
                false => Span::tile(first * len * inner + col, len, cols, inner),
            };
            for row in 0..span.rows {
                for (col, cols) in Cuts::new(span.cols, BLOCK).pieces() {
                    let line = span.part(row, col, 1, cols);
                    values.copy_to(line, Target::rows(&mut space, output.dtype, 0));
                    picks.walk(line, &mut places, |at, len, places| {
                        let size = output.dtype.size();
                        let values = &mut space[at * size..][..len * size];
                        match &mut errors {
                            Some(errors) => with_lane!(float T = Lane::of(output.dtype) => {
                                add_carefully::<T>(cast_slice_mut(values), places, &mut to, errors)
                            }),
                            None => place(values, places, &mut to, combine),
                        }
                    })?;
                }
            }
        }
        Ok(())
    })
}

/// Whether an index may occur more than a [`FEW`] times. They are counted only where that costs
/// less than keeping the errors would: if the output is the larger, or each index serves a row.
fn is_crowded(launch: Launch<'_>, axis: usize, indexed: IndexedAxis) -> Result<bool> {
    let index = launch.operands[1];
    let serves_rows = index.layout.distinct() <= index.layout.numel() / 8;
    if indexed.size <= index.layout.shape[axis] / if serves_rows { FEW } else { 1 } {
        return Ok(true);
    }
    let repeats = |&other: &usize| other != axis && index.layout.strides[other] == 0;
    let once = |layout: Layout, other| layout.sliced(other, 0, 1, 1);
    let layout = (0..index.layout.rank()).filter(repeats).fold(index.layout.clone(), once);
    let nowhere =
        Layout { strides: Dims::from_elem(0, layout.rank()), offset: 0, ..layout.clone() };
    let picks = Picks::new(
        &nowhere,
        Source { layout: &layout, ..index },
        IndexedAxis { stride: 1, ..indexed },
    );
    // Indices that share a counter only make the answer safer.
    let counters = indexed.size.min(layout.numel()) | 1;
    let (mut counts, mut places) = (vec![0; counters], Scratch::new(BLOCK)?);
    for (start, len) in Cuts::new(layout.numel(), BLOCK).pieces() {
        picks.walk(Span::line(start, len), &mut places, |_, len, places| {
            (0..len).for_each(|i| counts[places.at(i) % counters] += 1);
        })?;
    }
    Ok(counts.iter().any(|&count: &usize| count > FEW))
}

/// Adds the values to their places, with each place's rounding error at the same one of `errors`.
fn add_carefully<T: Float>(
    values: &[T],
    places: Places<'_>,
    to: &mut Target<'_>,
    errors: &mut Target<'_>,
) {
    let add = |total: &mut T, error: &mut T, value: T| {
        [*total, *error] = T::plus_carefully([*total, *error], value);
    };
    if let Places::Spaced { position, stride: 1 } = places {
        let rows =
            to.row(position, values.len()).iter_mut().zip(errors.row(position, values.len()));
        return rows.zip(values).for_each(|((total, error), &value)| add(total, error, value));
    }
    for (i, &value) in values.iter().enumerate() {
        add(&mut to.row(places.at(i), 1)[0], &mut errors.row(places.at(i), 1)[0], value);
    }
}

/// Adds into an f32 copy of the output, so that each sum is rounded only once.
fn add_halves(launch: Launch<'_>, indexed: IndexedAxis) -> Result<()> {
    let View { dtype, ref layout, .. } = launch.kernel.output;
    let len = layout.span() + (indexed.size - 1) * indexed.stride;
    let buffer = Memory::allocate(len * size_of::<f32>())?;
    let output = View { buffer, dtype: DType::F32, layout: Layout { offset: 0, ..layout.clone() } };
    let wide = Kernel { output, ..launch.kernel.clone() };
    // SAFETY: this thread alone has both buffers, but while `run` has the copy.
    unsafe {
        let copy = || Launch { kernel: &wide, ..launch }.output();
        let halves = || launch.output().skip(layout.offset);
        Matrix::rows(halves().row(0, len), dtype, 0).copy_to(1, len, copy());
        super::run(&wide)?;
        Matrix::rows(copy().row(0, len), DType::F32, 0).copy_to(1, len, halves());
    }
    Ok(())
}

fn place(values: &mut [u8], places: Places<'_>, to: &mut Target<'_>, combine: Option<ReduceOp>) {
    #[inline(always)]
    fn each<T: bytemuck::Pod>(
        values: &mut [u8],
        places: Places<'_>,
        to: &mut Target<'_>,
        f: impl Fn(T, T) -> T,
    ) {
        let values: &[T] = cast_slice_mut(values);
        let update = |to: &mut T, value: T| *to = f(*to, value);
        match places {
            Places::Spaced { position, stride: 1 } => {
                let row = to.row(position, values.len());
                row.iter_mut().zip(values).for_each(|(to, &value)| update(to, value));
            }
            _ => {
                for (i, &value) in values.iter().enumerate() {
                    update(&mut to.row(places.at(i), 1)[0], value);
                }
            }
        }
    }
    match to.dtype {
        dtype if combine.is_none() => {
            with_bits!(T = dtype => each(values, places, to, |_, value: T| value))
        }
        dtype if !LEAN && combine != Some(ReduceOp::Sum) => {
            with_lane!(number T = Lane::of(dtype) => match combine {
                Some(ReduceOp::Max) => each(values, places, to, T::larger),
                Some(ReduceOp::Min) => each(values, places, to, T::smaller),
                _ => each(values, places, to, T::times),
            })
        }
        DType::Bool => each(values, places, to, |a: u8, b| a | b),

        DType::F32 => each(values, places, to, |a: f32, b| a + b),
        DType::F64 => each(values, places, to, |a: f64, b| a + b),
        dtype => with_bits!(T = dtype => each(values, places, to, T::wrapping_add)),
    }
}
