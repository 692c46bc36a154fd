//! A stable merge sort. Every run is cut to the entries that are wanted, so top-k shrinks as it goes.
//! It starts from only the `k` runs whose first entries are the best, since no other can hold a winner.

use situ_core::{DType, Instruction, Kernel, LEAN, Lane, Primitive, Result, Rows, View};

use crate::pass::Pass;
use crate::planner::{Planner, count, loaded_lane, reading, traffic, writing};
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
        let span = if in_registers { REGISTER_SPAN } else { self.threads(256) };
        let picks = !LEAN && words == 2 && cols / span >= 4 * keep.max(8);
        let picks =
            picks.then(|| self.best_runs(kernel, Rows { rows, cols }, descending, keep, span));
        let (picks, len) = (picks.transpose()?, cols);
        let cols = if picks.is_some() { keep * span + cols % span } else { cols };
        let mut runs = Runs::new(cols, keep, span);
        let is_picking = !LEAN && kernel.store.steps.first().is_some_and(is_narrow_result);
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
            pass.cast(
                "to_result",
                Lane::U32,
                if runs.count == 1 && !is_picking { Lane::I64 } else { Lane::U32 },
            );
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
        pass.param("len", len).param("descending", descending.into()).load(kernel, false);
        match &picks {
            Some(picks) => {
                pass.include(wgsl!("sort_picks")).read("picks", picks, false);
                pass.param("picks", keep).param("last_run", len / span)
            }
            None => pass.include(wgsl!("sort_whole")),
        };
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

    /// For each row, the numbers of the `keep` whole runs of `span` whose first entries come first.
    fn best_runs(
        &mut self,
        kernel: &Kernel,
        Rows { rows, cols }: Rows,
        descending: bool,
        keep: usize,
        span: usize,
    ) -> Result<View> {
        let (lane, runs, threads) = (loaded_lane(kernel), cols / span, self.threads(64));
        let [leaders, picks] = [runs, keep].map(|len| self.scratch(DType::U32, &[rows, len]));
        let mut pass = self.pass(wgsl!("sort_leaders"));
        pass.constant("THREADS", threads).constant("SPAN", span).constant("WORDS", 2);
        pass.include_as(self.key_prefix(lane), wgsl!("sort_key")).alias("T", lane);
        pass.param("rows", rows).param("len", cols).axis("runs", runs, 0);
        pass.param("descending", descending.into()).load(kernel, cols % 4 == 0);
        pass.write("leaders", &leaders, false);
        self.run(pass, (rows * runs).div_ceil(threads), traffic(kernel, count(&[rows, cols])?))?;

        let op = Primitive::Argsort { rows: Rows { rows, cols: runs }, descending: false, keep };
        let mut best = reading(&writing(kernel, &picks), op, &leaders);
        best.store.push(Instruction::Result, Lane::U32);
        self.kernel(&best).map(|()| picks)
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

/// Whether the columns are wanted as U32, as only [`Planner::best_runs`] asks.
fn is_narrow_result(step: &situ_core::Step) -> bool {
    (step.instruction, step.lane) == (Instruction::Result, Lane::U32)
}
