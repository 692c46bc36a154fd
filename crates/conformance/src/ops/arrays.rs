//! The ops of the `arrays` family.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use situ::{AnySelector, CloseOptions, DType, PadMode, QuantileMode, Result, ScatterReduce};
use situ::{Options, Slice, Tensor, Unique};

use crate::arguments::{Arguments, Input};
use crate::malformed;

/// The op's outputs, or `None` if it is not of this family.
pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    let (x, dim) = (|| a.tensor(0), || a.int("dim"));
    let both = |(values, indices)| vec![values, indices];
    let all = |x: Unique| vec![x.values, x.indices, x.inverse, x.counts];
    Ok(Some(match op {
        "unbind" => x()?.unbind(dim()?)?,
        "tensor_split" => x()?.tensor_split(a.int("sections")?, dim()?)?,
        "broadcast_tensors" => Tensor::broadcast_tensors(a.tensors())?,
        "meshgrid" => Tensor::meshgrid(a.tensors(), &a.get::<String>("indexing")?)?,
        "repeat_interleave" => vec![match a.optional(1) {
            Some(counts) => x()?.repeat_interleave_by_async(counts, dim()?).await?,
            None => x()?.repeat_interleave(whole_number(a, 1)?, dim()?)?,
        }],
        "index" => vec![x()?.i_async(index(a, 1)?).await?],
        "index_put" => {
            let (index, adds) = (index(a, 2)?, a.get("accumulate")?);
            vec![match a.optional(1) {
                Some(values) => x()?.index_put_async(index, values, adds).await?,
                None => x()?.index_put_async(index, a.number(1)?, adds).await?,
            }]
        }
        "unique" => all(match a.get::<Option<i64>>("dim")? {
            Some(axis) => x()?.unique_along_async(axis).await?,
            None => x()?.unique_async().await?,
        }),
        "unique_consecutive" => all(x()?.unique_consecutive_async().await?),
        "bincount" => vec![x()?.bincount_async(a.optional(1), a.int("minlength")?).await?],
        "kthvalue" => both(x()?.kthvalue(a.int("k")?, dim()?)?),
        "mode" => both(x()?.mode(dim()?)?),
        "cummax" => both(x()?.cummax(dim()?)?),
        "cummin" => both(x()?.cummin(dim()?)?),
        _ => return Ok(single(op, a)?.map(|output| vec![output])),
    }))
}

