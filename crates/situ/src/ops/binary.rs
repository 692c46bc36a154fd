//! How the operands of an elementwise op meet: on one device, in one shape and in one dtype.

mod complex;
mod methods;

use std::sync::Arc;

use situ_core::{BinaryOp, DType, Dims, Elementwise, LEAN, Lane, Result, Value, bail};

pub use methods::ClampBound;

use super::operators::{Argument, IntoArgument};
use super::promotion::{floating, result_dtype};
use crate::site::Site;
use crate::{Scalar, Tensor, shape};

/// The dtypes that an op takes.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Any,
    Numbers,
    /// Any, but it computes in a float.
    AsFloats,
    /// Integers and bools.
    Bits,
    Integers,
}

pub(super) struct Binary(&'static str, BinaryOp, Takes);

pub(super) const ADD: Binary = Binary("add", BinaryOp::Add, Takes::Any);
pub(super) const SUB: Binary = Binary("sub", BinaryOp::Sub, Takes::Numbers);
pub(super) const MUL: Binary = Binary("mul", BinaryOp::Mul, Takes::Any);
pub(super) const DIV: Binary = Binary("div", BinaryOp::Div, Takes::AsFloats);
pub(super) const REMAINDER: Binary = Binary("remainder", BinaryOp::Rem, Takes::Numbers);
pub(super) const AND: Binary = Binary("bitwise_and", BinaryOp::And, Takes::Bits);
pub(super) const OR: Binary = Binary("bitwise_or", BinaryOp::Or, Takes::Bits);
pub(super) const XOR: Binary = Binary("bitwise_xor", BinaryOp::Xor, Takes::Bits);
pub(super) const SHIFT_LEFT: Binary = Binary("shift_left", BinaryOp::Shl, Takes::Integers);
pub(super) const SHIFT_RIGHT: Binary = Binary("shift_right", BinaryOp::Shr, Takes::Integers);

impl Binary {
    #[track_caller]
    pub(super) fn apply(&self, a: Argument, b: Argument) -> Result<Tensor> {
        let &Binary(name, op, _) = self;
        if !LEAN && let Some(result) = self.of_alike(&a, &b) {
            return Ok(result);
        }
        if a.is_complex() || b.is_complex() {
            return complex::apply(name, op, [a, b]);
        }
        let mut arguments = [a, b];
        let (site, shape) = meet(name, &mut arguments)?;
        let dtype = self.dtype(&arguments)?;
        let op = match (op, dtype) {
            (BinaryOp::Add, DType::Bool) => BinaryOp::Or,
            (BinaryOp::Mul, DType::Bool) => BinaryOp::And,
            _ => op,
        };
        let value = if op.is_comparison() {
            // Halves are compared as they would be stored, whether or not they have been.
            let lane = Lane::of(dtype).dtype();
            let inputs =
                arguments.map(|x| x.rounded_to(dtype).spread(&site, dtype, &shape).cast(lane));
            Value::map(Elementwise::Binary(op), DType::Bool, inputs)
        } else {
            // Like a number, a wider tensor with no axes is not rounded to a half type first.
            let is_wider = |x: &Tensor| x.rank() == 0 && x.dtype() != dtype && dtype.is_float();
            let has_wider = arguments.iter().filter_map(Argument::tensor).any(is_wider);
            let within = if has_wider { Lane::of(dtype).dtype() } else { dtype };
            let inputs = arguments.map(|x| x.spread(&site, within, &shape));
            let value = Value::map(Elementwise::Binary(op), within, inputs);
            if has_wider { value.cast(dtype) } else { value }
        };
        Ok(site.tensor(value))
    }

    /// Applies the op with its operands exchanged. Errors still name them in the caller's order.
    #[track_caller]
    fn mirrored(&self, a: &Tensor, b: Argument) -> Result<Tensor> {
        let mut arguments = [a.into_argument()?, b];
        meet(self.0, &mut arguments)?;
        let [a, b] = arguments;
        self.apply(b, a)
    }

    /// Arithmetic on floats of one dtype, shape and device, or with a number, needs no conversions.
    #[inline]
    fn of_alike(&self, a: &Argument, b: &Argument) -> Option<Tensor> {
        use BinaryOp::{Add, Div, Mul, Sub};
        let (x, y) = (a.tensor().or(b.tensor())?, b.tensor().or(a.tensor())?);
        let (engine, dtype, committed) = (x.value.engine(), x.dtype(), x.committed || y.committed);
        let are_alike = matches!(self.1, Add | Sub | Mul | Div)
            && dtype.is_float()
            && dtype == y.dtype()
            && Arc::ptr_eq(engine, y.value.engine())
            && x.shape().iter().eq(y.shape())
            && x.device.supports(dtype)
            && (committed || Site::is_default(engine));
        if !are_alike {
            return None;
        }
        let map = |inputs: [&Value; 2]| {
            Value::map_plainly(Elementwise::Binary(self.1), inputs, x.shape())
        };
        let value = match (a, b) {
            (Argument::Scalar(a), _) => map([&Value::scalar(engine, a.0, dtype), &x.value]),
            (_, Argument::Scalar(b)) => map([&x.value, &Value::scalar(engine, b.0, dtype)]),
            (Argument::Complex(_), _) | (_, Argument::Complex(_)) => None,
            _ => map([&x.value, &y.value]),
        }?;
        Some(Tensor::of(value, x.device.clone(), committed))
    }

    fn dtype(&self, [a, b]: &[Argument; 2]) -> Result<DType> {
        let (&Binary(name, op, takes), dtype) = (self, result_dtype(a, b));
        let is_bool = |x: &Argument| matches!(x, Argument::Tensor(x) if x.dtype() == DType::Bool);
        let overflows = |x: &Argument| matches!(x, Argument::Scalar(x) if !x.fits(dtype));
        let wraps =
            takes == Takes::Bits || matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul);
        Ok(match takes {
            Takes::AsFloats => floating(dtype),
            Takes::Bits | Takes::Integers if dtype.is_float() => {
                bail!(DType, "{name}: {dtype} has no bits to work on; use an integer dtype")
            }
            Takes::Numbers | Takes::Integers
                if dtype == DType::Bool || op == BinaryOp::Sub && (is_bool(a) || is_bool(b)) =>
            {
                bail!(DType, "{name}: bools are not numbers; use a logical op, or `.to(\"i32\")`")
            }
            // Wrapping the number would change the answer.
            _ if op.is_comparison() && (overflows(a) || overflows(b)) => DType::I64,
            _ if !wraps && (overflows(a) || overflows(b)) => {
                bail!(Argument, "{name}: the number does not fit in {dtype}; use a wider dtype")
            }
            _ => dtype,
        })
    }
}

