//! The Rust values that go into tensors and come out of them.

use half::{bf16, f16};
use num_complex::Complex;
use situ_core::{DType, Dims, Result};

/// A Rust type that is the element of a [`DType`]. Only Situ implements it.
///
/// ```
/// # use situ::{Element, f16, prelude::*};
/// assert_eq!(f16::DTYPE, DType::F16);
/// assert_eq!(Tensor::ones((), "f16")?.item::<f16>()?, f16::ONE);
/// # Ok::<(), Error>(())
/// ```
pub trait Element: Copy + Send + Sync + sealed::Stored + 'static {
    /// The matching dtype.
    const DTYPE: DType;
}

/// What [`Tensor::new`](crate::Tensor::new) takes: a bool, an integer, an `f32` or a complex one,
/// or arrays, slices and vectors of them nested to any depth. Only Situ implements it.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(Tensor::new(vec![[1, 2], [3, 4], [5, 6]])?.shape(), [3, 2]);
/// # Ok::<(), Error>(())
/// ```
pub trait TensorData: sealed::Nested {}

impl<T: sealed::Nested + ?Sized> TensorData for T {}

/// What [`Tensor::from_vec`](crate::Tensor::from_vec) takes: an [`Element`], `i16` or `u16`. Only
/// Situ implements it.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(Tensor::from_vec(vec![-32768i16], [1])?.to_vec::<i32>()?, [-32768]);
/// # Ok::<(), Error>(())
/// ```
pub trait Sample: sealed::Held {}

impl<T: sealed::Held> Sample for T {}

impl<T: Element> sealed::Held for T {
    type Element = T;

    fn elements(samples: Vec<T>) -> Vec<T> {
        samples
    }
}

macro_rules! widened_samples {
    ($($type:ty),*) => {$(
        impl sealed::Held for $type {
            type Element = i32;

            fn elements(samples: Vec<$type>) -> Vec<i32> {
                samples.into_iter().map(i32::from).collect()
            }
        }
    )*};
}
widened_samples!(i16, u16);

pub(crate) mod sealed {
    use super::{Dims, Element, Result};

    pub trait Stored: bytemuck::NoUninit {
        /// Appends the elements in `bytes`, which may have any alignment.
        fn append(values: &mut Vec<Self>, bytes: &[u8]) -> Result<()>;
    }

    pub trait Held: Sized {
        type Element: Element;

        fn elements(samples: Vec<Self>) -> Vec<Self::Element>;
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
    fn append(values: &mut Vec<bool>, bytes: &[u8]) -> Result<()> {
        values.extend(bytes.iter().map(|&byte| byte != 0));
        Ok(())
    }
}

macro_rules! numeric_elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Stored for $type {
            fn append(values: &mut Vec<$type>, bytes: &[u8]) -> Result<()> {
                situ_cpu::append(values, bytes)
            }
        }
    )*};
}
numeric_elements!(u8: U8, i8: I8, i32: I32, u32: U32, i64: I64);
numeric_elements!(f16: F16, bf16: BF16, f32: F32, f64: F64);
numeric_elements!(Complex<f32>: C64, Complex<f64>: C128);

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
leaves!(bool, u8, i8, i32, u32, i64, f32, Complex<f32>);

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
