//! Lookups and scatters.

use situ::{DType, Result, ScatterReduce, Tensor};

use super::{along, axis, joined, positions, product};
use crate::host;
use crate::run::{Call, Pending};

/// i64 indices into an axis of this length, with the negative ones counted from its end.
pub fn wrapped(indices: &Tensor, length: usize) -> Result<Tensor> {
    ensure!(indices.dtype().is_integer(), DType, "indices cannot be {}", indices.dtype());
    let indices = indices.to(DType::I64)?;
    indices.lt(0)?.where_cond(&indices + length as i64, &indices)
}

pub fn gather(c: &Call<'_>) -> Result<Tensor> {
    let (x, indices) = (c.x()?, c.input(1)?);
    let axis = axis(c.int_or("axis", 0), x.rank())?;
    let picked = if host::holds(indices) && indices.numel() == 1 {
        x.narrow(axis, host::integer(indices)?, 1)?
    } else {
        x.index_select(axis, &wrapped(indices, x.shape()[axis])?.reshape(indices.numel())?)?
    };
    picked.reshape(joined([&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]]))
}

pub fn gather_elements(c: &Call<'_>) -> Result<Tensor> {
    let (x, axis) = (c.x()?, c.int_or("axis", 0));
    x.gather(axis, &wrapped(c.input(1)?, x.size(axis)?)?)
}

/// `x` as a matrix, the rows that the tuples in the last axis of `indices` name, and the shape that
/// those rows have together. The first `batch` axes of the two are shared.
fn rows(x: &Tensor, indices: &Tensor, batch: usize) -> Result<(Tensor, Tensor, Vec<usize>)> {
    let misfit = || bail!(Shape, "indices {:?} do not fit {:?}", indices.shape(), x.shape());
    let Some((&count, tuples)) = indices.shape().split_last() else { return misfit() };
    let Some((indexed, rest)) = x.shape().split_at_checked(batch + count) else { return misfit() };
    if tuples.get(..batch) != Some(&indexed[..batch]) {
        return misfit();
    }
    let samples = positions(product(&indexed[..batch]), indices)?.reshape(&indexed[..batch])?;
    let mut row = along(&samples, 0, tuples.len())?.expand(tuples)?;
    for (part, &length) in indexed[batch..].iter().enumerate() {
        let at = wrapped(&indices.narrow(-1, part, 1)?.reshape(tuples)?, length)?;
        // An index that is out of range must not pass for a step along another axis.
        let is_inside = (at.ge(0)? & at.lt(length as i64))?;
        row = is_inside.where_cond((row * length as i64)? + &at, -1)?;
    }
    let matrix = x.reshape([product(indexed), product(rest)])?;
    Ok((matrix, row.reshape(product(tuples))?, joined([tuples, rest])))
}

pub fn gather_nd(c: &Call<'_>) -> Result<Tensor> {
    let (matrix, rows, shape) = rows(c.x()?, c.input(1)?, super::size(c.int_or("batch_dims", 0))?)?;
    matrix.index_select(0, &rows)?.reshape(shape)
}

fn scatter(
    c: &Call<'_>,
    x: &Tensor,
    axis: i64,
    indices: &Tensor,
    updates: &Tensor,
) -> Result<Tensor> {
    let reduce = match c.text_or("reduction", "none") {
        "add" => ScatterReduce::Sum,
        "mul" => ScatterReduce::Prod,
        "max" => ScatterReduce::Max,
        "min" => ScatterReduce::Min,
        "mean" => ScatterReduce::Mean,
        _ => return x.scatter(axis, indices, updates),
    };
    x.scatter_reduce(axis, indices, updates, reduce, true)
}

pub fn scatter_elements(c: &Call<'_>) -> Result<Tensor> {
    let (x, axis) = (c.x()?, c.int_or("axis", 0));
    scatter(c, x, axis, &wrapped(c.input(1)?, x.size(axis)?)?, c.input(2)?)
}

