//! Ops that put the same elements in other places.

use situ::{Result, Scalar, Slice, Tensor};

use super::{axes, axis, dims, positions, product, size, sizes};
use crate::host;
use crate::run::Call;

pub fn reshape(c: &Call<'_>) -> Result<Tensor> {
    let (x, mut shape) = (c.x()?, c.integers(1)?);
    for (axis, size) in shape.iter_mut().enumerate() {
        if *size == 0 && !c.flag("allowzero") {
            *size = x.size(axis)? as i64;
        }
    }
    x.reshape(shape)
}

/// `x` as a matrix whose columns are the axes from `first` on.
pub fn matrix(x: &Tensor, first: i64) -> Result<Tensor> {
    let first = if first == x.rank() as i64 { x.rank() } else { axis(first, x.rank())? };
    let (rows, columns) = x.shape().split_at(first);
    x.reshape([product(rows), product(columns)])
}

pub fn squeeze(c: &Call<'_>) -> Result<Tensor> {
    let x = c.x()?;
    let Some(given) = c.list("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        return x.squeeze(..);
    };
    let axes = axes(Some(&given), x.rank())?;
    let are_ones = axes.iter().all(|&axis| x.shape()[axis] == 1);
    ensure!(are_ones, Shape, "the axes {given:?} of {:?} are not all of size 1", x.shape());
    x.squeeze(axes)
}

pub fn unsqueeze(c: &Call<'_>) -> Result<Tensor> {
    let (x, given) = (c.x()?, c.list("axes", 1)?.unwrap_or_default());
    ensure!(given.len() <= host::LIMIT, Axis, "{} axes are too many", given.len());
    let mut axes = axes(Some(&given), x.rank() + given.len())?;
    axes.sort_unstable();
    axes.into_iter().try_fold(x.clone(), |x, axis| x.unsqueeze(axis))
}

pub fn transpose(c: &Call<'_>) -> Result<Tensor> {
    let x = c.x()?;
    c.ints("perm")
        .map_or_else(|| x.permute(Vec::from_iter((0..x.rank()).rev())), |order| x.permute(order))
}

pub fn expand(c: &Call<'_>) -> Result<Tensor> {
    c.x()?.expand(situ::broadcast_shapes(&[c.x()?.shape(), &sizes(&c.integers(1)?)?])?)
}

pub fn split(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, axis, parts) = (c.x()?, c.int_or("axis", 0), c.outputs.len());
    if let Some(sizes) = c.list("split", 1)? {
        return x.split_with_sizes(sizes, axis);
    }
    let (length, stated) = (x.size(axis)?, c.int_or("num_outputs", parts as i64));
    ensure!(parts > 0 && stated == parts as i64, Format, "it has {parts} outputs, not {stated}");
    ensure!(c.version >= 18 || length % parts == 0, Shape, "{length} is not {parts} equal parts");
    let each = length.div_ceil(parts);
    (0..parts).map(|part| x.slice(axis, part * each..(part + 1) * each)).collect()
}

pub fn slice(c: &Call<'_>) -> Result<Tensor> {
    let (Some(starts), Some(ends)) = (c.list("starts", 1)?, c.list("ends", 2)?) else {
        bail!(Format, "it has no starts or no ends")
    };
    let (mut y, count) = (c.x()?.clone(), starts.len());
    let axes =
        axes(Some(&c.list("axes", 3)?.unwrap_or_else(|| (0..count as i64).collect())), y.rank())?;
    let steps = c.list("steps", 4)?.unwrap_or_else(|| vec![1; count]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [count; 3],
        Shape,
        "its lists differ in length"
    );
    for (index, axis) in axes.into_iter().enumerate() {
        let (length, step) = (y.shape()[axis] as i64, steps[index]);
        let [start, end] =
            [starts[index], ends[index]].map(|at| if at < 0 { at + length } else { at });
        let stride = step.saturating_abs().min(length.max(1));
        y = if step >= 0 || length == 0 {
            y.slice(axis, Slice::from(start.max(0)..end.max(0)).step(stride))?
        } else {
            let forwards = end.clamp(-1, length - 1) + 1..start.clamp(0, length - 1) + 1;
            y.slice(axis, forwards)?.flip(axis)?.slice(axis, Slice::from(..).step(stride))?
        };
    }
    Ok(y)
}

