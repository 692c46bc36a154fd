//! The further ops, one to a line. `js/full/ops.ts` and `js/full/layer-ops.ts` give their types.

#![expect(non_snake_case, reason = "errors quote the names of arguments")]

use situ::nn::{Dropout, Module};
use situ::{AnySelector, CloseOptions, ConvOptions, DType, GridOptions, LossOptions, Options};
use situ::{PoolOptions, QuantileMode, RnnOptions, Scalar, Tensor, Unique};
use situ_core::ensure;
use wasm_bindgen::JsValue;

use super::layers::hidden_and_cell;
use super::options::{Combining, Index};
use crate::arguments::{Integers, Operand, either};
use crate::calls::{Arguments, Call};
use crate::host::Result;
use crate::numbers;
use crate::results::{ToJs, promise, record};

pub type Made = situ::Result<Tensor>;
pub type Axes = Option<Integers>;
pub type Maybe = Option<Tensor>;

macro_rules! operand {
    ($op:ident) => {
        |x, other| either!(other => x.$op(other))
    };
}

macro_rules! over_axes {
    ($op:ident, $keeping:ident) => {
        |x, axes, keep| if keep { x.$keeping(axes) } else { x.$op(axes) }
    };
}

/// With no axes named, ties share the gradient, so `..` is not the list of all.
macro_rules! middle {
    ($x:ident.$op:ident or $keeping:ident, $axes:ident, $keep:ident) => {
        match ($axes, $keep) {
            (None, false) => $x.$op(..),
            (None, true) => $x.$keeping(..),
            (Some(axes), false) => $x.$op(&*axes),
            (Some(axes), true) => $x.$keeping(&*axes),
        }
    };
}

