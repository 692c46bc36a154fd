//! The elementwise functions of a complex tensor. Branch cuts are C's, and follow the sign of zero.

use std::f64::consts::{LN_2, LN_10};

use situ_core::Result;

use crate::autograd::with_gradient;
use crate::{Tensor, no_grad};

type Parts = [Tensor; 2];

/// Defines functions by their `value` on the parts, and their derivative at `$z` with result `$y`.
macro_rules! holomorphic {
    ($($name:ident = $value:expr, |$z:pat_param, $y:pat_param| $slope:expr;)*) => {$(
        pub(in crate::ops) fn $name(z: &Tensor) -> Result<Tensor> {
            let [re, im] = no_grad(|| $value(z.parts()))?;
            let rule = |[$z]: &[Tensor; 1], [$y]: &[Tensor; 1], [g]: &[Tensor; 1]| {
                let slope: Result<Tensor> = $slope;
                Ok([(g * slope?.conj())?])
            };
            let [y] = with_gradient([re.joined(&im)], [z], rule)?;
            Ok(y)
        }
    )*};
}
holomorphic! {
    sqrt = root, |_, y| 0.5 / y;
    exp = exponential, |_, y| Ok(y.clone());
    expm1 = exponential_less_one, |z, _| z.exp();
    log = logarithm, |z, _| 1.0 / z;
    log1p = logarithm_of_one_more, |z, _| 1.0 / (z + 1.0)?;
    sin = |z| swapped(z, hyperbolic_sine), |z, _| z.cos();
    cos = |[x, y]: Parts| hyperbolic_cosine([y.neg()?, x]), |z, _| z.sin()?.neg();
    tan = |z| swapped(z, hyperbolic_tangent), |_, y| y.pow(2)? + 1.0;
    sinh = hyperbolic_sine, |z, _| z.cosh();
    cosh = hyperbolic_cosine, |z, _| z.sinh();
    tanh = hyperbolic_tangent, |_, y| 1.0 - y.pow(2)?;
    asin = arc_sine, |_, y| 1.0 / y.cos()?;
    acos = arc_cosine, |_, y| -1.0 / y.sin()?;
    atan = |z| swapped(z, area_tangent), |z, _| 1.0 / (z.pow(2)? + 1.0)?;
    asinh = |z| swapped(z, arc_sine), |_, y| 1.0 / y.cosh()?;
    acosh = area_cosine, |_, y| 1.0 / y.sinh()?;
    atanh = area_tangent, |z, _| 1.0 / (1.0 - z.pow(2)?)?;
}

macro_rules! formulas {
    ($($name:ident($z:ident) = $body:expr;)*) => {$(
        pub(in crate::ops) fn $name($z: &Tensor) -> Result<Tensor> {
            $body
        }
    )*};
}
formulas! {
    neg(z) = Ok(z.pairs().neg()?.paired(true));
    round(z) = Ok(z.pairs().round()?.paired(true));
    abs(z) = z.parts()[0].hypot(&z.parts()[1]);
    sign(z) = {
        let size = z.abs()?;
        let is_zero = size.eq(0)?;
        z.masked_fill(&is_zero, 0)? / size.masked_fill(&is_zero, 1)
    };
    isnan(z) = z.pairs().isnan()?.any(-1);
    isinf(z) = z.pairs().isinf()?.any(-1);
    isfinite(z) = z.pairs().isfinite()?.all(-1);
    logical_not(z) = z.eq(0);
    rsqrt(z) = 1.0 / z.sqrt()?;
    reciprocal(z) = 1.0 / z;
    square(z) = z * z;
    exp2(z) = (z * LN_2)?.exp();
    log2(z) = z.log()? / LN_2;
    log10(z) = z.log()? / LN_10;
    sigmoid(z) = {
        // On either side, the exponential is one that cannot overflow.
        let is_left = z.real()?.lt(0)?;
        let small = is_left.where_cond(z, z.neg())?.exp()?;
        is_left.where_cond(&small, 1)? / (small + 1.0)
    };
}

/// `i f(-i z)` for an odd `f`, which pairs each circular function with a hyperbolic one.
fn swapped([x, y]: Parts, f: fn(Parts) -> Result<Parts>) -> Result<Parts> {
    f([y, x]).map(|[x, y]| [y, x])
}

