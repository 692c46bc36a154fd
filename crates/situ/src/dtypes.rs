//! What dtypes hold, and how they mix.

use half::{bf16, f16};
use situ_core::{DType, Result, bail};

use crate::ops::promote;

/// The limits of a float dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FloatInfo {
    /// The size of a number.
    pub bits: usize,
    /// The distance from 1 to the next number.
    pub eps: f64,
    /// The largest finite number.
    pub max: f64,
    /// The lowest finite number.
    pub min: f64,
    /// The smallest positive number that has all its digits.
    pub smallest_normal: f64,
}

/// The limits of an integer dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IntegerInfo {
    /// The size of a number.
    pub bits: usize,
    /// The largest number.
    pub max: i64,
    /// The lowest number.
    pub min: i64,
}

/// The limits of a float dtype, or of the parts of a complex one.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(situ::finfo(DType::F16)?.max, 65504.0);
/// # Ok::<(), Error>(())
/// ```
pub fn finfo(dtype: DType) -> Result<FloatInfo> {
    let [eps, max, smallest_normal] = match dtype.to_real() {
        DType::F16 => [f16::EPSILON, f16::MAX, f16::MIN_POSITIVE].map(f64::from),
        DType::BF16 => [bf16::EPSILON, bf16::MAX, bf16::MIN_POSITIVE].map(f64::from),
        DType::F32 => [f32::EPSILON, f32::MAX, f32::MIN_POSITIVE].map(f64::from),
        DType::F64 => [f64::EPSILON, f64::MAX, f64::MIN_POSITIVE],
        _ => bail!(DType, "finfo: {dtype} is not a float dtype; see `iinfo`"),
    };
    Ok(FloatInfo { bits: 8 * dtype.to_real().size(), eps, max, min: -max, smallest_normal })
}

/// The limits of an integer dtype.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(situ::iinfo(DType::I8)?.min, -128);
/// # Ok::<(), Error>(())
/// ```
pub fn iinfo(dtype: DType) -> Result<IntegerInfo> {
    if !dtype.is_integer() {
        bail!(DType, "iinfo: {dtype} is not an integer dtype; see `finfo`");
    }
    let bits = 8 * dtype.size();
    let max = i64::MAX >> (63 + usize::from(dtype.is_signed()) - bits);
    Ok(IntegerInfo { bits, max, min: if dtype.is_signed() { -max - 1 } else { 0 } })
}

/// The dtype of an op on tensors of these two.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(situ::promote_types(DType::C64, DType::F64), DType::C128);
/// # Ok::<(), Error>(())
/// ```
pub fn promote_types(a: DType, b: DType) -> DType {
    promote(a, b)
}

/// Whether `from` promotes to `to`.
///
/// ```
/// # use situ::prelude::*;
/// assert!(situ::can_cast(DType::I32, DType::I64) && !situ::can_cast(DType::F32, DType::I64));
/// # Ok::<(), Error>(())
/// ```
pub fn can_cast(from: DType, to: DType) -> bool {
    promote(from, to) == to
}
