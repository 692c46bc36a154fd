//! Matrix products.

use situ::{Result, Tensor};

use super::{dims, plus};
use crate::run::{Call, Value};

pub fn einsum(c: &Call<'_>) -> Result<Tensor> {
    Tensor::einsum(c.text_or("equation", ""), c.all()?)?.to(c.x()?.dtype())
}

pub fn gemm(c: &Call<'_>) -> Result<Tensor> {
    let operand =
        |index, name| if c.flag(name) { c.input(index)?.t() } else { c.input(index).cloned() };
    let scaled = |x: Tensor, by: f64| if by == 1.0 { Ok(x) } else { x * by };
    let (a, b, beta) = (operand(0, "transA")?, operand(1, "transB")?, c.float_or("beta", 1.0));
    let bias =
        c.optional(2).filter(|_| beta != 0.0).map(|bias| scaled(bias.clone(), beta)).transpose()?;
    plus(scaled(a.matmul(&b)?, c.float_or("alpha", 1.0))?, bias.as_ref())?.to(a.dtype())
}

/// The weight with each result's terms side by side, so that a few rows meet it where it lies.
pub fn by_rows(c: &Call<'_>) -> Result<Vec<(usize, Value)>> {
    let weight = c.input(1)?;
    if c.flag("transB") || weight.rank() != 2 {
        return Ok(Vec::new());
    }
    Ok(vec![(1, weight.t()?.contiguous()?.t()?.into())])
}

pub fn grouped(c: &Call<'_>) -> Result<Tensor> {
    let (x, groups, [rows, choices]) = (c.x()?, c.input(2)?, dims(c.input(2)?)?);
    let weights = if c.flag("transB") { c.input(1)?.t()? } else { c.input(1)?.clone() };
    let [_, _, outputs] = dims(&weights)?;
    // Each row meets every group, which takes less memory than a matrix for each choice would.
    let bias = c.optional(3).map(|bias| bias.unsqueeze(1)).transpose()?;
    let all = plus(x.matmul(&weights)?, bias.as_ref())?.transpose(0, 1)?;
    all.gather(1, &groups.unsqueeze(2)?.expand([rows, choices, outputs])?)
}
