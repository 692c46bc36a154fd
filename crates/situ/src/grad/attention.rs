//! The derivative of attention. It works the scores out again, so its memory grows with the length
//! and not with the square of it: in one kernel if it can, and else as ops on blocks of queries.

use situ_core::{Attending, DType, LEAN, Lane, Primitive, Result, Value, is_recording};

use super::{Shares, Step};
use crate::{DeviceKind, Tensor};

/// A block has at least this many queries, and more until it has this many scores.
const FEWEST_QUERIES: usize = 128;
const FEWEST_SCORES: usize = 1 << 20;
/// A GPU's thread holds rows of at most this size, and meets at most this many others.
const WIDEST_HEAD: usize = 64;
const MOST_ROWS: usize = 1 << 15;

/// Attention of `q`, `k`, `v` and any mask, in its lane. The heads of a query lie together, so that
/// merging them afterwards copies nothing.
pub(crate) fn attended(attending: Attending, inputs: &[Tensor]) -> Tensor {
    let (q, values) = (&inputs[0], inputs.iter().map(|x| &x.value).collect::<Vec<_>>());
    let (op, lane) = (Primitive::Attention(attending), Lane::of(q.dtype()).dtype());
    let [batch, heads, queries] = [0, 1, 2].map(|axis| q.shape()[axis]);
    let shape = [batch, queries, heads, inputs[2].shape()[3]];
    if LEAN || !takes_kernel(inputs) {
        return q.with(Value::apply(op, &values, lane, &shape));
    }
    let [y, stats] =
        Value::apply_several(op, &values, [(lane, &shape), (lane, &[batch, queries, heads, 2])]);
    let mask = inputs.get(3).map(|mask| mask.value.clone());
    q.with(y.clone()).with_rule(&[q, &inputs[1], &inputs[2]], move |inputs, g| {
        let mut inputs = inputs.to_vec();
        inputs.extend(mask.iter().map(|mask| g.with(mask.clone())));
        if !inputs.iter().chain([g]).any(Tensor::requires_grad) {
            return in_kernel(attending, &inputs, [&g.with(y.clone()), &g.with(stats.clone()), g]);
        }
        let y =
            Value::apply(op, &inputs.iter().map(|x| &x.value).collect::<Vec<_>>(), lane, &shape);
        in_blocks(attending, &inputs, false, [&g.with(y), g])
    })
}

/// Whether a gradient will be wanted, and the device has a kernel for it.
fn takes_kernel(inputs: &[Tensor]) -> bool {
    let ([q, k, v], mask) = ([0, 1, 2].map(|i| &inputs[i]), inputs.get(3));
    let limits = q.value.engine().capabilities();
    let fits = |x: &Tensor| 4 * x.numel().max(x.value.storage_len()) <= limits.binding_bytes;
    let is_small = |size: usize| size.is_multiple_of(4) && size <= WIDEST_HEAD;
    let suits_gpu = || {
        [q, v].iter().all(|x| is_small(x.shape()[3]) && x.dtype() != DType::F64)
            && (q.shape()[1] / k.shape()[1] * q.shape()[2]).max(k.shape()[2]) <= MOST_ROWS
            && q.numel() / q.shape()[3] * v.shape()[3] <= limits.binding_bytes / 4
            && mask.is_none_or(|x| x.value.storage_len() * x.dtype().size() <= limits.binding_bytes)
            && [q, k, v].into_iter().all(fits)
            && limits.bindings >= 8
    };
    is_recording()
        && [q, k, v].into_iter().any(Tensor::requires_grad)
        && !mask.is_some_and(Tensor::requires_grad)
        && q.numel().min(v.numel()) > 0
        && (q.device().kind() == DeviceKind::Cpu || suits_gpu())
}

