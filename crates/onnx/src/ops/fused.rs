//! The ops that stand for [patterns](crate::optimize) of nodes. No file can name them.

use situ::{AttentionOptions, Result, Tensor};

use super::{Op, integer, norm, one, plus, quantised};
use crate::host;
use crate::run::Call;

pub static GELU: Op = one("Gelu", 1, |c| c.x()?.gelu());

pub static GELU_TANH: Op = one("Gelu", 1, |c| c.x()?.gelu_tanh());

/// At the origin it is 0, as the `atan2` that was exported is, and not NaN.
pub static ANGLE: Op = one("Atan2", 5, |c| {
    let is_origin = c.input(3)?.eq(0)?.logical_and(c.input(4)?.eq(0))?;
    c.x()?.where_cond(c.input(1)?, is_origin.where_cond(0, c.input(2)?))
});

pub static LAYER_NORM: Op = one("LayerNormalization", 1, |c| {
    c.x()?.layer_norm(c.x()?.size(-1)?, None, None, c.float_or("epsilon", 0.0))
});

pub static RMS_NORM: Op = one("RMSNormalization", 1, |c| {
    c.x()?.rms_norm(c.x()?.size(-1)?, None, c.float_or("epsilon", 0.0))
});

pub static ATTENTION: Op = one("Attention", 6, attention);

pub static SCALED_MATMUL: Op = one("QuantizedMatMul", 9, quantised::scaled_matmul)
    .arranges(&[3, 5], |c| integer::arrange_matrix(c, integer::SCALED));

pub static SCALED_CONV: Op = one("QuantizedConv", 9, quantised::scaled_conv)
    .arranges(&[3, 5], |c| integer::arrange_filters(c, integer::SCALED));

/// The last two inputs are any factors of the queries and the keys.
///
/// Shapes are not known when the pattern is found, so those that Situ's attention does not take go
/// step by step.
fn attention(c: &Call<'_>) -> Result<Tensor> {
    let mut scale = c.float_or("scale", 1.0);
    let mut scaled = |index: usize| match (c.input(index)?, c.optional(4 + index)) {
        (x, Some(by)) if host::holds(by) && by.numel() == 1 && by.rank() <= x.rank() => {
            scale *= host::float(by)?;
            Ok(x.clone())
        }
        (x, by) => by.map_or(Ok(x.clone()), |by| x * by),
    };
    let ([q, k, v], mask) = ([&scaled(0)?, &scaled(1)?, c.input(2)?], c.optional(3));
    let rank = q.rank();
    let shares_batch =
        |x: &Tensor| x.rank() == rank && x.shape()[..rank - 2] == q.shape()[..rank - 2];
    if rank >= 2
        && shares_batch(k)
        && shares_batch(v)
        && norm::softmax_axis(c, rank) == Ok(rank - 1)
    {
        let options = AttentionOptions::new().scale(scale);
        let options = mask.into_iter().fold(options, AttentionOptions::mask);
        if let Ok(y) = q.attention(&k.t()?, v, options) {
            return Ok(y);
        }
    }
    let scores = [plus((q.matmul(k)? * scale)?, mask)?.into()];
    let weights = norm::softmax(&c.with(&scores))?;
    if c.flag("zeroes_nan") {
        weights.isnan()?.where_cond(0.0, &weights)?.matmul(v)
    } else {
        weights.matmul(v)
    }
}
