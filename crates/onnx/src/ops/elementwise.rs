//! The elementwise ops that are more than one call.

use situ::{DType, Result, Tensor};

use super::widened;
use crate::host;
use crate::run::Call;

pub fn cast(c: &Call<'_>) -> Result<Tensor> {
    ensure!(c.attribute("to").is_some(), Format, "it has no `to`");
    c.x()?.to(c.dtype_or("to", DType::F32))
}

pub fn bit_cast(c: &Call<'_>) -> Result<Tensor> {
    let (from, to) = (c.x()?.dtype(), c.dtype_or("to", DType::F32));
    ensure!(from.size() == to.size(), DType, "{from} and {to} differ in size");
    c.x()?.bitcast(to)
}

/// Where the bounds cross, the upper one wins.
pub fn clip(c: &Call<'_>) -> Result<Tensor> {
    let x = c.x()?;
    let bound = |name, index| match c.float(name) {
        Some(number) => Tensor::full((), number, x).map(Some),
        None => c.optional(index).map(|bound| bound.reshape(())).transpose(),
    };
    let y = bound("min", 1)?.map_or(Ok(x.clone()), |min| x.maximum(min))?;
    bound("max", 2)?.map_or(Ok(y.clone()), |max| y.minimum(max))
}

pub fn is_inf(c: &Call<'_>) -> Result<Tensor> {
    let [below, above] = ["detect_negative", "detect_positive"].map(|name| c.int_or(name, 1) != 0);
    c.x()?.isneginf()?.logical_and(below)?.logical_or(c.x()?.isposinf()?.logical_and(above))
}

pub fn gelu(c: &Call<'_>) -> Result<Tensor> {
    if c.text_or("approximate", "none") == "tanh" { c.x()?.gelu_tanh() } else { c.x()?.gelu() }
}

pub fn hard_sigmoid(c: &Call<'_>) -> Result<Tensor> {
    ((c.x()? * c.float_or("alpha", 0.2))? + c.float_or("beta", 0.5))?.clamp(0.0, 1.0)
}

pub fn selu(c: &Call<'_>) -> Result<Tensor> {
    c.x()?.elu(c.float_or("alpha", 1.673_263_2))? * c.float_or("gamma", 1.050_701)
}

pub fn shrink(c: &Call<'_>) -> Result<Tensor> {
    let (x, bias, limit) = (c.x()?, c.float_or("bias", 0.0), c.float_or("lambd", 0.5));
    x.lt(-limit)?.where_cond(x + bias, x.gt(limit)?.where_cond(x - bias, 0.0))?.to(x.dtype())
}

pub fn swish(c: &Call<'_>, alpha: f32) -> Result<Tensor> {
    c.x()? * (c.x()? * c.float_or("alpha", alpha))?.sigmoid()
}

pub fn shift(c: &Call<'_>) -> Result<Tensor> {
    match c.text_or("direction", "") {
        "LEFT" => c.x()?.shift_left(c.input(1)?),
        "RIGHT" => c.x()?.shift_right(c.input(1)?),
        _ => bail!(Format, "it has no `direction`"),
    }
}

/// Integers stay integers.
pub fn quotient(a: &Tensor, b: impl situ::Operand) -> Result<Tensor> {
    if a.dtype().is_float() { a / b } else { a.trunc_divide(b) }
}

pub fn modulo(c: &Call<'_>) -> Result<Tensor> {
    if c.flag("fmod") { c.x()?.fmod(c.input(1)?) } else { c.x()?.remainder(c.input(1)?) }
}

/// The result has the dtype of the base.
pub fn pow(c: &Call<'_>) -> Result<Tensor> {
    let (base, exponent) = (c.x()?, c.input(1)?);
    let is_number = host::holds(exponent) && exponent.rank() == 0;
    let power = match (base.dtype().is_float(), exponent.dtype().is_float()) {
        // Situ has quicker forms for the usual numbers.
        (true, _) if is_number => base.pow(host::float(exponent)?),
        (false, true) if c.device.supports(DType::F64) => base.to(DType::F64)?.pow(exponent),
        _ => widened(base)?.pow(widened(exponent)),
    };
    power?.to(base.dtype())
}

pub fn fold(c: &Call<'_>, join: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    c.all()?.into_iter().skip(1).try_fold(c.x()?.clone(), |so_far, x| join(&so_far, x))
}
