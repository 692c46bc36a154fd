//! The ops of the `com.microsoft` domain that tools write for transformers.

use situ::{DType, Result, Tensor};

use super::attention::{Sight, appended, join_heads, rotate_input, rotated, split_heads};
use super::{dims, index, plus, positions, size};
use crate::graph::Node;
use crate::run::{Call, Value};

pub const GROUP_QUERY_ATTRIBUTES: &str = "do_rotary kv_num_heads local_window_size num_heads \
    qk_output=0 rotary_interleaved scale:float smooth_softmax=-1|0 softcap:float";

pub fn no_statistics(node: &Node) -> Option<&'static str> {
    (node.wants(1) || node.wants(2)).then_some("its statistics as outputs")
}

/// Normalises the sum of the input, the skipped value and the bias, and also gives that sum.
fn skip(
    c: &Call<'_>,
    bias: usize,
    norm: impl Fn(&Tensor, usize, f64) -> Result<Tensor>,
) -> Result<Vec<Value>> {
    let sum = plus((c.x()? + c.input(1)?)?, c.optional(bias))?;
    let y = norm(&sum, sum.size(-1)?, c.float_or("epsilon", 1e-12))?;
    Ok(vec![y.into(), Value::Absent, Value::Absent, sum.into()])
}

pub fn skip_layer_norm(c: &Call<'_>) -> Result<Vec<Value>> {
    skip(c, 4, |x, width, epsilon| x.layer_norm(width, c.optional(2), c.optional(3), epsilon))
}

pub fn skip_rms_norm(c: &Call<'_>) -> Result<Vec<Value>> {
    skip(c, 3, |x, width, epsilon| x.rms_norm(width, c.optional(2), epsilon))
}

pub fn rotary_limit(node: &Node) -> Option<&'static str> {
    (node.float_or("scale", 1.0) != 1.0).then_some("a scale")
}

pub fn rotary(c: &Call<'_>) -> Result<Tensor> {
    let (x, mut places, cos, sin) = (c.x()?, c.input(1)?.clone(), c.input(2)?, c.input(3)?);
    // One number is where the first step is.
    if places.numel() == 1 {
        places = (places.reshape([1, 1])? + positions(x.size(-2)?, x))?;
    }
    let implied = x.size(-1)? / (2 * cos.size(-1)?).max(1);
    let heads = c.int("num_heads").filter(|&heads| heads > 0).unwrap_or(implied as i64);
    rotate_input(c, heads, [places.embedding(cos)?, places.embedding(sin)?])
}

/// Zero stands for the default.
fn scale(c: &Call<'_>) -> Option<f64> {
    c.float("scale").filter(|&scale| scale != 0.0)
}

pub fn multi_head_limit(node: &Node) -> Option<&'static str> {
    let is_packed = node.input_slot(1).is_none() || node.input_slot(2).is_none();
    is_packed.then_some("packed inputs").or(node.wants(3).then_some("its scores as an output"))
}

pub fn multi_head(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (heads, [batch, _, width]) = (c.count("num_heads")? as i64, dims(c.x()?)?);
    let part = |index: usize| {
        // Keys and values that are already split into heads have had their bias.
        let x = c.input(index)?;
        let bias = c
            .optional(3)
            .filter(|_| x.rank() == 3)
            .map(|bias| bias.narrow(0, index * width, x.size(2)?));
        split_heads(&plus(x.clone(), bias.transpose()?.as_ref())?, heads)
    };
    let (q, k, v) =
        (part(0)?, appended(c.optional(6), part(1)?)?, appended(c.optional(7), part(2)?)?);
    let mut bias = c.optional(5).cloned();
    if let Some(mask) = c.optional(4) {
        let sees = match mask.rank() {
            1 => positions(k.size(2)?, &q)?.lt(mask.reshape([batch, 1]))?,
            _ => mask.ne(0)?,
        };
        let hidden =
            sees.where_cond(0.0, c.float_or("mask_filter_value", -10000.0))?.to(q.dtype())?;
        bias = Some(plus(hidden.reshape((batch, 1, -1, k.size(2)?))?, bias.as_ref())?);
    }
    let position = c.optional(6).map_or(Ok(0), |past| past.size(2))?;
    let reach = [None, c.flag("unidirectional").then_some(0)];
    let sight = Sight { bias, position, reach, scale: scale(c), ..Sight::default() };
    Ok(vec![join_heads(&sight.attend(&q, &k, &v)?)?, k, v])
}

