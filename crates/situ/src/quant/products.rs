//! Products with quantised weights, and their gradient.

use situ_core::{Primitive, Projection, QuantizedMatrix, Value, ensure, is_recording};

use super::{Gate, QuantizedWeight, beside};
use crate::{DType, Result, Tensor, shape};

/// A gradient dequantises about this many elements at a time.
const PIECE: usize = 1 << 22;

/// Products. They are summed in f32, and have the dtype of `x`. Gradients flow to `x`.
///
/// The CPU first rounds each run of 32 elements of `x` to 8 bits, as llama.cpp does, unless the
/// weight holds floats, `Q4_Z` or `Q8_Z`. A GPU with matrix units rounds both to the digits of f16, from 32 rows up.
///
/// For up to eight rows, each call is one kernel, which also takes in an
/// [`rms_norm`](Tensor::rms_norm) that gives `x`.
impl QuantizedWeight {
    /// `x @ self.t() + bias`, as [`Tensor::linear`] gives it.
    #[track_caller]
    pub fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let y = project("linear", &[self], None, x)?;
        let Some(bias) = bias else { return Ok(y.converted(x.dtype())) };
        bias.require_float("linear")?;
        Ok((&y + bias.broadcast_to("linear", y.shape())?.widened())?.converted(x.dtype()))
    }

    /// The products of `x` with each of `weights`, side by side along the last axis.
    ///
    /// ```
    /// # use situ::{prelude::*, quant::*};
    /// let weight = |rows, format| QuantizedWeight::quantize(&Tensor::randn([rows, 64], ())?, format);
    /// let [q, k, v] = [weight(64, Format::Q4_0)?, weight(16, Format::Q4_0)?, weight(16, Format::Q8_0)?];
    /// let qkv = QuantizedWeight::joint_linear(&[&q, &k, &v], &Tensor::ones([64], ())?)?;
    /// assert_eq!(qkv.shape(), [96]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn joint_linear(weights: &[&QuantizedWeight], x: &Tensor) -> Result<Tensor> {
        ensure!(!weights.is_empty(), Argument, "joint_linear: give at least one weight");
        Ok(project("joint_linear", weights, None, x)?.converted(x.dtype()))
    }

    /// `gate(x @ self.t()) * (x @ up.t())`: SwiGLU or GeGLU.
    ///
    /// ```
    /// # use situ::{prelude::*, quant::*};
    /// let weight = || QuantizedWeight::quantize(&Tensor::randn([96, 64], ())?, Format::Q8_0);
    /// let inner = weight()?.gated_linear(&weight()?, &Tensor::ones([2, 64], ())?, Gate::Silu)?;
    /// assert_eq!(inner.shape(), [2, 96]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gated_linear(&self, up: &QuantizedWeight, x: &Tensor, gate: Gate) -> Result<Tensor> {
        let (a, b) = (self.shape, up.shape);
        ensure!(a == b, Shape, "gated_linear: the weights {a:?} and {b:?} must have one shape");
        Ok(project("gated_linear", &[self, up], Some(gate), x)?.converted(x.dtype()))
    }

    /// The product of f32 `rows` with one shard.
    fn product(&self, rows: &Tensor, matrix: QuantizedMatrix, words: &Tensor) -> Tensor {
        let projection =
            Projection { matrices: [Some(matrix), None, None], norm: None, gate: None };
        let operands = [&rows.value.detached(), &words.value];
        let shape = [rows.shape()[0], matrix.rows];
        let y =
            rows.with(Value::apply(Primitive::Project(projection), &operands, DType::F32, &shape));
        if !(is_recording() && rows.requires_grad()) {
            return y;
        }
        let (weight, words) = (self.clone(), words.value.clone());
        y.with_rule(&[rows], move |inputs, g| {
            let (words, step) = (g.with(words.clone()), PIECE.div_ceil(weight.depth()));
            let mut gradient = g.constant(0, DType::F32, &[shape[0], weight.shape[1]]);
            for first in (0..matrix.rows).step_by(step) {
                let count = step.min(matrix.rows - first);
                let piece =
                    weight.unpacked("backward", matrix, &words, &(g.positions(count) + first)?);
                gradient = (g.part(1, first, count).matmul(&piece)? + gradient)?;
            }
            Ok(vec![gradient.pad([0, inputs[0].shape()[1] - weight.shape[1]], 0)?])
        })
    }
}

