//! The ops of object detectors.

use situ::{Result, Tensor};

use super::window::{self, Window};
use super::{along, dims, plus, positions, product, size, table_size};
use crate::graph::Node;
use crate::host;
use crate::run::Call;

pub const ROI_ATTRIBUTES: &str = "coordinate_transformation_mode=half_pixel|output_half_pixel \
    mode=avg|max output_height output_width sampling_ratio spatial_scale:float";

/// Each choice depends on the one before, so this runs on the host.
pub fn suppress(c: &Call<'_>) -> Result<Tensor> {
    let ([batch, classes, count], boxes) = (dims(c.input(1)?)?, c.x()?);
    ensure!(
        boxes.shape() == [batch, count, 4],
        Shape,
        "boxes {:?} do not fit its scores",
        boxes.shape()
    );
    let (boxes, scores) = (boxes.to_vec::<f32>()?, c.input(1)?.to_vec::<f32>()?);
    let (most, overlap) = (c.integer_or(2, 0)?, c.number_or(3, 0.0)? as f32);
    let least = c.number_or(4, f64::NEG_INFINITY)? as f32;
    let spans = |b: &[f32]| {
        [0, 1].map(|i| match c.flag("center_point_box") {
            true => [b[i] - b[i + 2] / 2.0, b[i] + b[i + 2] / 2.0],
            false => [b[i].min(b[i + 2]), b[i].max(b[i + 2])],
        })
    };
    let boxes: Vec<[[f32; 2]; 2]> = boxes.chunks_exact(4).map(spans).collect();

    let mut chosen = Vec::new();
    for (row, scores) in scores.chunks_exact(count.max(1)).enumerate() {
        let (sample, class) = (row / classes, row % classes);
        let boxes = &boxes[sample * count..];
        let mut order: Vec<usize> = (0..count).filter(|&i| scores[i] > least).collect();
        order.sort_by(|&i, &j| scores[j].total_cmp(&scores[i]));
        let mut kept: Vec<usize> = Vec::new();
        for i in order {
            if (kept.len() as i64) < most
                && !kept.iter().any(|&j| shared(boxes[i], boxes[j]) > overlap)
            {
                kept.push(i);
            }
        }
        chosen.extend(kept.into_iter().flat_map(|i| [sample, class, i].map(|index| index as i64)));
    }
    let rows = chosen.len() / 3;
    Tensor::from_vec(chosen, [rows, 3])
}

/// The area that two boxes share, over the area that they cover.
fn shared(a: [[f32; 2]; 2], b: [[f32; 2]; 2]) -> f32 {
    let area = |spans: [[f32; 2]; 2]| {
        spans.iter().map(|[low, high]| (high - low).max(0.0)).product::<f32>()
    };
    let both = area([0, 1].map(|i| [a[i][0].max(b[i][0]), a[i][1].min(b[i][1])]));
    both / (area(a) + area(b) - both)
}

/// How many samples a bin takes depends on its box, so the boxes are read on the host.
pub fn roi_align(c: &Call<'_>) -> Result<Tensor> {
    let (x, [_, channels, height, width]) = (c.x()?, dims(c.x()?)?);
    let (boxes, samples) = (host::floats(c.input(1)?)?, c.integers(2)?);
    ensure!(boxes.len() == 4 * samples.len(), Shape, "each box needs four numbers and a sample");
    let [rows, columns] = [size(c.int_or("output_height", 1))?, size(c.int_or("output_width", 1))?];
    let mut pooled = vec![Tensor::zeros([0, channels, rows, columns], x)?];
    for (corners, &sample) in boxes.chunks_exact(4).zip(&samples) {
        let (down, down_weights) = roi_taps(c, [corners[1], corners[3]], rows, height)?;
        let (across, across_weights) = roi_taps(c, [corners[0], corners[2]], columns, width)?;
        let weights = (along(&down_weights, 0, 4)? * &across_weights)?;
        let taps =
            x.narrow(0, size(sample)?, 1)?.index_select(2, &down)?.index_select(3, &across)?;
        let taps = (taps.reshape([&[1, channels], weights.shape()].concat())? * &weights)?;
        pooled.push(match c.text_or("mode", "avg") {
            "max" => taps.max([3, 5])?,
            _ => (taps.mean([3, 5])? * 4.0)?,
        });
    }
    Tensor::cat(pooled, 0)
}