/// `x` with `fill` before and after one axis. A negative width crops.
pub fn pad_axis(
    x: &Tensor,
    axis: usize,
    widths: [i64; 2],
    fill: impl Into<Scalar>,
) -> Result<Tensor> {
    if widths == [0, 0] {
        return Ok(x.clone());
    }
    let (later, fill) = (vec![0; 2 * x.rank().saturating_sub(axis + 1)], fill.into());
    let pad = |x: &Tensor, widths: [i64; 2]| x.pad([&later[..], &widths].concat(), fill);
    // One end may crop what the other adds.
    let grown = pad(x, widths.map(|width| width.max(0)))?;
    pad(&grown, widths.map(|width| width.min(0)))
}

pub fn pad(c: &Call<'_>) -> Result<Tensor> {
    let (mut y, mode) = (c.x()?.clone(), c.text_or("mode", "constant"));
    let axes = axes(c.list("axes", 3)?.as_deref(), y.rank())?;
    let pads = c.list("pads", 1)?.unwrap_or_default();
    ensure!(
        pads.len() == 2 * axes.len(),
        Shape,
        "{} pads do not fit {} axes",
        pads.len(),
        axes.len()
    );
    let fill = match (c.float("value"), c.optional(2).filter(|value| value.numel() > 0)) {
        (Some(value), _) => value.into(),
        (None, value) => value.map_or(Ok(0.into()), host::scalar)?,
    };
    for (index, &axis) in axes.iter().enumerate() {
        let widths = [pads[index], pads[index + axes.len()]];
        y = match mode {
            "constant" => pad_axis(&y, axis, widths, fill)?,
            _ => extend(
                &pad_axis(&y, axis, widths.map(|width| width.min(0)), 0)?,
                axis,
                widths,
                mode,
            )?,
        };
    }
    Ok(y)
}

/// Pads an axis with its own elements. Unlike in PyTorch, a border may be wider than the axis.
fn extend(x: &Tensor, axis: usize, widths: [i64; 2], mode: &str) -> Result<Tensor> {
    let (length, before, after) =
        (x.shape()[axis], size(widths[0].max(0))?, size(widths[1].max(0))?);
    if before + after == 0 {
        return Ok(x.clone());
    }
    ensure!(length > 0, Shape, "an empty axis has nothing to pad with");
    let (at, last) = ((positions(before + length + after, x)? - before as i64)?, length as i64 - 1);
    let source = match mode {
        "wrap" => at.remainder(last + 1)?,
        "reflect" if last > 0 => (last - (at.remainder(2 * last)? - last)?.abs()?)?,
        _ => at.clamp(0, last)?,
    };
    x.index_select(axis, &source)
}

pub fn center_crop_pad(c: &Call<'_>) -> Result<Tensor> {
    let (mut y, shape) = (c.x()?.clone(), sizes(&c.integers(1)?)?);
    let axes = axes(c.ints("axes"), y.rank())?;
    ensure!(axes.len() == shape.len(), Shape, "{shape:?} does not fit {} axes", axes.len());
    for (axis, length) in axes.into_iter().zip(shape) {
        let more = length as i64 - y.shape()[axis] as i64;
        y = pad_axis(&y, axis, [more / 2, more - more / 2], 0)?;
    }
    Ok(y)
}

pub fn trilu(c: &Call<'_>) -> Result<Tensor> {
    let diagonal = c.integer_or(1, 0)?;
    if c.int_or("upper", 1) != 0 { c.x()?.triu(diagonal) } else { c.x()?.tril(diagonal) }
}

pub fn depth_to_space(c: &Call<'_>) -> Result<Tensor> {
    let (x, block, [_, channels, _, _]) = (c.x()?, c.count("blocksize")?, dims(c.x()?)?);
    if c.text_or("mode", "DCR") == "CRD" {
        return x.pixel_shuffle(block);
    }
    let taps = product(&[block, block]);
    x.unflatten(1, [taps, channels / taps])?.transpose(1, 2)?.flatten(1, 2)?.pixel_shuffle(block)
}

pub fn space_to_depth(c: &Call<'_>) -> Result<Tensor> {
    let (block, [_, channels, _, _]) = (c.count("blocksize")?, dims(c.x()?)?);
    let y = c.x()?.pixel_unshuffle(block)?;
    if c.text_or("mode", "DCR") == "CRD" {
        return Ok(y);
    }
    y.unflatten(1, [channels, product(&[block, block])])?.transpose(1, 2)?.flatten(1, 2)
}
