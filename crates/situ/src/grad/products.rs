//! The derivatives of matmul, convolution and attention.

use situ_core::{Convolution, DType, Result};

use super::{Shares, Step};
use crate::Tensor;

const OP: &str = "backward";

impl Step<'_> {
    pub(super) fn matmul(&self, input: usize) -> Result<Tensor> {
        let [a, b] = [0, 1].map(|i| &self.record.inputs[i].layout);
        let rank = a.rank();
        let other = self.input(1 - input)?.t()?;
        let shape = [&a.shape[..rank - 1], &b.shape[rank - 1..]].concat();
        let g = self.g.reshaped(&shape).converted(other.dtype());
        let (left, right, own) = if input == 0 { (g, other, a) } else { (other, g, b) };
        // The gradient is made in its operand's order in memory, so that it needs no copy.
        match own.strides[rank - 2] < own.strides[rank - 1] {
            true => right.t()?.product(OP, &left.t()?)?.t(),
            false => left.product(OP, &right),
        }
    }

    pub(super) fn conv(&self, geometry: Convolution, input: usize) -> Result<Tensor> {
        let other = self.input(1 - input)?;
        let g = self.g.converted(other.dtype());
        let g = if geometry.channels_last { g.permuted(&[0, 3, 1, 2]) } else { g };
        let own = &self.record.inputs[input].layout.shape;
        let output = [own[2], own[3]];
        if input == 0 {
            return g.deconvolved(OP, &other, None, Convolution { output, ..geometry });
        }
        // The weight's gradient is a convolution that sums over the batch, where this one summed over
        // channels, with the roles of stride and dilation exchanged.
        let (x, Convolution { stride, dilation, groups, .. }) = (other.shape(), geometry);
        let by_channel = other.reshaped(&[x[0], groups, own[1], x[2], x[3]]).transpose(0, 2)?;
        let images = by_channel.reshaped(&[own[1], groups * x[0], x[2], x[3]]);
        let geometry = Convolution {
            stride: dilation,
            dilation: stride,
            output,
            channels_last: false,
            ..geometry
        };
        images.convolved(OP, &g.transpose(0, 1)?, None, geometry)?.transpose(0, 1)
    }

    /// Unlike the forward kernel, this stores the scores.
    pub(super) fn attention(&self, scale: f64, causal: bool) -> Result<Shares> {
        let (q, k, v) = (self.x(0)?, self.x(1)?, self.x(2)?);
        let (batch, kv_heads, queries, keys) =
            (q.shape()[0], k.shape()[1], q.shape()[2], k.shape()[2]);
        // The query heads that share a key head get an axis of their own.
        let grouped = |x: &Tensor| {
            let &[_, heads, length, size] = x.shape() else { return x.clone() };
            x.reshaped(&[batch, kv_heads, heads / kv_heads, length, size])
        };
        let [g, y] = [self.g.transpose(1, 2)?, self.y()?.transpose(1, 2)?].each_ref().map(grouped);
        let [q, k, v] = [&q, &k, &v].map(grouped);

        let mut scores = (q.matmul(&k.t()?)? * scale)?;
        if causal {
            let is_ahead = q.positions(keys).gt(q.positions(queries).along(0, 2))?;
            scores = scores.masked_fill(&is_ahead, f64::NEG_INFINITY)?;
        }
        let weights = if self.record.inputs.len() == 4 {
            let mask = grouped(&self.input(3)?);
            let scores = match mask.dtype() {
                DType::Bool => mask.where_cond(scores, f64::NEG_INFINITY)?,
                _ => (scores + mask)?,
            };
            let sees_nothing = scores.detach().max_keepdim(-1)?.eq(f64::NEG_INFINITY)?;
            scores.masked_fill(&sees_nothing, 0)?.softmax(-1)?.masked_fill(&sees_nothing, 0)?
        } else {
            scores.softmax(-1)?
        };
        let of_scores = ((g.matmul(&v.t()?)? - (&g * y)?.sum_keepdim(-1))? * &weights)?;
        self.each(|input| match input {
            0 => of_scores.matmul(&k)? * scale,
            1 => (of_scores.t()?.matmul(&q)? * scale)?.sum(2),
            2 => weights.t()?.matmul(&g)?.sum(2),
            _ => Ok(of_scores.clone()),
        })
    }
}
