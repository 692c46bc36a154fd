//! The tensor type, and how its values get in, out and across devices.

mod create;
mod display;
mod like;
mod moves;
mod random;
mod read;

use std::fmt;

use std::ops::{Deref, DerefMut};

use situ_core::{DType, LEAN, Result, Value};

use crate::{Device, Integer, Layout, Options, axes};
#[cfg(target_family = "wasm")]
pub(crate) use create::Order;

/// An immutable array of any rank and dtype, on one device.
///
/// A clone shares its storage, and so does a view. An op returns at once: its result is computed,
/// fused with its neighbours, when it is read or waited for.
///
/// An op runs where its *committed* operands are, and fails if they are on different devices. With
/// none committed it runs on the [default device](crate::default_device).
///
/// ```
/// # use situ::prelude::*;
/// let w = Tensor::randn([64, 64], "gpu")?;
/// let b = Tensor::zeros([64], &w)?;
/// let y = (w.matmul(&w)? + &b)?.tanh()?.softmax(-1)?;
/// assert_eq!(y.shape(), [64, 64]);
/// assert!((y.sum(..)?.item::<f32>()? - 64.0).abs() < 1e-3);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Held<Parts>);

/// Each `?` copies its tensor, so in a page, which downloads that code, a tensor is one pointer.
#[cfg(target_family = "wasm")]
type Held<T> = Box<T>;
#[cfg(not(target_family = "wasm"))]
type Held<T> = T;

#[doc(hidden)]
#[derive(Clone)]
pub struct Parts {
    pub(crate) value: Value,
    pub(crate) device: Device,
    pub(crate) committed: bool,
    /// Whether `value` has one more axis, last, of the real and the imaginary part.
    pub(crate) complex: bool,
}

#[doc(hidden)]
impl Deref for Tensor {
    type Target = Parts;

    #[inline(always)]
    fn deref(&self) -> &Parts {
        &self.0
    }
}

#[doc(hidden)]
impl DerefMut for Tensor {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}

impl Tensor {
    #[inline]
    pub(crate) fn of(value: Value, device: Device, committed: bool) -> Tensor {
        Tensor(Held::from(Parts { value, device, committed, complex: false }))
    }

    #[inline]
    pub(crate) fn committing(mut self, committed: bool) -> Tensor {
        self.committed = committed;
        self
    }

    #[inline]
    pub(crate) fn into_value(self) -> Value {
        self.0.value
    }
}

impl Tensor {
    /// The size of each axis.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2, 3]])?.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shape(&self) -> &[usize] {
        let shape = self.value.shape();
        &shape[..shape.len() - usize::from(self.is_complex())]
    }

    /// The size of one axis. A negative axis counts from the end.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], ())?.size(-1)?, 3);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn size(&self, axis: impl Integer) -> Result<usize> {
        Ok(self.shape().get(axes::one("size", axis, self.rank())?).copied().unwrap_or(1))
    }

    /// The number of axes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new(1.5)?.rank(), 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], ())?.numel(), 6);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// The step in storage along each axis, in elements. A complex number counts as two.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3], ())?.t()?.strides(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn strides(&self) -> &[usize] {
        &self.value.layout().strides[..self.rank()]
    }

    /// Whether the elements lie in row-major order with no gaps.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::zeros([2, 3], ())?;
    /// assert!(x.is_contiguous() && !x.t()?.is_contiguous());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_contiguous(&self) -> bool {
        self.value.layout().is_contiguous()
    }

    /// The element type.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.dtype(), DType::I32);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dtype(&self) -> DType {
        if self.is_complex() { self.value.dtype().to_complex() } else { self.value.dtype() }
    }

    /// Whether the dtype is `c64` or `c128`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Tensor::ones([2], "c64")?.is_complex());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn is_complex(&self) -> bool {
        !LEAN && self.complex
    }

    /// The device that it is on.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::ones([2], "cpu")?.device(), &Device::cpu());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether it was placed by name. An uncommitted tensor follows committed ones into an op.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1, 2])?;
    /// assert!(!x.is_committed() && x.to("cpu")?.is_committed());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_committed(&self) -> bool {
        self.committed
    }

    /// A number that is equal for tensors that share storage, and for no others.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(x.t()?.storage_id(), x.storage_id());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn storage_id(&self) -> u64 {
        self.value.storage_id()
    }

    /// All six options of this tensor.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::ones([2], "cpu f16 grad")?;
    /// assert!(Tensor::zeros([5], x.options())?.requires_grad());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn options(&self) -> Options {
        let placed = Options::new().device(&self.device).dtype(self.dtype());
        placed
            .layout(Layout::Strided)
            .grad(self.requires_grad())
            .pinned(self.value.is_pinned())
            .memory_format(self.memory_format())
    }

    /// Another value of the same device, with the same commitment. It is complex if this is.
    pub(crate) fn with(&self, value: Value) -> Tensor {
        Tensor::of(value, self.device.clone(), self.committed).paired(self.is_complex())
    }

    /// Another view of the same storage.
    pub(crate) fn view(&self, layout: situ_core::Layout) -> Tensor {
        self.with(self.value.with_layout(layout))
    }

    /// Equal for tensors that are the same view of the same storage, and so have the same elements.
    pub(crate) fn identity(&self) -> (u64, situ_core::Layout) {
        (self.storage_id(), self.value.layout().clone())
    }

    /// Such as `f32[2, 3] on cpu`.
    pub(crate) fn summary(&self) -> String {
        format!("{}{:?} on {}", self.dtype(), self.shape(), self.device)
    }
}

/// Shows the dtype, shape and device, and computes nothing. `Display` shows the values.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.summary())
    }
}
