//! Shapes and sizes as callers write them.

use situ_core::{Dims, Result, bail, ensure};
use smallvec::{SmallVec, smallvec};

/// Integers as the caller gave them, not yet checked.
pub(crate) type Integers = SmallVec<[i64; 5]>;

/// `usize`, `isize`, `i32`, `u32` or `i64`, as an axis, a size or a position.
/// Only Situ implements it.
pub trait Integer: Copy + sealed::Widen {}

/// A list of sizes: an array, a slice, a vector, a tuple such as `(batch, -1)`, one [`Integer`], or
/// `()` for a scalar's shape. Only Situ implements it.
///
/// ```
/// # use situ::{IntoShape, prelude::*};
/// fn mask(shape: impl IntoShape) -> Result<Tensor> {
///     Tensor::ones(shape, DType::Bool)
/// }
/// assert_eq!([mask(())?.rank(), mask(5)?.rank(), mask([2, 3])?.rank()], [0, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
pub trait IntoShape: sealed::List {}

impl<T: sealed::List> IntoShape for T {}

pub(crate) mod sealed {
    pub trait Widen {
        fn widen(self) -> i64;
    }

    pub trait List {
        fn integers(&self) -> super::Integers;
    }
}
use sealed::{List, Widen};

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {}

        impl Widen for $type {
            fn widen(self) -> i64 {
                self.try_into().unwrap_or(i64::MAX)
            }
        }

        impl List for $type {
            fn integers(&self) -> Integers {
                smallvec![self.widen()]
            }
        }
    )*};
}
integers!(usize, isize, i32, u32, i64);

impl<T: Integer> List for [T] {
    fn integers(&self) -> Integers {
        self.iter().map(|size| size.widen()).collect()
    }
}

impl<T: Integer, const N: usize> List for [T; N] {
    fn integers(&self) -> Integers {
        self[..].integers()
    }
}

impl<T: Integer> List for Vec<T> {
    fn integers(&self) -> Integers {
        self[..].integers()
    }
}

impl<T: List + ?Sized> List for &T {
    fn integers(&self) -> Integers {
        T::integers(self)
    }
}

/// Calls a macro with the type names and field numbers of each tuple of one to six members.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement!(A 0);
        $implement!(A 0, B 1);
        $implement!(A 0, B 1, C 2);
        $implement!(A 0, B 1, C 2, D 3);
        $implement!(A 0, B 1, C 2, D 3, E 4);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($type:ident $field:tt),*) => {
        impl<$($type: Integer),*> List for ($($type,)*) {
            fn integers(&self) -> Integers {
                smallvec![$(self.$field.widen()),*]
            }
        }
    };
}
tuple!();
for_each_tuple!(tuple);

/// The most axes that a tensor may have.
const MAX_RANK: usize = 32;

/// Refuses a shape whose bytes could not be counted, so that no later product overflows.
pub(crate) fn check(op: &str, shape: &[usize]) -> Result<()> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Shape, "{op}: {rank} axes are more than the limit of {MAX_RANK}");
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    ensure!(
        count.is_some_and(|count| count <= isize::MAX as usize / 8),
        OutOfMemory,
        "{op}: shape {shape:?} has more elements than any device can address"
    );
    Ok(())
}

/// A shape in which every size is given.
pub(crate) fn exact(op: &str, sizes: &[i64]) -> Result<Dims> {
    ensure!(
        sizes.iter().all(|&size| size >= 0),
        Shape,
        "{op}: shape {sizes:?} has a negative size"
    );
    let shape: Dims = sizes.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    check(op, &shape)?;
    Ok(shape)
}

/// A shape for `count` elements, in which one size may be -1.
pub(crate) fn holding(op: &str, count: usize, sizes: &[i64]) -> Result<Dims> {
    let mut known = Integers::from_slice(sizes);
    let inferred = sizes.iter().position(|&size| size == -1);
    if let Some(axis) = inferred {
        known[axis] = 1;
    }
    let Ok(mut shape) = exact(op, &known) else {
        bail!(Shape, "{op}: {sizes:?} is no shape for {count} elements; only one size may be -1");
    };
    if let Some(axis) = inferred {
        let rest: usize = shape.iter().product();
        ensure!(rest > 0, Shape, "{op}: -1 could be any size in {sizes:?}; give the size");
        shape[axis] = count / rest;
    }
    let fits = shape.iter().product::<usize>() == count;
    ensure!(fits, Shape, "{op}: {count} elements do not fit shape {sizes:?}");
    Ok(shape)
}

/// The shape that `a` and `b` broadcast to.
pub(crate) fn broadcast(op: &str, a: &[usize], b: &[usize]) -> Result<Dims> {
    let Some(shape) = situ_core::broadcast_shapes(a, b) else {
        bail!(Shape, "{op}: shapes {a:?} and {b:?} do not broadcast; sizes must be equal or 1");
    };
    check(op, &shape)?;
    Ok(shape)
}

/// An argument that counts something, and must be at least `min`.
pub(crate) fn count(op: &str, name: &str, value: impl Integer, min: usize) -> Result<usize> {
    let value = value.widen();
    ensure!(value >= min as i64, Argument, "{op}: {name} is {value}, but must be at least {min}");
    Ok(value.try_into().unwrap_or(usize::MAX))
}

/// The shape of the value behind a tensor of `shape` and `dtype`.
pub(crate) fn stored(shape: &[usize], dtype: situ_core::DType) -> Dims {
    shape.iter().copied().chain(dtype.is_complex().then_some(2)).collect()
}

/// The shape that all of `shapes` broadcast to.
///
/// ```
/// # use situ::prelude::*;
/// assert_eq!(situ::broadcast_shapes(&[&[2, 1], &[3]])?, [2, 3]);
/// # Ok::<(), Error>(())
/// ```
pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let grow = |all: Dims, shape: &&[usize]| broadcast("broadcast_shapes", &all, shape);
    Ok(shapes.iter().try_fold(Dims::new(), grow)?.to_vec())
}
