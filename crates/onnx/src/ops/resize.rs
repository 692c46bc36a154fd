//! Resampling. A resize reads each axis through a table that depends only on shapes.

use situ::{DType, GridMode, GridOptions, GridPadding, Interpolation, Result, Tensor};

use super::{along, axes, dims, size, sizes, table_size};
use crate::host;
use crate::run::Call;

pub const ATTRIBUTES: &str = "antialias axes:ints cubic_coeff_a:float exclude_outside \
    extrapolation_value:float keep_aspect_ratio_policy=stretch|not_larger|not_smaller \
    mode=nearest|linear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil \
    coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|\
    align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize";

pub const GRID_ATTRIBUTES: &str = "align_corners mode=linear|bilinear|nearest|cubic|bicubic \
    padding_mode=zeros|border|reflection";

pub fn grid_sample(c: &Call<'_>) -> Result<Tensor> {
    let mode = match c.text_or("mode", "linear") {
        "nearest" => GridMode::Nearest,
        "cubic" | "bicubic" => GridMode::Bicubic,
        _ => GridMode::Bilinear,
    };
    let padding = match c.text_or("padding_mode", "zeros") {
        "border" => GridPadding::Border,
        "reflection" => GridPadding::Reflection,
        _ => GridPadding::Zeros,
    };
    let options =
        GridOptions::new().mode(mode).padding(padding).align_corners(c.flag("align_corners"));
    let (x, grid) = (c.x()?, c.input(1)?);
    let dtype = situ::promote_types(x.dtype(), grid.dtype());
    x.to(dtype)?.grid_sample(&grid.to(dtype)?, options)?.to(x.dtype())
}

/// How one axis changes.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    /// The scale is the first over the second. Sizes stay apart, so that whole places are exact.
    ratio: [f64; 2],
    /// The part of the source that is used, from 0 to 1.
    region: [f64; 2],
}

pub fn resize(c: &Call<'_>) -> Result<Tensor> {
    let (x, stretches) = (c.x()?, stretches(c)?);
    if let Some((size, mode)) = usual(c, x, &stretches) {
        return x.interpolate(size, mode);
    }
    let is_exact = x.dtype().is_float() || c.text_or("mode", "nearest") == "nearest";
    let mut y = if is_exact { x.clone() } else { x.to(DType::F32)? };
    for stretch in &stretches {
        y = stretch.apply(c, &y)?;
    }
    if !is_exact {
        let limits = situ::iinfo(x.dtype())?;
        y = y.round()?.clamp(limits.min as f64, limits.max as f64)?;
    }
    y.to(x.dtype())
}

/// The size and the mode with which Situ's own resizing of images does the same.
fn usual(c: &Call<'_>, x: &Tensor, stretches: &[Stretch]) -> Option<([usize; 2], Interpolation)> {
    let mode = match (c.text_or("mode", "nearest"), transform(c)) {
        (_, "tf_crop_and_resize") => return None,
        ("nearest", _) => Interpolation::Nearest,
        _ if c.flag("antialias") || !x.dtype().is_float() => return None,
        ("linear", "align_corners") => Interpolation::BilinearAlignCorners,
        ("linear", "half_pixel" | "pytorch_half_pixel") => Interpolation::Bilinear,
        _ => return None,
    };
    let mut shape: [usize; 4] = dims(x).ok().filter(|_| x.numel() > 0)?;
    for stretch @ &Stretch { axis, from, to, ratio, .. } in stretches {
        let picks_alike = |i: usize| {
            let pixel = stretch.nearest(c, stretch.place(transform(c), i as f64)) as usize;
            pixel.min(from - 1) == ((i as f32 * (from as f32 / to as f32)) as usize).min(from - 1)
        };
        let is_alike = match mode {
            Interpolation::Nearest => (0..table_size(&[to]).ok()?).all(picks_alike),
            _ => ratio[0] * from as f64 == ratio[1] * to as f64 && (to > 1 || from == 1),
        };
        (is_alike && to > 0 && (axis >= 2 || from == to)).then(|| shape[axis] = to)?;
    }
    Some(([shape[2], shape[3]], mode))
}

