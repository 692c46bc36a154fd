//! The ops, one to a line. `js/ops.ts` and `js/create.ts` give their types.

use js_sys::Uint8Array;
use situ::{
    AttentionOptions, BackwardOptions, BatchNormOptions, ConvOptions, DType, Interpolation,
};
use situ::{LossOptions, Options, PadMode, PoolOptions, Scalar, Slice, Tensor, VarOptions};
use situ_core::error;
use wasm_bindgen::JsValue;

use crate::arguments::{Argument, FromJs, Integers, Operand, either};
use crate::calls::{Arguments, Call};
use crate::gpu::interop;
use crate::host::Result;
use crate::numbers;
use crate::results::{ToJs, promise};

const EPS: f64 = 1e-5;

type Made = situ::Result<Tensor>;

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

/// The calls whose first argument is `this`.
pub const METHODS: &[Call] = calls! {
    [unary: neg = Tensor::neg, abs = Tensor::abs, sign = Tensor::sign, floor = Tensor::floor,
        ceil = Tensor::ceil, round = Tensor::round, trunc = Tensor::trunc, relu = Tensor::relu,
        sqrt = Tensor::sqrt, rsqrt = Tensor::rsqrt, reciprocal = Tensor::reciprocal,
        exp = Tensor::exp, exp2 = Tensor::exp2, expm1 = Tensor::expm1, log = Tensor::log,
        log2 = Tensor::log2, log1p = Tensor::log1p, sin = Tensor::sin, cos = Tensor::cos,
        tan = Tensor::tan, asin = Tensor::asin, acos = Tensor::acos, atan = Tensor::atan,
        sinh = Tensor::sinh, cosh = Tensor::cosh, tanh = Tensor::tanh, erf = Tensor::erf,
        sigmoid = Tensor::sigmoid, silu = Tensor::silu, gelu = Tensor::gelu,
        geluTanh = Tensor::gelu_tanh, isNaN = Tensor::isnan, isInf = Tensor::isinf,
        isFinite = Tensor::isfinite, logicalNot = Tensor::logical_not,
        bitwiseNot = Tensor::bitwise_not, t = Tensor::t, contiguous = Tensor::contiguous,
        bernoulli = Tensor::bernoulli];
    [binary: add = operand!(add), sub = operand!(sub), mul = operand!(mul), div = operand!(div),
        floorDivide = operand!(floor_divide), remainder = operand!(remainder), pow = operand!(pow),
        atan2 = operand!(atan2), maximum = operand!(maximum), minimum = operand!(minimum),
        eq = operand!(eq), ne = operand!(ne), lt = operand!(lt), le = operand!(le),
        gt = operand!(gt), ge = operand!(ge), logicalAnd = operand!(logical_and),
        logicalOr = operand!(logical_or), logicalXor = operand!(logical_xor),
        bitwiseAnd = operand!(bitwise_and), bitwiseOr = operand!(bitwise_or),
        bitwiseXor = operand!(bitwise_xor), shiftLeft = operand!(shift_left),
        shiftRight = operand!(shift_right)];
    [reduction: sum = over_axes!(sum, sum_keepdim), prod = over_axes!(prod, prod_keepdim),
        mean = over_axes!(mean, mean_keepdim), max = over_axes!(max, max_keepdim),
        min = over_axes!(min, min_keepdim), any = over_axes!(any, any_keepdim),
        all = over_axes!(all, all_keepdim), logsumexp = over_axes!(logsumexp, logsumexp_keepdim),
        argmax = over_axes!(argmax, argmax_keepdim), argmin = over_axes!(argmin, argmin_keepdim)];

    to(this: Tensor, options: Options) => this.to(options);
    copyTo(this: Tensor, options: Options) => this.copy_to(options);
    clone(this: Tensor) => this;
    storageId(this: Tensor) => this.storage_id();
    isReady(this: Tensor) => this.is_ready();
    ready(this: Tensor) => promise(async move { this.ready().await });
    bytes(this: Tensor) => promise(async move { interop::download(&this).await.map(JsValue::from) });
    detach(this: Tensor) => this.detach();
    backward(this: Tensor, options: BackwardOptions) => this.backward_with(options);

    leakyRelu(this: Tensor, slope: f64 = 0.01) => this.leaky_relu(slope);
    softplus(this: Tensor, beta: f64 = 1.0, threshold: f64 = 20.0) => this.softplus_with(beta, threshold);
    clamp(this: Tensor, min: Option<Scalar>, max: Option<Scalar>) => {
        let [min, max] = [min, max].map(|bound| bound.map(|it| numbers::beside(this.dtype(), it)));
        this.clamp(min, max)
    };
    maskedFill(this: Tensor, mask: Tensor, value: Scalar) => this.masked_fill(&mask, value);

    var(this: Tensor, axes: Axes, keep: bool = false, correction: f64 = 1.0) => this.var_with(&or_all(axes, &this)[..], spread(keep, correction));
    std(this: Tensor, axes: Axes, keep: bool = false, correction: f64 = 1.0) => this.std_with(&or_all(axes, &this)[..], spread(keep, correction));
    norm(this: Tensor, p: f64 = 2.0, axes: Axes, keep: bool = false) => {
        let axes = &or_all(axes, &this)[..];
        if keep { this.norm_keepdim(p, axes) } else { this.norm(p, axes) }
    };
    cumsum(this: Tensor, axis: i64) => this.cumsum(axis);
    cumprod(this: Tensor, axis: i64) => this.cumprod(axis);
    sort(this: Tensor, axis: i64 = -1, descending: bool = false) => this.sort(axis, descending);
    argsort(this: Tensor, axis: i64 = -1, descending: bool = false) => this.argsort(axis, descending);
    topk(this: Tensor, k: i64, axis: i64 = -1, largest: bool = true) => this.topk(k, axis, largest);

    reshape(this: Tensor, shape: Integers) => this.reshape(&*shape);
    flatten(this: Tensor, first: i64 = 0, last: i64 = -1) => this.flatten(first, last);
    squeeze(this: Tensor, axes: Axes) => axes.map_or_else(|| this.squeeze(..), |axes| this.squeeze(&*axes));
    unsqueeze(this: Tensor, axis: i64) => this.unsqueeze(axis);
    permute(this: Tensor, axes: Integers) => this.permute(&*axes);
    transpose(this: Tensor, a: i64, b: i64) => this.transpose(a, b);
    expand(this: Tensor, shape: Integers) => this.expand(&*shape);
    narrow(this: Tensor, axis: i64, start: i64, length: i64) => this.narrow(axis, start, length);
    slice(this: Tensor, axis: i64, start: i64 = 0, end: i64 = i64::MAX, step: i64 = 1) => this.slice(axis, Slice::from(start..end).step(step));
    at(this: Tensor, index: i64, axis: i64 = 0) => at(&this, index, axis);
    split(this: Tensor, size: Sizes, axis: i64 = 0) => match size {
        Sizes::Equal(size) => this.split(size, axis),
        Sizes::Each(sizes) => this.split_with_sizes(&*sizes, axis),
    };
    chunk(this: Tensor, chunks: i64, axis: i64 = 0) => this.chunk(chunks, axis);
    repeat(this: Tensor, repeats: Integers) => this.repeat(&*repeats);
    flip(this: Tensor, axes: Integers) => this.flip(&*axes);
    roll(this: Tensor, shifts: Integers, axes: Axes) => match axes {
        Some(axes) => this.roll(&*shifts, &*axes),
        None => this.roll(&*shifts, ..),
    };
    pad(this: Tensor, widths: Integers, padding: PadMode = 0.into()) => this.pad(&*widths, padding);
    tril(this: Tensor, diagonal: i64 = 0) => this.tril(diagonal);
    triu(this: Tensor, diagonal: i64 = 0) => this.triu(diagonal);

    indexSelect(this: Tensor, axis: i64, index: Tensor) => this.index_select(axis, &index);
    embedding(this: Tensor, weight: Tensor) => this.embedding(&weight);
    gather(this: Tensor, axis: i64, index: Tensor) => this.gather(axis, &index);
    scatter(this: Tensor, axis: i64, index: Tensor, source: Operand) => either!(source => this.scatter(axis, &index, source));
    scatterAdd(this: Tensor, axis: i64, index: Tensor, source: Tensor) => this.scatter_add(axis, &index, &source);
    indexAdd(this: Tensor, axis: i64, index: Tensor, source: Tensor) => this.index_add(axis, &index, &source);
    sliceAssign(this: Tensor, axis: i64, range: Slice, source: Tensor) => this.slice_assign(axis, range, &source);
    oneHot(this: Tensor, classes: i64) => this.one_hot(classes);
    nonzero(this: Tensor) => promise(this.nonzero_async());
    maskedSelect(this: Tensor, mask: Tensor) => promise(this.masked_select_async(&mask));
    multinomial(this: Tensor, samples: i64, replacement: bool = false) => this.multinomial(samples, replacement);

    matmul(this: Tensor, other: Tensor) => this.matmul(&other);
    linear(this: Tensor, weight: Tensor, bias: Maybe) => this.linear(&weight, bias.as_ref());
    softmax(this: Tensor, axis: i64 = -1) => this.softmax(axis);
    logSoftmax(this: Tensor, axis: i64 = -1) => this.log_softmax(axis);
    layerNorm(this: Tensor, shape: Integers, weight: Maybe, bias: Maybe, eps: f64 = EPS) => this.layer_norm(&*shape, weight.as_ref(), bias.as_ref(), eps);
    rmsNorm(this: Tensor, shape: Integers, weight: Maybe, eps: f64 = EPS) => this.rms_norm(&*shape, weight.as_ref(), eps);
    groupNorm(this: Tensor, groups: i64, weight: Maybe, bias: Maybe, eps: f64 = EPS) => this.group_norm(groups, weight.as_ref(), bias.as_ref(), eps);
    batchNorm(this: Tensor, options: BatchNormOptions) => this.batch_norm(options);
    attention(this: Tensor, keys: Tensor, values: Tensor, options: AttentionOptions) => this.attention(&keys, &values, options);
    conv1d(this: Tensor, weight: Tensor, bias: Maybe, options: ConvOptions) => this.conv1d(&weight, bias.as_ref(), options);
    conv2d(this: Tensor, weight: Tensor, bias: Maybe, options: ConvOptions) => this.conv2d(&weight, bias.as_ref(), options);
    convTranspose2d(this: Tensor, weight: Tensor, bias: Maybe, options: ConvOptions) => this.conv_transpose2d(&weight, bias.as_ref(), options);
    maxPool2d(this: Tensor, size: Integers, options: PoolOptions) => this.max_pool2d(&*size, options);
    avgPool2d(this: Tensor, size: Integers, options: PoolOptions) => this.avg_pool2d(&*size, options);
    adaptiveAvgPool2d(this: Tensor, size: Integers) => this.adaptive_avg_pool2d(&*size);
    interpolate(this: Tensor, size: Integers, mode: Interpolation = Interpolation::Nearest) => this.interpolate(&*size, mode);
    mseLoss(this: Tensor, target: Tensor, options: LossOptions) => this.mse_loss(&target, options);
    crossEntropy(this: Tensor, target: Tensor, options: LossOptions) => this.cross_entropy(&target, options);
    binaryCrossEntropyWithLogits(this: Tensor, target: Tensor, options: LossOptions) => this.binary_cross_entropy_with_logits(&target, options);
};

