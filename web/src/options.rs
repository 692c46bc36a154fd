//! JavaScript's words and option objects as Rust's enums and builders.

use situ::Tensor;
use situ::{
    AttentionOptions, BackwardOptions, BatchNormOptions, ConvOptions, DType, Device, Guard,
};
#[cfg(not(feature = "full"))]
use situ::{Interpolation, PadMode};
use situ::{IntoOptions, LossOptions, MemoryFormat, Options, PoolOptions};
use situ::{Reduction, Slice};

use crate::arguments::{Argument, FromJs, Integers, conversions};
use crate::host::{Result, host};

/// Sets the fields of an argument on `$start`, by lines of `name => |so_far, value: Type| next`.
macro_rules! build {
    ($argument:expr, $start:expr, |$so_far:ident| {
        $($field:ident($value:ident: $type:ty) => $next:expr,)*
    }) => {{
        let mut built = Some($start);
        $argument.fields(concat!($(" ", stringify!($field)),*), &mut |field| {
            let Some($so_far) = built.take() else { return Ok(false) };
            built = match field.name {
                $(stringify!($field) => {
                    let $value: $type = field.read()?;
                    Some($next)
                })*
                _ => None,
            };
            Ok(built.is_some())
        })?;
        built.expect("a field that fails ends the call")
    }};
}
pub(crate) use build;

/// The fields after a `+` are those that only `situ/full` has.
macro_rules! builders {
    ($($type:ty: |$so_far:ident| {$($fields:tt)*} $(+ {$($more:tt)*})?)*) => {$(
        impl FromJs for $type {
            #[cfg(not(feature = "full"))]
            fn from_js(argument: Argument<'_>) -> Result<$type> {
                Ok(build!(argument, <$type>::default(), |$so_far| { $($fields)* }))
            }

            #[cfg(feature = "full")]
            fn from_js(argument: Argument<'_>) -> Result<$type> {
                Ok(build!(argument, <$type>::default(), |$so_far| { $($fields)* $($($more)*)? }))
            }
        }
    )*};
}
#[cfg(feature = "full")]
pub(crate) use builders;

builders! {
    ConvOptions: |options| {
        stride(pair: Integers) => options.stride(&*pair),
        padding(pair: Integers) => options.padding(&*pair),
        dilation(pair: Integers) => options.dilation(&*pair),
        outputPadding(pair: Integers) => options.output_padding(&*pair),
        groups(groups: i64) => options.groups(groups),
    }
    PoolOptions: |options| {
        stride(pair: Integers) => options.stride(&*pair),
        padding(pair: Integers) => options.padding(&*pair),
        dilation(pair: Integers) => options.dilation(&*pair),
        ceilMode(ceil: bool) => options.ceil_mode(ceil),
        countIncludePad(include: bool) => options.count_include_pad(include),
    }
    AttentionOptions: |options| {
        mask(mask: Tensor) => options.mask(&mask),
        causal(causal: bool) => options.causal(causal),
        scale(scale: f64) => options.scale(scale),
    } + {
        position(position: u64) => options.position(position.try_into().unwrap_or(usize::MAX)),
    }
    BatchNormOptions: |options| {
        runningMean(mean: Tensor) => options.running_mean(&mean),
        runningVar(var: Tensor) => options.running_var(&var),
        weight(weight: Tensor) => options.weight(&weight),
        bias(bias: Tensor) => options.bias(&bias),
        training(training: bool) => options.training(training),
        eps(eps: f64) => options.eps(eps),
    }
    LossOptions: |options| {
        reduction(reduction: Reduction) => options.reduction(reduction),
        weight(weight: Tensor) => options.weight(&weight),
        posWeight(weight: Tensor) => options.pos_weight(&weight),
        ignoreIndex(index: i64) => options.ignore_index(index),
        labelSmoothing(share: f64) => options.label_smoothing(share),
    } + {
        logTarget(is_log: bool) => options.log_target(is_log),
        p(p: f64) => options.p(p),
        swap(swap: bool) => options.swap(swap),
        blank(class: i64) => options.blank(class),
        zeroInfinity(zero: bool) => options.zero_infinity(zero),
    }
    BackwardOptions: |options| {
        retainGraph(retain: bool) => options.retain_graph(retain),
        createGraph(create: bool) => options.create_graph(create),
    }
}

impl FromJs for Slice {
    fn from_js(argument: Argument<'_>) -> Result<Slice> {
        let (start, end, step) = build!(argument, (0, i64::MAX, 1), |range| {
            start(start: i64) => (start, range.1, range.2),
            end(end: i64) => (range.0, end, range.2),
            step(step: i64) => (range.0, range.1, step),
        });
        Ok(Slice::from(start..end).step(step))
    }
}

impl FromJs for Options {
    fn from_js(argument: Argument<'_>) -> Result<Options> {
        if argument.value.is_null_or_undefined() {
            return Ok(Options::new());
        }
        if let Some(words) = argument.value.as_string().or_else(|| host().name_of(argument.value)) {
            return Ok(words.parse()?);
        }
        if let Some(like) = argument.tensor()? {
            return Ok(like.into_options()?);
        }
        Ok(build!(argument, Options::new(), |options| {
            device(device: Device) => options.device(&device),
            dtype(dtype: DType) => options.dtype(dtype),
            grad(grad: bool) => options.grad(grad),
            memoryFormat(format: MemoryFormat) => options.memory_format(format),
        }))
    }
}

impl Argument<'_> {
    pub fn word<T: Copy>(self, words: &[(&str, T)]) -> Option<T> {
        let given = self.value.as_string()?;
        words.iter().find(|(word, _)| *word == given).map(|&(_, value)| value)
    }

    fn option_word(self) -> Option<Options> {
        self.value.as_string()?.parse().ok()
    }
}

conversions! {
    Device, "a device or its name", |x| {
        let name = host().name_of(x.value).or_else(|| x.value.as_string());
        name.map(|name| name.parse()).transpose()?
    };
    DType, r#"a dtype such as "f32""#, |x| x.option_word().and_then(|options| options.dtype);
    MemoryFormat, r#"a memory format such as "channels_last""#, |x| {
        x.option_word().and_then(|options| options.memory_format)
    };
    Guard, r#""deny" or "allow""#, |x| x.word(&[("deny", Guard::Deny), ("allow", Guard::Allow)]);
}

// `full/options.rs` has longer lists.
#[cfg(not(feature = "full"))]
conversions! {
    Reduction, r#""mean", "sum" or "none""#, |x| {
        x.word(&[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)])
    };
    Interpolation, r#""nearest", "bilinear" or "bilinearAlignCorners""#, |x| x.word(&[
        ("nearest", Interpolation::Nearest),
        ("bilinear", Interpolation::Bilinear),
        ("bilinearAlignCorners", Interpolation::BilinearAlignCorners),
    ]);
    PadMode, r#"a number, "reflect" or "replicate""#, |x| {
        let mode = x.word(&[("reflect", PadMode::Reflect), ("replicate", PadMode::Replicate)]);
        mode.or_else(|| x.read().ok().map(PadMode::Constant))
    };
}