/// Real operands in one shape and in the lane of `dtype`, which is given the one that the first two
/// promote to. Returns what that gave too.
#[track_caller]
pub(super) fn alike<const N: usize>(
    op: &'static str,
    mut arguments: [Argument; N],
    dtype: fn(DType) -> DType,
) -> Result<([Tensor; N], DType)> {
    let (site, shape) = meet(op, &mut arguments)?;
    let dtype = dtype(result_dtype(&arguments[0], &arguments[1]));
    for argument in &arguments {
        if let Argument::Scalar(scalar) = argument {
            scalar.require_fit(op, dtype)?;
        }
    }
    Ok((arguments.map(|x| site.tensor(x.spread(&site, Lane::of(dtype).dtype(), &shape))), dtype))
}

/// Two real operands of any shapes, in a dtype in which they compare as they would in `eq`. They
/// have no gradient.
#[track_caller]
pub(super) fn comparable(op: &'static str, mut arguments: [Argument; 2]) -> Result<[Tensor; 2]> {
    if arguments.iter().any(Argument::is_complex) {
        return Err(super::checks::not_complex(op));
    }
    let site = Site::of(op, arguments.iter().filter_map(Argument::tensor))?;
    let dtype = Binary(op, BinaryOp::Eq, Takes::Any).dtype(&arguments)?;
    for argument in &mut arguments {
        if let Argument::Tensor(tensor) = argument {
            site.bring(tensor)?;
        }
    }
    Ok(arguments.map(|x| {
        let shape = x.tensor().map_or_else(Dims::new, |x| x.shape().into());
        site.tensor(x.rounded_to(dtype).spread(&site, dtype, &shape).detached())
    }))
}

/// Brings the tensors among `arguments` together, and finds the shape that they broadcast to.
#[track_caller]
#[inline]
fn meet(op: &'static str, arguments: &mut [Argument]) -> Result<(Site, Dims)> {
    if arguments.iter().any(Argument::is_complex) {
        return Err(super::checks::not_complex(op));
    }
    meet_any(op, arguments)
}

/// As `meet`, where they may be complex.
#[track_caller]
fn meet_any(op: &'static str, arguments: &mut [Argument]) -> Result<(Site, Dims)> {
    let site = Site::of(op, arguments.iter().filter_map(Argument::tensor))?;
    let mut tensors = arguments.iter().filter_map(Argument::tensor);
    let mut shape = tensors.next().map_or_else(Dims::new, |first| first.shape().into());
    for tensor in tensors {
        if *shape != *tensor.shape() {
            shape = shape::broadcast(op, &shape, tensor.shape())?;
        }
    }
    for argument in arguments {
        if let Argument::Tensor(tensor) = argument {
            site.bring_any(tensor)?;
        }
    }
    Ok((site, shape))
}

impl Argument {
    fn tensor(&self) -> Option<&Tensor> {
        if let Argument::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    #[inline]
    fn is_complex(&self) -> bool {
        !LEAN
            && (matches!(self, Argument::Complex(_))
                || self.tensor().is_some_and(Tensor::is_complex))
    }

    fn rounded_to(self, dtype: DType) -> Argument {
        match self {
            Argument::Scalar(scalar) => Argument::Scalar(Scalar(scalar.rounded_to(dtype))),
            tensor => tensor,
        }
    }

    /// Broadcasts first, so that the cast fuses with the op.
    fn spread(self, site: &Site, dtype: DType, shape: &[usize]) -> Value {
        let value = match self {
            Argument::Tensor(tensor) => tensor.into_value(),
            Argument::Scalar(scalar) => Value::scalar(&site.engine, scalar.0, dtype),
            Argument::Complex(_) => unreachable!("a complex number is split into its parts first"),
        };
        let is_ready = value.shape() == shape && value.dtype() == dtype;
        if is_ready { value } else { value.broadcast(shape).cast(dtype) }
    }
}
