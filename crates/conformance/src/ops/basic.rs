//! The ops that every build has.

use serde_json::Value;
use situ::{AttentionOptions, BatchNormOptions, ConvOptions, Interpolation, LossOptions, PadMode};
use situ::{PoolOptions, Reduction, Result, Tensor, VarOptions};

use crate::arguments::Arguments;
use crate::malformed;

pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Vec<Tensor>> {
    let x = || a.tensor(0);
    let both = |(values, indices)| vec![values, indices];
    Ok(match op {
        "nonzero" => vec![x()?.nonzero_async().await?],
        "masked_select" => vec![x()?.masked_select_async(a.tensor(1)?).await?],
        "sort" => both(x()?.sort(a.int("dim")?, a.get("descending")?)?),
        "topk" => both(x()?.topk(a.int("k")?, a.int("dim")?, a.get("largest")?)?),
        "chunk" => x()?.chunk(a.int("chunks")?, a.int("dim")?)?,
        "split" => match a.get("size")? {
            Value::Array(_) => x()?.split_with_sizes(a.list("size")?, a.int("dim")?)?,
            _ => x()?.split(a.int("size")?, a.int("dim")?)?,
        },
        _ => vec![single(op, a)?],
    })
}

fn single(op: &str, a: &Arguments) -> Result<Tensor> {
    let (x, y, z) = (|| a.tensor(0), || a.tensor(1), || a.tensor(2));
    let dim = || a.int("dim");

    macro_rules! unary {
        ($method:ident) => {
            x()?.$method()
        };
    }
    by_name!(op, unary: neg abs sign floor ceil round trunc relu sqrt rsqrt reciprocal exp exp2 expm1
        log log2 log1p sin cos tan asin acos atan sinh cosh tanh erf sigmoid isnan isinf isfinite
        logical_not bitwise_not silu);

    macro_rules! binary {
        ($method:ident) => {
            with_operand!(a[1], |right| a.left()?.$method(right))
        };
    }
    by_name!(op, binary: add sub mul div floor_divide remainder pow atan2 maximum minimum eq ne lt le
        gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor shift_left
        shift_right);

    macro_rules! along_axis {
        ($method:ident) => {
            x()?.$method(dim()?)
        };
    }
    by_name!(op, along_axis: cumsum cumprod unsqueeze softmax log_softmax);

    macro_rules! reduce {
        ($method:ident, $keepdim:ident $(, $p:expr)?) => {
            match a.get("keepdim")? {
                true => x()?.$keepdim($($p,)? a.axes()?),
                false => x()?.$method($($p,)? a.axes()?),
            }
        };
    }
    match op {
        "arange" => {
            let [start, end, step] = [a.scalar("start")?, a.scalar("end")?, a.scalar("step")?];
            Tensor::arange_step(start, end, step, a.options()?)
        }
        "linspace" => {
            Tensor::linspace(a.float("start")?, a.float("end")?, a.int("steps")?, a.options()?)
        }
        "eye" => Tensor::eye(
            [a.int("n")?, a.get::<Option<i64>>("m")?.unwrap_or(a.int("n")?)],
            a.options()?,
        ),
        "full" => Tensor::full(a.list("shape")?, a.scalar("value")?, a.options()?),

        "leaky_relu" => x()?.leaky_relu(a.float("negative_slope")?),
        "gelu" => match a.choice("approximate", &[("none", false), ("tanh", true)])? {
            true => x()?.gelu_tanh(),
            false => x()?.gelu(),
        },
        "softplus" => x()?.softplus_with(a.float("beta")?, a.float("threshold")?),
        "clamp" => x()?.clamp(a.optional_scalar("min")?, a.optional_scalar("max")?),
        "cast" => x()?.to(a.options()?),
        "where" => with_operand!(a[1], |yes| with_operand!(a[2], |no| x()?.where_cond(yes, no))),
        "masked_fill" => x()?.masked_fill(y()?, a.scalar("value")?),

        "sum" => reduce!(sum, sum_keepdim),
        "prod" => reduce!(prod, prod_keepdim),
        "mean" => reduce!(mean, mean_keepdim),
        "any" => reduce!(any, any_keepdim),
        "all" => reduce!(all, all_keepdim),
        "logsumexp" => reduce!(logsumexp, logsumexp_keepdim),
        "max" => reduce!(max, max_keepdim),
        "min" => reduce!(min, min_keepdim),
        "argmax" => reduce!(argmax, argmax_keepdim),
        "argmin" => reduce!(argmin, argmin_keepdim),
        "norm" => reduce!(norm, norm_keepdim, a.float("p")?),
        "var" => x()?.var_with(a.axes()?, var_options(a)?),
        "std" => x()?.std_with(a.axes()?, var_options(a)?),

        "reshape" => x()?.reshape(a.list("shape")?),
        "expand" => x()?.expand(a.list("shape")?),
        "view_as_complex" => x()?.view_as_complex(),
        "flatten" => x()?.flatten(a.int("start_dim")?, a.int("end_dim")?),
        "squeeze" => x()?.squeeze(a.axes()?),
        "permute" => x()?.permute(a.list("dims")?),
        "flip" => x()?.flip(a.list("dims")?),
        "transpose" => x()?.transpose(a.int("dim0")?, a.int("dim1")?),
        "narrow" => x()?.narrow(dim()?, a.int("start")?, a.int("length")?),
        "slice" => x()?.slice(dim()?, a.range()?),
        "roll" => match a.get::<Option<Vec<i64>>>("dims")? {
            Some(axes) => x()?.roll(a.list("shifts")?, axes),
            None => x()?.roll(a.list("shifts")?, ..),
        },
        "repeat" => x()?.repeat(a.list("repeats")?),
        "cat" => Tensor::cat(a.tensors(), dim()?),
        "stack" => Tensor::stack(a.tensors(), dim()?),
        "pad" => {
            let constant = ("constant", PadMode::Constant(a.scalar("value")?));
            let modes =
                [constant, ("reflect", PadMode::Reflect), ("replicate", PadMode::Replicate)];
            x()?.pad(a.list("pad")?, a.choice("mode", &modes)?)
        }
        "tril" => x()?.tril(a.int("diagonal")?),
        "triu" => x()?.triu(a.int("diagonal")?),

        "index_select" => x()?.index_select(dim()?, y()?),
        "gather" => x()?.gather(dim()?, y()?),
        "scatter" => with_operand!(a[2], |source| x()?.scatter(dim()?, y()?, source)),
        "scatter_add" => x()?.scatter_add(dim()?, y()?, z()?),
        "index_add" => x()?.index_add(dim()?, y()?, z()?),
        "slice_assign" => x()?.slice_assign(dim()?, a.range()?, y()?),
        "one_hot" => x()?.one_hot(a.int("num_classes")?),
        "argsort" => x()?.argsort(dim()?, a.get("descending")?),

        "matmul" => x()?.matmul(y()?),
        "einsum" => Tensor::einsum(&a.get::<String>("equation")?, a.tensors()),
        "linear" => x()?.linear(y()?, a.optional(2)),
        _ => layer(op, a),
    }
}

