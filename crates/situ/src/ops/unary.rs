//! Elementwise functions of one tensor.

use situ_core::{DType, Elementwise, Result, UnaryOp, Value, ensure};

use super::promotion::floating;
use crate::{Tensor, site};

/// Defines ops whose body sees the operand as `$x`, on the device where the op runs.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($x:ident $(, $arg:ident: $type:ty)*) = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self $(, $arg: $type)*) -> Result<Tensor> {
            let [$x] = site::gather(stringify!($name), [self])?;
            $body
        }
    )*};
}

/// Elementwise functions that keep the dtype.
impl Tensor {
    functions! {
        /// `-self`.
        neg(x) = {
            ensure!(x.dtype() != DType::Bool, DType, "neg: bools have no sign; use `logical_not`");
            x.unary(UnaryOp::Neg)
        };
        /// The magnitude.
        abs(x) = if x.dtype() == DType::Bool { Ok(x) } else { x.unary(UnaryOp::Abs) };
        /// -1, 0 or 1. NaN gives 0.
        sign(x) = {
            let [above, below] = [x.gt(0)?, x.lt(0)?].map(|side| side.converted(DType::I32));
            (above - below)?.converted(x.dtype()).flat_in(&[&x])
        };
        /// Rounds down.
        floor(x) = x.rounding(UnaryOp::Floor);
        /// Rounds up.
        ceil(x) = x.rounding(UnaryOp::Ceil);
        /// Rounds to the nearest integer, and halves to the even one.
        round(x) = x.rounding(UnaryOp::Round);
        /// Rounds towards zero.
        trunc(x) = x.rounding(UnaryOp::Trunc);
        /// `max(self, 0)`.
        relu(x) = match x.requires_grad() {
            // At zero the slope is 0, as in PyTorch, where `maximum` would give a half.
            true => x.le(0.0)?.where_cond(0.0, &x),
            false => x.maximum(false),
        };
        /// `!self`: flips the bits of integers and bools.
        bitwise_not(x) = {
            let dtype = x.dtype();
            ensure!(!dtype.is_float(), DType, "bitwise_not: {dtype} has no bits to work on");
            x.unary(UnaryOp::Not)
        };
    }
}

/// Elementwise tests, which give bools.
impl Tensor {
    functions! {
        /// Where it is NaN.
        isnan(x) = x.ne(&x);
        /// Where it is infinite.
        isinf(x) = x.abs()?.eq(f64::INFINITY);
        /// Where it is neither infinite nor NaN.
        isfinite(x) = x.abs()?.lt(f64::INFINITY);
        /// Where it is zero.
        logical_not(x) = x.converted(DType::Bool).unary(UnaryOp::Not);
    }
}

/// Elementwise maths. Integers and bools give f32.
impl Tensor {
    functions! {
        /// The square root.
        sqrt(x) = x.maths(UnaryOp::Sqrt);
        /// `1 / sqrt(self)`.
        rsqrt(x) = x.in_float(|x| 1.0 / x.sqrt()?);
        /// `1 / self`.
        reciprocal(x) = 1.0 / x;
        /// e to this power.
        exp(x) = x.maths(UnaryOp::Exp);
        /// 2 to this power.
        exp2(x) = x.maths(UnaryOp::Exp2);
        /// `exp(self) - 1`, accurate near zero.
        expm1(x) = x.maths(UnaryOp::Expm1);
        /// The natural logarithm.
        log(x) = x.maths(UnaryOp::Log);
        /// The logarithm to base 2.
        log2(x) = x.maths(UnaryOp::Log2);
        /// `log(1 + self)`, accurate near zero.
        log1p(x) = x.maths(UnaryOp::Log1p);
        /// The sine of radians.
        sin(x) = x.maths(UnaryOp::Sin);
        /// The cosine of radians.
        cos(x) = x.maths(UnaryOp::Cos);
        /// The tangent of radians.
        tan(x) = x.in_float(|x| x.sin()? / x.cos());
        /// The inverse sine.
        asin(x) = x.in_float(|x| x.atan2(other_leg(&x)));
        /// The inverse cosine.
        acos(x) = x.in_float(|x| other_leg(&x)?.atan2(&x));
        /// The inverse tangent.
        atan(x) = x.atan2(1.0);
        /// The hyperbolic sine.
        sinh(x) = x.in_float(|x| {
            let size = x.mirrored_above_zero()?;
            let is_small = size.lt(20.0)?;
            let grown = is_small.where_cond(&size, 0.0)?.expm1()?;
            let small = ((&grown / (&grown + 1.0)) + &grown)? * 0.5;
            let magnitude = is_small.where_cond(small, half_exp(&size))?;
            x.lt(0.0)?.where_cond(-&magnitude, &magnitude)
        });
        /// The hyperbolic cosine.
        cosh(x) = x.in_float(|x| {
            let half = half_exp(&x.mirrored_above_zero()?)?;
            &half + 0.25 / &half
        });
        /// The hyperbolic tangent.
        tanh(x) = x.maths(UnaryOp::Tanh);
        /// The error function.
        erf(x) = x.maths(UnaryOp::Erf);
        /// `1 / (1 + exp(-self))`.
        sigmoid(x) = x.in_float(|x| {
            let decay = x.mirrored_above_zero()?.neg()?.exp()?;
            x.lt(0.0)?.where_cond(&decay, 1.0)? / (&decay + 1.0)
        });
    }
}

