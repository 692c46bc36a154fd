//! Running reductions. A long axis is cut into parts, whose totals are scanned in levels.

use situ_core::{Along, Kernel, ReduceOp, Result};

use crate::planner::{Planner, count, loaded_lane, traffic};
use crate::shader::wgsl;

/// The parts of one level that make a part of the next.
const FAN: usize = 32;
/// Enough levels for the longest axis, in parts of one quad.
const LEVELS: usize = 6;

impl Planner<'_> {
    pub(crate) fn scan(&mut self, kernel: &Kernel, op: ReduceOp, along: Along) -> Result<()> {
        let Along { outer, len, inner } = along;
        let (lane, cost) = (loaded_lane(kernel), traffic(kernel, count(&[outer, len, inner])?));
        // A GPU needs short parts to have enough threads, and to read whole cache lines at once.
        let is_busy = self.target.software || (inner >= 32 && outer * inner >= 1 << 16);
        let longest = match is_busy {
            true if len <= 256 => 256,
            true => 64,
            false => 32,
        };
        let part_len = self.affordable(kernel, longest).next_multiple_of(4);
        let (parts, across) = (len.div_ceil(part_len), inner.div_ceil(4));
        let next = |&parts: &usize| (parts > 1).then(|| parts.div_ceil(FAN));
        let levels: Vec<usize> = std::iter::successors(Some(parts), next).collect();
        let all_parts = levels.iter().sum();
        let carries = (parts > 1).then(|| self.scratch(lane.dtype(), &[outer, all_parts, inner]));

        let threads = if self.target.software { 8 } else { self.threads(64) };
        let start = |planner: &Self, file, count| {
            let mut pass = planner.pass(file);
            pass.constant("THREADS", threads).constant("FAN", FAN).param("count", count);
            pass.alias("T", lane)
                .binary("combine", op.binary(), lane)
                .param("all_parts", all_parts);
            pass.number("identity", lane, op.identity(lane));
            match &carries {
                Some(carries) => pass.write("carries", carries, false),
                None => pass.absent("carries", lane.dtype()),
            };
            pass
        };
        let walk = |planner: &mut Self, totals: bool| {
            let aligned = if inner == 1 { len % 4 == 0 || outer == 1 } else { inner % 4 == 0 };
            let mut pass = start(planner, wgsl!("scan"), outer * parts * across);
            pass.flag("ALONG", inner == 1).param("totals", totals.into()).pinned(lane);
            pass.constant("LEVELS", LEVELS)
                .param("len", len)
                .param("inner", inner)
                .param("part_len", part_len);
            pass.axis("parts", parts, 0).axis("quads_across", across, 0);
            pass.load(kernel, aligned).store(kernel, aligned);
            planner.run(pass, (outer * parts * across).div_ceil(threads), cost)
        };

        if parts > 1 {
            walk(self, true)?;
        }
        let mut first = 0;
        for &[parts, groups] in levels.array_windows() {
            let count = outer * groups * inner;
            let mut pass = start(self, wgsl!("scan_carries"), count);
            pass.param("first", first).param("parts", parts);
            pass.axis("groups", groups, 0).axis("inner", inner, 0);
            self.run(pass, count.div_ceil(threads), 16 * (FAN * count) as u64)?;
            first += parts;
        }
        walk(self, false)
    }
}
