//! Softmax and normalisations.

use situ::{DType, Result, Tensor, VarOptions};

use super::arrange::{matrix, pad_axis};
use super::{along, axes, axis, image_dims, plus, positions, reduce, widened};
use crate::graph::Node;
use crate::run::Call;

fn epsilon(c: &Call<'_>) -> f64 {
    c.float_or("epsilon", 1e-5)
}

/// Applies `work` along the node's axis. Until opset 13, that took in all the later axes too.
pub fn over_axis(c: &Call<'_>, work: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = c.x()?;
    let axis = softmax_axis(c, x.rank())?;
    if c.version >= 13 || axis + 1 == x.rank() {
        return work(x, axis);
    }
    work(&matrix(x, axis as i64)?, 1)?.reshape(x.shape())
}

pub fn softmax_axis(node: &Node, rank: usize) -> Result<usize> {
    axis(node.int_or("axis", if node.version < 13 { 1 } else { -1 }), rank)
}

pub fn softmax(c: &Call<'_>) -> Result<Tensor> {
    over_axis(c, |x, axis| x.softmax(axis))
}

/// Unlike PyTorch's, it keeps the digits of a result near zero, which ONNX's tests ask for.
pub fn log_softmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let shifted = (widened(x)? - reduce::max(x, &[axis])?.detach())?;
    let is_top = shifted.eq(0)?;
    let others = is_top.where_cond(shifted.expm1(), shifted.exp())?.sum_keepdim(axis)?;
    let ties = (is_top.to(shifted.dtype())?.sum_keepdim(axis)? - 1.0)?;
    (shifted - (others + ties)?.log1p())?.to(x.dtype())
}

pub fn hardmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let places = along(&positions(x.shape()[axis], x)?, axis, x.rank())?;
    x.argmax_keepdim(axis)?.eq(places)?.to(x.dtype())
}

/// Whether a batch norm uses the batch's own statistics.
pub fn trains(node: &Node) -> bool {
    node.flag("training_mode") || (1..5).any(|output| node.wants(output))
}

pub fn batch_limit(node: &Node) -> Option<&'static str> {
    (node.version < 14 && trains(node)).then_some("the training outputs of opsets before 14")
}

pub fn batch(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = widened(c.x()?)?;
    let laid = |x: &Tensor| along(&widened(x)?, 1, c.x()?.rank());
    let (mut mean, mut variance) = (c.input(3)?.clone(), c.input(4)?.clone());
    let mut running = Vec::new();
    if trains(c) {
        let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis != 1).collect();
        let own = [x.mean(&others)?, x.var_with(&others, VarOptions::new().correction(0.0))?];
        for (old, new) in [&mean, &variance].into_iter().zip(&own) {
            running
                .push(new.lerp(old.to(new.dtype()), c.float_or("momentum", 0.9))?.to(old.dtype())?);
        }
        [mean, variance] = own;
    }
    let factor = (laid(c.input(1)?)? / (laid(&variance)? + epsilon(c))?.sqrt())?;
    let y = (((x - laid(&mean))? * factor)? + laid(c.input(2)?))?.to(c.x()?.dtype())?;
    Ok([vec![y], running].concat())
}

pub fn instance(c: &Call<'_>) -> Result<Tensor> {
    c.x()?.group_norm(c.x()?.size(1)?, c.optional(1), c.optional(2), epsilon(c))
}

pub fn group(c: &Call<'_>) -> Result<Tensor> {
    let (x, groups) = (c.x()?, c.count("num_groups")?);
    // Until opset 21 there was one scale and one bias for each group.
    let each = if c.version < 21 { x.size(1)? / groups } else { 1 };
    let [scale, bias] = [1, 2].map(|index| c.input(index)?.repeat_interleave(each, 0));
    x.group_norm(groups, Some(&scale?), Some(&bias?), epsilon(c))
}

pub fn layer(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, scale, bias) = (c.x()?, c.input(1)?, c.optional(2));
    let first = axis(c.int_or("axis", -1), x.rank())?;
    let shape = &x.shape()[first..];
    let mut outputs = vec![match bias.iter().chain([&scale]).all(|x| x.shape() == shape) {
        true => x.layer_norm(shape, Some(scale), bias, epsilon(c))?,
        false => plus((x.layer_norm(shape, None, None, epsilon(c))? * scale)?, bias)?,
    }];
    if c.outputs.len() > 1 {
        let (x, axes) = (x.to(DType::F32)?, Vec::from_iter(first..x.rank()));
        let variance = x.var_with(&axes, VarOptions::new().correction(0.0).keepdim(true))?;
        outputs.extend([x.mean_keepdim(&axes)?, (variance + epsilon(c))?.rsqrt()?]);
    }
    Ok(outputs)
}

/// The result has the dtype of the scale.
pub fn rms(c: &Call<'_>) -> Result<Tensor> {
    let (x, scale) = (c.x()?, c.input(1)?);
    let shape = &x.shape()[axis(c.int_or("axis", -1), x.rank())?..];
    match scale.shape() == shape && scale.dtype() == x.dtype() {
        true => x.rms_norm(shape, Some(scale), epsilon(c)),
        false => (widened(x)?.rms_norm(shape, None, epsilon(c))? * scale)?.to(scale.dtype()),
    }
}

pub fn lp(c: &Call<'_>) -> Result<Tensor> {
    let length = c.x()?.norm_keepdim(c.int_or("p", 2) as f64, c.int_or("axis", -1))?;
    c.x()? / length.eq(0)?.where_cond(1.0, &length)
}

pub fn local_response(c: &Call<'_>) -> Result<Tensor> {
    let (x, size) = (c.x()?, c.count("size")?);
    image_dims(x)?;
    let squares = pad_axis(&x.square()?, 1, [(size as i64 - 1) / 2, size as i64 / 2], 0)?;
    let energy = (squares.unfold(1, size, 1)?.mean(-1)? * c.float_or("alpha", 1e-4))?;
    x / (energy + c.float_or("bias", 1.0))?.pow(c.float_or("beta", 0.75))
}

pub fn mean_variance(c: &Call<'_>) -> Result<Tensor> {
    let (x, given) = (c.x()?, c.ints("axes").unwrap_or(&[0, 2, 3]));
    let axes = axes(Some(given).filter(|axes| !axes.is_empty()), x.rank())?;
    let deviation = x.std_with(&axes, VarOptions::new().correction(0.0).keepdim(true))?;
    (x - x.mean_keepdim(&axes))? / (deviation + c.float_or("epsilon", 1e-9))
}