pub const METHODS: &[Call] = calls! {
    [unary: asinh = Tensor::asinh, acosh = Tensor::acosh, atanh = Tensor::atanh,
        log10 = Tensor::log10, logit = Tensor::logit, sinc = Tensor::sinc, erfc = Tensor::erfc,
        erfinv = Tensor::erfinv, lgamma = Tensor::lgamma, digamma = Tensor::digamma,
        square = Tensor::square, frac = Tensor::frac, deg2rad = Tensor::deg2rad,
        rad2deg = Tensor::rad2deg, positive = Tensor::positive, signbit = Tensor::signbit,
        isPosInf = Tensor::isposinf, isNegInf = Tensor::isneginf, real = Tensor::real,
        imag = Tensor::imag, conj = Tensor::conj, angle = Tensor::angle, adjoint = Tensor::adjoint,
        viewAsReal = Tensor::view_as_real, viewAsComplex = Tensor::view_as_complex,
        trace = Tensor::trace, cov = Tensor::cov, corrcoef = Tensor::corrcoef, mish = Tensor::mish,
        selu = Tensor::selu, relu6 = Tensor::relu6, hardsigmoid = Tensor::hardsigmoid,
        hardswish = Tensor::hardswish, softsign = Tensor::softsign,
        logSigmoid = Tensor::log_sigmoid, tanhshrink = Tensor::tanhshrink];
    [binary: hypot = operand!(hypot), logaddexp = operand!(logaddexp), xlogy = operand!(xlogy),
        copysign = operand!(copysign), nextafter = operand!(nextafter), fmod = operand!(fmod),
        truncDivide = operand!(trunc_divide), fmax = operand!(fmax), fmin = operand!(fmin),
        isIn = operand!(isin), complex = operand!(complex), polar = operand!(polar)];
    [pair: dot = Tensor::dot, outer = Tensor::outer, kron = Tensor::kron,
        intMatmul = Tensor::int_matmul];
    [reduction: nansum = over_axes!(nansum, nansum_keepdim), nanmean = over_axes!(nanmean, nanmean_keepdim),
        countNonzero = over_axes!(count_nonzero, count_nonzero_keepdim)];
    [adaptive: adaptiveAvgPool1d = |x, size| x.adaptive_avg_pool1d(size),
        adaptiveAvgPool3d = |x, size| x.adaptive_avg_pool3d(size),
        adaptiveMaxPool1d = |x, size| x.adaptive_max_pool1d(size),
        adaptiveMaxPool2d = |x, size| x.adaptive_max_pool2d(size),
        adaptiveMaxPool3d = |x, size| x.adaptive_max_pool3d(size)];
    [pool: maxPool1d = |x, size, options| x.max_pool1d(size, options),
        maxPool3d = |x, size, options| x.max_pool3d(size, options),
        avgPool1d = |x, size, options| x.avg_pool1d(size, options),
        avgPool3d = |x, size, options| x.avg_pool3d(size, options)];
    [convolution: conv3d = Tensor::conv3d, convTranspose1d = Tensor::conv_transpose1d,
        convTranspose3d = Tensor::conv_transpose3d];
    [loss: l1Loss = Tensor::l1_loss, klDiv = Tensor::kl_div, nllLoss = Tensor::nll_loss,
        binaryCrossEntropy = Tensor::binary_cross_entropy,
        softMarginLoss = Tensor::soft_margin_loss,
        multilabelSoftMarginLoss = Tensor::multilabel_soft_margin_loss];

    explain(this: Tensor) => this.explain();
    isComplex(this: Tensor) => this.is_complex();
    isContiguous(this: Tensor) => this.is_contiguous();
    bitcast(this: Tensor, dtype: DType) => this.bitcast(dtype);
    nanToNum(this: Tensor, nan: f64 = 0.0, posInf: Option<f64>, negInf: Option<f64>) => {
        let largest = situ::finfo(this.dtype()).map_or(0.0, |limits| limits.max);
        this.nan_to_num_with(nan, posInf.unwrap_or(largest), negInf.unwrap_or(-largest))
    };
    clip(this: Tensor, min: Option<Operand>, max: Option<Operand>) => clip(&this, min, max);
    lerp(this: Tensor, end: Operand, weight: Operand) => either!(end => either!(weight => this.lerp(end, weight)));
    isClose(this: Tensor, other: Tensor, options: CloseOptions) => this.isclose(&other, options);
    allClose(this: Tensor, other: Tensor, options: CloseOptions) => everywhere(this.isclose(&other, options));
    equal(this: Tensor, other: Tensor) => everywhere(if this.shape() == other.shape() { this.eq(&other) } else { Tensor::new(false) });

    median(this: Tensor, axes: Axes, keepDim: bool = false) => middle!(this.median or median_keepdim, axes, keepDim);
    nanmedian(this: Tensor, axes: Axes, keepDim: bool = false) => middle!(this.nanmedian or nanmedian_keepdim, axes, keepDim);
    quantile(this: Tensor, q: Operand, axes: Axes, keepDim: bool = false, mode: QuantileMode = QuantileMode::Linear) => {
        let axes = &or_all(axes, &this)[..];
        either!(q => if keepDim { this.quantile_keepdim(q, axes, mode) } else { this.quantile(q, axes, mode) })
    };
    nanquantile(this: Tensor, q: Operand, axes: Axes, keepDim: bool = false, mode: QuantileMode = QuantileMode::Linear) => {
        let axes = &or_all(axes, &this)[..];
        either!(q => if keepDim { this.nanquantile_keepdim(q, axes, mode) } else { this.nanquantile(q, axes, mode) })
    };
    kthvalue(this: Tensor, k: i64, axis: i64 = -1) => this.kthvalue(k, axis);
    mode(this: Tensor, axis: i64 = -1) => this.mode(axis);
    cummax(this: Tensor, axis: i64) => this.cummax(axis);
    cummin(this: Tensor, axis: i64) => this.cummin(axis);
    logcumsumexp(this: Tensor, axis: i64) => this.logcumsumexp(axis);
    diff(this: Tensor, n: i64 = 1, axis: i64 = -1) => this.diff(n, axis);
    trapezoid(this: Tensor, spacing: Operand = Operand::Scalar(1.into()), axis: i64 = -1) => either!(spacing => this.trapezoid(spacing, axis));
    histc(this: Tensor, bins: i64 = 100, min: f64 = 0.0, max: f64 = 0.0) => this.histc(bins, min, max);
    bincount(this: Tensor, weights: Maybe, minLength: i64 = 0) => promise(this.bincount_async(weights.as_ref(), minLength));
    unique(this: Tensor, axis: Option<i64>) => match axis {
        Some(axis) => promise(this.unique_along_async(axis)),
        None => promise(this.unique_async()),
    };
    uniqueConsecutive(this: Tensor) => promise(this.unique_consecutive_async());
    searchsorted(this: Tensor, values: Operand, right: bool = false) => either!(values => this.searchsorted(values, right));
    bucketize(this: Tensor, boundaries: Tensor, right: bool = false) => this.bucketize(&boundaries, right);

    movedim(this: Tensor, source: Integers, destination: Integers) => this.movedim(&*source, &*destination);
    unflatten(this: Tensor, axis: i64, sizes: Integers) => this.unflatten(axis, &*sizes);
    unbind(this: Tensor, axis: i64 = 0) => this.unbind(axis);
    tensorSplit(this: Tensor, parts: i64, axis: i64 = 0) => this.tensor_split(parts, axis);
    tile(this: Tensor, repeats: Integers) => this.tile(&*repeats);
    repeatInterleave(this: Tensor, repeats: i64, axis: i64) => this.repeat_interleave(repeats, axis);
    repeatInterleaveBy(this: Tensor, counts: Tensor, axis: i64) => promise(this.repeat_interleave_by_async(&counts, axis));
    rot90(this: Tensor, k: i64 = 1, axes: Integers = [0, 1].into()) => this.rot90(k, &*axes);
    unfold(this: Tensor, axis: i64, size: i64, step: i64) => this.unfold(axis, size, step);
    diag(this: Tensor, offset: i64 = 0) => this.diag(offset);
    diagEmbed(this: Tensor, offset: i64 = 0) => this.diag_embed(offset);
    diagonal(this: Tensor, offset: i64 = 0, rows: i64 = 0, columns: i64 = 1) => this.diagonal(offset, rows, columns);
    tensordot(this: Tensor, other: Tensor, axes: Integers, otherAxes: Integers) => this.tensordot(&other, &*axes, &*otherAxes);

    index(this: Tensor, index: Index) => this.i(unmasked("index", index)?);
    indexAsync(this: Tensor, index: Index) => promise(this.i_async(index.selectors));
    indexPut(this: Tensor, index: Index, values: Operand, accumulate: bool = false) => {
        let index = unmasked("indexPut", index)?;
        either!(values => this.index_put(index, values, accumulate))
    };
    indexPutAsync(this: Tensor, index: Index, values: Operand, accumulate: bool = false) => match values {
        Operand::Tensor(values) => promise(this.index_put_async(index.selectors, values, accumulate)),
        Operand::Scalar(value) => promise(this.index_put_async(index.selectors, value, accumulate)),
    };
    take(this: Tensor, index: Tensor) => this.take(&index);
    takeAlongDim(this: Tensor, index: Tensor, axis: i64) => this.take_along_dim(&index, axis);
    indexCopy(this: Tensor, axis: i64, index: Tensor, source: Tensor) => this.index_copy(axis, &index, &source);
    indexFill(this: Tensor, axis: i64, index: Tensor, value: Scalar) => this.index_fill(axis, &index, value);
    maskedScatter(this: Tensor, mask: Tensor, source: Tensor) => this.masked_scatter(&mask, &source);
    scatterReduce(this: Tensor, axis: i64, index: Tensor, source: Tensor, reduce: Combining) => this.scatter_reduce(axis, &index, &source, reduce.0, reduce.1);
    indexReduce(this: Tensor, axis: i64, index: Tensor, source: Tensor, reduce: Combining) => this.index_reduce(axis, &index, &source, reduce.0, reduce.1);

    elu(this: Tensor, alpha: f64 = 1.0) => this.elu(alpha);
    celu(this: Tensor, alpha: f64 = 1.0) => this.celu(alpha);
    hardtanh(this: Tensor, min: f64 = -1.0, max: f64 = 1.0) => this.hardtanh(min, max);
    hardshrink(this: Tensor, lambda: f64 = 0.5) => this.hardshrink(lambda);
    softshrink(this: Tensor, lambda: f64 = 0.5) => this.softshrink(lambda);
    threshold(this: Tensor, threshold: Scalar, value: Scalar) => this.threshold(threshold, value);
    prelu(this: Tensor, weight: Tensor) => this.prelu(&weight);
    glu(this: Tensor, axis: i64 = -1) => this.glu(axis);
    softmin(this: Tensor, axis: i64 = -1) => this.softmin(axis);
    dropout(this: Tensor, probability: f64 = 0.5) => Dropout::new(probability)?.forward(&this);
    instanceNorm(this: Tensor, weight: Maybe, bias: Maybe, eps: f64 = 1e-5) => this.instance_norm(weight.as_ref(), bias.as_ref(), eps);
    normalize(this: Tensor, p: f64 = 2.0, axes: Integers = [1].into(), eps: f64 = 1e-12) => this.normalize(p, &*axes, eps);
    cosineSimilarity(this: Tensor, other: Tensor, axis: i64 = 1, eps: f64 = 1e-8) => this.cosine_similarity(&other, axis, eps);
    pairwiseDistance(this: Tensor, other: Tensor, p: f64 = 2.0, eps: f64 = 1e-6) => this.pairwise_distance(&other, p, eps);

    intConv2d(this: Tensor, weight: Tensor, options: ConvOptions) => this.int_conv2d(&weight, options);
    unfold2d(this: Tensor, size: Integers, options: ConvOptions) => this.unfold2d(&*size, options);
    fold2d(this: Tensor, outputSize: Integers, size: Integers, options: ConvOptions) => this.fold2d(&*outputSize, &*size, options);
    pixelShuffle(this: Tensor, factor: i64) => this.pixel_shuffle(factor);
    pixelUnshuffle(this: Tensor, factor: i64) => this.pixel_unshuffle(factor);
    gridSample(this: Tensor, grid: Tensor, options: GridOptions) => this.grid_sample(&grid, options);
    affineGrid(this: Tensor, shape: Integers, alignCorners: bool = false) => this.affine_grid(&*shape, alignCorners);
    lstm(this: Tensor, weights: Vec<Tensor>, state: Option<Vec<Tensor>>, lengths: Maybe, options: RnnOptions) => {
        let (y, (hidden, cell)) = this.lstm(&weights, hidden_and_cell(&state)?, lengths.as_ref(), options)?;
        vec![y, hidden, cell]
    };
    gru(this: Tensor, weights: Vec<Tensor>, state: Maybe, lengths: Maybe, options: RnnOptions) => this.gru(&weights, state.as_ref(), lengths.as_ref(), options);

    smoothL1Loss(this: Tensor, target: Tensor, beta: f64 = 1.0, options: LossOptions) => this.smooth_l1_loss(&target, beta, options);
    huberLoss(this: Tensor, target: Tensor, delta: f64 = 1.0, options: LossOptions) => this.huber_loss(&target, delta, options);
    hingeEmbeddingLoss(this: Tensor, target: Tensor, margin: f64 = 1.0, options: LossOptions) => this.hinge_embedding_loss(&target, margin, options);
    multiMarginLoss(this: Tensor, target: Tensor, margin: f64 = 1.0, options: LossOptions) => this.multi_margin_loss(&target, margin, options);
    marginRankingLoss(this: Tensor, other: Tensor, target: Tensor, margin: f64 = 0.0, options: LossOptions) => this.margin_ranking_loss(&other, &target, margin, options);
    cosineEmbeddingLoss(this: Tensor, other: Tensor, target: Tensor, margin: f64 = 0.0, options: LossOptions) => this.cosine_embedding_loss(&other, &target, margin, options);
    tripletMarginLoss(this: Tensor, positive: Tensor, negative: Tensor, margin: f64 = 1.0, options: LossOptions) => this.triplet_margin_loss(&positive, &negative, margin, options);
    ctcLoss(this: Tensor, targets: Tensor, inputLengths: Integers, targetLengths: Integers, options: LossOptions) => this.ctc_loss(&targets, &*inputLengths, &*targetLengths, options);
};