pub const FUNCTIONS: &[Call] = calls! {
    fromBytes(bytes: Uint8Array, dtype: DType, shape: Integers, options: Options) => match interop::upload(&bytes, dtype, &shape, &options) {
        Some(uploaded) => uploaded,
        None => Tensor::from_bytes(&copy(&bytes)?, dtype, &*shape, options),
    };
    zeros(shape: Integers, options: Options) => Tensor::zeros(&*shape, options);
    ones(shape: Integers, options: Options) => Tensor::ones(&*shape, options);
    full(shape: Integers, value: Filling, options: Options) => Tensor::full(&*shape, value.0, options);
    eye(size: Integers, options: Options) => Tensor::eye(&*size, options);
    arange(start: Scalar, end: Scalar, step: Scalar, options: Options) => Tensor::arange_step(start, end, step, options);
    linspace(start: f64, end: f64, steps: i64, options: Options) => Tensor::linspace(start, end, steps, options);
    rand(shape: Integers, options: Options) => Tensor::rand(&*shape, options);
    randn(shape: Integers, options: Options) => Tensor::randn(&*shape, options);
    randint(low: i64, high: i64, shape: Integers, options: Options) => Tensor::randint(low, high, &*shape, options);
    randperm(n: i64, options: Options) => Tensor::randperm(n, options);
    cat(tensors: Vec<Tensor>, axis: i64 = 0) => Tensor::cat(tensors, axis);
    stack(tensors: Vec<Tensor>, axis: i64 = 0) => Tensor::stack(tensors, axis);
    einsum(equation: String, operands: Vec<Tensor>) => Tensor::einsum(&equation, operands);
    where(condition: Tensor, yes: Operand, no: Operand) => {
        let (yes, no) = numbers::choices(yes, no);
        either!(yes => either!(no => condition.where_cond(yes, no)))
    };

    shape(this: Tensor) => this.shape().to_vec();
    dtype(this: Tensor) => this.dtype();
    deviceOf(this: Tensor) => this.device().clone();
    committed(this: Tensor) => this.is_committed();
    requiresGrad(this: Tensor) => this.requires_grad();
    dtypeIn(options: Options) => options.dtype;
    deviceIn(options: Options) => options.device;
};

