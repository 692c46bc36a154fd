//! Convolutions.

use situ::{ConvOptions, Result, Tensor};

use super::arrange::pad_axis;
use super::window::{self, Window, each};
use super::{along, dims, image_dims, joined, plus, positions, product, size, sizes};
use crate::graph::Node;
use crate::run::Call;

pub fn limit(node: &Node) -> Option<&'static str> {
    (node.ints("kernel_shape")?.len() > 3).then_some("more than three spatial axes")
}

fn options(c: &Call<'_>, windows: &[Window]) -> ConvOptions {
    let options = ConvOptions::new().groups(c.int_or("group", 1));
    options.stride(each(windows, |w| w.stride)).dilation(each(windows, |w| w.dilation))
}

pub fn conv(c: &Call<'_>) -> Result<Tensor> {
    let (mut x, weight, bias) = (c.x()?.clone(), c.input(1)?, c.optional(2));
    let windows = window::sliding(c, image_dims(&x)?.2, image_dims(weight)?.2)?;
    let mut options = options(c, &windows);
    if windows.iter().all(|w| w.before == w.after) {
        options = options.padding(each(&windows, |w| w.before));
    } else {
        x = window::padded(&x, &windows, |w| [w.before, w.after], 0.into())?;
    }
    match windows.len() {
        1 => x.conv1d(weight, bias, options),
        2 => x.conv2d(weight, bias, options),
        _ => x.conv3d(weight, bias, options),
    }
}

pub fn transposed(c: &Call<'_>) -> Result<Tensor> {
    let (x, weight, bias) = (c.x()?, c.input(1)?, c.optional(2));
    let mut windows = window::stated(c, image_dims(x)?.2, image_dims(weight)?.2)?;
    let (rank, mode) = (windows.len(), c.text_or("auto_pad", "NOTSET"));
    let extra = window::setting(c, "output_padding", rank, 0)?;
    let shape = sizes(c.ints("output_shape").unwrap_or_default())?;
    // Some exporters give the batch and the channels too.
    let shape = shape.len().checked_sub(rank).map(|first| &shape[first..]);
    // What is added to each end of the whole result, which is mostly less than nothing.
    let mut borders = Vec::new();
    for (axis, w) in windows.iter_mut().enumerate() {
        w.count = w.length;
        let same = mode.starts_with("SAME").then_some(w.length * w.stride);
        let wanted = shape.map(|shape| shape[axis] as i64).or(same);
        if let Some(wanted) = wanted {
            w.share(w.reach() + extra[axis] - wanted, mode == "SAME_UPPER");
        }
        borders.push([
            -w.before,
            wanted.map_or(extra[axis] - w.after, |wanted| wanted + w.before - w.reach()),
        ]);
    }
    let convolve = |bias, options: ConvOptions| match rank {
        1 => x.conv_transpose1d(weight, bias, options),
        2 => x.conv_transpose2d(weight, bias, options),
        _ => x.conv_transpose3d(weight, bias, options),
    };
    let options = options(c, &windows);
    let ends: Vec<i64> = borders.iter().map(|[before, after]| after - before).collect();
    if ends.iter().zip(&windows).all(|(end, w)| (0..w.stride).contains(end)) {
        return convolve(bias, options.padding(each(&windows, |w| w.before)).output_padding(ends));
    }
    let y = (2..)
        .zip(borders)
        .try_fold(convolve(None, options)?, |y, (axis, widths)| pad_axis(&y, axis, widths, 0))?;
    plus(y, bias.map(|bias| along(bias, 1, x.rank())).transpose()?.as_ref())
}

pub fn causal(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, weight, dilation) = (c.x()?, c.input(1)?, size(c.int_or("dilation", 1))?);
    let ([_, channels, length], [_, _, taps]) = (dims(x)?, dims(weight)?);
    let history = size(product(&[taps.saturating_sub(1), dilation]) as i64)?;
    let whole = match c.optional(3) {
        Some(past) => Tensor::cat([past, x], 2)?,
        None => x.pad([history, 0], 0)?,
    };
    ensure!(whole.size(2)? == history + length, Shape, "its state must have {history} steps");
    let options = ConvOptions::new().groups(channels).dilation(dilation);
    let y = if length == 0 { x.clone() } else { whole.conv1d(weight, c.optional(2), options)? };
    let y = if c.text_or("activation", "none") == "none" { y } else { y.silu()? };
    Ok(vec![y, whole.narrow(2, length, history)?])
}

pub fn col2im(c: &Call<'_>) -> Result<Tensor> {
    let (x, image, kernel) = (c.x()?, sizes(&c.integers(1)?)?, sizes(&c.integers(2)?)?);
    let ([batch, rows, _], pixels) = (dims(x)?, product(&image));
    let windows = window::sliding(c, &image, &kernel)?;
    // The taps that fall on the padding go to one more pixel, which is then dropped.
    let places = window::taps(&positions(pixels, x)?.reshape(&image)?, &windows, pixels.into())?;
    let (channels, count) = (rows / product(&kernel), places.numel());
    let places = places.movedim(-1, 0)?.reshape(count)?;
    let sums = Tensor::zeros([batch, channels, pixels + 1], x)?;
    let sums = sums.index_add(2, &places, &x.reshape([batch, channels, count])?)?;
    sums.narrow(2, 0, pixels)?.reshape(joined([&[batch, channels], &image]))
}
