//! Diagonals, and products other than the matrix product.

use situ_core::{Dims, Result, bail, ensure};

use crate::{Integer, IntoAxes, Tensor, axes, shape, site};

/// Diagonals. A positive `offset` is above the main one.
impl Tensor {
    /// A view of the diagonal over two axes. They are removed, and a new last axis runs along it.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(x.diagonal(1, 0, 1)?.to_vec::<i32>()?, [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn diagonal(
        &self,
        offset: impl Integer,
        rows: impl Integer,
        cols: impl Integer,
    ) -> Result<Tensor> {
        let (shape, offset) = (self.shape(), offset.widen());
        ensure!(self.rank() >= 2, Shape, "diagonal: {shape:?} is no matrix; see `diag`");
        let pair = axes::many("diagonal", &[rows.widen(), cols.widen()], self.rank())?;
        let skipped = [offset.saturating_neg(), offset].map(|x| x.max(0) as u64);
        let left = |side: usize| (shape[pair[side]] as u64).saturating_sub(skipped[side]) as usize;
        let len = left(0).min(left(1));
        let start = |side: usize| if len == 0 { 0 } else { skipped[side] as usize };
        let square =
            self.part(pair[0], start(0), len).part(pair[1], start(1), len).element_layout();
        let others: Dims = (0..self.rank()).filter(|axis| !pair.contains(axis)).collect();
        let mut layout = square.permuted(&others);
        layout.shape.push(len);
        layout.strides.push(square.strides[pair[0]] + square.strides[pair[1]]);
        Ok(self.element_view(layout))
    }

    /// Square matrices of zeros, with the last axis of this tensor as a diagonal.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.diag_embed(0)?.to_vec::<i32>()?, [1, 0, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diag_embed(&self, offset: impl Integer) -> Result<Tensor> {
        let [x] = site::gather_any("diag_embed", [self])?;
        let (last, offset) = (x.real_axis("diag_embed", -1)?, offset.widen());
        let (len, gap) =
            (x.shape()[last], usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX));
        shape::check("diag_embed", &[&x.shape()[..last], &[len.saturating_add(gap); 2]].concat())?;
        let square = x
            .identity_mask(len, len)?
            .where_cond(x.unsqueeze(-2), x.constant(0, x.dtype(), &[]))?;
        match offset {
            0 => Ok(square),
            1.. => square.pad([gap, 0, 0, gap], 0),
            _ => square.pad([0, gap, gap, 0], 0),
        }
    }

    /// The matrix with this vector as a diagonal, or the diagonal of this matrix.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.diag(0)?.diag(0)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diag(&self, offset: impl Integer) -> Result<Tensor> {
        match self.shape() {
            [_] => self.diag_embed(offset),
            [_, _] => self.diagonal(offset, 0, 1),
            shape => bail!(
                Shape,
                "diag: {shape:?} is no vector or matrix; see `diag_embed` and `diagonal`"
            ),
        }
    }

    /// The sum of the diagonal over the last two axes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.trace()?.item::<f32>()?, 5.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn trace(&self) -> Result<Tensor> {
        let shape = self.shape();
        ensure!(self.rank() >= 2, Shape, "trace: {shape:?} is no matrix");
        self.diagonal(0, -2, -1)?.sum(-1)
    }

    /// True on the main diagonal of `[rows, cols]`, placed like this tensor.
    pub(crate) fn identity_mask(&self, rows: usize, cols: usize) -> Result<Tensor> {
        self.positions(rows).along(0, 2).eq(self.positions(cols))
    }
}

/// More products.
impl Tensor {
    /// The sum of the products of two vectors' elements. Neither is conjugated.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([1, 2])?.dot(&Tensor::new([3, 4])?)?.item::<i32>()?, 11);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dot(&self, other: &Tensor) -> Result<Tensor> {
        let [a, b] = site::gather_any("dot", [self, other])?;
        a.require_rank("dot", "left operand", &["length"])?;
        b.require_shape("dot", "right operand", a.shape())?;
        a.require_same_dtype("dot", &b)?;
        Ok(a.product("dot", &b)?.converted(a.dtype()))
    }

    /// The matrix of each element of this vector times each of `other`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let table = Tensor::new([1, 2])?.outer(&Tensor::new([3, 4])?)?;
    /// assert_eq!(table.to_vec::<i32>()?, [3, 4, 6, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        let [a, b] = site::gather_any("outer", [self, other])?;
        a.require_rank("outer", "left operand", &["length"])?;
        b.require_rank("outer", "right operand", &["length"])?;
        a.along(0, 2) * b
    }

    /// The Kronecker product: a copy of `other` for each element, times that element.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let blocks = Tensor::new([1, 2])?.kron(&Tensor::new([1, 10])?)?;
    /// assert_eq!(blocks.to_vec::<i32>()?, [1, 10, 2, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kron(&self, other: &Tensor) -> Result<Tensor> {
        let [a, b] = site::gather_any("kron", [self, other])?;
        let rank = a.rank().max(b.rank());
        let [outer, inner] = [&a, &b].map(|x| [&vec![1; rank - x.rank()], x.shape()].concat());
        let shape: Dims = outer.iter().zip(&inner).map(|(a, &b)| a.saturating_mul(b)).collect();
        shape::check("kron", &shape)?;
        let a = a.reshaped(&outer.iter().flat_map(|&size| [size, 1]).collect::<Dims>());
        let b = b.reshaped(&inner.iter().flat_map(|&size| [1, size]).collect::<Dims>());
        Ok((a * b)?.reshaped(&shape))
    }

    /// Sums the products along `axes` of this tensor and `other_axes` of `other`, pair by pair. The
    /// result has the remaining axes of the one, and then those of the other.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::ones([2, 3, 4], ())?, Tensor::ones([4, 3, 5], ())?);
    /// assert_eq!(a.tensordot(&b, [1, 2], [1, 0])?.shape(), [2, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Tensor,
        axes: impl IntoAxes,
        other_axes: impl IntoAxes,
    ) -> Result<Tensor> {
        let [a, b] = site::gather_any("tensordot", [self, other])?;
        a.require_same_dtype("tensordot", &b)?;
        let left = axes::many("tensordot", &axes, a.rank())?;
        let right = axes::many("tensordot", &other_axes, b.rank())?;
        let sizes =
            |x: &Tensor, axes: &[usize]| axes.iter().map(|&axis| x.shape()[axis]).collect::<Dims>();
        let (summed, other_summed) = (sizes(&a, &left), sizes(&b, &right));
        ensure!(
            summed == other_summed,
            Shape,
            "tensordot: the summed sizes {summed:?} and {other_summed:?} differ"
        );
        let (a, b) = (a.axes_last(&left), b.axes_last(&right));
        let [kept, other_kept] = [&a, &b].map(|x| &x.shape()[..x.rank() - 1]);
        let shape = [kept, other_kept].concat();
        shape::check("tensordot", &shape)?;
        let rows = |x: &Tensor, kept: &[usize]| {
            x.reshaped(&[kept.iter().product(), summed.iter().product()])
        };
        let product = rows(&a, kept).product("tensordot", &rows(&b, other_kept).t()?)?;
        Ok(product.converted(a.dtype()).reshaped(&shape))
    }
}
