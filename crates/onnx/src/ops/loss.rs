//! Losses.

use situ::{Result, Tensor};

use super::{axis, norm};
use crate::run::Call;

/// The negative log-likelihood of the node's targets.
pub fn likelihood(c: &Call<'_>, log_chances: &Tensor) -> Result<Tensor> {
    let targets = c.input(1)?;
    let counts = match c.int("ignore_index") {
        Some(ignored) => targets.ne(ignored)?,
        None => targets.eq(targets)?,
    };
    let targets = counts.where_cond(targets, 0)?;
    let weights = match c.optional(2) {
        Some(weights) => counts.where_cond(weights.take(&targets), 0.0)?,
        None => counts.to(log_chances.dtype())?,
    };
    let picked = log_chances.gather(1, &targets.unsqueeze(1)?)?.squeeze(1)?;
    let losses = counts.where_cond(picked.neg()? * &weights, 0.0)?;
    match c.text_or("reduction", "mean") {
        "none" => Ok(losses),
        "sum" => losses.sum(..),
        _ => losses.sum(..)? / weights.sum(..),
    }
}

pub fn cross_entropy(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let log_chances = norm::log_softmax(c.x()?, axis(1, c.x()?.rank())?)?;
    Ok(vec![likelihood(c, &log_chances)?, log_chances])
}