fn layer(op: &str, a: &Arguments) -> Result<Tensor> {
    let (x, y, eps) = (|| a.tensor(0), || a.tensor(1), || a.float("eps"));
    let (second, third) = (a.optional(1), a.optional(2));
    match op {
        "embedding" => x()?.embedding(y()?),
        "layer_norm" => x()?.layer_norm(a.list("normalized_shape")?, second, third, eps()?),
        "rms_norm" => x()?.rms_norm(a.list("normalized_shape")?, second, eps()?),
        "group_norm" => x()?.group_norm(a.int("num_groups")?, second, third, eps()?),
        "batch_norm" => {
            let options = BatchNormOptions::new().training(a.get("training")?).eps(eps()?);
            let options = given(options, second, BatchNormOptions::running_mean);
            let options = given(options, third, BatchNormOptions::running_var);
            let options = given(options, a.optional(3), BatchNormOptions::weight);
            x()?.batch_norm(given(options, a.optional(4), BatchNormOptions::bias))
        }
        "attention" => {
            let options = AttentionOptions::new().causal(a.get("is_causal")?);
            let options = given(options, a.optional(3), AttentionOptions::mask);
            x()?.attention(
                y()?,
                a.tensor(2)?,
                given(options, a.get("scale")?, AttentionOptions::scale),
            )
        }
        "conv1d" => x()?.conv1d(y()?, third, conv_options(a)?),
        "conv2d" => x()?.conv2d(y()?, third, conv_options(a)?),
        "conv_transpose2d" => x()?.conv_transpose2d(
            y()?,
            third,
            conv_options(a)?.output_padding(a.list("output_padding")?),
        ),
        "max_pool2d" => {
            x()?.max_pool2d(a.list("kernel_size")?, pool_options(a)?.dilation(a.list("dilation")?))
        }
        "avg_pool2d" => {
            let options = pool_options(a)?.count_include_pad(a.get("count_include_pad")?);
            x()?.avg_pool2d(a.list("kernel_size")?, options)
        }
        "adaptive_avg_pool2d" => x()?.adaptive_avg_pool2d(a.list("output_size")?),
        "interpolate" => {
            let bilinear = match a.get("align_corners")? {
                true => Interpolation::BilinearAlignCorners,
                false => Interpolation::Bilinear,
            };
            let modes = [("nearest", Interpolation::Nearest), ("bilinear", bilinear)];
            x()?.interpolate(a.list("size")?, a.choice("mode", &modes)?)
        }
        "cross_entropy" => {
            let options = loss_options(a)?.ignore_index(a.int("ignore_index")?);
            x()?.cross_entropy(y()?, options.label_smoothing(a.float("label_smoothing")?))
        }
        "mse_loss" => x()?.mse_loss(y()?, loss_options(a)?),
        "binary_cross_entropy_with_logits" => {
            let options = given(loss_options(a)?, a.optional(3), LossOptions::pos_weight);
            x()?.binary_cross_entropy_with_logits(y()?, options)
        }
        _ => Err(malformed(format!("there is no op {op:?}"))),
    }
}

/// `options` with a value set, if there is one.
pub(super) fn given<O, T>(options: O, value: Option<T>, set: impl Fn(O, T) -> O) -> O {
    value.into_iter().fold(options, set)
}

fn var_options(a: &Arguments) -> Result<VarOptions> {
    Ok(VarOptions::new().correction(a.float("correction")?).keepdim(a.get("keepdim")?))
}

pub(super) fn conv_options(a: &Arguments) -> Result<ConvOptions> {
    let options = ConvOptions::new().stride(a.list("stride")?).padding(a.list("padding")?);
    Ok(options.dilation(a.list("dilation")?).groups(a.int("groups")?))
}

pub(super) fn pool_options(a: &Arguments) -> Result<PoolOptions> {
    let options = PoolOptions::new().padding(a.list("padding")?).ceil_mode(a.get("ceil_mode")?);
    Ok(given(options, a.get::<Option<Vec<i64>>>("stride")?, PoolOptions::stride))
}

pub(super) fn loss_options(a: &Arguments) -> Result<LossOptions> {
    let reductions =
        [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let options = LossOptions::new().reduction(a.choice("reduction", &reductions)?);
    Ok(given(options, a.optional(2), LossOptions::weight))
}
