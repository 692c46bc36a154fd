//! The ops of the `layers` family.

use situ::{
    ConvOptions, GridMode, GridOptions, GridPadding, Interpolation, LossOptions, Reduction,
};
use situ::{Result, RnnOptions, Tensor};

use super::basic::{conv_options, given, pool_options};
use crate::arguments::Arguments;
use crate::malformed;

/// `None` if `op` is not one of them.
pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    if op == "lstm" || op == "gru" {
        return recurrent(op, a).map(Some);
    }
    for group in [activation, spatial, loss] {
        if let Some(y) = group(op, a)? {
            return Ok(Some(vec![y]));
        }
    }
    Ok(None)
}

fn activation(op: &str, a: &Arguments) -> Result<Option<Tensor>> {
    let (x, y, eps) = (|| a.tensor(0), || a.tensor(1), || a.float("eps"));
    macro_rules! plain {
        ($method:ident) => {
            x()?.$method().map(Some)
        };
    }
    by_name!(op, plain: selu relu6 hardsigmoid hardswish mish softsign log_sigmoid tanhshrink);
    match op {
        "elu" => x()?.elu(a.float("alpha")?),
        "celu" => x()?.celu(a.float("alpha")?),
        "hardtanh" => x()?.hardtanh(a.float("min_val")?, a.float("max_val")?),
        "hardshrink" => x()?.hardshrink(a.float("lambd")?),
        "softshrink" => x()?.softshrink(a.float("lambd")?),
        "threshold" => x()?.threshold(a.scalar("threshold")?, a.scalar("value")?),
        "prelu" => x()?.prelu(y()?),
        "glu" => x()?.glu(a.int("dim")?),
        "softmin" => x()?.softmin(a.int("dim")?),
        "normalize" => x()?.normalize(a.float("p")?, a.axes()?, eps()?),
        "cosine_similarity" => x()?.cosine_similarity(y()?, a.int("dim")?, eps()?),
        "pairwise_distance" => x()?.pairwise_distance(y()?, a.float("p")?, eps()?),
        "instance_norm" => x()?.instance_norm(a.optional(1), a.optional(2), eps()?),
        _ => return Ok(None),
    }
    .map(Some)
}

fn spatial(op: &str, a: &Arguments) -> Result<Option<Tensor>> {
    let (x, y, bias) = (|| a.tensor(0), || a.tensor(1), a.optional(2));
    let (kernel, size) = (|| a.list("kernel_size"), || a.list("output_size"));
    macro_rules! adaptive {
        ($method:ident) => {
            x()?.$method(size()?).map(Some)
        };
    }
    by_name!(op, adaptive: adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d
        adaptive_max_pool2d adaptive_max_pool3d);
    let transposed = || Result::Ok(conv_options(a)?.output_padding(a.list("output_padding")?));
    let dilated = || Result::Ok(pool_options(a)?.dilation(a.list("dilation")?));
    let counted = || Result::Ok(pool_options(a)?.count_include_pad(a.get("count_include_pad")?));
    let steps = || {
        let options = ConvOptions::new().dilation(a.list("dilation")?);
        Result::Ok(options.padding(a.list("padding")?).stride(a.list("stride")?))
    };
    match op {
        "conv3d" => x()?.conv3d(y()?, bias, conv_options(a)?),
        "conv_transpose1d" => x()?.conv_transpose1d(y()?, bias, transposed()?),
        "conv_transpose3d" => x()?.conv_transpose3d(y()?, bias, transposed()?),
        "max_pool1d" => x()?.max_pool1d(kernel()?, dilated()?),
        "max_pool3d" => x()?.max_pool3d(kernel()?, dilated()?),
        "avg_pool1d" => x()?.avg_pool1d(kernel()?, counted()?),
        "avg_pool3d" => x()?.avg_pool3d(kernel()?, counted()?),
        "unfold2d" => x()?.unfold2d(kernel()?, steps()?),
        "fold2d" => x()?.fold2d(size()?, kernel()?, steps()?),
        "pixel_shuffle" => x()?.pixel_shuffle(a.int("factor")?),
        "pixel_unshuffle" => x()?.pixel_unshuffle(a.int("factor")?),
        "resize" => x()?.interpolate(a.list("size")?, interpolation(a)?),
        "grid_sample" => x()?.grid_sample(y()?, grid_options(a)?),
        "affine_grid" => x()?.affine_grid(a.list("size")?, a.get("align_corners")?),
        _ => return Ok(None),
    }
    .map(Some)
}

