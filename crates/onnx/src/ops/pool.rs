//! Pooling.

use situ::{PoolOptions, Result, Tensor};

use super::window::{self, Window, each};
use super::{along, image_dims, joined, positions, product, reduce, sizes};
use crate::graph::Node;
use crate::run::Call;

fn windows(c: &Call<'_>) -> Result<Vec<Window>> {
    window::sliding(c, image_dims(c.x()?)?.2, &sizes(c.ints("kernel_shape").unwrap_or_default())?)
}

/// The kernel and the options of Situ's own pooling, if it has these windows.
fn plain(c: &Call<'_>, windows: &[Window]) -> Option<(Vec<usize>, PoolOptions)> {
    let fits = |w: &Window| w.before == w.after && 2 * w.before <= w.kernel && w.dilation == 1;
    let hangs_over = windows.iter().any(|w| w.reach() > w.before + w.length + w.after);
    let options =
        PoolOptions::new().stride(each(windows, |w| w.stride)).padding(each(windows, |w| w.before));
    let options = options.ceil_mode(hangs_over).count_include_pad(c.flag("count_include_pad"));
    (windows.len() <= 3 && windows.iter().all(fits)).then(|| (each(windows, |w| w.kernel), options))
}

pub fn max(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, windows) = (c.x()?, windows(c)?);
    if let Some((kernel, options)) = plain(c, &windows).filter(|_| !c.wants(1)) {
        return Ok(vec![match kernel.len() {
            1 => x.max_pool1d(kernel, options)?,
            2 => x.max_pool2d(kernel, options)?,
            _ => x.max_pool3d(kernel, options)?,
        }]);
    }
    let taps = window::taps(x, &windows, reduce::limits(x.dtype())[0])?;
    let largest = taps.max_keepdim(-1)?;

    let (batch, channels, lengths) = image_dims(x)?;
    let pixels = positions(product(lengths), x)?;
    let pixels = match c.flag("storage_order") {
        true => {
            let backwards = Vec::from_iter(lengths.iter().rev().copied());
            pixels.reshape(backwards)?.permute(Vec::from_iter((0..lengths.len()).rev()))?
        }
        false => pixels.reshape(lengths)?,
    };
    let pixels = window::taps(&pixels, &windows, (-1).into())?.expand(taps.shape())?;
    // The padding must lose even a tie.
    let wins = ((taps.eq(&largest)? | taps.isnan())? & pixels.ge(0))?;
    let winners = pixels.gather(-1, &wins.to(situ::DType::U8)?.argmax_keepdim(-1)?)?.squeeze(-1)?;
    let planes = (positions(product(&[batch, channels]), x)? * product(lengths) as i64)?;
    let indices = (along(&planes.reshape([batch, channels])?, 0, x.rank())? + winners)?;
    Ok(vec![largest.squeeze(-1)?, indices])
}

/// ONNX's test of this counts the taps that hang over the end, and ONNX Runtime does not.
pub fn average_limit(node: &Node) -> Option<&'static str> {
    let is_dilated = node.ints("dilations")?.iter().any(|&dilation| dilation != 1);
    let is_disputed = is_dilated && node.flag("ceil_mode") && node.flag("count_include_pad");
    is_disputed.then_some("dilations, ceil_mode and count_include_pad together")
}

pub fn average(c: &Call<'_>) -> Result<Tensor> {
    let (x, mut windows) = (c.x()?, windows(c)?);
    if let Some((kernel, options)) = plain(c, &windows) {
        return match kernel.len() {
            1 => x.avg_pool1d(kernel, options),
            2 => x.avg_pool2d(kernel, options),
            _ => x.avg_pool3d(kernel, options),
        };
    }
    let sums = window::taps(x, &windows, 0.into())?.sum(-1)?;
    if c.flag("count_include_pad") {
        for w in &mut windows {
            *w = Window { length: w.before + w.length + w.after, before: 0, after: 0, ..*w };
        }
    }
    let counted = Tensor::ones(each(&windows, |w| w.length), x)?;
    sums / window::taps(&counted, &windows, 0.into())?.sum(-1)
}

pub fn power(c: &Call<'_>) -> f64 {
    c.int_or("p", 2) as f64
}

pub fn lp(c: &Call<'_>) -> Result<Tensor> {
    window::taps(c.x()?, &windows(c)?, 0.into())?.norm(power(c), -1)
}

pub fn global(
    c: &Call<'_>,
    reduce: impl Fn(&Tensor, &[usize]) -> Result<Tensor>,
) -> Result<Tensor> {
    reduce(c.x()?, &Vec::from_iter(2..c.x()?.rank()))
}

pub fn unpool(c: &Call<'_>) -> Result<Tensor> {
    let (x, (batch, channels, lengths)) = (c.x()?, image_dims(c.x()?)?);
    let windows = window::stated(c, lengths, &sizes(c.ints("kernel_shape").unwrap_or_default())?)?;
    let length = |w: &Window| Window { count: w.length, ..*w }.reach() - w.before - w.after;
    let shape = match c.optional(2) {
        Some(_) => sizes(&c.integers(2)?)?,
        None => joined([&[batch, channels], &sizes(&Vec::from_iter(windows.iter().map(length)))?]),
    };
    let (indices, values) = (c.input(1)?.reshape(x.numel())?, x.reshape(x.numel())?);
    Tensor::zeros(product(&shape), x)?.scatter(0, &indices, values)?.reshape(shape)
}
