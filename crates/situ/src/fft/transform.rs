//! What all transforms share: their arguments, the primitive, and its gradient.

use situ_core::{Along, DType, Dims, Primitive, Result, Transform, Value, ensure};

use super::{FftNorm, FftOptions};
use crate::{Tensor, axes, shape, site};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Inverse,
}

/// Applies `last` to the last of the axes, and complex transforms to the others. There must be
/// `count` axes, if that is given.
#[track_caller]
pub(super) fn transformed(
    op: &'static str,
    x: &Tensor,
    (last, direction): (Transform, Direction),
    count: Option<usize>,
    options: &FftOptions,
) -> Result<Tensor> {
    let [x] = site::gather_any(op, [x])?;
    let takes_real = last == Transform::FromReal;
    ensure!(
        !(takes_real && x.is_complex()),
        DType,
        "{op}: the input is complex; use `fft`, or take its `real` part"
    );
    let real = if x.dtype().to_real() == DType::F64 { DType::F64 } else { DType::F32 };
    let x = x.converted(if x.is_complex() || last == Transform::ToReal {
        real.to_complex()
    } else {
        real
    });

    let mut signals = signals(op, &x, last, count, options)?;
    let points: f64 = signals.iter().map(|&(_, len)| len as f64).product();
    let Some((axis, len)) = signals.pop() else { return Ok(x.converted(real.to_complex())) };
    let others = |x: Tensor| {
        let transform =
            if direction == Direction::Forward { Transform::Forward } else { Transform::Backward };
        signals.iter().try_fold(x, |x, &(axis, len)| along(&x, transform, axis, len))
    };
    // A real transform runs against its own direction by way of the conjugate.
    let facing = |x: Tensor, own: Direction| if direction == own { Ok(x) } else { x.conj() };
    let y = if last == Transform::ToReal {
        along(&facing(others(x)?, Direction::Inverse)?, last, axis, len)?
    } else if x.is_complex() {
        others(along(&x, last, axis, len)?)?
    } else {
        let half = facing(along(&x, Transform::FromReal, axis, len)?, Direction::Forward)?;
        let mirrored = || half.part(axis, 1.min(len / 2), (len - 1) / 2).flip(axis)?.conj();
        others(if takes_real { half } else { Tensor::cat([&half, &mirrored()?], axis)? })?
    };
    let scale = match (options.norm, direction) {
        (FftNorm::Ortho, _) => points.sqrt().recip(),
        (FftNorm::Forward, Direction::Forward) | (FftNorm::Backward, Direction::Inverse) => {
            points.recip()
        }
        _ => return Ok(y),
    };
    Ok((y.pairs() * scale)?.paired(y.is_complex()))
}

/// Each axis to transform, with the length of the signal along it.
fn signals(
    op: &str,
    x: &Tensor,
    last: Transform,
    count: Option<usize>,
    FftOptions { axis: axes, length: lengths, .. }: &FftOptions,
) -> Result<Vec<(usize, usize)>> {
    let (mut shape, rank) = (Dims::from_slice(x.shape()), x.rank());
    let given = axes.as_ref().or(lengths.as_ref()).map(|list| list.len());
    let count = count.or(given).unwrap_or(rank);
    for list in [axes, lengths].into_iter().flatten() {
        ensure!(
            list.len() == count,
            Argument,
            "{op}: {list:?} must have one entry for each of {count} axes"
        );
    }
    ensure!(count <= rank, Axis, "{op}: {shape:?} has fewer than {count} axes");
    let axes = match axes {
        Some(axes) => axes::many(op, &&axes[..], rank)?,
        None => (rank - count..rank).collect(),
    };
    let is_real = matches!(last, Transform::FromReal | Transform::ToReal);
    ensure!(count > 0 || !is_real, Axis, "{op}: it needs an axis to transform");
    for (place, &axis) in axes.iter().enumerate() {
        let is_halved = last == Transform::ToReal && place + 1 == count;
        let own = if is_halved { 2 * (shape[axis] as i64 - 1) } else { shape[axis] as i64 };
        let len = lengths.as_ref().map(|lengths| lengths[place]).filter(|&len| len != -1);
        let len = len.unwrap_or(own);
        shape[axis] = shape::count(op, "the signal's length", len, 1)?;
    }
    shape::check(op, &shape::stored(&shape, DType::C64))?;
    Ok(axes.iter().map(|&axis| (axis, shape[axis])).collect())
}

/// The unscaled transform of signals of `len` along `axis`.
fn along(x: &Tensor, transform: Transform, axis: usize, len: usize) -> Result<Tensor> {
    let [(read, _), (written, parts)] = transform.sides(len);
    let x = x.resized(axis, read)?;
    let mut shape = Dims::from_slice(x.shape());
    let along = Along {
        outer: shape[..axis].iter().product(),
        len,
        inner: shape[axis + 1..].iter().product(),
    };
    shape[axis] = written;
    shape.extend((parts == 2).then_some(2));
    Ok(primitive(&x, transform, along, &shape).paired(parts == 2))
}

fn primitive(x: &Tensor, transform: Transform, along: Along, shape: &[usize]) -> Tensor {
    let op = Primitive::Fourier(transform, along);
    x.pairs().with(Value::apply(op, &[&x.value.contiguous()], x.value.dtype(), shape))
}

/// The gradient of the primitive's operand, given that of its result as reals.
pub(crate) fn slope(g: &Tensor, transform: Transform, along: Along) -> Result<Tensor> {
    let Along { outer, len, inner } = along;
    let [operand, result] =
        transform.sides(len).map(|(count, parts)| [outer, count, inner * parts]);
    // A frequency stands for its mirror image too, unless it is its own.
    let copies = || {
        let bins = g.positions(len / 2 + 1).along(0, 2);
        bins.gt(0)?.logical_and(bins.lt(len.div_ceil(2) as i64))?.converted(g.dtype()) + 1.0
    };
    Ok(match transform {
        Transform::Forward => primitive(g, Transform::Backward, along, &operand),
        Transform::Backward => primitive(g, Transform::Forward, along, &operand),
        Transform::FromReal => {
            primitive(&(g.reshaped(&result) / copies())?, Transform::ToReal, along, &operand)
        }
        Transform::ToReal => (primitive(g, Transform::FromReal, along, &operand) * copies())?,
    })
}
