//! What a plain number means beside a tensor of integers.
//!
//! JavaScript cannot tell `128.0` from `128`. So a whole number counts as an integer, and the tensor
//! is widened until the result is the one that a float would give. A bigint widens nothing.

use situ::{DType, Scalar, Tensor};

use crate::arguments::{Argument, Operand};
use crate::host::{Result, Thrown};

const I32_END: f64 = (1u64 << 31) as f64;
const I64_END: f64 = (1u64 << 63) as f64;

/// The operands of the binary op that `other` is given to.
pub fn meet(x: Tensor, other: Argument<'_>) -> Result<(Tensor, Operand)> {
    let (op, dtype, operand) = (other.call, x.dtype(), other.read()?);
    let (Operand::Scalar(scalar), Some(number)) = (&operand, other.value.as_f64()) else {
        return Ok((x, operand));
    };
    if dtype.is_float() || matches!(op, "div" | "atan2") {
        return Ok((x, operand));
    }
    let scalar = beside(dtype, *scalar);
    if scalar != Scalar::from(number as i64) || op == "pow" && number < 0.0 {
        return Ok((x, Operand::Scalar(number.into())));
    }
    let x = match reach(op, dtype, number) {
        None => x,
        Some(..I32_END) => x.to(DType::I32)?,
        Some(..I64_END) => x.to(DType::I64)?,
        Some(_) => {
            let message = format!(
                "{op}: with {number}, values of {dtype} could overflow even i64; convert the \
                 tensor first, as with `.to(\"f32\")`"
            );
            return Err(Thrown::new("Argument", &message));
        }
    };
    Ok((x, Operand::Scalar(scalar)))
}

/// How large the result can be, unless the tensor keeps its dtype. An `i32` keeps it for any number
/// that it holds, since indices would otherwise double in size at each op.
fn reach(op: &str, dtype: DType, number: f64) -> Option<f64> {
    let (min, max): (f64, f64) = match dtype {
        DType::U8 => (0.0, u8::MAX.into()),
        DType::I8 => (i8::MIN.into(), i8::MAX.into()),
        DType::U32 => (0.0, u32::MAX.into()),
        DType::I32 if !(-I32_END..I32_END).contains(&number) => (-I32_END, I32_END),
        _ => return None,
    };
    let (element, size) = (max.max(-min), number.abs());
    let reach = match op {
        "add" | "sub" => element + size,
        "mul" => element * size,
        "pow" => element.powf(size),
        "shiftLeft" => element * (1u64 << (size as u32).min(63)) as f64,
        "floorDivide" if number == -1.0 => element,
        _ if (min..=max).contains(&number) => return None,
        _ => size,
    };
    Some(reach.max(element).max(size))
}

/// `-0`, which `-offset` gives for an offset of 0, makes no integer tensor a float one.
pub fn beside(dtype: DType, scalar: Scalar) -> Scalar {
    if !dtype.is_float() && scalar == Scalar::from(0.0) { 0.into() } else { scalar }
}

/// The two choices of `where`.
pub fn choices(yes: Operand, no: Operand) -> (Operand, Operand) {
    use Operand::{Scalar, Tensor};
    match (yes, no) {
        (Scalar(yes), Tensor(no)) => (Scalar(beside(no.dtype(), yes)), Tensor(no)),
        (Tensor(yes), Scalar(no)) => {
            let no = beside(yes.dtype(), no);
            (Tensor(yes), Scalar(no))
        }
        both => both,
    }
}
