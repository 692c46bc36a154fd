//! Element types, as stored and as computed.

use std::fmt;

/// The type of a tensor's elements.
///
/// Every device stores them as a little-endian host does; a bool is a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`.
    Bool,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `i32`.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// IEEE half precision. It computes in f32.
    F16,
    /// The upper half of an f32. It computes in f32.
    BF16,
    /// `f32`.
    F32,
    /// `f64`, which not every GPU has.
    F64,
    /// A complex number: two `f32`, the real part first.
    C64,
    /// A complex number of two `f64`.
    C128,
}

/// The dtypes of kernels. Complex ones never reach a back end.
pub const DTYPES: [DType; 10] = {
    use DType::*;
    [Bool, U8, I8, I32, U32, I64, F16, BF16, F32, F64]
};

impl DType {
    /// The size of one element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            DType::Bool | DType::U8 | DType::I8 => 1,
            DType::F16 | DType::BF16 => 2,
            DType::I32 | DType::U32 | DType::F32 => 4,
            DType::I64 | DType::F64 | DType::C64 => 8,
            DType::C128 => 16,
        }
    }

    /// Whether this is `f16`, `bf16`, `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether this is `u8`, `i8`, `i32`, `u32` or `i64`.
    pub const fn is_integer(self) -> bool {
        matches!(self, DType::U8 | DType::I8 | DType::I32 | DType::U32 | DType::I64)
    }

    /// Whether this is `c64` or `c128`.
    #[inline]
    pub const fn is_complex(self) -> bool {
        !crate::kernel::LEAN && matches!(self, DType::C64 | DType::C128)
    }

    /// Whether it has negative values.
    pub const fn is_signed(self) -> bool {
        !matches!(self, DType::Bool | DType::U8 | DType::U32)
    }

    /// The dtype of the parts of a complex dtype. Any other is unchanged.
    #[inline]
    pub const fn to_real(self) -> DType {
        if self.is_complex() { Lane::of(self).dtype() } else { self }
    }

    /// `c128` for `f64` and itself, and `c64` for any other.
    pub const fn to_complex(self) -> DType {
        if matches!(self, DType::F64 | DType::C128) { DType::C128 } else { DType::C64 }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            DType::Bool => "bool",
            DType::U8 => "u8",
            DType::I8 => "i8",
            DType::I32 => "i32",
            DType::U32 => "u32",
            DType::I64 => "i64",
            DType::F16 => "f16",
            DType::BF16 => "bf16",
            DType::F32 => "f32",
            DType::F64 => "f64",
            DType::C64 => "c64",
            DType::C128 => "c128",
        })
    }
}

/// A type that kernels compute in. The four narrow dtypes exist only in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Lane {
    Bool,
    I32,
    U32,
    I64,
    F32,
    F64,
}

impl Lane {
    /// The lane that a stored `dtype` widens to.
    #[inline]
    pub const fn of(dtype: DType) -> Lane {
        match dtype {
            DType::Bool => Lane::Bool,
            DType::U8 | DType::I8 | DType::I32 => Lane::I32,
            DType::U32 => Lane::U32,
            DType::I64 => Lane::I64,
            DType::F16 | DType::BF16 | DType::F32 | DType::C64 => Lane::F32,
            DType::F64 | DType::C128 => Lane::F64,
        }
    }

    /// The dtype that stores this lane exactly.
    #[inline]
    pub const fn dtype(self) -> DType {
        match self {
            Lane::Bool => DType::Bool,
            Lane::I32 => DType::I32,
            Lane::U32 => DType::U32,
            Lane::I64 => DType::I64,
            Lane::F32 => DType::F32,
            Lane::F64 => DType::F64,
        }
    }
}

/// A number on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Number {
    /// The nearest f64.
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Bool(value) => f64::from(value),
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    /// The value as an integer; a float truncates.
    pub fn to_i64(self) -> i64 {
        match self {
            Number::Bool(value) => i64::from(value),
            Number::Int(value) => value,
            Number::Float(value) => value as i64,
        }
    }

    /// The bits of the value in the lane of `dtype`, zero-extended.
    ///
    /// Integers wrap to `dtype`. A half type keeps f32 precision, as its arithmetic does.
    pub fn lane_bits(self, dtype: DType) -> u64 {
        match dtype {
            DType::Bool => u64::from(self.to_f64() != 0.0),
            DType::U8 => u64::from(self.to_i64() as u8),
            DType::I8 => u64::from(self.to_i64() as i8 as u32),
            DType::I32 | DType::U32 => u64::from(self.to_i64() as u32),
            DType::I64 => self.to_i64() as u64,
            DType::F16 | DType::BF16 | DType::F32 | DType::C64 => {
                u64::from((self.to_f64() as f32).to_bits())
            }
            DType::F64 | DType::C128 => self.to_f64().to_bits(),
        }
    }
}