/// `a * b`, where a zero `b` stays one even if `a` has overflowed.
fn vanishing(a: Result<Tensor>, b: Result<Tensor>) -> Result<Tensor> {
    let b = b?;
    b.eq(0)?.where_cond(&b, a? * &b)
}

fn root([x, y]: Parts) -> Result<Parts> {
    let larger = ((x.abs()? * 0.5)? + (&x * 0.5)?.hypot(&y * 0.5)?)?.sqrt()?;
    let smaller =
        y.isinf()?.logical_or(y.eq(0))?.where_cond(y.abs(), y.abs()? / (&larger * 2.0))?;
    let is_left = x.lt(0)?;
    Ok([
        is_left.where_cond(&smaller, &larger)?,
        is_left.where_cond(&larger, &smaller)?.copysign(y)?,
    ])
}

fn exponential([x, y]: Parts) -> Result<Parts> {
    Ok([(x.exp()? * y.cos())?, vanishing(x.exp(), y.sin())?])
}

fn exponential_less_one([x, y]: Parts) -> Result<Parts> {
    let versine = ((&y * 0.5)?.sin()?.pow(2)? * 2.0)?;
    Ok([((x.expm1()? * y.cos())? - versine)?, vanishing(x.exp(), y.sin())?])
}

fn logarithm([x, y]: Parts) -> Result<Parts> {
    Ok([x.hypot(&y)?.log()?, y.atan2(x)?])
}

fn logarithm_of_one_more([x, y]: Parts) -> Result<Parts> {
    let [far, angle] = logarithm([(&x + 1.0)?, y.clone()])?;
    let near = ((((&x + 2.0)? * &x)? + y.pow(2))?.log1p()? * 0.5)?;
    Ok([(x.abs()? + y.abs())?.lt(0.5)?.where_cond(near, far)?, angle])
}

fn hyperbolic_sine([x, y]: Parts) -> Result<Parts> {
    Ok([(x.sinh()? * y.cos())?, vanishing(x.cosh(), y.sin())?])
}

fn hyperbolic_cosine([x, y]: Parts) -> Result<Parts> {
    Ok([(x.cosh()? * y.cos())?, vanishing(x.sinh(), y.sin())?])
}

fn hyperbolic_tangent([x, y]: Parts) -> Result<Parts> {
    let (tanh, sin, cos) = (x.tanh()?, y.sin()?, y.cos()?);
    let divisor = (cos.pow(2)? + (&tanh * &sin)?.pow(2))?;
    Ok([(tanh / &divisor)?, ((sin * cos)? / (divisor * x.cosh()?.pow(2)))?])
}

// The inverse functions are Kahan's, from the roots of `1 - z` and `1 + z`.

fn arc_sine([x, y]: Parts) -> Result<Parts> {
    let ([a, b], [c, d]) = (root([(1.0 - &x)?, y.neg()?])?, root([(1.0 + &x)?, y])?);
    Ok([x.atan2((&a * &c)? - &b * &d)?, ((a * d)? - b * c)?.asinh()?])
}

fn arc_cosine([x, y]: Parts) -> Result<Parts> {
    let ([a, b], [c, d]) = (root([(1.0 - &x)?, y.neg()?])?, root([(1.0 + &x)?, y])?);
    Ok([(a.atan2(&c)? * 2.0)?, ((b * c)? - a * d)?.asinh()?])
}

fn area_cosine([x, y]: Parts) -> Result<Parts> {
    let ([a, b], [c, d]) = (root([(&x - 1.0)?, y.clone()])?, root([(&x + 1.0)?, y])?);
    Ok([((a * &c)? + &b * d)?.asinh()?, (b.atan2(c)? * 2.0)?])
}

fn area_tangent([x, y]: Parts) -> Result<Parts> {
    let (size, square) = (x.abs()?, y.pow(2)?);
    let re = ((&size * 4.0)? / ((1.0 - &size)?.pow(2)? + &square))?.log1p()?;
    let im = (y * 2.0)?.atan2(((1.0 - &x)? * (1.0 + &x))? - square)?;
    Ok([(re * 0.25)?.copysign(x)?, (im * 0.5)?])
}
