//! Bicubic and antialiased resizing. One axis at a time, each pixel is a weighted sum of a few
//! others.

use situ_core::{DType, Result};

use crate::{Tensor, shape};

/// The slope of the cubic curve at a distance of 1.
pub(super) const CUBIC: f64 = -0.75;
/// The same with antialiasing, where PyTorch follows Pillow.
const SMOOTH_CUBIC: f64 = -0.5;

#[derive(Clone, Copy)]
pub(super) enum Filter {
    Cubic { align_corners: bool },
    SmoothLine,
    SmoothCubic,
}

/// The weight of a pixel at this distance.
fn cubic(slope: f64, distance: f64) -> f64 {
    match distance.abs() {
        d @ ..1.0 => ((slope + 2.0) * d - slope - 3.0) * d * d + 1.0,
        d @ ..2.0 => slope * (d - 1.0) * (d - 2.0) * (d - 2.0),
        _ => 0.0,
    }
}

impl Filter {
    /// The pixels of an axis of `size` that give pixel `i` of `count`, and their weights.
    fn taps(self, size: usize, count: usize, i: usize) -> Vec<(i64, f64)> {
        let (scale, last) = (size as f64 / count as f64, size as i64 - 1);
        let centre = scale * (i as f64 + 0.5);
        let (reach, weigh): (f64, fn(f64) -> f64) = match self {
            Filter::Cubic { align_corners } => {
                let aligned = i as f64 * last as f64 / (count - 1).max(1) as f64;
                let place = if align_corners { aligned } else { centre - 0.5 };
                let tap = |at: i64| (at.clamp(0, last), cubic(CUBIC, place - at as f64));
                return (-1..3).map(|offset| tap(place.floor() as i64 + offset)).collect();
            }
            Filter::SmoothLine => (1.0, |distance| (1.0 - distance.abs()).max(0.0)),
            Filter::SmoothCubic => (2.0, |distance| cubic(SMOOTH_CUBIC, distance)),
        };
        // To shrink an image, the filter widens. What falls outside the image is left out.
        let width = scale.max(1.0);
        let [first, end] =
            [-reach, reach].map(|side| ((centre + side * width + 0.5) as i64).clamp(0, last + 1));
        let taps = (first..end).map(|at| (at, weigh((at as f64 + 0.5 - centre) / width)));
        let total: f64 = taps.clone().map(|tap| tap.1).sum();
        taps.map(|(at, weight)| (at, weight / total)).collect()
    }
}

impl Tensor {
    /// These images at another size, in the dtype that they are computed in.
    pub(super) fn filtered(
        &self,
        op: &'static str,
        sizes: [usize; 2],
        filter: Filter,
    ) -> Result<Tensor> {
        let down = |x: Tensor| x.filtered_rows(op, sizes[0], filter);
        let across = |x: Tensor| x.t()?.filtered_rows(op, sizes[1], filter)?.t();
        // The width takes two transposing copies, so it goes when the images are lowest.
        match sizes[0] < self.shape()[2] {
            true => across(down(self.widened())?),
            false => down(across(self.widened())?),
        }
    }

    fn filtered_rows(&self, op: &'static str, count: usize, filter: Filter) -> Result<Tensor> {
        let [batch, channels, size, width] = [0, 1, 2, 3].map(|axis| self.shape()[axis]);
        if size == count {
            return Ok(self.clone());
        }
        let taps = (0..count).map(|i| filter.taps(size, count, i).len()).max().unwrap_or(0);
        let (mut sources, mut weights) = (Vec::new(), Vec::new());
        for i in 0..count {
            let mut own = filter.taps(size, count, i);
            own.resize(taps, (own[0].0, 0.0));
            sources.extend(own.iter().map(|tap| tap.0));
            weights.extend(own.iter().map(|tap| tap.1));
        }
        let planes = batch * channels;
        shape::check(op, &[planes, count, taps, width])?;
        let starts = (self.positions(planes).converted(DType::I64).along(0, 2) * size)?;
        let index = (starts + self.table(sources))?.reshaped(&[planes * count, taps]);
        let weights = self.float_table(weights.into_iter()).expand([planes, count * taps])?;
        let rows = self.contiguous()?.reshaped(&[planes * size, width]);
        let sums = rows.summed_rows(op, &index, Some(&weights.reshaped(index.shape())))?;
        Ok(sums.reshaped(&[batch, channels, count, width]))
    }

    /// For each row of `index[sums, taps]`, the sum of the rows of this matrix that it names, each
    /// times its weight. In this shape the lookup and the sum are one kernel.
    pub(super) fn summed_rows(
        &self,
        op: &'static str,
        index: &Tensor,
        weights: Option<&Tensor>,
    ) -> Result<Tensor> {
        let shape = [index.shape()[0], index.shape()[1], self.shape()[1]];
        let found = if self.requires_grad() {
            self.select(op, 0, &index.reshaped(&[index.numel()]))?.reshaped(&shape)
        } else {
            // This reads the index in any order, but its gradient would have a matrix for each tap.
            let rows = self.unsqueeze(1)?.expand([self.shape()[0], shape[1], shape[2]])?;
            rows.gathered(op, 0, &index.unsqueeze(2)?.broadcast_to(op, &shape)?)?
        };
        weights.into_iter().try_fold(found, |found, weights| found * weights.unsqueeze(2))?.sum(1)
    }
}
