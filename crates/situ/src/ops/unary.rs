//! Elementwise functions of one tensor.

use situ_core::{DType, Elementwise, Result, UnaryOp, Value, ensure};

use super::promotion::floating;
use crate::{Tensor, site};

/// Defines ops whose body sees the operand as `$x`, on the device where the op runs. With `or`, a
/// complex operand goes to that function of `complex::functions`.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($x:ident $(, $arg:ident: $type:ty)*) $(or $complex:ident)? = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self $(, $arg: $type)*) -> Result<Tensor> {
            $(if self.is_complex() {
                let [z] = site::gather_any(stringify!($name), [self])?;
                return super::complex::functions::$complex(&z);
            })?
            let [$x] = site::gather(stringify!($name), [self])?;
            $body
        }
    )*};
}
pub(super) use functions;

/// Elementwise functions that keep the dtype.
impl Tensor {
    functions! {
        /// `-self`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, -2])?.neg()?.to_vec::<i32>()?, [-1, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        neg(x) or neg = {
            ensure!(x.dtype() != DType::Bool, DType, "neg: bools have no sign; use `logical_not`");
            x.unary(UnaryOp::Neg)
        };
        /// The magnitude.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, -2])?.abs()?.to_vec::<i32>()?, [1, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        abs(x) or abs = if x.dtype() == DType::Bool { Ok(x) } else { x.unary(UnaryOp::Abs) };
        /// -1, 0 or 1, or a complex number over its magnitude. NaN gives 0.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-7, 0, 3])?.sign()?.to_vec::<i32>()?, [-1, 0, 1]);
        /// # Ok::<(), Error>(())
        /// ```
        sign(x) or sign = {
            let [above, below] = [x.gt(0)?, x.lt(0)?].map(|side| side.converted(DType::I32));
            (above - below)?.converted(x.dtype()).flat_in(&[&x])
        };
        /// Rounds down.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-1.5, 2.5])?.floor()?.to_vec::<f32>()?, [-2.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        floor(x) = x.rounding(UnaryOp::Floor);
        /// Rounds up.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-1.5, 2.5])?.ceil()?.to_vec::<f32>()?, [-1.0, 3.0]);
        /// # Ok::<(), Error>(())
        /// ```
        ceil(x) = x.rounding(UnaryOp::Ceil);
        /// Rounds to the nearest integer, and halves to the even one.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.5, 2.5])?.round()?.to_vec::<f32>()?, [2.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        round(x) or round = x.rounding(UnaryOp::Round);
        /// Rounds towards zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-1.5, 2.5])?.trunc()?.to_vec::<f32>()?, [-1.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        trunc(x) = x.rounding(UnaryOp::Trunc);
        /// `max(self, 0)`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-1.0, 2.0])?.relu()?.to_vec::<f32>()?, [0.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        relu(x) = match x.requires_grad() {
            // At zero the slope is 0, as in PyTorch, where `maximum` would give a half.
            true => x.le(0.0)?.where_cond(0.0, &x),
            false => x.maximum(false),
        };
        /// `!self`: flips the bits of integers and bools.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(0x0f_u8)?.bitwise_not()?.item::<u8>()?, 0xf0);
        /// # Ok::<(), Error>(())
        /// ```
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
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1.0, f32::NAN])?.isnan()?.to_vec::<bool>()?, [false, true]);
        /// # Ok::<(), Error>(())
        /// ```
        isnan(x) or isnan = x.ne(&x);
        /// Where it is infinite.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let x = Tensor::new([1.0, f32::NAN, f32::NEG_INFINITY])?;
        /// assert_eq!(x.isinf()?.to_vec::<bool>()?, [false, false, true]);
        /// # Ok::<(), Error>(())
        /// ```
        isinf(x) or isinf = x.abs()?.eq(f64::INFINITY);
        /// Where it is neither infinite nor NaN.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let x = Tensor::new([1.0, f32::NAN, f32::NEG_INFINITY])?;
        /// assert_eq!(x.isfinite()?.to_vec::<bool>()?, [true, false, false]);
        /// # Ok::<(), Error>(())
        /// ```
        isfinite(x) or isfinite = x.abs()?.lt(f64::INFINITY);
        /// Where it is zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([0, 7])?.logical_not()?.to_vec::<bool>()?, [true, false]);
        /// # Ok::<(), Error>(())
        /// ```
        logical_not(x) or logical_not = x.converted(DType::Bool).unary(UnaryOp::Not);
    }
}

