//! Operands, and Rust's operators on them.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use situ_core::Result;

use crate::{Complex, Scalar, Tensor};

/// The other side of an elementwise op: a tensor, a parameter, a `Result<Tensor>`, a [`Complex`]
/// number, or a [`Scalar`] such as `2` or `0.5`. Only Situ implements it.
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::new([1, 2])?;
/// assert_eq!((&x + &x * 10)?.to_vec::<i32>()?, [11, 22]); // the product needs no `?`
/// # Ok::<(), Error>(())
/// ```
pub trait Operand: sealed::IntoArgument {}

impl<T: sealed::IntoArgument> Operand for T {}

mod sealed {
    use super::{Result, Scalar, Tensor};

    pub enum Argument {
        Tensor(Tensor),
        Scalar(Scalar),
        Complex(crate::Complex<f64>),
    }

    pub trait IntoArgument {
        fn into_argument(self) -> Result<Argument>;
    }
}
pub(super) use sealed::{Argument, IntoArgument};

impl IntoArgument for Tensor {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Tensor(self))
    }
}

impl IntoArgument for &Tensor {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Tensor(self.clone()))
    }
}

impl IntoArgument for &crate::nn::Param {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Tensor(Tensor::clone(self)))
    }
}

impl IntoArgument for Result<Tensor> {
    fn into_argument(self) -> Result<Argument> {
        self.map(Argument::Tensor)
    }
}

impl IntoArgument for Complex<f32> {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Complex(Complex::new(self.re.into(), self.im.into())))
    }
}

impl IntoArgument for Complex<f64> {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Complex(self))
    }
}

impl<T: Into<Scalar>> IntoArgument for T {
    fn into_argument(self) -> Result<Argument> {
        Ok(Argument::Scalar(self.into()))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        operators!(@one $trait $method $op [R: Operand] &Tensor, R);
        operators!(@one $trait $method $op [R: Operand] Tensor, R);
        operators!(@one $trait $method $op [R: Operand] &crate::nn::Param, R);
        // The orphan rule allows these only one by one.
        operators!(@one $trait $method $op [] Result<Tensor>, Tensor);
        operators!(@one $trait $method $op [] Result<Tensor>, &Tensor);
        // With one integer and one float on the left, a literal's type can be inferred.
        operators!(@one $trait $method $op [] f64, Tensor);
        operators!(@one $trait $method $op [] f64, &Tensor);
        operators!(@one $trait $method $op [] i64, Tensor);
        operators!(@one $trait $method $op [] i64, &Tensor);
    )*};
    (@one $trait:ident $method:ident $op:ident [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self, other: $right) -> Result<Tensor> {
                super::binary::$op.apply(self.into_argument()?, other.into_argument()?)
            }
        }
    };
}
operators! {
    Add add ADD;
    Sub sub SUB;
    Mul mul MUL;
    Div div DIV;
    Rem rem REMAINDER;
    BitAnd bitand AND;
    BitOr bitor OR;
    BitXor bitxor XOR;
    Shl shl SHIFT_LEFT;
    Shr shr SHIFT_RIGHT;
}

macro_rules! prefix_operators {
    ($($trait:ident $method:ident $op:ident for $type:ty;)*) => {$(
        impl $trait for $type {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self) -> Result<Tensor> {
                Tensor::$op(&self)
            }
        }
    )*};
}
prefix_operators! {
    Neg neg neg for Tensor;
    Neg neg neg for &Tensor;
    Not not bitwise_not for Tensor;
    Not not bitwise_not for &Tensor;
}
