//! Elementwise ops of which an operand is complex, as real ops on the parts.

use situ_core::{BinaryOp, DType, Number, Result, Value};

use super::meet_any;
use crate::ops::checks::not_complex;
use crate::ops::operators::Argument;
use crate::ops::promotion::result_dtype;
use crate::site::Site;
use crate::{Scalar, Tensor};

/// Larger whole exponents go through the logarithm.
const MOST_FACTORS: f64 = 128.0;

impl Argument {
    /// A tensor of `shape` in the precision of `dtype`. It stays real if it is.
    fn beside(self, site: &Site, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let number = |number| site.tensor(Value::scalar(&site.engine, number, dtype.to_real()));
        let tensor = match self {
            Argument::Tensor(x) => {
                x.converted(if x.is_complex() { dtype } else { dtype.to_real() })
            }
            Argument::Scalar(x) => number(x.0),
            Argument::Complex(z) => {
                number(Number::Float(z.re)).joined(&number(Number::Float(z.im)))
            }
        };
        tensor.broadcast_to("broadcast", shape)
    }
}

#[track_caller]
pub(super) fn apply(
    name: &'static str,
    op: BinaryOp,
    mut arguments: [Argument; 2],
) -> Result<Tensor> {
    let (site, shape) = meet_any(name, &mut arguments)?;
    let dtype = result_dtype(&arguments[0], &arguments[1]);
    let exponent =
        if let Argument::Scalar(Scalar(x)) = arguments[1] { Some(x.to_f64()) } else { None };
    let [a, b] = arguments.map(|x| x.beside(&site, dtype, &shape));
    let (a, b) = (a?, b?);
    let pairs = |x: &Tensor| x.converted(dtype).pairs();
    match op {
        BinaryOp::Add => Ok((pairs(&a) + pairs(&b))?.paired(true)),
        BinaryOp::Sub => Ok((pairs(&a) - pairs(&b))?.paired(true)),
        BinaryOp::Mul if !a.is_complex() => Ok((a.unsqueeze(-1)? * b.pairs())?.paired(true)),
        BinaryOp::Mul if !b.is_complex() => Ok((a.pairs() * b.unsqueeze(-1))?.paired(true)),
        BinaryOp::Mul => product(a.parts(), b.parts()),
        BinaryOp::Div if !b.is_complex() => Ok((a.pairs() / b.unsqueeze(-1))?.paired(true)),
        BinaryOp::Div => quotient(a.parts(), b.parts()),
        BinaryOp::Pow => power(&a.converted(dtype), &b, exponent),
        BinaryOp::Eq => pairs(&a).eq(pairs(&b))?.all(-1),
        BinaryOp::Ne => pairs(&a).ne(pairs(&b))?.any(-1),
        _ => Err(not_complex(name)),
    }
}

/// The second argument where the first is true, and else the third.
#[track_caller]
pub(super) fn choose(
    op: &'static str,
    dtype: DType,
    mut arguments: [Argument; 3],
) -> Result<Tensor> {
    let (site, shape) = meet_any(op, &mut arguments)?;
    let [condition, a, b] = arguments;
    let condition = site.tensor(condition.spread(&site, DType::Bool, &shape)).unsqueeze(-1)?;
    let pairs = |x: Argument| Ok(x.beside(&site, dtype, &shape)?.converted(dtype).pairs());
    Ok(condition.where_cond(pairs(a), pairs(b))?.paired(true))
}

fn product([a, b]: [Tensor; 2], [c, d]: [Tensor; 2]) -> Result<Tensor> {
    Ok(((&a * &c)? - &b * &d)?.joined(&((a * d)? + b * c)?))
}

fn quotient(numerator: [Tensor; 2], [c, d]: [Tensor; 2]) -> Result<Tensor> {
    // The divisor's size is taken out first, so that its square stays in range.
    let size = c.detach().abs()?.maximum(d.detach().abs())?;
    let is_zero = size.eq(0.0)?;
    let unit = size.masked_fill(&is_zero, 1)?;
    let scaled = |x: Tensor| x.isinf()?.where_cond(x.detach().sign(), x / &unit);
    let (c, d) = (scaled(c)?.masked_fill(&is_zero, 1)?, scaled(d)?);
    let ([a, b], divisor) = (numerator, (c.pow(2)? + d.pow(2))?);
    // A large numerator is halved, so that the sum of its parts stays in range too.
    let share = a.abs()?.maximum(b.abs())?.gt(1)?.where_cond(0.5, 1.0)?.converted(a.dtype());
    let (a, b) = ((a * &share)?, (b * &share)?);
    let part = |sum: Result<Tensor>| ((sum / &divisor)? / &size)? / &share;
    Ok(part((&a * &c)? + &b * &d)?.joined(&part((b * c)? - a * d)?))
}

/// `number` is the exponent, if that was a real number.
fn power(base: &Tensor, exponent: &Tensor, number: Option<f64>) -> Result<Tensor> {
    match number {
        Some(0.5) => base.sqrt(),
        Some(0.0) => base.constant(1, base.dtype(), base.shape()).flat_in(&[base]),
        Some(whole) if whole.fract() == 0.0 && whole.abs() <= MOST_FACTORS => {
            let power = base.repeated_by(whole.abs() as u64, |a, b| a * b)?;
            if whole < 0.0 { 1.0 / power } else { Ok(power) }
        }
        _ => {
            let vanishes = base.eq(0)?.logical_and(exponent.parts()[0].ge(0))?;
            let power = (base.masked_fill(&vanishes, 1)?.log()? * exponent)?.exp()?;
            power.masked_fill(&vanishes.logical_and(exponent.ne(0))?, 0)
        }
    }
}
