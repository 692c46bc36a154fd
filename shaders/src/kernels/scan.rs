//! Running sums and products. A long axis is cut into parts, whose totals are scanned in turn.

use situ_core::{Along, BinaryOp, Kernel, Number, Primitive, ReduceOp, Result, View};

use crate::planner::{Planner, count, loaded_lane, reading, traffic, writing};
use crate::shader::wgsl;

/// What a pass of `scan.wgsl` gives.
enum Stage<'a> {
    Totals,
    /// The results, from the running totals of the parts if there are several.
    Results(Option<&'a View>),
}

impl Planner<'_> {
    pub(crate) fn scan(&mut self, kernel: &Kernel, op: ReduceOp, along: Along) -> Result<()> {
        let Along { outer, len, inner } = along;
        count(&[outer, len, inner])?;
        // A GPU needs short parts to have enough threads, and to read whole cache lines at once.
        let is_busy = self.target.software || (inner >= 32 && outer * inner >= 1 << 16);
        let part_len = self.affordable(kernel, if is_busy { 256 } else { 32 }).next_multiple_of(4);
        let parts = len.div_ceil(part_len);
        if parts == 1 {
            return self.scan_pass(kernel, op, along, part_len, Stage::Results(None));
        }
        let dtype = loaded_lane(kernel).dtype();
        let [totals, carries] = [(); 2].map(|()| self.scratch(dtype, &[outer, parts, inner]));
        self.scan_pass(&writing(kernel, &totals), op, along, part_len, Stage::Totals)?;
        let of_totals = Primitive::Scan(op, Along { len: parts, ..along });
        self.kernel(&reading(&writing(kernel, &carries), of_totals, &totals))?;
        self.scan_pass(kernel, op, along, part_len, Stage::Results(Some(&carries)))
    }

    fn scan_pass(
        &mut self,
        kernel: &Kernel,
        op: ReduceOp,
        Along { outer, len, inner }: Along,
        part_len: usize,
        stage: Stage<'_>,
    ) -> Result<()> {
        let lane = loaded_lane(kernel);
        let (combine, identity) =
            if op == ReduceOp::Prod { (BinaryOp::Mul, 1) } else { (BinaryOp::Add, 0) };
        let (parts, across) = (len.div_ceil(part_len), inner.div_ceil(4));
        let aligned = if inner == 1 { len % 4 == 0 || outer == 1 } else { inner % 4 == 0 };
        let threads = if self.target.software { 8 } else { self.threads(64) };
        let totals = matches!(stage, Stage::Totals);

        let mut pass = self.pass(wgsl!("scan"));
        pass.constant("THREADS", threads).flag("ALONG", inner == 1).flag("TOTALS", totals);
        pass.alias("T", lane).binary("combine", combine, lane);
        pass.number("identity", lane, Number::Int(identity).lane_bits(lane.dtype()));
        pass.param("len", len).param("inner", inner).param("part_len", part_len);
        pass.param("count", outer * parts * across).axis("parts", parts, 0).axis(
            "quads_across",
            across,
            0,
        );
        match stage {
            Stage::Results(Some(carries)) => {
                pass.flag("CARRIED", true).read("carries", carries, false)
            }
            _ => pass.flag("CARRIED", false).absent("carries", lane.dtype()),
        };
        pass.load(kernel, aligned).store(kernel, aligned && !(totals && inner == 1));
        self.run(
            pass,
            (outer * parts * across).div_ceil(threads),
            traffic(kernel, outer * len * inner),
        )
    }
}
