//! Ranges and indices as callers write them.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use situ_core::{Result, ensure};

use crate::shape::sealed::Widen;
use crate::shape::{Integer, for_each_tuple};

/// Part of an axis, as in Python: negative positions count from the end, and positions past either
/// end are clamped. Any Rust range converts to one.
///
/// ```
/// # use situ::{Slice, prelude::*};
/// let x = Tensor::arange(10, ())?;
/// assert_eq!(x.i(-3..)?.to_vec::<i64>()?, [7, 8, 9]);
/// assert_eq!(x.i(Slice::from(1..).step(4))?.to_vec::<i64>()?, [1, 5, 9]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: i64,
    end: i64,
    step: i64,
}

impl Slice {
    /// Takes every `step`th position. It must be positive.
    ///
    /// ```
    /// # use situ::{Slice, prelude::*};
    /// let even = Tensor::arange(5, ())?.slice(0, Slice::from(..).step(2))?;
    /// assert_eq!(even.to_vec::<i64>()?, [0, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn step(self, step: impl Integer) -> Slice {
        Slice { step: step.widen(), ..self }
    }

    fn between(start: i64, end: i64) -> Slice {
        Slice { start, end, step: 1 }
    }

    fn through(start: i64, last: i64) -> Slice {
        Slice::between(start, if last == -1 { i64::MAX } else { last.saturating_add(1) })
    }

    /// The first position, the count and the step on an axis of this size.
    pub(crate) fn resolve(self, op: &str, size: usize) -> Result<(usize, usize, usize)> {
        let Slice { start, end, step } = self;
        ensure!(step > 0, Argument, "{op}: the step is {step}, but must be positive; see `flip`");
        let size = size as i64;
        let clamp = |at: i64| (if at < 0 { at + size } else { at }).clamp(0, size) as usize;
        let (start, step) = (clamp(start), step.min(size.max(1)) as usize);
        Ok((start, clamp(end).saturating_sub(start).div_ceil(step), step))
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Slice {
        Slice::between(0, i64::MAX)
    }
}

macro_rules! ranges {
    ($($type:ident => |$range:ident| $slice:expr;)*) => {$(
        impl<T: Integer> From<$type<T>> for Slice {
            fn from($range: $type<T>) -> Slice {
                $slice
            }
        }
    )*};
}
ranges! {
    Range => |range| Slice::between(range.start.widen(), range.end.widen());
    RangeFrom => |range| Slice::between(range.start.widen(), i64::MAX);
    RangeTo => |range| Slice::between(0, range.end.widen());
    RangeInclusive => |range| Slice::through(range.start().widen(), range.end().widen());
    RangeToInclusive => |range| Slice::through(0, range.end.widen());
}

/// What [`Tensor::i`](crate::Tensor::i) takes for one axis: an [`Integer`], a range, a
/// [`Slice`], or a tensor of integers or bools. Only Situ implements it.
pub trait Selector: sealed::Select {}

/// One [`Selector`], or for the leading axes a tuple of them, a `Vec` of tensors or a `Vec` of
/// [`AnySelector`]s. Only Situ implements it.
pub trait IntoIndex: sealed::Index {}

impl<T: sealed::Select> Selector for T {}
impl<T: sealed::Index> IntoIndex for T {}

/// A [`Selector`] of any type, for an index that is put together at run time.
///
/// ```
/// # use situ::{AnySelector, prelude::*};
/// let x = Tensor::zeros([2, 3, 4], ())?;
/// let mut index = vec![AnySelector::new(..); x.rank() - 1];
/// index.push(AnySelector::new(0)); // Python's x[..., 0]
/// assert_eq!(x.i(index)?.shape(), [2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AnySelector(Selection);

impl AnySelector {
    /// What `selector` selects.
    pub fn new(selector: impl Selector) -> AnySelector {
        AnySelector(selector.selection())
    }
}

pub(crate) mod sealed {
    #[derive(Clone, Debug)]
    pub enum Selection {
        One(i64),
        Some(super::Slice),
        By(crate::Tensor),
    }

    pub trait Select {
        fn selection(self) -> Selection;
    }

    pub trait Index {
        fn selections(self) -> Vec<Selection>;
    }
}
use sealed::{Index, Select, Selection};

impl<T: Into<Slice>> Select for T {
    fn selection(self) -> Selection {
        Selection::Some(self.into())
    }
}

impl Select for crate::Tensor {
    fn selection(self) -> Selection {
        Selection::By(self)
    }
}

impl Select for &crate::Tensor {
    fn selection(self) -> Selection {
        Selection::By(self.clone())
    }
}

impl Select for AnySelector {
    fn selection(self) -> Selection {
        self.0
    }
}

macro_rules! positions {
    ($($type:ty),*) => {$(
        impl Select for $type {
            fn selection(self) -> Selection {
                Selection::One(self.widen())
            }
        }
    )*};
}
positions!(usize, isize, i32, u32, i64);

impl<T: Select> Index for T {
    fn selections(self) -> Vec<Selection> {
        vec![self.selection()]
    }
}

// A list of integers is left out: in NumPy it would pick along one axis.
macro_rules! lists {
    ($($type:ty),*) => {$(
        impl Index for Vec<$type> {
            fn selections(self) -> Vec<Selection> {
                self.into_iter().map(Select::selection).collect()
            }
        }
    )*};
}
lists!(crate::Tensor, AnySelector);

macro_rules! tuple {
    ($($type:ident $field:tt),*) => {
        impl<$($type: Selector),*> Index for ($($type,)*) {
            fn selections(self) -> Vec<Selection> {
                vec![$(self.$field.selection()),*]
            }
        }
    };
}
for_each_tuple!(tuple);
