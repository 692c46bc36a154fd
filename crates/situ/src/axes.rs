//! Axes as callers write them.

use std::ops::RangeFull;

use situ_core::{Dims, Result, ensure};

use crate::shape::sealed::List;
use crate::shape::{Integer, Integers};

/// Some of a tensor's axes: one, a list of them, or `..` for all. A negative axis counts from the
/// end, and an empty list is no axes. Only Situ implements it.
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::ones([2, 3, 4], ())?;
/// assert_eq!(x.sum(-1)?.shape(), [2, 3]);
/// assert_eq!(x.sum([0, 2])?.shape(), [3]);
/// assert_eq!(x.sum(..)?.rank(), 0);
/// # Ok::<(), Error>(())
/// ```
pub trait IntoAxes: sealed::Axes {}

impl<T: sealed::Axes> IntoAxes for T {}

pub(crate) mod sealed {
    pub trait Axes {
        /// `None` is every axis.
        fn listed(&self) -> Option<super::Integers>;
    }
}

impl sealed::Axes for RangeFull {
    fn listed(&self) -> Option<Integers> {
        None
    }
}

impl<T: List> sealed::Axes for T {
    fn listed(&self) -> Option<Integers> {
        Some(self.integers())
    }
}

/// An axis of a tensor of this rank. As in PyTorch, a scalar accepts 0 and -1.
pub(crate) fn one(op: &str, axis: impl Integer, rank: usize) -> Result<usize> {
    let (axis, count) = (axis.widen(), rank.max(1) as i64);
    ensure!(
        (-count..count).contains(&axis),
        Axis,
        "{op}: axis {axis} is out of range; it must be from {} to {}",
        -count,
        count - 1
    );
    Ok(axis.rem_euclid(count) as usize)
}

/// Distinct axes, in the order given. A scalar has none.
pub(crate) fn many(op: &str, axes: &impl IntoAxes, rank: usize) -> Result<Dims> {
    let Some(listed) = axes.listed() else { return Ok((0..rank).collect()) };
    let mut axes = Dims::new();
    for &axis in &listed {
        let axis = one(op, axis, rank)?;
        ensure!(!axes.contains(&axis), Axis, "{op}: axis {axis} is named twice in {listed:?}");
        axes.push(axis);
    }
    axes.truncate(rank);
    Ok(axes)
}
