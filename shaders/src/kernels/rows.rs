//! Softmax and normalisation: ops that summarise a row and then rewrite it.

use std::ops::RangeInclusive;

use situ_core::{Kernel, Lane, Layout, Number, Result, Rows, UnaryOp, View};

use super::team::SHARE;
use crate::pass::Pass;
use crate::planner::{Planner, count, loaded_lane, traffic};
use crate::shader::wgsl;

/// The most quads that one thread takes.
const MAX_STEPS: usize = 1024;
/// The rows that eight lanes of a CPU hold. They spill, which costs less than a second read.
const CPU_HELD: RangeInclusive<usize> = 96..=1024;

impl Planner<'_> {
    pub(crate) fn softmax(&mut self, kernel: &Kernel, rows: Rows, log: bool) -> Result<()> {
        let lane = loaded_lane(kernel);
        let lowest = Number::Float(if lane == Lane::F64 { f64::MIN } else { f32::MIN.into() });
        self.rows(kernel, rows, |pass| {
            pass.include(wgsl!("softmax")).flag("LOG", log).pinned(lane);
            pass.number("lowest", lane, lowest.lane_bits(lane.dtype()));
            pass.unary("exponential", UnaryOp::Exp, lane).unary("logarithm", UnaryOp::Log, lane);
        })
    }

    pub(crate) fn normalize(
        &mut self,
        kernel: &Kernel,
        rows: Rows,
        center: bool,
        eps: f64,
    ) -> Result<()> {
        let lane = loaded_lane(kernel);
        let name = if lane == Lane::F64 { "f64" } else { "f32" };
        self.rows(kernel, rows, |pass| {
            pass.include_as(name, wgsl!("normalize")).flag("CENTER", center);
            pass.number("root_epsilon", lane, Number::Float(eps.sqrt()).lane_bits(lane.dtype()));
            pass.unary("square_root", UnaryOp::Sqrt, lane).pinned(lane);
        })
    }

    pub(crate) fn norm_slope(
        &mut self,
        kernel: &Kernel,
        Rows { rows, cols }: Rows,
        center: bool,
        eps: f64,
    ) -> Result<()> {
        let (x, slopes) = (&kernel.operands[0], &kernel.operands[1]);
        let (means, weight) = kernel.operands[2..].split_at(usize::from(center));
        let (lane, aligned) = (Lane::of(x.dtype), cols % 4 == 0);
        let team = match cols <= 4 * self.affordable(kernel, MAX_STEPS) {
            true => self.team(cols, Some(lane)),
            false => self.workgroup(cols, Some(lane)),
        };
        let mut pass = self.pass(wgsl!("norm_slope"));
        pass.alias("T", lane).pinned(lane).unary("square_root", UnaryOp::Sqrt, lane);
        pass.flag("CENTER", center).flag("WEIGHED", !weight.is_empty()).flag("ALIGNED", aligned);
        pass.param("cols", cols).number(
            "epsilon",
            lane,
            Number::Float(eps).lane_bits(lane.dtype()),
        );
        pass.input("x", x, aligned).input("slopes", slopes, aligned);
        // Without a weight, one element stands in for it, and is never read.
        let unread = View { layout: Layout::contiguous(&[1]), ..slopes.clone() };
        pass.input("weight", weight.first().unwrap_or(&unread), aligned);
        match means.first() {
            Some(means) => pass.read("means", means, false),
            None => pass.absent("means", lane.dtype()),
        };
        let groups = team.join(pass.store(kernel, aligned), rows);
        self.run(pass, groups, 4 * traffic(kernel, count(&[rows, cols])?))
    }

    /// Plans `rows.wgsl` with the functions that `op` adds.
    fn rows(&mut self, kernel: &Kernel, rows: Rows, op: impl Fn(&mut Pass<'_>)) -> Result<()> {
        let Rows { rows, cols } = rows;
        let cost = traffic(kernel, count(&[rows, cols])?);
        let (lane, aligned) = (loaded_lane(kernel), cols % 4 == 0);
        let steps = self.affordable(kernel, MAX_STEPS);
        let is_cpu_row =
            self.target.software && self.choice().team == 0 && CPU_HELD.contains(&cols);
        let (team, held) = match self.lanes(8, Some(lane)).filter(|_| is_cpu_row) {
            Some(team) => (team, cols.div_ceil(4 * team.size).next_multiple_of(SHARE)),
            None => {
                let team = match cols <= 4 * steps {
                    true => self.team(cols, Some(lane)),
                    false => self.workgroup(cols, Some(lane)),
                };
                (team, if self.target.software || team.size == 1 { 0 } else { SHARE })
            }
        };
        let part_len = 4 * team.size * steps;
        let parts = cols.div_ceil(part_len);
        let start = |planner: &Self, file| {
            let mut pass = planner.pass(file);
            op(&mut pass);
            pass.include(wgsl!("rows_summary")).alias("T", lane).flag("ALIGNED", aligned);
            pass.param("cols", cols).param("part_len", part_len).axis("parts", parts, 0);
            let groups = team.join(pass.load(kernel, aligned), rows * parts);
            (pass, groups)
        };

        if cols <= 4 * held.min(steps) * team.size {
            let (mut pass, groups) = start(self, wgsl!("rows_held"));
            pass.constant("HELD", held).store(kernel, aligned);
            return self.run(pass, groups, 2 * cost);
        }
        let (mut last, groups) = start(self, wgsl!("rows"));
        if parts > 1 {
            let summaries = self.scratch(lane.dtype(), &[rows, parts, 4]);
            let (mut first, groups) = start(self, wgsl!("rows_summarise"));
            first.write("summaries", &summaries, true);
            self.run(first, groups, cost)?;
            last.read("summaries", &summaries, true);
        } else {
            last.absent("summaries", lane.dtype());
        }
        last.flag("LONG", parts > 1).store(kernel, aligned);
        self.run(last, groups, 2 * cost)
    }
}
