//! Reading images and volumes at places that a tensor gives.

use situ_core::{DType, Result, ensure};

use super::builder;
use super::filters::CUBIC;
use crate::{IntoShape, Tensor, shape, site};

/// How [`Tensor::grid_sample`] finds a value between pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridMode {
    /// A blend of the two nearest along each axis.
    #[default]
    Bilinear,
    /// The nearest. Halfway between two, it is the even one.
    Nearest,
    /// A curve through the four nearest along each axis.
    Bicubic,
}

/// What [`Tensor::grid_sample`] finds outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest edge.
    Border,
    /// The mirror image.
    Reflection,
}

/// The rarer arguments of [`Tensor::grid_sample`]. `()` is the defaults.
///
/// ```
/// # use situ::{GridMode, GridOptions, GridPadding, prelude::*};
/// let (image, far_right) = (Tensor::new([[[[1.0, 5.0]]]])?, Tensor::new([[[[9.0, 0.0]]]])?);
/// let options = GridOptions::new().mode(GridMode::Nearest).padding(GridPadding::Border);
/// assert_eq!(image.grid_sample(&far_right, options)?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct GridOptions {
    mode: GridMode,
    padding: GridPadding,
    align_corners: bool,
}

builder!(GridOptions or () {
    /// How a value between pixels is found. The default is bilinear.
    mode(GridMode) = |mode| mode;
    /// What lies outside the image. The default is zeros.
    padding(GridPadding) = |padding| padding;
    /// Whether -1 and 1 are the centres of the end pixels, and not their outer edges. The default
    /// is false.
    align_corners(bool) = |align| align;
});

const OP: &str = "grid_sample";

/// The weight of each tap, as a polynomial in the distance from the pixel before, highest power
/// first.
const LINE: [[f64; 2]; 2] = [[-1.0, 1.0], [1.0, 0.0]];
const CURVE: [[f64; 4]; 4] = [
    [CUBIC, -2.0 * CUBIC, CUBIC, 0.0],
    [CUBIC + 2.0, -CUBIC - 3.0, 0.0, 1.0],
    [-CUBIC - 2.0, 2.0 * CUBIC + 3.0, -CUBIC, 0.0],
    [-CUBIC, CUBIC, 0.0, 0.0],
];

impl GridOptions {
    /// For coordinates `[1, batch, points]` on an axis of `size`: the pixel of each tap, as a float
    /// that may lie outside, and its weight. The taps are on the first axis.
    fn taps(self, coordinates: &Tensor, size: usize) -> Result<(Tensor, Option<Tensor>)> {
        let span = (size - usize::from(self.align_corners)) as f64;
        let places = ((coordinates.widened() + 1.0)? * (span / 2.0))?;
        let places = (places - if self.align_corners { 0.0 } else { 0.5 })?;
        Ok(match self.mode {
            GridMode::Nearest => (self.within(places.detach(), size)?.round()?, None),
            GridMode::Bilinear => around(&self.within(places, size)?, LINE)?,
            GridMode::Bicubic => {
                let (pixels, weights) = around(&places, CURVE)?;
                (self.within(pixels, size)?, weights)
            }
        })
    }

    fn within(self, places: Tensor, size: usize) -> Result<Tensor> {
        let last = (size - 1) as f64;
        let places = match self.padding {
            GridPadding::Zeros => return Ok(places),
            GridPadding::Reflection if size > 1 => {
                let mirror = if self.align_corners { 0.0 } else { -0.5 };
                let (period, gone) = (2.0 * (last - 2.0 * mirror), (places - mirror)?.abs()?);
                let rest = (&gone - (gone.detach() / period)?.floor()? * period)?;
                (rest.minimum(period - &rest)? + mirror)?
            }
            _ => places,
        };
        places.clamp(0.0, last)
    }
}

