//! Convolutions.

use situ::{ConvOptions, DeviceKind, Result, Tensor};

use super::window::{self, Window, each};
use super::{dims, image_dims, joined, positions, product, size, sizes};
use crate::graph::Node;
use crate::run::{Call, Value};

pub fn limit(node: &Node) -> Option<&'static str> {
    (node.ints("kernel_shape")?.len() > 3).then_some("more than three spatial axes")
}

pub fn options(c: &Call<'_>, windows: &[Window]) -> ConvOptions {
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
    convolved(&x, weight, bias, options)
}

pub fn convolved(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: ConvOptions,
) -> Result<Tensor> {
    match x.rank() {
        3 => x.conv1d(weight, bias, options),
        4 => x.conv2d(weight, bias, options),
        _ => x.conv3d(weight, bias, options),
    }
}

/// On the CPU a net runs fastest with its channels last, which its filters pass on to their results.
pub fn arrange(c: &Call<'_>) -> Result<Vec<(usize, Value)>> {
    let weight = c.input(1)?;
    let (filters, inputs, kernel) = image_dims(weight)?;
    let is_deep = filters / size(c.int_or("group", 1))?.max(1) >= 8;
    if c.device.kind() != DeviceKind::Cpu || kernel.len() > 2 || !(is_deep || inputs == 1) {
        return Ok(Vec::new());
    }
    // Depthwise filters are read across all channels at once.
    let axis = usize::from(is_deep);
    Ok(vec![(1, weight.movedim(axis, -1)?.contiguous()?.movedim(-1, axis)?.into())])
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
