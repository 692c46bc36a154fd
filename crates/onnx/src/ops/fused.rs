//! The ops that stand for [patterns](crate::optimize) of nodes. No file can name them.

use situ::{AttentionOptions, Result, Tensor};

use super::{Op, norm, one, plus};
use crate::run::Call;

pub static GELU: Op = one("Gelu", 1, |c| c.x()?.gelu());

pub static LAYER_NORM: Op = one("LayerNormalization", 1, |c| {
    c.x()?.layer_norm(c.x()?.size(-1)?, None, None, c.float_or("epsilon", 0.0))
});

pub static RMS_NORM: Op = one("RMSNormalization", 1, |c| {
    c.x()?.rms_norm(c.x()?.size(-1)?, None, c.float_or("epsilon", 0.0))
});

pub static ATTENTION: Op = one("Attention", 4, attention);

/// Shapes are not known when the pattern is found, so those that Situ's attention does not take go
/// step by step.
fn attention(c: &Call<'_>) -> Result<Tensor> {
    let ([q, k, v], mask) = ([c.x()?, c.input(1)?, c.input(2)?], c.optional(3));
    let (rank, scale) = (q.rank(), c.float_or("scale", 1.0));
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
