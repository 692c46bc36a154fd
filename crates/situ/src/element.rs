//! The Rust values that go into tensors and come out of them.

use half::{bf16, f16};
use situ_core::{DType, Dims, Number, Result, ensure};

/// A Rust type that is the element of a [`DType`]. Only Situ implements it.
pub trait Element: Copy + Send + Sync + sealed::Stored + 'static {
    /// The matching dtype.
    const DTYPE: DType;
}

/// What [`Tensor::new`](crate::Tensor::new) takes: a bool, an integer or an `f32`, or arrays,
/// slices and vectors of them nested to any depth. Only Situ implements it.
pub trait TensorData: sealed::Nested {}

impl<T: sealed::Nested + ?Sized> TensorData for T {}

pub(crate) mod sealed {
    use super::{Dims, Element};

    pub trait Stored: bytemuck::NoUninit {
        /// Appends the elements in `bytes`, which may have any alignment.
        fn append(values: &mut Vec<Self>, bytes: &[u8]);
    }

    pub trait Nested {
        type Element: Element;

        /// Appends the sizes found along the first elements, or the type's own if there are none.
        fn measure(first: Option<&Self>, shape: &mut Dims);

        /// Appends the elements, and tells whether they had this shape.
        fn flatten(&self, shape: &[usize], values: &mut Vec<Self::Element>) -> bool;
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Stored for bool {
    fn append(values: &mut Vec<bool>, bytes: &[u8]) {
        values.extend(bytes.iter().map(|&byte| byte != 0));
    }
}

macro_rules! numeric_elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Stored for $type {
            fn append(values: &mut Vec<$type>, bytes: &[u8]) {
                match bytemuck::try_cast_slice(bytes) {
                    Ok(aligned) => values.extend_from_slice(aligned),
                    Err(_) => values.append(&mut bytemuck::pod_collect_to_vec(bytes)),
                }
            }
        }
    )*};
}
numeric_elements!(u8: U8, i8: I8, i32: I32, u32: U32, i64: I64);
numeric_elements!(f16: F16, bf16: BF16, f32: F32, f64: F64);

macro_rules! leaves {
    ($($type:ty),*) => {$(
        impl sealed::Nested for $type {
            type Element = $type;

            fn measure(_: Option<&Self>, _: &mut Dims) {}

            fn flatten(&self, _: &[usize], values: &mut Vec<$type>) -> bool {
                values.push(*self);
                true
            }
        }
    )*};
}
// With one float here, a literal such as `1.0` is an f32, which every GPU has.
leaves!(bool, u8, i8, i32, u32, i64, f32);

impl<T: sealed::Nested> sealed::Nested for [T] {
    type Element = T::Element;

    fn measure(first: Option<&Self>, shape: &mut Dims) {
        shape.push(first.map_or(0, <[T]>::len));
        T::measure(first.and_then(<[T]>::first), shape);
    }

    fn flatten(&self, shape: &[usize], values: &mut Vec<T::Element>) -> bool {
        self.len() == shape[0] && self.iter().all(|item| item.flatten(&shape[1..], values))
    }
}

impl<T: sealed::Nested, const N: usize> sealed::Nested for [T; N] {
    type Element = T::Element;

    fn measure(first: Option<&Self>, shape: &mut Dims) {
        shape.push(N);
        T::measure(first.and_then(|items| items.first()), shape);
    }

    fn flatten(&self, shape: &[usize], values: &mut Vec<T::Element>) -> bool {
        self[..].flatten(shape, values)
    }
}

impl<T: sealed::Nested> sealed::Nested for Vec<T> {
    type Element = T::Element;

    fn measure(first: Option<&Self>, shape: &mut Dims) {
        <[T]>::measure(first.map(Vec::as_slice), shape);
    }

    fn flatten(&self, shape: &[usize], values: &mut Vec<T::Element>) -> bool {
        self[..].flatten(shape, values)
    }
}

impl<T: sealed::Nested + ?Sized> sealed::Nested for &T {
    type Element = T::Element;

    fn measure(first: Option<&Self>, shape: &mut Dims) {
        T::measure(first.copied(), shape);
    }

    fn flatten(&self, shape: &[usize], values: &mut Vec<T::Element>) -> bool {
        T::flatten(self, shape, values)
    }
}

/// A bool, an integer or a float. Beside a tensor only its kind counts, not its Rust type:
/// `x * 0.5` keeps an f16 tensor f16.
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
        let value = self.0.to_f64();
        ensure!(
            self.fits(dtype),
            Argument,
            "{op}: {value} does not fit in {dtype}; use a wider dtype"
        );
        Ok(())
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