pub fn projected_limit(node: &Node) -> Option<&'static str> {
    (node.input_slot(4).is_some() || node.wants(1)).then_some("a cache")
}

/// `Attention`, which is `MultiHeadAttention` of one product's three parts.
pub fn projected(c: &Call<'_>) -> Result<Tensor> {
    let all = plus(c.x()?.matmul(c.input(1)?)?, c.optional(2))?;
    let parts = match c.ints("qkv_hidden_sizes") {
        Some(sizes) => all.split_with_sizes(sizes, -1)?,
        None => all.split_with_sizes([all.size(-1)? / 3; 3], -1)?,
    };
    ensure!(parts.len() == 3, Format, "its `qkv_hidden_sizes` must have 3 numbers");
    let rest = [Value::Absent, c.value(3).clone(), c.value(5).clone()];
    let values = Vec::from_iter(parts.into_iter().map(Value::from).chain(rest));
    Ok(multi_head(&c.with(&values))?.swap_remove(0))
}

/// The normalised sum of BERT's embeddings, each sample's length, and that sum.
pub fn embed(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (ids, [batch, steps]) = (c.x()?, dims(c.x()?)?);
    let places = c.optional(8).cloned().map_or_else(|| positions(steps, ids), Ok)?;
    let segments = c.optional(1).map(|ids| ids.embedding(c.input(4)?)).transpose()?;
    let sum =
        plus((ids.embedding(c.input(2)?)? + places.embedding(c.input(3)?))?, segments.as_ref())?;
    let y =
        sum.layer_norm(sum.size(-1)?, c.optional(5), c.optional(6), c.float_or("epsilon", 1e-12))?;
    let lengths = match c.optional(7) {
        Some(mask) => mask.eq(1)?.sum(1)?.to(DType::I32)?,
        None => Tensor::zeros([batch], (ids, DType::I32))?,
    };
    Ok(vec![y, lengths, sum])
}

pub fn group_query_limit(node: &Node) -> Option<&'static str> {
    node.wants(3).then_some("its scores as an output")
}

/// The past may be a buffer with room to spare. Each sample's new keys follow its own old ones.
pub fn group_query(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let [heads, kv_heads] = [c.count("num_heads")? as i64, c.count("kv_num_heads")? as i64];
    let [mut q, mut k, v] = match c.optional(1) {
        Some(k) => [
            split_heads(c.x()?, heads)?,
            split_heads(k, kv_heads)?,
            split_heads(c.input(2)?, kv_heads)?,
        ],
        None => {
            let all = split_heads(c.x()?, heads + 2 * kv_heads)?;
            [
                all.narrow(1, 0, heads)?,
                all.narrow(1, heads, kv_heads)?,
                all.narrow(1, heads + kv_heads, kv_heads)?,
            ]
        }
    };
    let ([batch, _, steps, _], total) = (dims(&q)?, size(c.integer(6)?)?);
    let lengths = (c.input(5)?.to(DType::I64)?.reshape(batch)? + 1)?;
    // A first prompt that is shorter than the others is padded at its end.
    let starts = (&lengths - steps as i64)?.maximum(0)?;
    if c.flag("do_rotary") {
        let places = c
            .optional(9)
            .map_or(starts.unsqueeze(1)? + positions(steps, &q), |given| Ok(given.clone()))?;
        let angles = [places.embedding(c.input(7)?)?, places.embedding(c.input(8)?)?];
        q = rotated(&q, &angles, c.flag("rotary_interleaved"))?;
        k = rotated(&k, &angles, c.flag("rotary_interleaved"))?;
    }
    let present = |index, new: &Tensor| {
        let past = c.optional(index).map_or(new.narrow(2, 0, 0), |past| Ok(past.clone()))?;
        let room = past.pad([0, 0, 0, total.saturating_sub(past.size(2)?)], 0)?;
        room.scatter(2, &index::places(new, 2, &starts)?, new)
    };
    let (k, v) = (present(3, &k)?, present(4, &v)?);
    let sight = Sight {
        bias: c.optional(10).map(|bias| bias.narrow(-1, 0, total)).transpose()?,
        reach: [c.int("local_window_size").filter(|&size| size > 0).map(|size| size - 1), Some(0)],
        lengths: Some([lengths, starts]),
        scale: scale(c),
        cap: c.float_or("softcap", 0.0),
        position: 0,
    };
    let y = sight.attend(&q, &k.narrow(2, 0, total)?, &v.narrow(2, 0, total)?)?;
    Ok(vec![join_heads(&y)?, k, v])
}