/// The calls of `js/full/create.ts`.
pub const FUNCTIONS: &[Call] = calls! {
    zerosLike(x: Tensor) => x.zeros_like();
    onesLike(x: Tensor) => x.ones_like();
    fullLike(x: Tensor, value: Scalar) => x.full_like(value);
    randLike(x: Tensor) => x.rand_like();
    randnLike(x: Tensor) => x.randn_like();
    logspace(start: f64, end: f64, steps: i64, base: f64 = 10.0, options: Options) => Tensor::logspace(start, end, steps, base, options);
    hstack(tensors: Vec<Tensor>) => Tensor::hstack(tensors);
    vstack(tensors: Vec<Tensor>) => Tensor::vstack(tensors);
    broadcastTensors(tensors: Vec<Tensor>) => Tensor::broadcast_tensors(tensors);
    meshgrid(vectors: Vec<Tensor>, indexing: String = "ij".into()) => Tensor::meshgrid(vectors, &indexing);
};

impl ToJs for Unique {
    fn to_js(self) -> Result<JsValue> {
        record(&[
            ("values", self.values.to_js()?),
            ("indices", self.indices.to_js()?),
            ("inverse", self.inverse.to_js()?),
            ("counts", self.counts.to_js()?),
        ])
    }
}

pub fn or_all(axes: Axes, x: &Tensor) -> Vec<i64> {
    axes.map_or_else(|| (0..x.rank() as i64).collect(), Vec::from)
}

