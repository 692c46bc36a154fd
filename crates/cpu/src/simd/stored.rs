//! Vectors of a lane, straight from the type that memory holds.

use bytemuck::{Pod, cast_slice};
use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::halves;
use crate::element::Float;

/// A type whose numbers widen to `T` exactly.
pub trait Stored<T: Float>: Pod {
    /// # Safety
    ///
    /// `from` points to as many elements as a vector of `T` has.
    unsafe fn load<S: Simd>(simd: S, from: *const Self) -> T::Vector<S>;

    /// `values` are fewer than fill the vector, which goes on with zeros.
    #[inline(always)]
    fn load_short<S: Simd>(simd: S, values: &[Self]) -> T::Vector<S> {
        let mut padded = [Self::zeroed(); 16];
        assert!(T::Vector::<S>::LEN <= padded.len());
        padded[..values.len()].copy_from_slice(values);
        // SAFETY: the length was checked above.
        unsafe { Self::load(simd, padded.as_ptr()) }
    }
}

impl<T: Float> Stored<T> for T {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, from: *const T) -> T::Vector<S> {
        // SAFETY: the caller's promise.
        unsafe { super::load(simd, from) }
    }

    #[inline(always)]
    fn load_short<S: Simd>(simd: S, values: &[T]) -> T::Vector<S> {
        super::load_short(simd, values, T::ZERO)
    }
}

impl Stored<f32> for f16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, from: *const f16) -> S::f32s {
        // SAFETY: the caller's promise.
        halves::load(simd, cast_slice(unsafe { std::slice::from_raw_parts(from, S::f32s::LEN) }))
    }
}

impl Stored<f32> for bf16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, from: *const bf16) -> S::f32s {
        // SAFETY: the caller's promise.
        let values = unsafe { std::slice::from_raw_parts(from, S::f32s::LEN) };
        (S::u32s::from_fn(simd, |i| values[i].to_bits().into()) << 16).bitcast()
    }
}