fn stretches(c: &Call<'_>) -> Result<Vec<Stretch>> {
    let x = c.x()?;
    let axes = axes(c.ints("axes"), x.rank())?;
    let lengths: Vec<usize> = axes.iter().map(|&axis| x.shape()[axis]).collect();
    let given = |index| c.optional(index).filter(|list| list.numel() > 0);
    let scales = given(if c.version < 11 { 1 } else { 2 }).map(host::floats).transpose()?;
    let (ratios, targets): (Vec<[f64; 2]>, Vec<i64>) =
        match (c.floats("scales").or(scales.as_deref()), given(3)) {
            (Some(scales), None) if scales.len() == axes.len() => {
                // The product is rounded to f32 first, so that 10 times 0.7 is 7.
                let target = |scale: f64, length: usize| (scale as f32 * length as f32) as i64;
                scales
                    .iter()
                    .zip(&lengths)
                    .map(|(&scale, &length)| ([scale, 1.0], target(scale, length)))
                    .unzip()
            }
            (None, Some(wanted)) if wanted.numel() == axes.len() => {
                let wanted = sizes(&host::integers(wanted)?)?;
                let own = wanted.iter().zip(&lengths).map(|(&to, &from)| [to as f64, from as f64]);
                let order = |a: &[f64; 2], b: &[f64; 2]| (a[0] / a[1]).total_cmp(&(b[0] / b[1]));
                let shared = match c.text_or("keep_aspect_ratio_policy", "stretch") {
                    "not_larger" => own.clone().min_by(order),
                    "not_smaller" => own.clone().max_by(order),
                    _ => None,
                };
                let chosen = |own: [f64; 2]| {
                    let ratio = shared.unwrap_or(own);
                    (ratio, (own[1] * ratio[0] / ratio[1]).round() as i64)
                };
                own.map(chosen).unzip()
            }
            _ => bail!(Shape, "it needs either a scale or a size for each of {} axes", axes.len()),
        };
    let corners = match given(1).filter(|_| transform(c) == "tf_crop_and_resize") {
        Some(corners) => host::floats(corners)?,
        None => [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat(),
    };
    ensure!(corners.len() == 2 * axes.len(), Shape, "its region does not fit {} axes", axes.len());
    let stretch = |i: usize| {
        let region = [corners[i], corners[axes.len() + i]];
        Ok(Stretch {
            axis: axes[i],
            from: lengths[i],
            to: size(targets[i])?,
            ratio: ratios[i],
            region,
        })
    };
    (0..axes.len()).map(stretch).collect()
}

fn transform<'a>(c: &'a Call<'_>) -> &'a str {
    c.text_or(
        "coordinate_transformation_mode",
        if c.version < 11 { "asymmetric" } else { "half_pixel" },
    )
}

impl Stretch {
    fn scale(&self) -> f64 {
        self.ratio[0] / self.ratio[1]
    }

    /// Where in the source pixel `i` lies.
    fn place(&self, transform: &str, i: f64) -> f64 {
        let (from, [start, end]) = (self.from as f64, self.region);
        let unscaled = |x: f64| x * self.ratio[1] / self.ratio[0];
        let to = self.to as f64;
        match transform {
            "asymmetric" => unscaled(i),
            "tf_half_pixel_for_nn" => unscaled(i + 0.5),
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "align_corners" => i * (from - 1.0) / (to - 1.0),
            "tf_crop_and_resize" if self.to == 1 => (start + end) / 2.0 * (from - 1.0),
            "tf_crop_and_resize" => (start + (end - start) * i / (to - 1.0)) * (from - 1.0),
            "half_pixel_symmetric" => (from - unscaled(to)) / 2.0 + unscaled(i + 0.5) - 0.5,
            _ => unscaled(i + 0.5) - 0.5,
        }
    }

    fn apply(&self, c: &Call<'_>, x: &Tensor) -> Result<Tensor> {
        let (transform, last) = (transform(c), self.from as f64 - 1.0);
        if self.to == 0 {
            return x.narrow(self.axis, 0, 0);
        }
        ensure!(self.from > 0, Shape, "an empty axis cannot be resized");
        let places: Vec<f64> =
            (0..table_size(&[self.to])?).map(|i| self.place(transform, i as f64)).collect();
        if self.to == self.from && places.iter().enumerate().all(|(i, &place)| place == i as f64) {
            return Ok(x.clone());
        }
        let y = match c.text_or("mode", "nearest") {
            "nearest" => {
                self.pick(x, places.iter().map(|&place| self.nearest(c, place)).collect())?
            }
            mode => self.blend(c, x, &places, mode == "cubic")?,
        };
        if transform != "tf_crop_and_resize" {
            return Ok(y);
        }
        let outside = places.iter().map(|place| !(0.0..=last).contains(place)).collect();
        let outside = along(&Tensor::from_vec(outside, self.to)?, self.axis, x.rank())?;
        outside.where_cond(c.float_or("extrapolation_value", 0.0), &y)?.to(y.dtype())
    }

    /// The pixels at these whole places, or at the nearest edge.
    fn pick(&self, x: &Tensor, places: Vec<f64>) -> Result<Tensor> {
        let pixels =
            places.iter().map(|&place| (place as i64).clamp(0, self.from as i64 - 1)).collect();
        x.index_select(self.axis, &Tensor::from_vec(pixels, places.len())?)
    }

    fn nearest(&self, c: &Call<'_>, place: f64) -> f64 {
        let old = if self.scale() < 1.0 { "ceil" } else { "floor" };
        match c.text_or("nearest_mode", if c.version < 11 { old } else { "round_prefer_floor" }) {
            "floor" => place.floor(),
            "ceil" => place.ceil(),
            "round_prefer_ceil" => (place + 0.5).floor(),
            _ => (place - 0.5).ceil(),
        }
    }

    fn blend(&self, c: &Call<'_>, x: &Tensor, places: &[f64], is_cubic: bool) -> Result<Tensor> {
        let a = c.float_or("cubic_coeff_a", -0.75);
        let curve = |d: f64| match d {
            _ if !is_cubic => (1.0 - d).max(0.0),
            ..=1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            ..2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            _ => 0.0,
        };
        // To shrink without aliasing, the curve is widened until every pixel counts.
        let squeeze = if c.flag("antialias") { self.scale().min(1.0) } else { 1.0 };
        let radius = size((if is_cubic { 2.0 } else { 1.0 } / squeeze).ceil() as i64)?;
        let (shape, excludes) = ([self.to, 2 * radius], c.flag("exclude_outside"));
        let (mut pixels, mut weights) = (Vec::with_capacity(table_size(&shape)?), Vec::new());
        for &place in places {
            let taps = (1..=2 * radius).map(|tap| place.floor() + tap as f64 - radius as f64);
            let weight = |pixel: f64| match excludes && !(0.0..self.from as f64).contains(&pixel) {
                true => 0.0,
                false => curve((pixel - place).abs() * squeeze),
            };
            let total: f64 = taps.clone().map(weight).sum();
            weights.extend(taps.clone().map(|pixel| weight(pixel) / total));
            pixels.extend(taps);
        }
        let weights =
            along(&Tensor::from_vec(weights, shape)?.to(x.dtype())?, self.axis, x.rank() + 1)?;
        (self.pick(x, pixels)?.unflatten(self.axis, shape)? * weights)?.sum(self.axis + 1)
    }
}