fn interpolation(a: &Arguments) -> Result<Interpolation> {
    use Interpolation::*;
    let mode: String = a.get("mode")?;
    Ok(match (&*mode, a.get("align_corners")?, a.get("antialias")?) {
        ("nearest", false, false) => Nearest,
        ("nearest-exact", false, false) => NearestExact,
        ("area", false, false) => Area,
        ("linear", false, false) => Linear,
        ("linear", true, false) => LinearAlignCorners,
        ("bilinear", false, true) => BilinearAntialiased,
        ("trilinear", false, false) => Trilinear,
        ("trilinear", true, false) => TrilinearAlignCorners,
        ("bicubic", false, false) => Bicubic,
        ("bicubic", true, false) => BicubicAlignCorners,
        ("bicubic", false, true) => BicubicAntialiased,
        _ => return Err(malformed(format!("`resize` has no mode {mode:?} with these args"))),
    })
}

fn grid_options(a: &Arguments) -> Result<GridOptions> {
    use {GridMode::*, GridPadding::*};
    let modes = [("bilinear", Bilinear), ("nearest", Nearest), ("bicubic", Bicubic)];
    let paddings = [("zeros", Zeros), ("border", Border), ("reflection", Reflection)];
    let options = GridOptions::new().mode(a.choice("mode", &modes)?);
    Ok(options.padding(a.choice("padding_mode", &paddings)?).align_corners(a.get("align_corners")?))
}

fn loss(op: &str, a: &Arguments) -> Result<Option<Tensor>> {
    let (x, y, z, margin) = (|| a.tensor(0), || a.tensor(1), || a.tensor(2), || a.float("margin"));
    let reduced = || {
        use Reduction::*;
        let choices = [("mean", Mean), ("sum", Sum), ("none", None), ("batchmean", BatchMean)];
        Result::Ok(LossOptions::new().reduction(a.choice("reduction", &choices)?))
    };
    let weighted = || Result::Ok(given(reduced()?, a.optional(2), LossOptions::weight));
    match op {
        "l1_loss" => x()?.l1_loss(y()?, reduced()?),
        "smooth_l1_loss" => x()?.smooth_l1_loss(y()?, a.float("beta")?, reduced()?),
        "huber_loss" => x()?.huber_loss(y()?, a.float("delta")?, reduced()?),
        "kl_div" => x()?.kl_div(y()?, reduced()?.log_target(a.get("log_target")?)),
        "binary_cross_entropy" => x()?.binary_cross_entropy(y()?, weighted()?),
        "nll_loss" => x()?.nll_loss(y()?, weighted()?.ignore_index(a.int("ignore_index")?)),
        "soft_margin_loss" => x()?.soft_margin_loss(y()?, reduced()?),
        "multilabel_soft_margin_loss" => x()?.multilabel_soft_margin_loss(y()?, weighted()?),
        "hinge_embedding_loss" => x()?.hinge_embedding_loss(y()?, margin()?, reduced()?),
        "margin_ranking_loss" => x()?.margin_ranking_loss(y()?, z()?, margin()?, reduced()?),
        "cosine_embedding_loss" => x()?.cosine_embedding_loss(y()?, z()?, margin()?, reduced()?),
        "multi_margin_loss" => {
            x()?.multi_margin_loss(y()?, margin()?, weighted()?.p(a.float("p")?))
        }
        "triplet_margin_loss" => {
            let options = reduced()?.p(a.float("p")?).swap(a.get("swap")?);
            x()?.triplet_margin_loss(y()?, z()?, margin()?, options)
        }
        "ctc_loss" => {
            let options = reduced()?.blank(a.int("blank")?).zero_infinity(a.get("zero_infinity")?);
            x()?.ctc_loss(y()?, a.list("input_lengths")?, a.list("target_lengths")?, options)
        }
        _ => return Ok(None),
    }
    .map(Some)
}

fn recurrent(op: &str, a: &Arguments) -> Result<Vec<Tensor>> {
    let options = RnnOptions::new().layers(a.int("num_layers")?).bias(a.get("bias")?);
    let options = options.batch_first(a.get("batch_first")?).bidirectional(a.get("bidirectional")?);
    let (x, lengths, hidden) = (a.tensor(0)?, a.optional(1), a.optional(2));
    let weights = |first| Vec::from_iter((first..a.inputs.len()).filter_map(|i| a.optional(i)));
    if op == "gru" {
        return x.gru(&weights(3), hidden, lengths, options).map(|(y, hidden)| vec![y, hidden]);
    }
    let (y, (hidden, cell)) = x.lstm(&weights(4), hidden.zip(a.optional(3)), lengths, options)?;
    Ok(vec![y, hidden, cell])
}
