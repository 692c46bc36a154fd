//! Resizing signals, images and volumes.

use situ_core::{AxisMap, LEAN, Result, bail, ensure};

use super::conv::{MAX_WINDOW_SIZE, per_axis};
use super::filters::Filter;
use crate::shape::Integers;
use crate::{IntoShape, Tensor, site};

const OP: &str = "interpolate";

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
    /// The pixel whose centre is nearest, as most image libraries choose it.
    NearestExact,
    /// The mean of the pixels that it covers, as in [`Tensor::adaptive_avg_pool2d`].
    Area,
    /// `Bilinear` for a signal.
    Linear,
    /// `BilinearAlignCorners` for a signal.
    LinearAlignCorners,
    /// `Bilinear` for a volume.
    Trilinear,
    /// `BilinearAlignCorners` for a volume.
    TrilinearAlignCorners,
    /// A curve through sixteen pixels of an image, with the outer edges aligned. It may overshoot.
    Bicubic,
    /// `Bicubic`, with the centres of the corner pixels aligned.
    BicubicAlignCorners,
    /// `Bilinear`, but widened to shrink an image, so that every pixel counts. Pillow resizes so.
    BilinearAntialiased,
    /// `Bicubic` in the same way, with Pillow's curve.
    BicubicAntialiased,
}

/// Resizing.
impl Tensor {
    /// Resizes the spatial axes of a signal `[batch, channels, length]`, an image
    /// `[batch, channels, height, width]` or a volume to `size`. It keeps the memory format.
    ///
    /// The nearest modes take any real dtype, and the others floats.
    ///
    /// ```
    /// # use situ::{Interpolation, prelude::*};
    /// let wider = Tensor::new([[[[1.0, 2.0]]]])?.interpolate([1, 4], Interpolation::Nearest)?;
    /// assert_eq!(wider.to_vec::<f32>()?, [1.0, 1.0, 2.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn interpolate(&self, size: impl IntoShape, mode: Interpolation) -> Result<Tensor> {
        use Interpolation::{Bilinear, BilinearAlignCorners, Nearest};
        let [x] = site::gather(OP, [self])?;
        match (x.rank(), mode) {
            (4, Nearest | Bilinear | BilinearAlignCorners) => {}
            (4, _) if LEAN => bail!(Unsupported, "{OP}: the lean build lacks this mode"),
            _ if LEAN => {}
            (3, _) => return x.interpolated::<1>(&size.integers(), mode),
            (5, _) => return x.interpolated::<3>(&size.integers(), mode),
            _ => return x.interpolated::<2>(&size.integers(), mode),
        }
        x.require_images(OP)?;
        x.non_empty(OP, &[2, 3])?;
        let [height, width] = per_axis(OP, "size", Some(&size.integers()), 1)?;
        if mode != Interpolation::Nearest {
            x.require_float(OP)?;
        }
        if let Some(empty) = x.resized_if_empty(OP, &[height, width])? {
            return Ok(empty);
        }
        let y = if mode == Interpolation::Nearest {
            x.resampled(
                2,
                [Sampling::nearest(x.shape()[2], height), Sampling::nearest(x.shape()[3], width)],
            )?
        } else {
            x.in_float(|x| x.blended([height, width], mode == Interpolation::BilinearAlignCorners))?
        };
        y.formatted_like(&x)
    }

    /// All that the lean build does without.
    fn interpolated<const N: usize>(&self, size: &Integers, mode: Interpolation) -> Result<Tensor> {
        use Interpolation::*;
        self.require_spatial::<N>(OP)?;
        let (shape, axes) = (self.shape(), Vec::from_iter(2..2 + N));
        let (fits, kind) = match mode {
            Nearest | NearestExact | Area => (true, ""),
            Linear | LinearAlignCorners => (N == 1, "[batch, channels, length]"),
            Trilinear | TrilinearAlignCorners => {
                (N == 3, "[batch, channels, depth, height, width]")
            }
            _ => (N == 2, "[batch, channels, height, width]"),
        };
        ensure!(fits, Shape, "{OP}: the input is {shape:?}, but `{mode:?}` takes {kind}");
        self.non_empty(OP, &axes)?;
        let sizes: [usize; N] = per_axis(OP, "size", Some(size), 1)?;
        if !matches!(mode, Nearest | NearestExact) {
            self.require_float(OP)?;
        }
        if let Some(empty) = self.resized_if_empty(OP, &sizes)? {
            return Ok(empty);
        }
        let each = |sampling: fn(usize, usize) -> Sampling| {
            self.resampled::<N>(2, std::array::from_fn(|i| sampling(shape[2 + i], sizes[i])))
        };
        let filtered = |filter: Filter| {
            if shape[2..].iter().any(|&size| size > MAX_WINDOW_SIZE) {
                bail!(
                    Argument,
                    "{OP}: `{mode:?}` takes sides of up to {MAX_WINDOW_SIZE}, not {shape:?}"
                );
            }
            self.filtered(OP, [sizes[0], sizes[N - 1]], filter)
        };
        let y = match mode {
            Nearest => each(Sampling::nearest),
            NearestExact => each(Sampling::centred),
            Area => self.adaptive_means(OP, &sizes),
            Bicubic | BicubicAlignCorners => {
                filtered(Filter::Cubic { align_corners: mode != Bicubic })
            }
            BilinearAntialiased => filtered(Filter::SmoothLine),
            BicubicAntialiased => filtered(Filter::SmoothCubic),
            _ => axes.iter().rev().try_fold(self.widened(), |x, &axis| {
                let line =
                    Line::new(shape[axis], sizes[axis - 2], !matches!(mode, Linear | Trilinear));
                line.blend(axis, &|side| {
                    let (part, pixels) = line.neighbour(&x, axis, side);
                    part.resampled(axis, [pixels])
                })
            }),
        };
        // A permuted input gives a contiguous result, and not the order of the last step.
        let y = y?.converted(self.dtype());
        match self.memory_format() {
            crate::MemoryFormat::Preserve => y.contiguous(),
            _ => y.formatted_like(self),
        }
    }

    /// Samples the axes from `first` on.
    fn resampled<const N: usize>(&self, first: usize, all: [Sampling; N]) -> Result<Tensor> {
        let (mut x, mut maps) = (self.clone(), Vec::new());
        for (axis, sampling) in (first..).zip(all) {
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
                image.resampled(2, [rows, columns])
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

    fn centred(size: usize, count: usize) -> Sampling {
        let source =
            |i: usize| (((i as f32 + 0.5) * (size as f32 / count as f32)) as usize).min(size - 1);
        Sampling::new(size, count, [2 * size as i64, size as i64, 2 * count as i64], source)
    }
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// An axis of a linear resize. Pixel `i` lies at `(i * scale + shift) / divisor` in the source.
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
        let rank = before.rank();
        let share = |side: usize| both.part(0, side * self.count, self.count).along(axis, rank);
        (before * share(0))? + read(1)? * share(1)
    }
}
