//! The gradients of attention, in a pass over the queries and one or two over the keys.

use situ_core::{Attending, Kernel, Lane, Result, UnaryOp, View};

use super::attention::{add_mask, add_operand, shape};
use crate::planner::{Planner, count};
use crate::shader::wgsl;

impl Planner<'_> {
    /// The heads' sizes are multiples of four, and small enough for registers.
    pub(crate) fn attention_slope(&mut self, kernel: &Kernel, attending: Attending) -> Result<()> {
        let [of_k, of_v] = [0, 1].map(|result| Some(&kernel.extras[result].1));
        self.slope_pass(kernel, attending, false, [Some(&kernel.output), None])?;
        // A GPU's thread has too few registers for both.
        if self.target.software {
            return self.slope_pass(kernel, attending, true, [of_k, of_v]);
        }
        self.slope_pass(kernel, attending, true, [of_k, None])?;
        self.slope_pass(kernel, attending, true, [None, of_v])
    }

    fn slope_pass(
        &mut self,
        kernel: &Kernel,
        attending: Attending,
        of_keys: bool,
        results: [Option<&View>; 2],
    ) -> Result<()> {
        let [q, k, v, g, stats] = [0, 1, 2, 3, 4].map(|operand| &kernel.operands[operand]);
        let ([batches, heads, queries, depth], [_, kv_heads, keys, width]) = (shape(q), shape(v));
        let operands = if of_keys { [k, v, q, g] } else { [q, g, k, v] };
        let ([_, own_heads, own_rows, _], lane) = (shape(operands[0]), Lane::of(q.dtype));
        let (threads, rows) = if self.target.software { (8, 2) } else { (self.threads(64), 1) };
        let tiles = own_rows.div_ceil(threads * rows);
        let groups = count(&[batches, own_heads, tiles])?;

        let mut pass = self.pass(wgsl!("attention_slope"));
        pass.constant("THREADS", threads).constant("ROWS", rows).flag("OF_KEYS", of_keys);
        pass.constant("SCORE_QUADS", depth / 4).constant("VALUE_QUADS", width / 4).alias("T", lane);
        pass.param("groups", groups).axis("tiles", tiles, 0).axis("own_heads", own_heads, 0);
        pass.axis("sharing", heads / kv_heads, 0).param("heads", heads).param("own_rows", own_rows);
        pass.param("queries", queries).param("keys", keys).read("stats", stats, true);
        for (name, view) in ["own", "own_pair", "met", "met_pair"].into_iter().zip(operands) {
            add_operand(&mut pass, name, view);
        }
        add_mask(&mut pass, attending, keys, kernel.operands.get(5), lane);
        for ((name, flag), result) in
            [("first", "FIRST"), ("second", "SECOND")].into_iter().zip(results)
        {
            match result {
                Some(view) => pass.write(name, view, true).flag(flag, true),
                None => pass.absent(name, lane.dtype()).flag(flag, false),
            };
        }
        pass.unary("exponential", UnaryOp::Exp, lane);
        let pairs = count(&[batches, heads, queries])? as u64 * keys as u64;
        self.run(pass, groups, pairs.saturating_mul(2 * (depth + width) as u64))
    }
}
