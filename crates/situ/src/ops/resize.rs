//! Resizing images.

use situ_core::{DType, Result};

use super::conv::pair;
use crate::{IntoShape, Tensor, site};

/// How [`Tensor::interpolate`] finds a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The pixel at or before its place.
    Nearest,
    /// A blend of four pixels, with the images' outer edges aligned.
    Bilinear,
    /// A blend of four pixels, with the centres of the corner pixels aligned.
    BilinearAlignCorners,
}

/// Resizing.
impl Tensor {
    /// Resizes `[batch, channels, height, width]` to `size`. It keeps the memory format.
    ///
    /// ```
    /// # use situ::{Interpolation, prelude::*};
    /// let wider = Tensor::new([[[[1.0, 2.0]]]])?.interpolate([1, 4], Interpolation::Nearest)?;
    /// assert_eq!(wider.to_vec::<f32>()?, [1.0, 1.0, 2.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn interpolate(&self, size: impl IntoShape, mode: Interpolation) -> Result<Tensor> {
        const OP: &str = "interpolate";
        let [x] = site::gather(OP, [self])?;
        x.require_images(OP)?;
        x.non_empty(OP, &[2, 3])?;
        let [height, width] = pair(OP, "size", Some(&size.integers()), 1)?;
        if mode != Interpolation::Nearest {
            x.require_float(OP)?;
        }
        if let Some(empty) = x.resized_if_empty(OP, [height, width])? {
            return Ok(empty);
        }
        let y = if mode == Interpolation::Nearest {
            x.nearest(2, height)?.nearest(3, width)?
        } else {
            let corners = mode == Interpolation::BilinearAlignCorners;
            x.in_float(|x| x.blended(2, height, corners)?.blended(3, width, corners))?
        };
        y.formatted_like(&x)
    }

    fn nearest(&self, axis: usize, count: usize) -> Result<Tensor> {
        let size = self.shape()[axis];
        // PyTorch works this out in f32, which decides some pixels.
        let source = |i: usize| ((i as f32 * (size as f32 / count as f32)) as usize).min(size - 1);
        self.index_select(axis, &self.table((0..count).map(|i| source(i) as i64).collect()))
    }

    fn blended(&self, axis: usize, count: usize, align_corners: bool) -> Result<Tensor> {
        let size = self.shape()[axis];
        if size == count {
            return Ok(self.clone());
        }
        let place = |i: usize| match align_corners {
            true => i as f64 * (size - 1) as f64 / (count - 1).max(1) as f64,
            false => ((i as f64 + 0.5) * size as f64 / count as f64 - 0.5).max(0.0),
        };
        let places = || (0..count).map(place);
        let neighbours = |offset: i64| {
            let index = places().map(|at| (at as i64 + offset).min(size as i64 - 1));
            self.index_select(axis, &self.table(index.collect()))
        };
        let share = match self.dtype() {
            DType::F64 => self.table(places().map(f64::fract).collect()),
            _ => self.table(places().map(|at| at.fract() as f32).collect()),
        };
        let share = share.along(axis, 4);
        (neighbours(0)? * (1.0 - &share))? + neighbours(1)? * share
    }
}
