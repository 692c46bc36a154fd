//! The derivatives of elementwise functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

use situ_core::{BinaryOp, Elementwise, Result, UnaryOp};

use super::{Step, no_rule};
use crate::Tensor;

impl Step<'_> {
    pub(super) fn elementwise(&self, op: Elementwise, input: usize) -> Result<Tensor> {
        let g = &self.g;
        match op {
            Elementwise::Unary(op) => self.unary(op),
            Elementwise::Binary(op) => self.binary(op, input),
            Elementwise::Select if input == 1 => self.input(0)?.where_cond(g, 0.0),
            Elementwise::Select => self.input(0)?.where_cond(0.0, g),
            Elementwise::Cast => Ok(g.clone()),
            Elementwise::Constant(_) | Elementwise::Index | Elementwise::Random(_) => no_rule(),
            #[cfg(not(target_family = "wasm"))]
            Elementwise::Function(_) => no_rule(),
        }
    }

    fn unary(&self, op: UnaryOp) -> Result<Tensor> {
        use UnaryOp::*;
        let (g, x, y) = (&self.g, || self.x(0), || self.y());
        match op {
            Neg => -g,
            Abs => g * x()?.detach().sign(),
            Floor | Ceil | Round | Trunc | Not => Ok(self.zeros(g.shape())),
            Sqrt => (g * 0.5) / y()?,
            Exp => g * y(),
            Exp2 => (g * y())? * LN_2,
            Expm1 => g * (y()? + 1.0),
            Log => g / x(),
            Log2 => g / (x()? * LN_2),
            Log1p => g / (x()? + 1.0),
            Sin => g * x()?.cos(),
            Cos => -g * x()?.sin()?,
            Tanh => g * (1.0 - y()?.pow(2)?),
            Sigmoid => g * (x()?.sigmoid()? * x()?.neg()?.sigmoid()),
            Erf => (g * x()?.pow(2)?.neg()?.exp())? * FRAC_2_SQRT_PI,
            Gelu => {
                let x = x()?;
                let scaled = (&x * FRAC_1_SQRT_2)?;
                let density = (scaled.pow(2)?.neg()?.exp()? * FRAC_2_SQRT_PI)?;
                (g * 0.5)? * ((scaled.erf()? + 1.0)? + density * scaled)
            }
            GeluTanh => {
                const SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
                const CUBIC: f64 = 0.044_715 * SCALE;
                // Past this the slope is 0 or 1, and the cube could overflow.
                let x = x()?.clamp(-30.0, 30.0)?;
                let square = x.pow(2)?;
                let tanh = (((&square * CUBIC)? + SCALE)? * &x)?.tanh()?;
                let growth = (((square * (3.0 * CUBIC))? + SCALE)? * x)?;
                (g * 0.5)? * ((&tanh + 1.0)? + growth * (1.0 - tanh.pow(2)?))
            }
        }
    }

    fn binary(&self, op: BinaryOp, input: usize) -> Result<Tensor> {
        use BinaryOp::*;
        let (g, a, b) = (&self.g, || self.x(0), || self.x(1));
        match (op, input) {
            (Add, _) | (Sub | Rem, 0) => Ok(g.clone()),
            (Sub, _) => -g,
            (Mul, _) => g * self.x(1 - input),
            (Div, 0) => g / b(),
            (Div, _) => -g * (self.y()? / b())?,
            (Rem, _) => -g * a()?.floor_divide(b())?,
            (Pow, 0) => {
                // With an exponent of 0 the slope is 0, even where the base is too.
                let (a, b) = (a()?, b()?);
                let is_flat = b.eq(0.0)?;
                is_flat.where_cond(0.0, g * (a.pow(is_flat.where_cond(0.0, &b - 1.0))? * b))
            }
            (Pow, _) => {
                let is_flat = a()?.eq(0.0)?.logical_and(b()?.ge(0.0))?;
                g * (self.y()? * is_flat.where_cond(1.0, a())?.log())
            }
            (Atan2, _) => {
                // The sides are scaled so that their squares stay in range. The scale cancels out.
                let size = a()?.detach().abs()?.maximum(b()?.detach().abs())?;
                let is_flat = size.eq(0.0)?.logical_or(size.eq(f64::INFINITY))?;
                let size = is_flat.where_cond(1.0, size)?;
                let scaled = |side: Result<Tensor>| is_flat.where_cond(1.0, side)? / &size;
                let (a, b) = (scaled(a())?, scaled(b())?);
                let squares = (a.pow(2)? + b.pow(2))?;
                let side = if input == 0 { b } else { a.neg()? };
                g * is_flat.where_cond(0.0, (side / squares)? / &size)
            }
            (Max | Min, _) => {
                let (own, other) = (self.x(input)?, self.x(1 - input)?);
                let loses = if op == Max { own.lt(&other)? } else { own.gt(&other)? };
                loses.where_cond(0.0, own.eq(&other)?.where_cond(g * 0.5, g))
            }
            (FloorDiv, _) => Ok(self.zeros(g.shape())),
            (Eq | Ne | Lt | Le | And | Or | Xor | Shl | Shr, _) => no_rule(),
        }
    }
}
