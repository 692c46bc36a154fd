//! The elementwise methods of two or three operands.

use situ_core::{BinaryOp, DType, Elementwise, LEAN, Number, Result, Value, ensure};

use super::{ADD, AND, DIV, MUL, OR, REMAINDER, SHIFT_LEFT, SHIFT_RIGHT, SUB, XOR};
use super::{Binary, Takes, meet};
use crate::ops::operators::{Argument, IntoArgument, Operand};
use crate::ops::promotion::result_dtype;
use crate::{Scalar, Tensor, site};

/// A limit for [`Tensor::clamp`]: a bare number, a tensor, `None`, or an `Option<Scalar>`.
/// Only Situ implements it.
pub trait ClampBound: sealed::Limit {}

impl<T: sealed::Limit> ClampBound for T {}

mod sealed {
    use crate::{Scalar, Tensor};

    pub trait Limit: Sized {
        fn limit(self) -> Option<Scalar> {
            None
        }

        fn tensor(&self) -> Option<Tensor> {
            None
        }
    }

    impl Limit for Tensor {
        fn tensor(&self) -> Option<Tensor> {
            Some(self.clone())
        }
    }

    impl Limit for &Tensor {
        fn tensor(&self) -> Option<Tensor> {
            Some(Tensor::clone(self))
        }
    }

    impl<T: Into<Scalar>> Limit for T {
        fn limit(self) -> Option<Scalar> {
            Some(self.into())
        }
    }

    impl Limit for Option<Scalar> {
        fn limit(self) -> Option<Scalar> {
            self
        }
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident = $binary:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Operand) -> Result<Tensor> {
            $binary.apply(self.into_argument()?, other.into_argument()?)
        }
    )*};
}

/// Elementwise ops of several operands. They broadcast, and promote dtypes as PyTorch does.
impl Tensor {
    methods! {
        /// `self + other`. Integers wrap.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let (column, row) = (Tensor::new([[10], [20]])?, Tensor::new([1, 2])?);
        /// assert_eq!((column + row)?.to_vec::<i32>()?, [11, 12, 21, 22]);
        /// # Ok::<(), Error>(())
        /// ```
        add = ADD;
        /// `self - other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((10 - Tensor::new([1, 2])?)?.to_vec::<i32>()?, [9, 8]);
        /// # Ok::<(), Error>(())
        /// ```
        sub = SUB;
        /// `self * other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new([1, 2])? * 0.5)?.to_vec::<f32>()?, [0.5, 1.0]);
        /// # Ok::<(), Error>(())
        /// ```
        mul = MUL;
        /// `self / other`. Integers give f32; see [`floor_divide`](Tensor::floor_divide).
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert!(((Tensor::new(7)? / 2)?.item::<f32>()? - 3.5).abs() < 1e-5);
        /// # Ok::<(), Error>(())
        /// ```
        div = DIV;
        /// The quotient rounded down. An integer divided by zero gives 0.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([7, -7])?.floor_divide(2)?.to_vec::<i32>()?, [3, -4]);
        /// # Ok::<(), Error>(())
        /// ```
        floor_divide = Binary("floor_divide", BinaryOp::FloorDiv, Takes::Numbers);
        /// `self % other`, which has the sign of `other`, as in Python.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new([7, -7])? % 3)?.to_vec::<i32>()?, [1, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        remainder = REMAINDER;
        /// The angle of the point (`other`, `self`).
        ///
        /// ```
        /// # use situ::prelude::*;
        /// let angle = Tensor::new(1.0)?.atan2(-1.0)?.item::<f32>()?;
        /// assert_eq!(angle.to_degrees().round(), 135.0);
        /// # Ok::<(), Error>(())
        /// ```
        atan2 = Binary("atan2", BinaryOp::Atan2, Takes::AsFloats);
        /// The larger of each pair. NaN wins.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 5])?.maximum(3)?.to_vec::<i32>()?, [3, 5]);
        /// # Ok::<(), Error>(())
        /// ```
        maximum = Binary("maximum", BinaryOp::Max, Takes::Any);
        /// The smaller of each pair. NaN wins.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 5])?.minimum(3)?.to_vec::<i32>()?, [1, 3]);
        /// # Ok::<(), Error>(())
        /// ```
        minimum = Binary("minimum", BinaryOp::Min, Takes::Any);
        /// Where `self == other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 2, 3])?.eq(2)?.to_vec::<bool>()?, [false, true, false]);
        /// # Ok::<(), Error>(())
        /// ```
        eq = Binary("eq", BinaryOp::Eq, Takes::Any);
        /// Where `self != other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 2, 3])?.ne(2)?.to_vec::<bool>()?, [true, false, true]);
        /// # Ok::<(), Error>(())
        /// ```
        ne = Binary("ne", BinaryOp::Ne, Takes::Any);
        /// Where `self < other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 2, 3])?.lt(2)?.to_vec::<bool>()?, [true, false, false]);
        /// # Ok::<(), Error>(())
        /// ```
        lt = Binary("lt", BinaryOp::Lt, Takes::Any);
        /// Where `self <= other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!(Tensor::new([1, 2, 3])?.le(2)?.to_vec::<bool>()?, [true, true, false]);
        /// # Ok::<(), Error>(())
        /// ```
        le = Binary("le", BinaryOp::Le, Takes::Any);
        /// `self & other`, for integers and bools.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new(0b1100)? & 0b1010)?.item::<i32>()?, 0b1000);
        /// # Ok::<(), Error>(())
        /// ```
        bitwise_and = AND;
        /// `self | other`, for integers and bools.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new(0b1100)? | 0b1010)?.item::<i32>()?, 0b1110);
        /// # Ok::<(), Error>(())
        /// ```
        bitwise_or = OR;
        /// `self ^ other`, for integers and bools.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new(0b1100)? ^ 0b1010)?.item::<i32>()?, 0b0110);
        /// # Ok::<(), Error>(())
        /// ```
        bitwise_xor = XOR;
        /// `self << other`.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new([1, 3])? << 2)?.to_vec::<i32>()?, [4, 12]);
        /// # Ok::<(), Error>(())
        /// ```
        shift_left = SHIFT_LEFT;
        /// `self >> other`, which keeps the sign of a signed dtype.
        ///
        /// ```
        /// # use situ::prelude::*;
        /// assert_eq!((Tensor::new([8, -8])? >> 2)?.to_vec::<i32>()?, [2, -2]);
        /// # Ok::<(), Error>(())
        /// ```
        shift_right = SHIFT_RIGHT;
    }