fn clip(x: &Tensor, min: Option<Operand>, max: Option<Operand>) -> Made {
    let number = |bound: Option<Operand>| match bound {
        Some(Operand::Scalar(bound)) => Some(numbers::beside(x.dtype(), bound)),
        _ => None,
    };
    match (min, max) {
        (Some(Operand::Tensor(min)), Some(Operand::Tensor(max))) => x.clamp(&min, &max),
        (Some(Operand::Tensor(min)), max) => x.clamp(&min, number(max)),
        (min, Some(Operand::Tensor(max))) => x.clamp(number(min), &max),
        (min, max) => x.clamp(number(min), number(max)),
    }
}

fn everywhere(holds: Made) -> JsValue {
    let all = holds.and_then(|holds| holds.all(..));
    promise(async { all?.item_async::<bool>().await })
}

/// The CPU could read a mask at once, but a program must not work there and fail on a GPU.
fn unmasked(op: &str, index: Index) -> situ::Result<Vec<AnySelector>> {
    ensure!(
        !index.has_mask,
        WouldBlock,
        "{op}: a tensor of bools must be read from its device; await `{op}Async`"
    );
    Ok(index.selectors)
}

#[inline(never)]
fn unary(arguments: &mut Arguments<'_>, op: fn(&Tensor) -> Made) -> Result<JsValue> {
    op(&arguments.next("this")?).to_js()
}

