//! Cutting an axis into frames that may overlap, and adding such frames up again.

use situ_core::{Dims, Result, ensure};

use crate::autograd::with_gradient;
use crate::{Integer, Tensor, shape};

impl Tensor {
    /// The windows of `size` positions, `step` apart, that fit in `axis`. That axis then counts the
    /// windows, and a new last one runs along each. It is a view, unless it needs a gradient.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let windows = Tensor::new([1, 2, 3, 4, 5])?.unfold(0, 3, 2)?;
    /// assert_eq!(windows.to_vec::<i32>()?, [1, 2, 3, 3, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unfold(
        &self,
        axis: impl Integer,
        size: impl Integer,
        step: impl Integer,
    ) -> Result<Tensor> {
        let axis = self.real_axis("unfold", axis)?;
        let (len, size) = (self.shape()[axis], shape::count("unfold", "the size", size, 0)?);
        let step = shape::count("unfold", "the step", step, 1)?.min(len + 1);
        ensure!(
            size <= len,
            Shape,
            "unfold: a window of {size} does not fit in axis {axis} of size {len}"
        );
        let mut layout = self.element_layout();
        layout.shape[axis] = (len - size) / step + 1;
        layout.shape.push(size);
        layout.strides.push(layout.strides[axis]);
        layout.strides[axis] *= step;
        shape::check("unfold", &layout.shape)?;
        let [windows] =
            with_gradient([self.detach().element_view(layout)], [self], move |_, _, [g]| {
                let last = g.rank() - 2;
                let sums = g.transpose(axis, last)?.overlap_added(step)?;
                Ok([sums.resized(last, len)?.transpose(axis, last)?])
            })?;
        Ok(windows)
    }

    /// Lays the frames `[.., frames, size]` at `step` from each other, and sums where they overlap.
    pub(crate) fn overlap_added(&self, step: usize) -> Result<Tensor> {
        let (batch, matrix) = self.shape().split_at(self.rank() - 2);
        let (axis, frames, size) = (batch.len(), matrix[0], matrix[1]);
        let shaped = |sizes: &[usize]| batch.iter().chain(sizes).copied().collect::<Dims>();
        // Piece `j` of frame `i` lands at piece `i + j`, so the two axes may be exchanged.
        let pieces = size.div_ceil(step).max(1);
        let grid =
            self.resized(axis + 1, pieces * step)?.reshaped(&shaped(&[frames, pieces, step]));
        let grid = if pieces < frames { grid.transpose(axis, axis + 1)? } else { grid };
        // Rows that are read one piece shorter than they were padded each start one piece later.
        let (rows, long) = (frames.min(pieces), (frames + pieces - 1) * step);
        let flat = grid.resized(axis + 1, frames + pieces)?.flatten(axis, -1)?;
        let skewed = flat.part(axis, 0, rows * long).reshaped(&shaped(&[rows, long]));
        Ok(skewed.sum(axis)?.part(axis, 0, (frames - 1) * step + size))
    }

    /// Cut to `len` along `axis`, or filled up with zeros.
    pub(crate) fn resized(&self, axis: usize, len: usize) -> Result<Tensor> {
        let mut missing = Dims::from_slice(self.shape());
        if len <= missing[axis] {
            return Ok(self.part(axis, 0, len));
        }
        missing[axis] = len - missing[axis];
        Tensor::cat([self.clone(), self.constant(0, self.dtype(), &[]).expand(&missing[..])?], axis)
    }
}
