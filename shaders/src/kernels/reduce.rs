//! Reductions. A long axis is cut into parts, whose results a further pass reduces.

use situ_core::{Along, BinaryOp, DType, Kernel, Lane, Primitive, ReduceOp, Result, View};

use crate::pass::Pass;
use crate::planner::{Planner, count, loaded_lane, reading, traffic, writing};
use crate::shader::wgsl;

/// The most values that one thread combines in a row. It bounds both loops and rounding error.
const MAX_STEPS: usize = 256;

impl Planner<'_> {
    pub(crate) fn reduce(&mut self, kernel: &Kernel, op: ReduceOp, along: Along) -> Result<()> {
        let Along { outer, len, inner } = along;
        count(&[outer, len, inner])?;
        let loaded = loaded_lane(kernel);
        // NVIDIA's Vulkan driver gives wrong answers for long rows of bools.
        let lane = if loaded == Lane::Bool { Lane::U32 } else { loaded };
        if matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin) {
            return self.reduce_arg(kernel, op == ReduceOp::ArgMax, along);
        }
        let team = self.team(len, Some(lane));
        let steps = self.steps(kernel, outer * len * inner / 4);
        let part_len = match inner {
            1 => 4 * team.size * steps,
            // A CPU prefetches only a few rows at a time, so large matrices go in shallow bands.
            64.. if self.target.software && len * inner > 1 << 18 => steps.min(16),
            _ => steps,
        };
        let parts = len.div_ceil(part_len);
        let partials = (parts > 1).then(|| self.scratch(loaded.dtype(), &[outer, parts, inner]));
        let first = partials.as_ref().map(|partials| writing(kernel, partials));
        let first = first.as_ref().unwrap_or(kernel);

        let mut pass;
        let groups = if inner == 1 {
            let aligned = len % 4 == 0;
            pass = self.pass(wgsl!("reduce_rows"));
            pass.flag("ALIGNED", aligned).load(first, aligned).store(first, false);
            team.join(&mut pass, outer * parts)
        } else {
            pass = self.pass(wgsl!("reduce_columns"));
            self.columns(&mut pass, first, along, parts, part_len)
        };
        pass.alias("T", lane).binary("combine", op.binary(), lane);
        pass.cast("to_total", loaded, lane).cast("from_total", lane, loaded);
        pass.number("identity", lane, op.identity(lane));
        pass.param("len", len).param("part_len", part_len).axis("parts", parts, 0);
        self.run(pass, groups, traffic(kernel, outer * len * inner))?;

        let Some(partials) = partials else { return Ok(()) };
        let rest = Primitive::Reduce(op, Along { len: parts, ..along });
        self.kernel(&reading(kernel, rest, &partials))
    }

    /// How many of `loads` each thread takes: on a GPU, few enough to keep many threads busy.
    fn steps(&self, kernel: &Kernel, loads: usize) -> usize {
        let fewest = if self.target.software { MAX_STEPS } else { MAX_STEPS / 8 };
        self.affordable(kernel, (loads >> 16).clamp(fewest, MAX_STEPS))
    }

    /// Sets up `reduce_columns.wgsl`, and returns its workgroups.
    fn columns(
        &self,
        pass: &mut Pass<'_>,
        kernel: &Kernel,
        Along { outer, inner, .. }: Along,
        parts: usize,
        part_len: usize,
    ) -> usize {
        let (across, aligned) = (inner.div_ceil(4), inner % 4 == 0);
        // On a GPU the parts interleave, so that even narrow rows are read in long runs.
        let (part_step, row_step) = if self.target.software { (part_len, 1) } else { (1, parts) };
        let threads = 64;
        pass.constant("THREADS", threads).param("inner", inner).axis("quads_across", across, 0);
        pass.param("quads", outer * parts * across);
        pass.param("part_step", part_step).param("row_step", row_step);
        pass.load(kernel, aligned).store(kernel, aligned);
        (outer * parts * across).div_ceil(threads)
    }

    fn reduce_arg(&mut self, kernel: &Kernel, largest: bool, along: Along) -> Result<()> {
        let Along { outer, len, inner } = along;
        let lane = loaded_lane(kernel);
        let (mut entrants, mut earlier): (_, Option<View>) = (len, None);
        loop {
            let team = if inner < 16 { self.team(entrants, None) } else { self.solo() };
            let part_len = team.size * self.steps(kernel, outer * entrants * inner);
            let parts = entrants.div_ceil(part_len);
            let winners = (parts > 1).then(|| self.scratch(DType::U32, &[outer, parts, inner]));

            let mut pass = self.pass(wgsl!("reduce_arg"));
            pass.alias("T", lane).flag("LARGEST", largest).flag("FIRST", earlier.is_none());
            pass.binary("less", BinaryOp::Lt, lane).binary("differ", BinaryOp::Ne, lane);
            pass.param("len", len).param("entrants", entrants).param("part_len", part_len);
            pass.axis("parts", parts, 0).axis("inner", inner, 0).load(kernel, false);
            match &earlier {
                Some(earlier) => pass.read("entrants", earlier, false),
                None => pass.absent("entrants", DType::U32),
            };
            match &winners {
                Some(winners) => pass.store(&writing(kernel, winners), false),
                None => pass.store(kernel, false),
            };
            pass.cast("to_result", Lane::U32, if parts > 1 { Lane::U32 } else { Lane::I64 });
            let groups = team.join(&mut pass, outer * parts * inner);
            self.run(pass, groups, traffic(kernel, outer * entrants * inner))?;
            if winners.is_none() {
                return Ok(());
            }
            (entrants, earlier) = (parts, winners);
        }
    }
}