type Axes = Option<Integers>;
type Maybe = Option<Tensor>;

/// A scalar whose number is a float even if it is whole, so that it gives f32 as in `tensor`.
struct Filling(Scalar);

impl FromJs for Filling {
    fn from_js(value: Argument<'_>) -> Result<Filling> {
        value.value.as_f64().map_or_else(|| value.read(), |number| Ok(number.into())).map(Filling)
    }
}

enum Sizes {
    Equal(i64),
    Each(Integers),
}

impl FromJs for Sizes {
    fn from_js(sizes: Argument<'_>) -> Result<Sizes> {
        if sizes.value.is_array() {
            sizes.read().map(Sizes::Each)
        } else {
            sizes.read().map(Sizes::Equal)
        }
    }
}

#[inline(never)]
fn unary(arguments: &mut Arguments<'_>, op: fn(&Tensor) -> Made) -> Result<JsValue> {
    op(&arguments.next("this")?).to_js()
}

#[inline(never)]
fn binary(arguments: &mut Arguments<'_>, op: fn(&Tensor, Operand) -> Made) -> Result<JsValue> {
    let (this, other) = (arguments.next("this")?, arguments.next_argument("other"));
    let (this, other) = numbers::meet(this, other)?;
    op(&this, other).to_js()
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

fn or_all(axes: Axes, x: &Tensor) -> Vec<i64> {
    axes.map_or_else(|| (0..x.rank() as i64).collect(), Vec::from)
}

fn spread(keep: bool, correction: f64) -> VarOptions {
    VarOptions::new().keepdim(keep).correction(correction)
}

fn at(x: &Tensor, index: i64, axis: i64) -> Made {
    let size = x.size(axis)? as i64;
    if !(-size..size).contains(&index) {
        return Err(error!(Index, "at: {index} is outside axis {axis} of size {size}"));
    }
    x.narrow(axis, index.rem_euclid(size), 1)?.squeeze(&[axis][..])
}

pub fn copy(bytes: &Uint8Array) -> situ::Result<Vec<u8>> {
    let (mut copy, len) = (Vec::new(), bytes.length() as usize);
    let no_room = |_| error!(OutOfMemory, "wasm has no room for {len} bytes; use smaller tensors");
    copy.try_reserve_exact(len).map_err(no_room)?;
    if len > 0 {
        bytes.copy_to_uninit(&mut copy.spare_capacity_mut()[..len]);
        // SAFETY: the call above has written these bytes.
        unsafe { copy.set_len(len) };
    }
    Ok(copy)
}