    /// Where `self > other`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3])?.gt(2)?.to_vec::<bool>()?, [false, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gt(&self, other: impl Operand) -> Result<Tensor> {
        Binary("gt", BinaryOp::Lt, Takes::Any).mirrored(self, other.into_argument()?)
    }

    /// Where `self >= other`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3])?.ge(2)?.to_vec::<bool>()?, [false, true, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ge(&self, other: impl Operand) -> Result<Tensor> {
        Binary("ge", BinaryOp::Le, Takes::Any).mirrored(self, other.into_argument()?)
    }

    /// `self` to the power `exponent`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([2, 3])?.pow(3)?.to_vec::<i32>()?, [8, 27]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand) -> Result<Tensor> {
        let (base, exponent) = (self.into_argument()?, exponent.into_argument()?);
        if let (Argument::Scalar(Scalar(number)), false) = (&exponent, self.is_complex()) {
            let dtype = result_dtype(&base, &exponent);
            ensure!(
                dtype.is_float() || !matches!(number, Number::Int(..0)),
                Argument,
                "pow: integers have no negative powers; use a float exponent"
            );
            // As in PyTorch, halves are roots even at -0 and -inf, where C's `pow` differs.
            if let power @ (2.0 | 0.5 | -0.5) = number.to_f64() {
                let [x] = site::gather("pow", [self])?;
                let x = if !LEAN && x.dtype().is_float() { x } else { x.converted(dtype) };
                return match power {
                    2.0 => &x * &x,
                    0.5 => x.sqrt(),
                    _ => x.rsqrt(),
                };
            }
        }
        Binary("pow", BinaryOp::Pow, Takes::Numbers).apply(base, exponent)
    }

    /// Where both are not zero.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([0, 0, 5])?, Tensor::new([0, 2, 2])?);
    /// assert_eq!(a.logical_and(&b)?.to_vec::<bool>()?, [false, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logical_and(&self, other: impl Operand) -> Result<Tensor> {
        self.logical("logical_and", BinaryOp::And, other.into_argument()?)
    }

    /// Where either is not zero.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([0, 0, 5])?, Tensor::new([0, 2, 2])?);
    /// assert_eq!(a.logical_or(&b)?.to_vec::<bool>()?, [false, true, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logical_or(&self, other: impl Operand) -> Result<Tensor> {
        self.logical("logical_or", BinaryOp::Or, other.into_argument()?)
    }

    /// Where exactly one is not zero.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([0, 0, 5])?, Tensor::new([0, 2, 2])?);
    /// assert_eq!(a.logical_xor(&b)?.to_vec::<bool>()?, [false, true, false]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logical_xor(&self, other: impl Operand) -> Result<Tensor> {
        self.logical("logical_xor", BinaryOp::Xor, other.into_argument()?)
    }

    #[track_caller]
    fn logical(&self, name: &'static str, op: BinaryOp, other: Argument) -> Result<Tensor> {
        let mut arguments = [self.into_argument()?, other];
        let (site, shape) = meet(name, &mut arguments)?;
        let inputs = arguments.map(|x| x.spread(&site, DType::Bool, &shape));
        Ok(site.tensor(Value::map(Elementwise::Binary(op), DType::Bool, inputs)))
    }

    /// `if_true` where this bool tensor is true, and `if_false` elsewhere.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([-1.0, 2.0])?;
    /// assert_eq!(x.gt(0)?.where_cond(&x, 0.0)?.to_vec::<f32>()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn where_cond(&self, if_true: impl Operand, if_false: impl Operand) -> Result<Tensor> {
        self.require_bool("where_cond", "condition")?;
        let (a, b) = (if_true.into_argument()?, if_false.into_argument()?);
        self.choose("where_cond", result_dtype(&a, &b), a, b)
    }

    /// This tensor with `value` where `mask` is true. It keeps its dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1.0, f32::NAN])?;
    /// assert_eq!(x.masked_fill(&x.isnan()?, 0)?.to_vec::<f32>()?, [1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_fill(&self, mask: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
        mask.require_bool("masked_fill", "mask")?;
        let value = Argument::Scalar(value.into());
        mask.choose("masked_fill", self.dtype(), value, self.into_argument()?)
    }

    #[track_caller]
    fn choose(&self, op: &'static str, dtype: DType, a: Argument, b: Argument) -> Result<Tensor> {
        for argument in [&a, &b] {
            if let Argument::Scalar(scalar) = argument {
                scalar.require_fit(op, dtype)?;
            }
        }
        if dtype.is_complex() {
            return super::complex::choose(op, dtype, [self.into_argument()?, a, b]);
        }
        let mut arguments = [self.into_argument()?, a, b];
        let (site, shape) = meet(op, &mut arguments)?;
        let dtypes = [DType::Bool, dtype, dtype];
        let inputs = arguments.into_iter().zip(dtypes);
        let inputs = inputs.map(|(x, dtype)| x.rounded_to(dtype).spread(&site, dtype, &shape));
        Ok(site.tensor(Value::map(Elementwise::Select, dtype, inputs)))
    }

    /// Limits each element. Either bound may be `None`, and `max` wins if they cross. On a
    /// bound the slope is 0, unless a bound is a tensor: then it is shared, as in `maximum`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([-5, 5])?;
    /// assert_eq!(x.clamp(0, None)?.to_vec::<i32>()?, [0, 5]);
    /// assert_eq!(x.clamp(-2, Tensor::new([8, 3])?)?.to_vec::<i32>()?, [-2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn clamp(&self, min: impl ClampBound, max: impl ClampBound) -> Result<Tensor> {
        let (floor, ceiling) = (min.tensor(), max.tensor());
        let bounds = [(min.limit(), BinaryOp::Max), (max.limit(), BinaryOp::Min)];
        if floor.is_some() || ceiling.is_some() {
            let mut clamped = self.clone();
            for (tensor, (number, op)) in [floor, ceiling].into_iter().zip(bounds) {
                if let Some(bound) = tensor.map(Argument::Tensor).or(number.map(Argument::Scalar)) {
                    clamped =
                        Binary("clamp", op, Takes::Any).apply(Argument::Tensor(clamped), bound)?;
                }
            }
            return Ok(clamped);
        }
        ensure!(bounds.iter().any(|x| x.0.is_some()), Argument, "clamp: give `min`, `max` or both");
        let mut clamped = self.detach();
        for (bound, op) in bounds {
            if let Some(bound) = bound {
                let binary = Binary("clamp", op, Takes::Any);
                clamped = binary.apply(Argument::Tensor(clamped), Argument::Scalar(bound))?;
            }
        }
        if !self.requires_grad() {
            return Ok(clamped);
        }
        let mut is_inside = self.eq(&clamped)?;
        for bound in bounds.into_iter().filter_map(|(bound, _)| bound) {
            is_inside = is_inside.logical_and(self.ne(bound))?;
        }
        is_inside.where_cond(self, clamped)
    }
}