fn in_kernel(
    attending: Attending,
    inputs: &[Tensor],
    [y, stats, g]: [&Tensor; 3],
) -> Result<Vec<Tensor>> {
    let (peak, total, mean) = (stats.part(3, 0, 1), stats.part(3, 1, 1), (g * y)?.sum_keepdim(-1)?);
    let share = total.eq(0)?.where_cond(0.0, (1.0 / &total)?)?;
    let stats = Tensor::cat([&peak, &share, &mean, &mean], 3)?.contiguous()?;
    let g = g.transpose(1, 2)?;
    let operands = inputs[..3].iter().chain([&g, &stats]).chain(&inputs[3..]);
    let shapes = [0, 1, 2].map(|input| [0, 2, 1, 3].map(|axis| inputs[input].shape()[axis]));
    let gradients = Value::apply_several(
        Primitive::AttentionSlope(attending),
        &operands.map(|x| &x.value).collect::<Vec<_>>(),
        shapes.each_ref().map(|shape| (g.dtype(), &shape[..])),
    );
    gradients.into_iter().map(|gradient| g.with(gradient).transpose(1, 2)).collect()
}

impl Step<'_> {
    pub(super) fn attention(&self, attending: Attending) -> Result<Shares> {
        let inputs = (0..self.record.inputs.len()).map(|input| self.input(input));
        let inputs: Vec<Tensor> = inputs.collect::<Result<_>>()?;
        let mask_learns = self.record.inputs.get(3).is_some_and(|mask| mask.tape.is_some());
        let gradients = in_blocks(attending, &inputs, mask_learns, [&self.y()?, &self.g])?;
        self.each(|input| Ok(gradients[input].clone()))
    }
}

fn in_blocks(
    attending: Attending,
    inputs: &[Tensor],
    mask_learns: bool,
    [y, g]: [&Tensor; 2],
) -> Result<Vec<Tensor>> {
    let ([q, k, v], mask) = ([0, 1, 2].map(|i| inputs[i].widened()), inputs.get(3));
    let [batch, heads, queries, _] = [0, 1, 2, 3].map(|axis| q.shape()[axis]);
    let (kv_heads, keys, scale) = (k.shape()[1], k.shape()[2], attending.scale);
    let (g, y) = (g.transpose(1, 2)?, y.transpose(1, 2)?);
    // Each weight's gradient is measured from this, their weighted mean.
    let mean_slope = (&g * y)?.sum_keepdim(-1)?;
    let most = (FEWEST_SCORES / (batch * heads * keys)).max(FEWEST_QUERIES);
    let block = queries.div_ceil(queries.div_ceil(most)).next_multiple_of(4);

    let (mut of_q, mut of_mask, mut of_k, mut of_v) = (Vec::new(), Vec::new(), None, None);
    for first in (0..queries).step_by(block) {
        let count = block.min(queries - first);
        let seen = attending.seen_by(first + count - 1, keys);
        // The queries of all the heads that share a key head are rows of one matrix.
        let rows = [batch, kv_heads, heads / kv_heads * count];
        let stacked = |x: &Tensor| x.reshaped(&[&rows[..], &x.shape()[3..]].concat());
        let by_head = |x: Tensor| x.reshaped(&[batch, heads, count, x.shape()[3]]);
        let [q, g, mean_slope] = [&q, &g, &mean_slope].map(|x| stacked(&x.part(2, first, count)));
        let [k, v] = [&k, &v].map(|x| x.part(2, 0, seen));

        let mut scores = by_head((q.matmul(&k.t()?)? * scale)?);
        if let Some(position) = attending.causal {
            let is_ahead =
                q.positions(seen).gt((q.positions(count) + (position + first))?.along(0, 2))?;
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
    let mut gradients = vec![Tensor::cat(&of_q, 2)?];
    gradients.extend([padded(&of_k.unwrap_or(k), keys)?, padded(&of_v.unwrap_or(v), keys)?]);
    if mask_learns {
        gradients.push(Tensor::cat(&of_mask, 2)?);
    }
    Ok(gradients)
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
