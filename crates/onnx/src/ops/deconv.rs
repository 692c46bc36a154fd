//! Transposed convolutions.

use situ::{ConvOptions, DeviceKind, Result, Tensor};

use super::arrange::pad_axis;
use super::conv::{convolved, options};
use super::window::{self, each};
use super::{along, image_dims, joined, plus, sizes};
use crate::run::{Call, Value};

/// An input that only loading adds, in place of the weight: `[phases, out, in, taps..]`.
const PHASES: usize = 3;

/// Each phase of a transposed convolution's stride is a plain convolution with some of the taps.
/// Situ's own op would sort them out on every run.
pub fn arrange_phases(c: &Call<'_>) -> Result<Vec<(usize, Value)>> {
    let mut weight = c.input(1)?.clone();
    let kernel = image_dims(&weight)?.2.to_vec();
    let (windows, rank) = (window::stated(c, &kernel, &kernel)?, kernel.len());
    let is_even = windows.iter().all(|w| w.dilation == 1 && w.kernel % w.stride == 0);
    if c.device.kind() != DeviceKind::Cpu || !is_even || rank > 2 || c.int_or("group", 1) != 1 {
        return Ok(Vec::new());
    }
    for (axis, w) in windows.iter().enumerate().rev() {
        weight = weight.unflatten(2 + axis, [w.kernel / w.stride, w.stride])?.flip(2 + axis)?;
    }
    let [taps, phases] = [2, 3].map(|first| Vec::from_iter((first..2 + 2 * rank).step_by(2)));
    let stored = weight.permute(joined([&phases, &[1], &taps, &[0]]))?.contiguous()?;
    Ok(vec![(1, Value::Absent), (PHASES, stored.flatten(0, rank - 1)?.movedim(-1, 2)?.into())])
}

/// The whole transposed convolution, with no padding taken off.
fn in_phases(
    x: &Tensor,
    filters: &Tensor,
    bias: Option<&Tensor>,
    strides: &[usize],
) -> Result<Tensor> {
    let (rank, phases) = (strides.len(), filters.size(0)?);
    let options =
        ConvOptions::new().padding(Vec::from_iter(filters.shape()[3..].iter().map(|n| n - 1)));
    let bias = bias.map(|bias| bias.repeat([phases])).transpose()?;
    let y = convolved(x, &filters.flatten(0, 1)?, bias.as_ref(), options)?.movedim(1, -1)?;
    let y = y.unflatten(-1, joined([strides, &[filters.size(1)?]]))?;
    let y = if rank == 2 { y.transpose(2, 3)?.flatten(3, 4)? } else { y };
    y.flatten(1, 2)?.movedim(-1, 1)
}

pub fn transposed(c: &Call<'_>) -> Result<Tensor> {
    let (x, bias) = (c.x()?, c.optional(2));
    let kernel = match c.optional(PHASES) {
        Some(filters) => {
            let strides = window::setting(c, "strides", filters.rank() - 3, 1)?;
            filters.shape()[3..].iter().zip(strides).map(|(taps, by)| taps * by as usize).collect()
        }
        None => image_dims(c.input(1)?)?.2.to_vec(),
    };
    let mut windows = window::stated(c, image_dims(x)?.2, &kernel)?;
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
    let bordered = |y: Tensor| {
        (2..).zip(&borders).try_fold(y, |y, (axis, &[before, after])| match before.max(after) {
            ..=0 if y.shape()[axis] as i64 + before + after >= 0 => {
                y.slice(axis, -before..y.shape()[axis] as i64 + after)
            }
            _ => pad_axis(&y, axis, [before, after], 0),
        })
    };
    let biased = |y| plus(y, bias.map(|bias| along(bias, 1, x.rank())).transpose()?.as_ref());
    if let Some(filters) = c.optional(PHASES) {
        let whole = |bias| bordered(in_phases(x, filters, bias, &each(&windows, |w| w.stride))?);
        let only_crops = borders.as_flattened().iter().all(|&width| width <= 0);
        return if only_crops { whole(bias) } else { biased(whole(None)?) };
    }
    let convolve = |bias, options: ConvOptions| match rank {
        1 => x.conv_transpose1d(c.input(1)?, bias, options),
        2 => x.conv_transpose2d(c.input(1)?, bias, options),
        _ => x.conv_transpose3d(c.input(1)?, bias, options),
    };
    let options = options(c, &windows);
    let ends: Vec<i64> = borders.iter().map(|[before, after]| after - before).collect();
    if ends.iter().zip(&windows).all(|(end, w)| (0..w.stride).contains(end)) {
        return convolve(bias, options.padding(each(&windows, |w| w.before)).output_padding(ends));
    }
    biased(bordered(convolve(None, options)?)?)
}
