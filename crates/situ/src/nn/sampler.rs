//! Chooses a language model's next token, on the device.

use situ_core::ensure;

use crate::ops::builder;
use crate::{DType, Result, Tensor, site};

const OP: &str = "sample";

/// How a token is drawn from logits. The default takes the likeliest.
///
/// The steps are those of transformers, in its order: the penalty, the temperature, then `top_k`,
/// `top_p` and `min_p`.
///
/// ```
/// # use situ::{nn::Sampler, prelude::*};
/// let logits = Tensor::new([[1.0, 9.0, 8.0, 2.0]])?;
/// assert_eq!(Sampler::new().sample(&logits, None)?.item::<i64>()?, 1);
/// let drawn = Sampler::new().temperature(0.8).top_k(2).sample(&logits, None)?;
/// assert!([1, 2].contains(&drawn.item::<i64>()?));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    temperature: f64,
    top_k: usize,
    top_p: f64,
    min_p: f64,
    repetition_penalty: f64,
}

impl Default for Sampler {
    fn default() -> Sampler {
        Sampler { temperature: 0.0, top_k: 0, top_p: 1.0, min_p: 0.0, repetition_penalty: 1.0 }
    }
}

builder!(Sampler {
    /// What the logits are divided by. 0 takes the likeliest token.
    temperature(f64) = |temperature| temperature;
    /// Draws from only this many of the likeliest tokens. 0 is all of them.
    top_k(usize) = |count| count;
    /// Draws from only the fewest likeliest tokens that have this much probability together.
    top_p(f64) = |share| share;
    /// Draws from only the tokens that have at least this share of the likeliest's probability.
    min_p(f64) = |share| share;
    /// Divides the logits of tokens that have been seen, or multiplies them if they are negative.
    repetition_penalty(f64) = |penalty| penalty;
});

impl Sampler {
    /// Whether [`sample`](Sampler::sample) makes use of `seen`.
    pub fn penalizes(&self) -> bool {
        self.repetition_penalty != 1.0
    }

    /// The i64 token for each row of `logits`, drawn from their device's generator. `seen` is true
    /// at the tokens to penalise.
    #[track_caller]
    pub fn sample(&self, logits: &Tensor, seen: Option<&Tensor>) -> Result<Tensor> {
        self.check()?;
        let ([logits], [seen]) = site::gather_optional(OP, [logits], [seen])?;
        logits.require_float(OP)?;
        let size = logits.shape().last().copied().unwrap_or(0);
        ensure!(size > 0, Shape, "{OP}: the logits {:?} have no tokens", logits.shape());
        let mut scores = logits.detach().widened();
        if let Some(seen) = seen.filter(|_| self.penalizes()) {
            seen.require_bool(OP, "mask of seen tokens")?;
            let (lower, higher) =
                (&scores * self.repetition_penalty, &scores / self.repetition_penalty);
            scores = seen.where_cond(scores.lt(0.0)?.where_cond(lower?, higher?)?, &scores)?;
        }
        if self.temperature == 0.0 {
            return scores.argmax(-1);
        }
        let count = if self.top_k == 0 { size } else { self.top_k.min(size) };
        if count == size && self.top_p == 1.0 {
            return self.draw(&scores, &scores.max_keepdim(-1)?);
        }
        let (sorted, tokens) = scores.topk(count, -1, true)?;
        let place = self.draw(&sorted, &sorted.narrow(-1, 0, 1)?)?;
        tokens.gather(-1, &place.unsqueeze(-1)?)?.squeeze(-1)
    }

    /// A place in each row of `scores`, which are sorted if `top_p` applies.
    fn draw(&self, scores: &Tensor, best: &Tensor) -> Result<Tensor> {
        // f32 holds these, and no draw changes beyond them.
        let temperature = self.temperature.clamp(1e-30, 1e30);
        let gaps = (scores - best)?;
        let mut is_kept = gaps.ge(self.min_p.ln() * temperature)?;
        if self.top_p < 1.0 {
            let odds = (&gaps / temperature)?.exp()?;
            let likelier = ((odds.cumsum(-1)? - &odds)? / odds.sum_keepdim(-1)?)?;
            is_kept = is_kept.logical_and(&likelier.lt(self.top_p)?)?;
        }
        // The largest score after Gumbel noise is a draw from their softmax. Scaling the noise and
        // not the scores keeps a tiny temperature from overflowing.
        let uniform =
            scores.with(Tensor::rand(scores.shape(), (scores.device(), DType::F32))?.into_value());
        let noisy = (gaps - (uniform.log()?.neg()?.log()? * temperature)?)?;
        is_kept.where_cond(noisy, f64::NEG_INFINITY)?.argmax(-1)
    }

    fn check(&self) -> Result<()> {
        let Sampler { temperature, top_p, min_p, repetition_penalty: penalty, .. } = *self;
        let is_warm = temperature >= 0.0 && temperature.is_finite();
        ensure!(is_warm, Argument, "{OP}: the temperature must be 0 or more, not {temperature}");
        for (name, share) in [("top_p", top_p), ("min_p", min_p)] {
            ensure!(
                (0.0..=1.0).contains(&share),
                Argument,
                "{OP}: {name} must be from 0 to 1, not {share}"
            );
        }
        let is_positive = penalty > 0.0 && penalty.is_finite();
        ensure!(
            is_positive,
            Argument,
            "{OP}: the repetition penalty must be above 0, not {penalty}"
        );
        Ok(())
    }
}