fn around<const N: usize>(
    places: &Tensor,
    weights: [[f64; N]; N],
) -> Result<(Tensor, Option<Tensor>)> {
    let offsets = (0..N).map(|tap| tap as f64 - (N / 2 - 1) as f64);
    let powers = (0..N).flat_map(|power| weights.map(|tap| tap[power]));
    let table = places.float_table(powers.chain(offsets));
    let row = |row: usize| table.part(0, row * N, N).along(0, 3);
    // Each kernel rounds for itself, so that only the places are stored.
    let places = places.expand([N as i64, -1, -1])?;
    let before = || places.detach().floor();
    let past = (&places - before())?;
    let weights = (1..N).try_fold(row(0), |sum, power| (&past * sum)? + row(power))?;
    Ok(((before()? + row(N))?, Some(weights)))
}

/// Joins each of the taps so far with each of one more axis.
fn crossed(
    so_far: Option<Tensor>,
    more: Tensor,
    join: fn(Tensor, Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    match so_far {
        Some(so_far) => join(so_far.unsqueeze(1)?, more)?.flatten(0, 1),
        None => Ok(more),
    }
}

/// Warping images of floats.
impl Tensor {
    /// Reads `[batch, channels, height, width]` at the points of `grid[batch, rows, columns, 2]`,
    /// and gives `[batch, channels, rows, columns]`. A volume has one more axis in each, and three
    /// coordinates.
    ///
    /// A point's first coordinate is along the width. Each runs from -1 to 1 across the image.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (image, centre) = (Tensor::new([[[[1.0, 5.0]]]])?, Tensor::zeros([1, 1, 1, 2], ())?);
    /// assert_eq!(image.grid_sample(&centre, ())?.item::<f32>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn grid_sample(&self, grid: &Tensor, options: impl Into<GridOptions>) -> Result<Tensor> {
        let [x, grid] = site::gather(OP, [self, grid])?;
        let (own, given, rank) = (x.shape(), grid.shape(), x.rank());
        if rank != 5 {
            x.require_images(OP)?;
        }
        ensure!(
            grid.rank() == rank && given[0] == own[0] && given[rank - 1] == rank - 2,
            Shape,
            "{OP}: the grid is {given:?}, but for {own:?} it must be [{}, {}rows, columns, {}]",
            own[0],
            if rank == 5 { "planes, " } else { "" },
            rank - 2
        );
        x.non_empty(OP, &Vec::from_iter(2..rank))?.require_float(OP)?;
        x.require_same_dtype(OP, &grid)?;
        let shape = [&own[..2], &given[1..rank - 1]].concat();
        // No step holds more than 64 taps of each result.
        shape::check(OP, &[&shape[..], &[64]].concat())?;
        if shape.contains(&0) {
            return x.constant(0, x.dtype(), &shape).flat_in(&[&x, &grid]);
        }
        let points = grid.reshape([1, own[0], shape[2..].iter().product(), rank - 2])?;
        let (index, weights) = x.taps_at(&points, options.into())?;
        let is_flat = weights.is_none();
        let y = x
            .blended_taps(&index, weights)?
            .converted(x.dtype())
            .reshaped(&shape)
            .formatted_like(&x)?;
        let y = if x.is_contiguous() { y.with(y.value.contiguous()) } else { y };
        if is_flat { y.flat_in(&[&grid]) } else { Ok(y) }
    }

    /// The grid with which [`grid_sample`](Tensor::grid_sample) applies these matrices to images of
    /// `shape`. They are `[batch, 2, 3]`, or `[batch, 3, 4]` for volumes, and take each point of
    /// the result to its source.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let image = Tensor::new([[[[1.0, 5.0]]]])?;
    /// let mirror = Tensor::new([[[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]])?;
    /// let grid = mirror.affine_grid(image.shape(), false)?;
    /// assert_eq!(image.grid_sample(&grid, ())?.to_vec::<f32>()?, [5.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn affine_grid(&self, shape: impl IntoShape, align_corners: bool) -> Result<Tensor> {
        const OP: &str = "affine_grid";
        let [theta] = site::gather(OP, [self])?;
        let shape = shape::exact(OP, &shape.integers())?;
        let rank = shape.len();
        ensure!(
            rank == 4 || rank == 5,
            Shape,
            "{OP}: {shape:?} is not a batch of images or of volumes"
        );
        theta.require_float(OP)?;
        theta.require_shape(OP, "batch of matrices", &[shape[0], rank - 2, rank - 1])?;
        let planes = [&[shape[0], rank - 2], &shape[2..]].concat();
        shape::check(OP, &planes)?;
        let column = |column: usize| {
            let sizes = [&planes[..2], &vec![1; rank - 2]].concat();
            theta.part(2, column, 1).reshaped(&sizes).broadcast_to(OP, &planes).map(|x| x.widened())
        };
        let mut grid = column(rank - 2)?;
        for (axis, &size) in shape.iter().enumerate().skip(2) {
            let step = 2.0 / size.saturating_sub(align_corners.into()).max(1) as f64;
            let pixels = theta.positions(size).along(axis, rank).converted(grid.dtype());
            let centred = ((pixels - (size as f64 - 1.0) / 2.0)? * step)?;
            grid = (grid + column(rank - 1 - axis)? * centred)?;
        }
        // Each coordinate stays a plane of its own in memory, which is how it is read.
        let order: Vec<usize> = [0].into_iter().chain(2..rank).chain([1]).collect();
        Ok(grid.converted(theta.dtype()).permuted(&order))
    }

    /// `[taps, batch, points]`: the pixels that each point blends, and their weights. Pixels are
    /// counted through the batch, with one more after each image that stands for all outside it.
    fn taps_at(&self, points: &Tensor, options: GridOptions) -> Result<(Tensor, Option<Tensor>)> {
        let (batch, pixels) = (self.shape()[0], self.shape()[2..].iter().product::<usize>());
        let is_short = batch * (pixels + 1) <= i32::MAX as usize / 4;
        let dtype = if is_short { DType::I32 } else { DType::I64 };
        let (mut index, mut weights, mut stride) = (None, None, 1);
        for (coordinate, &size) in self.shape()[2..].iter().rev().enumerate() {
            let (at, shares) = options.taps(&points.part(3, coordinate, 1).without(&[3]), size)?;
            let is_inside = at.ge(0.0)?.logical_and(at.lt(size))?;
            let steps = is_inside.where_cond(at.converted(dtype) * stride, pixels)?;
            index = Some(crossed(index, steps, |a, b| a + b)?);
            weights = shares.map(|shares| crossed(weights, shares, |a, b| a * b)).transpose()?;
            stride *= size;
        }
        let starts = (self.positions(batch).converted(dtype).along(1, 3) * (pixels + 1))?;
        let index = index.map_or(Ok(starts.clone()), |index| index.minimum(pixels)? + starts)?;
        Ok((index, weights))
    }

    /// `[batch, channels, points]`, from what `taps_at` gives.
    fn blended_taps(&self, index: &Tensor, weights: Option<Tensor>) -> Result<Tensor> {
        let (batch, channels, points) = (self.shape()[0], self.shape()[1], index.shape()[2]);
        let (x, index) = (self.widened().flatten(2, -1)?, index.flatten(1, 2)?);
        let weights = weights.map(|weights| weights.flatten(1, 2)).transpose()?;
        // With enough channels, a pixel's are a row, and rows are summed where they lie.
        if channels >= 4 {
            let rows = x.permuted(&[0, 2, 1]).contiguous()?.pad([0, 0, 0, 1], 0)?.flatten(0, 1)?;
            let weights = weights.map(|weights| weights.t()).transpose()?;
            let y = rows.summed_rows(OP, &index.t()?, weights.as_ref())?;
            return Ok(y.reshaped(&[batch, points, channels]).permuted(&[0, 2, 1]));
        }
        let planes = x.permuted(&[1, 0, 2]).contiguous()?.pad([0, 1], 0)?.flatten(1, 2)?;
        let found = planes.select(OP, 1, &index.flatten(0, 1)?)?;
        let found = found.reshaped(&[channels, index.shape()[0], batch * points]);
        let y = weights.into_iter().try_fold(found, |found, weights| found * weights)?.sum(1)?;
        Ok(y.reshaped(&[channels, batch, points]).permuted(&[1, 0, 2]))
    }
}
