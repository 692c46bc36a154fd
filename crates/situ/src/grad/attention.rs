//! The derivative of attention. It takes the queries in blocks, and works each block's scores out
//! again, so its memory grows with the length and not with the square of it.

use situ_core::{DType, Result, Value};

use super::{Shares, Step};
use crate::Tensor;

/// A block has at least this many queries, and more until it has this many scores.
const FEWEST_QUERIES: usize = 128;
const FEWEST_SCORES: usize = 1 << 20;

impl Step<'_> {
    pub(super) fn attention(&self, scale: f64, causal: bool) -> Result<Shares> {
        let (q, k, v) = (self.x(0)?, self.x(1)?, self.x(2)?);
        let [batch, heads, queries, _] = [0, 1, 2, 3].map(|axis| q.shape()[axis]);
        let (kv_heads, keys) = (k.shape()[1], k.shape()[2]);
        let (g, y) = (self.g.transpose(1, 2)?, self.y()?.transpose(1, 2)?);
        let mask = (self.record.inputs.len() == 4).then(|| self.input(3)).transpose()?;
        let mask_learns = self.record.inputs.get(3).is_some_and(|mask| mask.tape.is_some());
        // Each weight's gradient is measured from this, their weighted mean.
        let mean_slope = (&g * y)?.sum_keepdim(-1)?;
        let most = (FEWEST_SCORES / (batch * heads * keys)).max(FEWEST_QUERIES);
        let block = queries.div_ceil(queries.div_ceil(most)).next_multiple_of(4);

        let (mut of_q, mut of_mask, mut of_k, mut of_v) = (Vec::new(), Vec::new(), None, None);
        for first in (0..queries).step_by(block) {
            let count = block.min(queries - first);
            let seen = if causal { keys.min(first + count) } else { keys };
            // The queries of all the heads that share a key head are rows of one matrix.
            let rows = [batch, kv_heads, heads / kv_heads * count];
            let stacked = |x: &Tensor| x.reshaped(&[&rows[..], &x.shape()[3..]].concat());
            let by_head = |x: Tensor| x.reshaped(&[batch, heads, count, x.shape()[3]]);
            let [q, g, mean_slope] =
                [&q, &g, &mean_slope].map(|x| stacked(&x.part(2, first, count)));
            let [k, v] = [&k, &v].map(|x| x.part(2, 0, seen));

            let mut scores = by_head((q.matmul(&k.t()?)? * scale)?);
            if causal {
                let is_ahead = q.positions(seen).gt((q.positions(count) + first)?.along(0, 2))?;
                scores = scores.masked_fill(&is_ahead, f64::NEG_INFINITY)?;
            }
            let mask = mask.as_ref().map(|mask| mask.part(2, first, count).part(3, 0, seen));
            let weights = stacked(&weights(scores, mask)?);
            let of_scores = ((g.matmul(&v.t()?)? - mean_slope)? * &weights)?;

            let of_block = by_head((of_scores.matmul(&k)? * scale)?);
            let of_k = of_k.insert(extended(of_k.clone(), (of_scores.t()?.matmul(&q)? * scale)?)?);
            let of_v = of_v.insert(extended(of_v.clone(), weights.t()?.matmul(&g)?)?);
            if block < queries {
                // Left to the end, one gradient would keep every block's scores for the next.
                Value::start_all([&of_block.value, &of_k.value, &of_v.value])?;
            }
            of_q.push(of_block);
            if mask_learns {
                of_mask.push(by_head(of_scores).pad([0, keys - seen], 0)?);
            }
        }
        self.each(|input| match input {
            0 => Tensor::cat(&of_q, 2),
            1 => padded(of_k.as_ref().unwrap_or(&k), keys),
            2 => padded(of_v.as_ref().unwrap_or(&v), keys),
            _ => Tensor::cat(&of_mask, 2),
        })
    }
}

/// The softmax of the masked scores, or zeros for a query that sees nothing.
fn weights(scores: Tensor, mask: Option<Tensor>) -> Result<Tensor> {
    let scores = match mask {
        None => return scores.softmax(-1),
        Some(mask) if mask.dtype() == DType::Bool => mask.where_cond(scores, f64::NEG_INFINITY)?,
        Some(mask) => (scores + mask)?,
    };
    let sees_nothing = scores.detach().max_keepdim(-1)?.eq(f64::NEG_INFINITY)?;
    scores.masked_fill(&sees_nothing, 0)?.softmax(-1)?.masked_fill(&sees_nothing, 0)
}

/// The sum of a gradient so far and of one that may cover more keys.
fn extended(so_far: Option<Tensor>, more: Tensor) -> Result<Tensor> {
    let Some(so_far) = so_far else { return Ok(more) };
    padded(&so_far, more.shape()[2])? + more
}

fn padded(x: &Tensor, keys: usize) -> Result<Tensor> {
    x.pad([0, 0, 0, keys - x.shape()[2]], 0)
}
