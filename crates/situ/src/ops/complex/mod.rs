//! Complex tensors. One is a real value with a last axis of two, so no back end knows of them, and
//! its gradient is that of the parts, which is PyTorch's convention.

pub(super) mod functions;
pub(super) mod reductions;

use situ_core::{DType, Dims, Layout, Result, Value, ensure};

use super::binary::alike;
use super::operators::{IntoArgument, Operand};
use super::promotion::floating;
use crate::{Tensor, shape, site};

/// Complex numbers. Views, copies, arithmetic, the maths functions, sums and products take them too.
impl Tensor {
    /// The complex numbers with these real parts, and `imag` as the imaginary ones.
    ///
    /// ```
    /// # use situ::{Complex, prelude::*};
    /// let z = Tensor::new([3.0])?.complex(4.0)?;
    /// assert_eq!(z.item::<Complex<f32>>()?, Complex::new(3.0, 4.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn complex(&self, imag: impl Operand) -> Result<Tensor> {
        let ([re, im], _) =
            alike("complex", [self.into_argument()?, imag.into_argument()?], floating)?;
        Ok(re.joined(&im))
    }

    /// The complex numbers with these magnitudes, at `angle`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new(2.0)?.polar(0.0)?.real()?.item::<f32>()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn polar(&self, angle: impl Operand) -> Result<Tensor> {
        let ([size, angle], _) =
            alike("polar", [self.into_argument()?, angle.into_argument()?], floating)?;
        Ok((&size * angle.cos())?.joined(&(&size * angle.sin())?))
    }

    /// The real parts, as a view. A real tensor is unchanged.
    pub fn real(&self) -> Result<Tensor> {
        Ok(self.parts()[0].clone())
    }

    /// The imaginary parts, as a view. Those of a real tensor are zeros.
    pub fn imag(&self) -> Result<Tensor> {
        self.parts()[1].clone().flat_in(if self.is_complex() {
            &[]
        } else {
            std::slice::from_ref(&self)
        })
    }

    /// The complex conjugate. A real tensor is unchanged.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new(3.0)?.complex(4.0)?.conj()?.imag()?.item::<f32>()?, -4.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conj(&self) -> Result<Tensor> {
        if !self.is_complex() {
            return Ok(self.clone());
        }
        let [re, im] = site::gather_any("conj", [self])?[0].parts();
        Ok(re.joined(&im.neg()?))
    }

    /// The conjugate transpose of the last two axes.
    #[track_caller]
    pub fn adjoint(&self) -> Result<Tensor> {
        self.conj()?.t()
    }

    /// The angle from the positive real axis, from -π to π.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new(0.0)?.complex(2.0)?.angle()?.item::<f32>()?.to_degrees().round(), 90.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn angle(&self) -> Result<Tensor> {
        let [z] = site::gather_any("angle", [self])?;
        let [re, im] = z.parts();
        // The real number -0 is not negative.
        im.atan2(if z.is_complex() { re } else { re.masked_fill(&re.eq(0)?, 0)? })
    }

    /// A view of a complex tensor as real, with a new last axis of the two parts.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::ones([1], "c64")?.view_as_real()?.to_vec::<f32>()?, [1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn view_as_real(&self) -> Result<Tensor> {
        let dtype = self.dtype();
        ensure!(self.is_complex(), DType, "view_as_real: {dtype} is not a complex dtype");
        Ok(self.pairs())
    }

    /// The reverse of [`view_as_real`](Tensor::view_as_real), for f32 or f64.
    pub fn view_as_complex(&self) -> Result<Tensor> {
        let (dtype, shape) = (self.dtype(), self.shape());
        let is_part = matches!(dtype, DType::F32 | DType::F64);
        ensure!(is_part, DType, "view_as_complex: it takes f32 or f64, not {dtype}");
        ensure!(shape.ends_with(&[2]), Shape, "view_as_complex: {shape:?} must end with 2");
        Ok(self.clone().paired(true))
    }
}

/// The same, for ops. A real tensor is its own pairs.
impl Tensor {
    pub(crate) fn pairs(&self) -> Tensor {
        self.clone().paired(false)
    }

    #[inline]
    pub(crate) fn paired(mut self, complex: bool) -> Tensor {
        self.complex = complex;
        self
    }

    pub(crate) fn parts(&self) -> [Tensor; 2] {
        let (pairs, axis) = (self.pairs(), self.rank());
        match self.is_complex() {
            true => [0, 1].map(|part| pairs.part(axis, part, 1).without(&[axis])),
            false => [pairs, self.constant(0, self.dtype(), self.shape())],
        }
    }

    /// These real parts with `im`, which has their shape, dtype and device.
    pub(crate) fn joined(&self, im: &Tensor) -> Tensor {
        let placed = |part: usize, x: &Tensor| {
            let mut layout = x.value.layout().clone();
            layout.shape.push(1);
            layout.strides.push(1);
            (x.value.with_layout(layout), (0..x.rank()).map(|_| 0).chain([part]).collect::<Dims>())
        };
        let shape = shape::stored(self.shape(), DType::C64);
        self.with(Value::assembled(&[placed(0, self), placed(1, im)], None, &shape)).paired(true)
    }

    /// Where the elements lie, without the axis of a complex number's parts.
    pub(crate) fn element_layout(&self) -> Layout {
        self.value.layout().permuted(&(0..self.rank()).collect::<Dims>())
    }

    /// The view whose [`element_layout`](Tensor::element_layout) this is.
    #[inline]
    pub(crate) fn element_view(&self, mut layout: Layout) -> Tensor {
        if self.is_complex() {
            layout.shape.push(2);
            layout.strides.push(self.value.layout().strides[self.rank()]);
        }
        self.view(layout)
    }

    /// To a real dtype it gives the real part, and to bool whether either part is not zero.
    pub(super) fn converted_complex(&self, dtype: DType) -> Tensor {
        match (self.is_complex(), dtype) {
            (true, DType::C64 | DType::C128) => self.with(self.value.cast(dtype.to_real())),
            (true, DType::Bool) => {
                let parts = self.parts().map(|part| part.value.cast(dtype));
                let either = situ_core::Elementwise::Binary(situ_core::BinaryOp::Or);
                self.pairs().with(Value::map(either, dtype, parts))
            }
            (true, _) => self.parts()[0].converted(dtype),
            (false, _) => {
                let [re, im] = self.converted(dtype.to_real()).parts();
                re.joined(&im)
            }
        }
    }

    /// The product of two complex tensors, as one real product. The entries of the right one become
    /// the 2 × 2 matrices that they stand for.
    pub(super) fn complex_product(&self, op: &str, other: &Tensor) -> Result<Tensor> {
        if other.numel() > 2 * self.numel() {
            return other.t()?.complex_product(op, &self.t()?)?.t();
        }
        let [re, im] = other.parts();
        let turned = im.neg()?.joined(&re);
        let right =
            Tensor::stack([other.pairs(), turned.pairs()], -3)?.flatten(-2, -1)?.flatten(-3, -2)?;
        let product = self.pairs().flatten(-2, -1)?.product(op, &right)?;
        let shape = [&product.shape()[..product.rank() - 1], &[other.size(-1)?, 2]].concat();
        Ok(product.reshaped(&shape).paired(true))
    }

    /// `count` of this tensor, which is at least one, joined by squaring.
    pub(crate) fn repeated_by(
        &self,
        count: u64,
        join: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        (0..count.ilog2()).rev().try_fold(self.clone(), |so_far, bit| {
            let square = join(&so_far, &so_far)?;
            if count >> bit & 1 == 1 { join(&square, self) } else { Ok(square) }
        })
    }
}