/// Elementwise maths. Integers and bools give f32.
impl Tensor {
    functions! {
        /// The square root.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(9)?.sqrt()?.item::<f32>()? - 3.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        sqrt(x) or sqrt = x.maths(UnaryOp::Sqrt);
        /// `1 / sqrt(self)`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(4.0)?.rsqrt()?.item::<f32>()? - 0.5).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        rsqrt(x) or rsqrt = x.in_float(|x| 1.0 / x.sqrt()?);
        /// `1 / self`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(4)?.reciprocal()?.item::<f32>()? - 0.25).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        reciprocal(x) or reciprocal = 1.0 / x;
        /// e to this power.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.exp()?.item::<f32>()? - 1f32.exp()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        exp(x) or exp = x.maths(UnaryOp::Exp);
        /// 2 to this power.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(3.0)?.exp2()?.item::<f32>()? - 8.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        exp2(x) or exp2 = x.maths(UnaryOp::Exp2);
        /// `exp(self) - 1`, accurate near zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1e-9)?.expm1()?.item::<f32>()? - 1e-9).abs() < 1e-14);
        /// # Ok::<(), Error>(())
        /// ```
        expm1(x) or expm1 = x.maths(UnaryOp::Expm1);
        /// The natural logarithm.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(2.0)?.log()?.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        log(x) or log = x.maths(UnaryOp::Log);
        /// The logarithm to base 2.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(8.0)?.log2()?.item::<f32>()? - 3.0).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        log2(x) or log2 = x.maths(UnaryOp::Log2);
        /// `log(1 + self)`, accurate near zero.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1e-9)?.log1p()?.item::<f32>()? - 1e-9).abs() < 1e-14);
        /// # Ok::<(), Error>(())
        /// ```
        log1p(x) or log1p = x.maths(UnaryOp::Log1p);
        /// The sine of radians.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.sin()?.item::<f32>()? - 1f32.sin()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        sin(x) or sin = x.maths(UnaryOp::Sin);
        /// The cosine of radians.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.cos()?.item::<f32>()? - 1f32.cos()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        cos(x) or cos = x.maths(UnaryOp::Cos);
        /// The tangent of radians.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.tan()?.item::<f32>()? - 1f32.tan()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        tan(x) or tan = x.in_float(|x| x.sin()? / x.cos());
        /// The inverse sine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.5)?.asin()?.item::<f32>()? - 0.5f32.asin()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        asin(x) or asin = x.in_float(|x| {
            Ok(x.atan2(other_leg(&x))?.with_slope(&[&x], |x, _| 1.0 / other_leg(&x[0])?))
        });
        /// The inverse cosine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.5)?.acos()?.item::<f32>()? - 0.5f32.acos()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        acos(x) or acos = x.in_float(|x| {
            Ok(other_leg(&x)?.atan2(&x)?.with_slope(&[&x], |x, _| -1.0 / other_leg(&x[0])?))
        });
        /// The inverse tangent.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(2.0)?.atan()?.item::<f32>()? - 2f32.atan()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        atan(x) or atan = x.atan2(1.0);
        /// The hyperbolic sine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.sinh()?.item::<f32>()? - 1f32.sinh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        sinh(x) or sinh = x.in_float(|x| {
            let size = x.abs()?;
            let grown = size.expm1()?;
            let small = ((&grown / (&grown + 1.0)) + &grown)? * 0.5;
            let magnitude = size.lt(20.0)?.where_cond(small, half_exp(&size))?;
            let y = x.lt(0.0)?.where_cond(-&magnitude, &magnitude)?;
            Ok(y.with_slope(&[&x], |x, _| x[0].cosh()))
        });
        /// The hyperbolic cosine.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.cosh()?.item::<f32>()? - 1f32.cosh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        cosh(x) or cosh = x.in_float(|x| {
            let half = half_exp(&x.abs()?)?;
            Ok((&half + 0.25 / &half)?.with_slope(&[&x], |x, _| x[0].sinh()))
        });
        /// The hyperbolic tangent.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.tanh()?.item::<f32>()? - 1f32.tanh()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        tanh(x) or tanh = x.maths(UnaryOp::Tanh);
        /// The error function.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.erf()?.item::<f32>()? - 0.842701).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        erf(x) = x.maths(UnaryOp::Erf);
        /// `1 / (1 + exp(-self))`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.0)?.sigmoid()?.item::<f32>()? - 0.5).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        sigmoid(x) or sigmoid = x.in_float(|x| x.unary(UnaryOp::Sigmoid));
        /// The Gaussian error linear unit.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.gelu()?.item::<f32>()? - 0.841345).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        gelu(x) = x.require_float("gelu").and_then(|()| x.unary(UnaryOp::Gelu));
        /// GELU's tanh approximation, which GPT-2 uses.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.gelu_tanh()?.item::<f32>()? - 0.841192).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        gelu_tanh(x) = x.require_float("gelu_tanh").and_then(|()| x.unary(UnaryOp::GeluTanh));
        /// `self * sigmoid(self)`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(1.0)?.silu()?.item::<f32>()? - 0.731059).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        silu(x) = {
            x.require_float("silu")?;
            x.in_float(|x| Ok((&x * x.sigmoid())?.with_slope(&[&x], |x, _| {
                x[0].sigmoid()? * (1.0 + (&x[0] * x[0].neg()?.sigmoid())?)
            })))
        };
        /// `self` where it is positive, and `self * negative_slope` elsewhere.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([-4.0, 2.0])?.leaky_relu(0.25)?.to_vec::<f32>()?, [-1.0, 2.0]);
        /// # Ok::<(), Error>(())
        /// ```
        leaky_relu(x, negative_slope: f64) = {
            x.require_float("leaky_relu")?;
            x.gt(0.0)?.where_cond(&x, &x * negative_slope)
        };
        /// `log(1 + exp(self))`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!((Tensor::new(0.0)?.softplus()?.item::<f32>()? - 2f32.ln()).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        softplus(x) = x.softplus_with(1.0, 20.0);
        /// `log(1 + exp(beta * self)) / beta`, or just `self` where `beta * self > threshold`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new(3.0)?.softplus_with(2.0, 5.0)?.item::<f32>()?, 3.0);
        /// # Ok::<(), Error>(())
        /// ```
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

/// `1 - x²`, factored to stay accurate near ±1.
pub(super) fn one_less_square(x: &Tensor) -> Result<Tensor> {
    Ok(((1.0 - x)? * (1.0 + x))?.with_slope(&[x], |x, _| &x[0] * -2.0))
}

fn other_leg(x: &Tensor) -> Result<Tensor> {
    one_less_square(x)?.sqrt()
}

/// `exp(x) / 2`, which is finite for a little longer than `exp(x)`.
fn half_exp(x: &Tensor) -> Result<Tensor> {
    let root = (x * 0.5)?.exp()?;
    (&root * 0.5)? * root
}