/// Activations, for floats.
impl Tensor {
    functions! {
        /// The Gaussian error linear unit.
        gelu(x) = x.require_float("gelu").and_then(|()| x.unary(UnaryOp::Gelu));
        /// GELU's tanh approximation, which GPT-2 uses.
        gelu_tanh(x) = x.require_float("gelu_tanh").and_then(|()| x.unary(UnaryOp::GeluTanh));
        /// `self * sigmoid(self)`.
        silu(x) = {
            x.require_float("silu")?;
            x.in_float(|x| &x * x.sigmoid())
        };
        /// `self` where it is positive, and `self * negative_slope` elsewhere.
        leaky_relu(x, negative_slope: f64) = {
            x.require_float("leaky_relu")?;
            x.gt(0.0)?.where_cond(&x, &x * negative_slope)
        };
        /// `log(1 + exp(self))`.
        softplus(x) = x.softplus_with(1.0, 20.0);
        /// `log(1 + exp(beta * self)) / beta`, or just `self` where `beta * self > threshold`.
        softplus_with(x, beta: f64, threshold: f64) = {
            x.require_float("softplus")?;
            x.in_float(|x| {
                let scaled = (&x * beta)?;
                scaled.gt(threshold)?.where_cond(&x, scaled.log1p_exp()? / beta)
            })
        };
    }
}

impl Tensor {
    /// `log(1 + exp(self))` without overflow.
    pub(super) fn log1p_exp(&self) -> Result<Tensor> {
        self.lt(0.0)?.where_cond(0.0, self)? + self.mirrored_above_zero()?.neg()?.exp()?.log1p()
    }

    /// As `abs`, but with a slope of 1 at zero, so that a smooth function of it has no kink there.
    fn mirrored_above_zero(&self) -> Result<Tensor> {
        self.lt(0.0)?.where_cond(-self, self)
    }

    fn unary(&self, op: UnaryOp) -> Result<Tensor> {
        Ok(self.with(Value::map(Elementwise::Unary(op), self.dtype(), [self.value.clone()])))
    }

    fn maths(&self, op: UnaryOp) -> Result<Tensor> {
        self.converted(floating(self.dtype())).unary(op)
    }

    fn rounding(&self, op: UnaryOp) -> Result<Tensor> {
        if self.dtype().is_float() { self.in_float(|x| x.unary(op)) } else { Ok(self.clone()) }
    }
}

/// `sqrt(1 - x²)`, factored to stay accurate near ±1.
fn other_leg(x: &Tensor) -> Result<Tensor> {
    ((1.0 - x)? * (1.0 + x))?.sqrt()
}

/// `exp(x) / 2`, which is finite for a little longer than `exp(x)`.
fn half_exp(x: &Tensor) -> Result<Tensor> {
    let root = (x * 0.5)?.exp()?;
    (&root * 0.5)? * root
}