/// Along one axis of a box: the two pixels around each sample of each bin, and their weights as
/// `[bins, taps]`.
fn roi_taps(c: &Call<'_>, ends: [f64; 2], bins: usize, length: usize) -> Result<(Tensor, Tensor)> {
    let default = if c.version < 16 { "output_half_pixel" } else { "half_pixel" };
    let is_centred = c.text_or("coordinate_transformation_mode", default) == "half_pixel";
    let [start, end] =
        ends.map(|at| at * c.float_or("spatial_scale", 1.0) - if is_centred { 0.5 } else { 0.0 });
    let bin = if is_centred { end - start } else { (end - start).max(1.0) } / bins as f64;
    let wanted = c.int("sampling_ratio").filter(|&ratio| ratio > 0).unwrap_or(bin.ceil() as i64);
    let (samples, last) = (size(wanted.max(1))?, length.saturating_sub(1) as f64);
    let (mut pixels, mut weights) = (Vec::new(), Vec::new());
    for sample in 0..table_size(&[bins, samples])? {
        let place = start + (sample as f64 + 0.5) * bin / samples as f64;
        let counts = wanted > 0 && (-1.0..=length as f64).contains(&place);
        let place = if counts { place.clamp(0.0, last) } else { 0.0 };
        pixels.extend([place.floor() as i64, (place.floor() + 1.0).min(last) as i64]);
        weights.extend(
            [1.0 - place.fract(), place.fract()].map(|weight| if counts { weight } else { 0.0 }),
        );
    }
    let weights = Tensor::from_vec(weights, [bins, 2 * samples])?.to(c.x()?.dtype())?;
    Ok((Tensor::from_vec(pixels, weights.numel())?, weights))
}

pub fn deform_limit(node: &Node) -> Option<&'static str> {
    (node.ints("kernel_shape")?.len() != 2).then_some("other than two spatial axes")
}

pub fn deform_conv(c: &Call<'_>) -> Result<Tensor> {
    let (x, weight) = (c.x()?, c.input(1)?);
    let ([batch, channels, height, width], [outputs, _, down, across]) = (dims(x)?, dims(weight)?);
    let windows = window::sliding(c, &[height, width], &[down, across])?;
    let [rows, columns] = [0, 1].map(|axis| windows[axis].count as usize);
    let (parts, groups) =
        (size(c.int_or("offset_group", 1))?.max(1), size(c.int_or("group", 1))?.max(1));
    let (images, points) = (product(&[batch, parts]), product(&[rows, columns]));
    let offsets = c.input(2)?.reshape([images, down, across, 2, rows, columns])?;

    // `grid_sample` has -1 and 1 at the outer edges.
    let coordinate = |axis: usize| {
        let Window { kernel, dilation, count, stride, before, length, .. } = windows[axis];
        let taps = along(&(positions(kernel as usize, x)? * dilation)?, 1 + axis, 5)?;
        let starts = along(&(positions(count as usize, x)? * stride)?, 3 + axis, 5)?;
        let places = (offsets.narrow(3, axis, 1)?.squeeze(3)? + ((taps + starts)? - before))?;
        ((places + 0.5)? * (2.0 / length as f64))? - 1.0
    };
    let taps = product(&[down, across]);
    let grid =
        Tensor::stack([coordinate(1)?, coordinate(0)?], -1)?.reshape([images, taps, points, 2])?;
    let mut patches =
        x.reshape([images, channels / parts, height, width])?.grid_sample(&grid, ())?;
    if let Some(mask) = c.optional(4) {
        patches = (patches * mask.reshape([images, 1, taps, points]))?;
    }
    let inner = product(&[channels / groups, taps]);
    let filters = weight.reshape([groups, outputs / groups, inner])?;
    let y = filters.matmul(&patches.reshape([batch, groups, inner, points])?)?;
    let bias = c.optional(3).map(|bias| along(bias, 1, 4)).transpose()?;
    plus(y.reshape([batch, outputs, rows, columns])?, bias.as_ref())
}