pub fn scatter_nd(c: &Call<'_>) -> Result<Tensor> {
    let ((matrix, rows, shape), updates) = (rows(c.x()?, c.input(1)?, 0)?, c.input(2)?);
    ensure!(
        updates.shape() == shape,
        Shape,
        "the updates are {:?}, not {shape:?}",
        updates.shape()
    );
    let updates = updates.reshape([rows.numel(), matrix.size(1)?])?;
    let indices = rows.unsqueeze(1)?.expand(updates.shape())?;
    scatter(c, &matrix, 0, &indices, &updates)?.reshape(c.x()?.shape())
}

/// For each sample, the positions along `axis` of `update` when it is written from its own start.
pub fn places(update: &Tensor, axis: usize, starts: &Tensor) -> Result<Tensor> {
    let steps = along(&positions(update.size(axis)?, update)?, axis, update.rank())?;
    (along(starts, 0, update.rank())? + steps)?.expand(update.shape())
}

pub fn tensor_scatter(c: &Call<'_>) -> Result<Tensor> {
    let (cache, update) = (c.x()?, c.input(1)?);
    let axis = axis(c.int_or("axis", -2), cache.rank())?;
    let starts = c.optional(2).map_or_else(|| Tensor::zeros([1], DType::I64), |x| Ok(x.clone()))?;
    let mut places = places(update, axis, &starts)?;
    if c.text_or("mode", "linear") == "circular" {
        places = places.remainder(cache.shape()[axis] as i64)?;
    }
    cache.scatter(axis, &places, update)
}

/// `[steps, batch, ..]` with the first `lengths` steps of each sample reversed.
pub fn reversed(x: &Tensor, lengths: &Tensor) -> Result<Tensor> {
    let steps = positions(x.size(0)?, x)?.unsqueeze(1)?;
    let sources = steps.lt(lengths)?.where_cond((lengths - &steps)? - 1, &steps)?;
    x.gather(0, &along(&sources, 0, x.rank())?.expand(x.shape())?)
}

pub fn reverse_sequence(c: &Call<'_>) -> Result<Tensor> {
    let time = c.int_or("time_axis", 0);
    reversed(&c.x()?.transpose(0, time)?, c.input(1)?)?.transpose(0, time)
}

pub fn compress(c: &Call<'_>) -> Result<Tensor> {
    let kept: Vec<i64> =
        (0..).zip(c.integers(1)?).filter(|(_, keeps)| *keeps != 0).map(|(at, _)| at).collect();
    let (x, count) = (c.x()?, kept.len());
    let kept = Tensor::from_vec(kept, count)?;
    match c.int("axis") {
        Some(axis) => x.index_select(axis, &kept),
        None => x.reshape(x.numel())?.index_select(0, &kept),
    }
}

pub fn top_k(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let count = c.int("k").map_or_else(|| c.integer(1), Ok)?;
    let (values, indices) =
        c.x()?.topk(count, c.int_or("axis", -1), c.int_or("largest", 1) != 0)?;
    Ok(vec![values, indices])
}

pub fn non_zero(c: &Call<'_>) -> Result<Pending<'static, Tensor>> {
    let found = c.x()?.to(c.device)?.nonzero_async();
    Ok(Box::pin(async { Ok(vec![found.await?.t()?]) }))
}

pub fn unique(c: &Call<'_>) -> Result<Pending<'static, Tensor>> {
    let x = c.x()?.to(c.device)?;
    let (axis, is_sorted) = (c.int("axis"), c.int_or("sorted", 1) != 0);
    Ok(Box::pin(async move {
        let found = match axis {
            Some(axis) => x.unique_along_async(axis).await?,
            None => x.reshape(x.numel())?.unique_async().await?,
        };
        if is_sorted {
            return Ok(vec![found.values, found.indices, found.inverse, found.counts]);
        }
        let (firsts, order) = found.indices.sort(0, false)?;
        let values = found.values.index_select(axis.unwrap_or(0), &order)?;
        let inverse = order.argsort(0, false)?.index_select(0, &found.inverse)?;
        Ok(vec![values, firsts, inverse, found.counts.index_select(0, &order)?])
    }))
}
