//! The words and option objects that only `situ/full` reads.

use situ::Tensor;
use situ::fft::{FftNorm, FftOptions, StftOptions};
use situ::linalg::{MatrixNorm, Triangle};
use situ::quant::Format;
use situ::{AnySelector, CloseOptions, GridMode, GridOptions, GridPadding, Interpolation, PadMode};
use situ::{QuantileMode, Reduction, RnnOptions, ScatterReduce, Slice};

use crate::arguments::{Argument, FromJs, Integers, conversions};
use crate::host::{Result, host};
use crate::options::{build, builders};

/// Lines of `Type: "word" Variant, …;`.
macro_rules! words {
    ($($type:ident: $($word:literal $variant:ident),*;)*) => {$(
        impl FromJs for $type {
            fn from_js(argument: Argument<'_>) -> Result<$type> {
                let wanted = concat!("one of", $(" \"", $word, "\""),*);
                argument.word(&[$(($word, $type::$variant)),*]).ok_or_else(|| argument.expected(wanted))
            }
        }
    )*};
}

words! {
    Reduction: "mean" Mean, "sum" Sum, "none" None, "batchMean" BatchMean;
    Interpolation: "nearest" Nearest, "nearestExact" NearestExact, "area" Area, "linear" Linear,
        "linearAlignCorners" LinearAlignCorners, "bilinear" Bilinear,
        "bilinearAlignCorners" BilinearAlignCorners, "bilinearAntialiased" BilinearAntialiased,
        "bicubic" Bicubic, "bicubicAlignCorners" BicubicAlignCorners,
        "bicubicAntialiased" BicubicAntialiased, "trilinear" Trilinear,
        "trilinearAlignCorners" TrilinearAlignCorners;
    GridMode: "bilinear" Bilinear, "nearest" Nearest, "bicubic" Bicubic;
    GridPadding: "zeros" Zeros, "border" Border, "reflection" Reflection;
    QuantileMode: "linear" Linear, "lower" Lower, "higher" Higher, "midpoint" Midpoint,
        "nearest" Nearest;
    ScatterReduce: "sum" Sum, "prod" Prod, "mean" Mean, "max" Max, "min" Min;
    FftNorm: "backward" Backward, "forward" Forward, "ortho" Ortho;
    Triangle: "lower" Lower, "upper" Upper, "unitLower" UnitLower, "unitUpper" UnitUpper;
}

conversions! {
    PadMode, r#"a number, "reflect", "replicate" or "circular""#, |x| {
        use PadMode::*;
        let mode = x.word(&[("reflect", Reflect), ("replicate", Replicate), ("circular", Circular)]);
        mode.or_else(|| x.read().ok().map(Constant))
    };
    MatrixNorm, r#"a number, "fro" or "nuc""#, |x| {
        let norm = x.word(&[("fro", MatrixNorm::Frobenius), ("nuc", MatrixNorm::Nuclear)]);
        norm.or_else(|| x.value.as_f64().map(MatrixNorm::Order))
    };
    Format, r#"a quantised format such as "Q8_0""#, |x| {
        let name = x.value.as_string();
        Format::ALL.iter().copied().find(|format| Some(format.to_string()) == name)
    };
    usize, "an integer from 0 to 2³² − 1", |x| x.read::<u64>().ok().and_then(|n| n.try_into().ok());
}

builders! {
    CloseOptions: |options| {
        rtol(rtol: f64) => options.rtol(rtol),
        atol(atol: f64) => options.atol(atol),
        equalNan(equal: bool) => options.equal_nan(equal),
    }
    GridOptions: |options| {
        mode(mode: GridMode) => options.mode(mode),
        padding(padding: GridPadding) => options.padding(padding),
        alignCorners(align: bool) => options.align_corners(align),
    }
    FftOptions: |options| {
        axis(axes: Integers) => options.axis(&*axes),
        length(lengths: Integers) => options.length(&*lengths),
        norm(norm: FftNorm) => options.norm(norm),
    }
    StftOptions: |options| {
        hopLength(hop: i64) => options.hop_length(hop),
        window(window: Tensor) => options.window(&window),
        center(center: bool) => options.center(center),
        padMode(mode: PadMode) => options.pad_mode(mode),
        normalized(normalized: bool) => options.normalized(normalized),
        onesided(onesided: bool) => options.onesided(onesided),
        length(length: i64) => options.length(length),
    }
    RnnOptions: |options| {
        layers(layers: i64) => options.layers(layers),
        bias(bias: bool) => options.bias(bias),
        batchFirst(first: bool) => options.batch_first(first),
        bidirectional(both: bool) => options.bidirectional(both),
    }
}

/// How `scatterReduce` combines values, and whether the element's own counts.
pub struct Combining(pub ScatterReduce, pub bool);

impl FromJs for Combining {
    fn from_js(argument: Argument<'_>) -> Result<Combining> {
        if host().keys_of(argument.value).is_none() {
            return Ok(Combining(argument.read()?, true));
        }
        let (reduce, include_self) = build!(argument, (None, true), |both| {
            reduce(reduce: ScatterReduce) => (Some(reduce), both.1),
            includeSelf(include: bool) => (both.0, include),
        });
        let reduce = reduce.ok_or_else(|| argument.expected("a word, or have a field `reduce`"))?;
        Ok(Combining(reduce, include_self))
    }
}

/// What to take from each of the leading axes.
pub struct Index {
    pub selectors: Vec<AnySelector>,
    /// Whether the result's shape must be read from the device.
    pub has_mask: bool,
}

impl FromJs for Index {
    fn from_js(argument: Argument<'_>) -> Result<Index> {
        let mut index = Index { selectors: Vec::new(), has_mask: false };
        for value in &argument.read::<Vec<wasm_bindgen::JsValue>>()? {
            let entry = Argument { value, ..argument };
            index.selectors.push(match entry.tensor()? {
                Some(tensor) => {
                    index.has_mask |= tensor.dtype() == situ::DType::Bool;
                    AnySelector::new(tensor)
                }
                None if host().keys_of(value).is_some() => AnySelector::new(entry.read::<Slice>()?),
                None => {
                    let wanted = "made of integers, tensors and ranges such as `{ start: 1 }`";
                    AnySelector::new(entry.read::<i64>().map_err(|_| entry.expected(wanted))?)
                }
            });
        }
        Ok(index)
    }
}
