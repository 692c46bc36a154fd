//! `Map` and `Write`: a program, run in tiles that suit the layouts of its inputs.

use situ_core::{Kernel, Result};
use smallvec::SmallVec;

use super::{Cuts, Launch, TASK};
use crate::element::with_bits;
use crate::interpreter::transposed_pitch;
use crate::matrix::Target;
use crate::memory::Scratch;
use crate::threads;
use crate::view::{Source, Span, reach};

/// Rows shorter than a vector are better copied end to end.
const SHORTEST_ROW: usize = 12;
const TRANSPOSED_TILE: [usize; 2] = [64, 128];

/// All flat indices as rows, cut into tasks.
struct Tiles {
    rows: Cuts,
    cols: Cuts,
}

impl Tiles {
    /// Rows end where an input's do, so that each block of it is a matrix that needs no copy.
    fn new(count: usize, inputs: &[Source<'_>], row_len: Option<usize>) -> Tiles {
        // An input that is read through a map has a length of its own.
        let is_row = |len: usize| len >= SHORTEST_ROW && count.is_multiple_of(len);
        let fits = |&len: &usize| is_row(len) && row_len.is_none_or(|wanted| wanted == len);
        if let Some(pitch) = inputs.iter().filter_map(|&input| transposed_pitch(input)).find(fits) {
            let cols = Cuts::new(pitch, TRANSPOSED_TILE[1]);
            let rows = (TASK / cols.size).next_multiple_of(TRANSPOSED_TILE[0]);
            return Tiles { rows: Cuts::new(count / pitch, rows), cols };
        }
        let lens = inputs.iter().filter_map(|input| input.layout.shape.last().copied());
        let pitch = row_len.or(lens.filter(fits).min()).unwrap_or(count);
        Tiles { rows: Cuts::new(count / pitch, TASK / pitch), cols: Cuts::new(pitch, TASK) }
    }

    fn count(&self) -> usize {
        self.rows.count() * self.cols.count()
    }

    fn span(&self, task: usize) -> Span {
        let (row, rows) = self.rows.piece(task / self.cols.count());
        let (col, cols) = self.cols.piece(task % self.cols.count());
        Span::tile(row * self.cols.len + col, rows, cols, self.cols.len)
    }
}

pub(super) fn map(launch: Launch<'_>) -> Result<()> {
    let tiles = Tiles::new(launch.kernel.output.layout.numel(), launch.inputs, None);
    let own_kernel = |(store, output)| Kernel { store, output, ..launch.kernel.clone() };
    let extras: Vec<Kernel> = launch.kernel.extras.iter().cloned().map(own_kernel).collect();
    threads::share(tiles.count(), &|tasks| {
        let kernels = [launch.kernel].into_iter().chain(&extras);
        let stores = kernels.map(|kernel| Launch { kernel, ..launch }.store());
        let mut stores = stores.collect::<Result<SmallVec<[_; 1]>>>()?;
        // A tile's inputs are still in cache for its second output.
        for span in tasks.map(|task| tiles.span(task)) {
            // SAFETY: tiles do not overlap.
            stores.iter_mut().for_each(|store| unsafe { store.put(span, None) });
        }
        Ok(())
    })
}

pub(super) fn write(launch: Launch<'_>) -> Result<()> {
    let layout = launch.kernel.output.layout.coalesced();
    let (count, dtype) = (layout.numel(), launch.kernel.output.dtype);
    let (len, stride) = layout.axes().next_back().expect("a coalesced layout has an axis");
    let has_rows = stride == 1 && len >= SHORTEST_ROW;
    let tiles = match has_rows {
        true => Tiles::new(count, launch.inputs, (len < count).then_some(len)),
        false => Tiles::new(count, &[], None),
    };
    threads::share(tiles.count(), &|tasks| {
        let mut loader = launch.loader()?;
        let mut space = Scratch::<u8>::new(TASK * dtype.size())?;
        // SAFETY: tiles do not overlap, and the output repeats no element.
        let mut output = unsafe { launch.output() };
        for span in tasks.map(|task| tiles.span(task)) {
            let mut done = 0;
            while has_rows && done < span.rows {
                let found = reach(&layout, span.part(done, 0, span.rows, span.cols));
                let to = output.at(0, found.position).with_pitch(found.row_stride);
                loader.write(span.part(done, 0, found.rows, span.cols), None, to);
                done += found.rows;
            }
            if has_rows {
                continue;
            }
            loader.write(span, None, Target::rows(&mut space, dtype, 0));
            while done < span.cols {
                let found = reach(&layout, span.part(0, done, 1, span.cols));
                let mut to = output.at(0, found.position).with_pitch(found.col_stride);
                with_bits!(T = dtype => {
                    let values: &[T] = &bytemuck::cast_slice(&space)[done..][..found.cols];
                    values.iter().enumerate().for_each(|(i, &value)| to.row(i, 1)[0] = value);
                });
                done += found.cols;
            }
        }
        Ok(())
    })
}