#[inline(never)]
fn binary(arguments: &mut Arguments<'_>, op: fn(&Tensor, Operand) -> Made) -> Result<JsValue> {
    let (this, other) = numbers::meet(arguments.next("this")?, arguments.next_argument("other"))?;
    op(&this, other).to_js()
}

#[inline(never)]
fn pair(arguments: &mut Arguments<'_>, op: fn(&Tensor, &Tensor) -> Made) -> Result<JsValue> {
    op(&arguments.next("this")?, &arguments.next("other")?).to_js()
}

#[inline(never)]
fn reduction(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor, &[i64], bool) -> Made,
) -> Result<JsValue> {
    let this = arguments.next("this")?;
    let axes = or_all(arguments.next("axes")?, &this);
    op(&this, &axes, arguments.next::<Option<bool>>("keepDim")?.unwrap_or(false)).to_js()
}

#[inline(never)]
fn adaptive(arguments: &mut Arguments<'_>, op: fn(&Tensor, &[i64]) -> Made) -> Result<JsValue> {
    op(&arguments.next("this")?, &arguments.next::<Integers>("size")?).to_js()
}

#[inline(never)]
fn pool(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor, &[i64], PoolOptions) -> Made,
) -> Result<JsValue> {
    let (this, size): (_, Integers) = (arguments.next("this")?, arguments.next("size")?);
    op(&this, &size, arguments.next("options")?).to_js()
}

#[inline(never)]
fn convolution(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor, &Tensor, Option<&Tensor>, ConvOptions) -> Made,
) -> Result<JsValue> {
    let (this, weight) = (arguments.next("this")?, arguments.next("weight")?);
    let bias: Maybe = arguments.next("bias")?;
    op(&this, &weight, bias.as_ref(), arguments.next("options")?).to_js()
}

#[inline(never)]
fn loss(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor, &Tensor, LossOptions) -> Made,
) -> Result<JsValue> {
    op(&arguments.next("this")?, &arguments.next("target")?, arguments.next("options")?).to_js()
}