fn single(op: &str, a: &Arguments) -> Result<Option<Tensor>> {
    let (x, y, z, dim) = (|| a.tensor(0), || a.tensor(1), || a.tensor(2), || a.int("dim"));

    macro_rules! unary {
        ($method:ident) => {
            x()?.$method().map(Some)
        };
    }
    by_name!(op, unary: asinh acosh atanh log10 logit sinc erfc erfinv lgamma digamma square frac
        deg2rad rad2deg positive signbit isposinf isneginf cov corrcoef);

    macro_rules! binary {
        ($method:ident) => {
            with_operand!(a[1], |right| x()?.$method(right)).map(Some)
        };
    }
    by_name!(op, binary: hypot logaddexp xlogy copysign nextafter fmod trunc_divide fmax fmin isin);

    macro_rules! reduce {
        ($method:ident, $keepdim:ident $(, $q:ident, $mode:expr)?) => {
            match (a.get::<Value>("dim")?.is_null(), a.get("keepdim")?) {
                (true, false) => x()?.$method($($q,)? .. $(, $mode)?),
                (false, false) => x()?.$method($($q,)? a.axes()? $(, $mode)?),
                (_, true) => x()?.$keepdim($($q,)? a.axes()? $(, $mode)?),
            }
        };
    }
    match op {
        "nan_to_num" => match a.get::<Option<f64>>("posinf")? {
            Some(posinf) => x()?.nan_to_num_with(a.float("nan")?, posinf, a.float("neginf")?),
            None => x()?.nan_to_num(),
        },
        "clamp_between" => match (a.optional(1), a.optional(2)) {
            (Some(min), Some(max)) => x()?.clamp(min, max),
            (Some(min), None) => x()?.clamp(min, None),
            _ => x()?.clamp(None, z()?),
        },
        "lerp" => with_operand!(a[2], |weight| x()?.lerp(y()?, weight)),
        "isclose" => {
            let options = CloseOptions::new().rtol(a.float("rtol")?).atol(a.float("atol")?);
            x()?.isclose(y()?, options.equal_nan(a.get("equal_nan")?))
        }
        "bitcast" => x()?.bitcast(dtype(&a.get::<String>("to")?)?),

        "movedim" => x()?.movedim(a.list("source")?, a.list("destination")?),
        "unflatten" => x()?.unflatten(dim()?, a.list("sizes")?),
        "hstack" => Tensor::hstack(a.tensors()),
        "vstack" => Tensor::vstack(a.tensors()),
        "tile" => x()?.tile(a.list("dims")?),
        "rot90" => x()?.rot90(a.int("k")?, a.list("dims")?),
        "diff" => x()?.diff(a.int("n")?, dim()?),
        "circular_pad" => x()?.pad(a.list("pad")?, PadMode::Circular),
        "take" => x()?.take(y()?),
        "take_along_dim" => x()?.take_along_dim(y()?, dim()?),
        "index_copy" => x()?.index_copy(dim()?, y()?, z()?),
        "index_fill" => x()?.index_fill(dim()?, y()?, a.scalar("value")?),
        "masked_scatter" => x()?.masked_scatter(y()?, z()?),

        "searchsorted" => with_operand!(a[1], |values| x()?.searchsorted(values, a.get("right")?)),
        "bucketize" => x()?.bucketize(y()?, a.get("right")?),
        "median" => reduce!(median, median_keepdim),
        "nanmedian" => reduce!(nanmedian, nanmedian_keepdim),
        "quantile" => with_operand!(a[1], |q| reduce!(quantile, quantile_keepdim, q, mode(a)?)),
        "nanquantile" => {
            with_operand!(a[1], |q| reduce!(nanquantile, nanquantile_keepdim, q, mode(a)?))
        }
        "nansum" => reduce!(nansum, nansum_keepdim),
        "nanmean" => reduce!(nanmean, nanmean_keepdim),
        "count_nonzero" => x()?.count_nonzero(a.axes()?),
        "trapezoid" => with_operand!(a[1], |spacing| x()?.trapezoid(spacing, dim()?)),
        "logcumsumexp" => x()?.logcumsumexp(dim()?),
        "logspace" => {
            let (start, end) = (a.float("start")?, a.float("end")?);
            Tensor::logspace(start, end, a.int("steps")?, a.float("base")?, a.options()?)
        }
        "histc" => x()?.histc(a.int("bins")?, a.float("min")?, a.float("max")?),
        "scatter_reduce" => {
            x()?.scatter_reduce(dim()?, y()?, z()?, rule(a)?, a.get("include_self")?)
        }
        "index_reduce" => x()?.index_reduce(dim()?, y()?, z()?, rule(a)?, a.get("include_self")?),
        _ => return Ok(None),
    }
    .map(Some)
}

/// The arg `index`, whose tensors are the inputs from `first` on.
fn index(a: &Arguments, first: usize) -> Result<Vec<AnySelector>> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Entry {
        One(i64),
        Range(i64, Option<i64>, i64),
        Tensor(IgnoredAny),
    }
    let mut next = first..;
    let selector = |entry| match entry {
        Entry::One(at) => Ok(AnySelector::new(at)),
        Entry::Range(start, end, step) => {
            Ok(AnySelector::new(Slice::from(start..end.unwrap_or(i64::MAX)).step(step)))
        }
        Entry::Tensor(_) => a.tensor(next.next().unwrap_or(first)).map(AnySelector::new),
    };
    a.get::<Vec<Entry>>("index")?.into_iter().map(selector).collect()
}

fn whole_number(a: &Arguments, position: usize) -> Result<i64> {
    let found = if let Some(Input::Number(x)) = a.inputs.get(position) { x.as_i64() } else { None };
    found.ok_or_else(|| malformed(format!("input {position} must be an integer or a tensor")))
}

fn dtype(name: &str) -> Result<DType> {
    name.parse::<Options>()?.dtype.ok_or_else(|| malformed(format!("{name:?} is not a dtype")))
}

fn mode(a: &Arguments) -> Result<QuantileMode> {
    use QuantileMode::*;
    let between = [("linear", Linear), ("midpoint", Midpoint)];
    let beside = [("lower", Lower), ("higher", Higher), ("nearest", Nearest)];
    a.choice("interpolation", &[&between[..], &beside].concat())
}

fn rule(a: &Arguments) -> Result<ScatterReduce> {
    use ScatterReduce::*;
    a.choice(
        "reduce",
        &[("sum", Sum), ("prod", Prod), ("mean", Mean), ("amax", Max), ("amin", Min)],
    )
}
