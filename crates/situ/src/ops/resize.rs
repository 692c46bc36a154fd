//! Resizing images.

use situ_core::{AxisMap, LEAN, Result};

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
            x.resampled([
                Sampling::nearest(x.shape()[2], height),
                Sampling::nearest(x.shape()[3], width),
            ])?
        } else {
            x.in_float(|x| x.blended([height, width], mode == Interpolation::BilinearAlignCorners))?
        };
        y.formatted_like(&x)
    }

    fn resampled(&self, both: [Sampling; 2]) -> Result<Tensor> {
        let (mut x, mut maps) = (self.clone(), Vec::new());
        for (axis, sampling) in (2..).zip(both) {
            match sampling {
                Sampling::Map(map) => maps.push((axis, map)),
                Sampling::Table(sources) => x = x.index_select(axis, &x.table(sources))?,
            }
        }
        x.remapped(maps)
    }

    fn blended(&self, sizes: [usize; 2], align_corners: bool) -> Result<Tensor> {
        let [down, across] =
            [0, 1].map(|i| Line::new(self.shape()[2 + i], sizes[i], align_corners));
        down.blend(2, &|y| {
            across.blend(3, &|x| {
                let (image, rows) = down.neighbour(self, 2, y);
                let (image, columns) = across.neighbour(&image, 3, x);
                image.resampled([rows, columns])
            })
        })
    }
}

/// Which pixels of an axis are read.
enum Sampling {
    Map(AxisMap),
    /// Where no map gives them.
    Table(Vec<i64>),
}

impl Sampling {
    /// The pixels `source` gives, by the fraction `[scale, shift, divisor]` if that agrees with it.
    fn new(
        size: usize,
        count: usize,
        fraction: [i64; 3],
        source: impl Fn(usize) -> usize,
    ) -> Sampling {
        let common = || fraction.into_iter().fold(0, gcd);
        let map =
            (!LEAN).then(|| AxisMap::scaled(size, count, fraction.map(|x| x / common()))).flatten();
        match map.filter(|map| (0..count).all(|i| map.source(i) == source(i))) {
            Some(map) => Sampling::Map(map),
            None => Sampling::Table((0..count).map(|i| source(i) as i64).collect()),
        }
    }

    fn nearest(size: usize, count: usize) -> Sampling {
        // PyTorch works this out in f32, which decides some pixels.
        let source = |i: usize| ((i as f32 * (size as f32 / count as f32)) as usize).min(size - 1);
        Sampling::new(size, count, [size as i64, 0, count as i64], source)
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// An axis of a bilinear resize. Pixel `i` lies at `(i * scale + shift) / divisor` in the source.
struct Line {
    size: usize,
    count: usize,
    fraction: [i64; 3],
}

impl Line {
    fn new(size: usize, count: usize, align_corners: bool) -> Line {
        let (from, to) = (size as i64, count as i64);
        let fraction = match align_corners {
            _ if size == count => [1, 0, 1],
            true => [(from - 1).max(1), 0, (to - 1).max(1)],
            false => [2 * from, from - to, 2 * to],
        };
        Line { size, count, fraction }
    }

    /// A pixel's place in units of the divisor.
    fn place(&self, i: usize) -> i64 {
        (i as i64).saturating_mul(self.fraction[0]).saturating_add(self.fraction[1])
    }

    /// The pixel at or before each place, or with `after` of 1 the next, in a part of `x`.
    fn neighbour(&self, x: &Tensor, axis: usize, after: usize) -> (Tensor, Sampling) {
        let (skipped, divisor) = (after.min(self.size - 1), self.fraction[2]);
        let size = self.size - skipped;
        let source = |i| (self.place(i).max(0) / divisor).min(size as i64 - 1) as usize;
        (x.part(axis, skipped, size), Sampling::new(size, self.count, self.fraction, source))
    }

    /// The two neighbours that `read` gives, each weighed by its nearness.
    fn blend(&self, axis: usize, read: &dyn Fn(usize) -> Result<Tensor>) -> Result<Tensor> {
        let before = read(0)?;
        if self.size == self.count {
            return Ok(before);
        }
        let divisor = self.fraction[2];
        let shares =
            (0..self.count).map(|i| (self.place(i).max(0) % divisor) as f64 / divisor as f64);
        let both = shares.clone().map(|share| 1.0 - share).chain(shares);
        let both = before.float_table(both);
        let share = |side: usize| both.part(0, side * self.count, self.count).along(axis, 4);
        (before * share(0))? + read(1)? * share(1)
    }
}
