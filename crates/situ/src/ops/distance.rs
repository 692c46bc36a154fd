//! The lengths of vectors, and the angles and distances between them.

use situ_core::Result;

use super::check_eps;
use super::promotion::promote;
use crate::{Integer, IntoAxes, Tensor, axes, shape, site};

/// Vectors of floats.
impl Tensor {
    /// Divides by the `p`-norm over `axes`, or by `eps` if that is larger. PyTorch's defaults are a
    /// `p` of 2, axis 1 and an `eps` of 1e-12.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let unit = Tensor::new([[3.0, 4.0], [0.0, 0.0]])?.normalize(2.0, -1, 1e-12)?;
    /// assert_eq!((unit * 10.0)?.round()?.to_vec::<f32>()?, [6.0, 8.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn normalize(&self, p: f64, axes: impl IntoAxes, eps: f64) -> Result<Tensor> {
        const OP: &str = "normalize";
        check_eps(OP, eps)?;
        let [x] = site::gather(OP, [self])?;
        let axes = axes::many(OP, &axes, x.rank())?;
        x.require_float(OP)?;
        Ok(x.unit_vectors(p, &axes, eps)?.converted(x.dtype()))
    }

    /// The cosine of the angle to `other` along `axis`, which is removed. The two broadcast, and a
    /// length counts as at least `eps`. PyTorch's defaults are axis 1 and 1e-8.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (rows, query) = (Tensor::new([[2.0, 0.0], [0.0, 5.0]])?, Tensor::new([-1.0, 0.0])?);
    /// let cosines = rows.cosine_similarity(&query, -1, 1e-8)?;
    /// assert_eq!(cosines.round()?.to_vec::<f32>()?, [-1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cosine_similarity(
        &self,
        other: &Tensor,
        axis: impl Integer,
        eps: f64,
    ) -> Result<Tensor> {
        const OP: &str = "cosine_similarity";
        check_eps(OP, eps)?;
        let [a, b] = site::gather(OP, [self, other])?;
        let (shape, dtype) =
            (shape::broadcast(OP, a.shape(), b.shape())?, promote(a.dtype(), b.dtype()));
        let axes = axes::many(OP, &axis.widen(), shape.len())?;
        // Each vector is measured once, however many others it meets.
        let unit = |x: Tensor| {
            let mut own = [&vec![1; shape.len() - x.rank()], x.shape()].concat();
            axes.iter().for_each(|&axis| own[axis] = shape[axis]);
            let x = x.converted(dtype);
            x.require_float(OP)?;
            x.broadcast_to(OP, &own)?.unit_vectors(2.0, &axes, eps)
        };
        Ok((unit(a)? * unit(b)?)?.sum(&axes[..])?.converted(dtype))
    }

    /// The `p`-norm of `self - other + eps` along the last axis. The two broadcast. PyTorch's
    /// defaults are 2 and 1e-6.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([[4.0, 5.0]])?, Tensor::new([[1.0, 1.0]])?);
    /// assert_eq!(a.pairwise_distance(&b, 2.0, 1e-6)?.round()?.to_vec::<f32>()?, [5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pairwise_distance(&self, other: &Tensor, p: f64, eps: f64) -> Result<Tensor> {
        const OP: &str = "pairwise_distance";
        let [a, b] = site::gather(OP, [self, other])?;
        a.require_float(OP)?;
        Ok(a.distance(OP, &b, p, eps)?.converted(promote(a.dtype(), b.dtype())))
    }

    /// The result in the dtype that it is computed in.
    pub(super) fn distance(&self, op: &str, other: &Tensor, p: f64, eps: f64) -> Result<Tensor> {
        let gaps = (self.gaps_from(op, other)? + eps)?.at_least_1d();
        if p.is_infinite() {
            gaps.non_empty(op, &[gaps.rank() - 1])?;
        }
        gaps.norm(p, -1)
    }

    fn unit_vectors(&self, p: f64, axes: &[usize], eps: f64) -> Result<Tensor> {
        if self.numel() == 0 {
            return Ok(self.widened());
        }
        self.widened() / self.widened().norm_keepdim(p, axes)?.clamp(eps, None)
    }
}
