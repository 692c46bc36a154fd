//! A stable merge sort. Every run is cut to the entries that are wanted, so top-k shrinks as it goes.

use situ_core::{DType, Kernel, Lane, Result, Rows, View};

use crate::pass::Pass;
use crate::planner::{Planner, count, loaded_lane, traffic, writing};
use crate::shader::wgsl;

/// The columns that one thread sorts by itself.
const REGISTER_SPAN: usize = 16;

/// A row after some pass: the first `width` entries of each sorted run of `span` columns.
#[derive(Clone, Copy)]
struct Runs {
    span: usize,
    count: usize,
    width: usize,
    /// Those of a whole row, whose last run may be short.
    entries: usize,
}

impl Runs {
    fn new(cols: usize, keep: usize, span: usize) -> Runs {
        let (count, width) = (cols.div_ceil(span), keep.min(span));
        Runs {
            span,
            count,
            width,
            entries: (count - 1) * width + width.min(cols - (count - 1) * span),
        }
    }
}

impl Planner<'_> {
    pub(crate) fn argsort(
        &mut self,
        kernel: &Kernel,
        Rows { rows, cols }: Rows,
        descending: bool,
        keep: usize,
    ) -> Result<()> {
        let lane = loaded_lane(kernel);
        let words = 1 + lane.dtype().size().div_ceil(4);
        let (threads, steps) = if self.target.software { (8, 64) } else { (self.threads(64), 8) };
        let in_registers = self.target.software || cols <= 4 * REGISTER_SPAN;
        let mut runs =
            Runs::new(cols, keep, if in_registers { REGISTER_SPAN } else { self.threads(256) });
        let elements = count(&[rows, cols])?;
        count(&[rows, runs.entries, words])?;
        // The passes write these in turn. The last writes the output instead.
        let passes = 1 + runs.count.next_power_of_two().ilog2() as usize;
        let shape = [rows, runs.entries, words];
        let scratch: Vec<View> =
            (1..passes.min(3)).map(|_| self.scratch(DType::U32, &shape)).collect();
        let emit = |pass: &mut Pass<'_>, number: usize, runs: Runs| {
            pass.include(wgsl!("sort")).constant("WORDS", words).flag("LAST", runs.count == 1);
            pass.param("rows", rows).param("row_entries", runs.entries).param("width", runs.width);
            pass.axis("runs", runs.count, 0);
            match runs.count {
                1 => pass.store(kernel, false),
                _ => pass.store(&writing(kernel, &scratch[number % 2]), false),
            };
            pass.cast("to_result", Lane::U32, if runs.count == 1 { Lane::I64 } else { Lane::U32 });
        };

        let mut pass;
        let groups = if in_registers {
            pass = self.pass(wgsl!("sort_registers"));
            pass.constant("THREADS", threads)
                .constant("SPAN", runs.span)
                .constant("QUADS", runs.span / 4);
            (rows * runs.count).div_ceil(threads)
        } else {
            pass = self.pass(wgsl!("sort_workgroup"));
            pass.constant("THREADS", runs.span);
            rows * runs.count
        };
        pass.include_as(self.key_prefix(lane), wgsl!("sort_key")).alias("T", lane);
        pass.param("len", cols).param("descending", descending.into()).load(kernel, false);
        emit(&mut pass, 0, runs);
        self.run(pass, groups, traffic(kernel, elements) + elements as u64 * 4 * runs.span as u64)?;

        for number in 1..passes {
            let earlier = runs;
            runs = Runs::new(cols, keep, earlier.span.saturating_mul(2));
            let pieces = runs.width.div_ceil(steps);
            let mut pass = self.pass(wgsl!("sort_merge"));
            pass.constant("THREADS", threads).constant("STEPS", steps).axis("pieces", pieces, 0);
            pass.param("earlier_entries", earlier.entries).param("earlier_width", earlier.width);
            pass.read("earlier", &scratch[(number - 1) % 2], false);
            emit(&mut pass, number, runs);
            let groups = count(&[rows, runs.count, pieces])?.div_ceil(threads);
            self.run(pass, groups, 128 * (rows * runs.entries) as u64)?;
        }
        Ok(())
    }

    /// Names the lane in the library's `keys.wgsl`.
    fn key_prefix(&self, lane: Lane) -> &'static str {
        match lane {
            Lane::Bool => "bool",
            Lane::I32 => "i32",
            Lane::U32 => "u32",
            Lane::I64 if self.target.int64 => "i64",
            Lane::I64 => "pair",
            Lane::F32 => "f32",
            Lane::F64 => "f64",
        }
    }
}
