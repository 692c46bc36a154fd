//! Bare numbers as operands and as fill values.

use half::{bf16, f16};
use situ_core::{DType, Number, Result, ensure};

/// A bool, an integer or a float. Beside a tensor only its kind counts, not its Rust type:
/// `x * 0.5` keeps an f16 tensor f16.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!((Tensor::ones([2], "f16")? * 0.5)?.dtype(), DType::F16);
/// assert_eq!((Tensor::ones([2], "i32")? * 0.5)?.dtype(), DType::F32);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar(pub(crate) Number);

macro_rules! scalars {
    ($($type:ty => |$value:ident| $number:expr;)*) => {$(
        impl From<$type> for Scalar {
            fn from($value: $type) -> Scalar {
                Scalar($number)
            }
        }
    )*};
}
scalars! {
    bool => |value| Number::Bool(value);
    u8 => |value| Number::Int(value.into());
    i8 => |value| Number::Int(value.into());
    i32 => |value| Number::Int(value.into());
    u32 => |value| Number::Int(value.into());
    i64 => |value| Number::Int(value);
    usize => |value| Number::Int(value.try_into().unwrap_or(i64::MAX));
    f16 => |value| Number::Float(value.into());
    bf16 => |value| Number::Float(value.into());
    f32 => |value| Number::Float(value.into());
    f64 => |value| Number::Float(value);
}

impl Scalar {
    /// The dtype of a tensor made from this value alone.
    pub(crate) fn dtype(self) -> DType {
        match self.0 {
            Number::Bool(_) => DType::Bool,
            Number::Int(_) => DType::I64,
            Number::Float(_) => DType::F32,
        }
    }

    /// Whether `dtype` has room for the value. A float dtype has room for anything.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let (min, max) = match dtype {
            DType::U8 => (0, u8::MAX.into()),
            DType::I8 => (i8::MIN.into(), i8::MAX.into()),
            DType::I32 => (i32::MIN.into(), i32::MAX.into()),
            DType::U32 => (0, u32::MAX.into()),
            DType::I64 => (i64::MIN, i64::MAX),
            _ => return true,
        };
        match self.0 {
            Number::Float(value) => (min as f64..max as f64 + 1.0).contains(&value.trunc()),
            integer => (min..=max).contains(&integer.to_i64()),
        }
    }

    pub(crate) fn require_fit(self, op: &str, dtype: DType) -> Result<()> {
        ensure!(
            self.fits(dtype),
            Argument,
            "{op}: {} does not fit in {dtype}; use a wider dtype",
            self.text()
        );
        Ok(())
    }

    /// The value for a message, with all its digits.
    pub(crate) fn text(self) -> String {
        match self.0 {
            Number::Float(value) => value.to_string(),
            integer => integer.to_i64().to_string(),
        }
    }

    /// The value as a half type holds it. Other dtypes convert in [`Number::lane_bits`].
    pub(crate) fn rounded_to(self, dtype: DType) -> Number {
        let single = self.0.to_f64() as f32;
        match dtype {
            DType::F16 => Number::Float(f16::from_f32(single).into()),
            DType::BF16 => Number::Float(bf16::from_f32(single).into()),
            _ => self.0,
        }
    }
}