#[track_caller]
fn project(
    op: &'static str,
    weights: &[&QuantizedWeight],
    gate: Option<Gate>,
    x: &Tensor,
) -> Result<Tensor> {
    let (x, weights) = beside(op, x, weights)?;
    x.require_float(op)?;
    ensure!(
        x.dtype() != DType::F64,
        DType,
        "{op}: quantised weights take no f64; use `.to(\"f32\")`"
    );
    let given = x.shape();
    for QuantizedWeight { shape, .. } in &weights {
        let fits = given.last() == Some(&shape[1]);
        ensure!(
            fits,
            Shape,
            "{op}: the weight is {shape:?}, so {given:?} must end with {}",
            shape[1]
        );
    }
    let sections = &weights[..if gate.is_some() { 1 } else { weights.len() }];
    let (mut shape, depth) = (given.to_vec(), weights[0].shape[1]);
    shape[given.len() - 1] = sections.iter().map(|weight| weight.shape[0]).sum();
    shape::check(op, &shape)?;
    let mut rows = x.widened().reshaped(&[x.numel() / depth, depth]);
    if depth < weights[0].depth() {
        // Being committed, it is padded where it is.
        rows = x.with(rows.committing(true).pad([0, weights[0].depth() - depth], 0)?.into_value());
    }
    if let Some(y) = in_one_kernel(&weights, gate, &rows, &shape) {
        return Ok(y);
    }
    let shards =
        weights.iter().flat_map(|w| w.matrices().map(|(it, words)| w.product(&rows, it, words)));
    let products: Vec<Tensor> = shards.collect();
    let Some(gate) = gate else { return Ok(Tensor::cat(products, 1)?.reshaped(&shape)) };
    let (gates, ups) = products.split_at(weights[0].shards.len());
    let gates = Tensor::cat(gates, 1)?;
    let opened = match gate {
        Gate::Silu => gates.silu(),
        Gate::GeluTanh => gates.gelu_tanh(),
    };
    Ok((opened? * Tensor::cat(ups, 1)?)?.reshaped(&shape))
}

fn in_one_kernel(
    weights: &[QuantizedWeight],
    gate: Option<Gate>,
    rows: &Tensor,
    shape: &[usize],
) -> Option<Tensor> {
    let shards: Vec<_> = weights.iter().flat_map(QuantizedWeight::matrices).collect();
    let room = rows.value.engine().capabilities().bindings.saturating_sub(4);
    let suits = (1..=Projection::FEW_ROWS).contains(&rows.shape()[0])
        && !(is_recording() && rows.requires_grad())
        && shards.len() <= room.min(gate.map_or(3, |_| 2))
        && weights
            .iter()
            .all(|weight| weight.format.meets_floats() == weights[0].format.meets_floats());
    if !suits {
        return None;
    }
    let norm = rows.value.take_rms_norm();
    let mut operands = vec![norm.as_ref().map_or(&rows.value, |(x, ..)| x)];
    operands.extend(shards.iter().map(|(_, words)| &words.value));
    operands.extend(norm.iter().map(|(_, weight, _)| weight));
    let matrices = [0, 1, 2].map(|number| shards.get(number).map(|shard| shard.0));
    let op =
        Primitive::Project(Projection { matrices, norm: norm.as_ref().map(|norm| norm.2), gate });
    Some(rows.with(Value::apply(op, &operands, DType::F32, shape)))
}
