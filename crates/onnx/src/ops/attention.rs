//! Attention and rotary embeddings.

use situ::{AttentionOptions, DType, Result, Tensor};

use super::{along, dims, plus, positions, size, table_size, widened};
use crate::run::Call;

pub const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads \
    qk_matmul_output_mode=0|1|2|3 right_window_size scale:float softcap:float \
    softmax_precision:dtype";

pub const LINEAR_ATTRIBUTES: &str = "chunk_size:unused kv_num_heads q_num_heads scale:float \
    update_rule=linear|gated|delta|gated_delta v_num_heads";

/// `[batch, steps, heads * size]` as `[batch, heads, steps, size]`, which is left as it is.
pub fn split_heads(x: &Tensor, heads: i64) -> Result<Tensor> {
    if x.rank() == 4 {
        return Ok(x.clone());
    }
    let ([batch, steps, width], heads) = (dims(x)?, size(heads)?);
    ensure!(heads > 0 && width % heads == 0, Shape, "{:?} is not {heads} heads", x.shape());
    x.reshape([batch, steps, heads, width / heads])?.transpose(1, 2)
}

pub fn join_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.flatten(2, 3)
}

/// `new` after `past`, if there is one.
pub fn appended(past: Option<&Tensor>, new: Tensor) -> Result<Tensor> {
    past.map_or(Ok(new.clone()), |past| Tensor::cat([past, &new], 2))
}

/// Which keys each query sees, and how.
#[derive(Default)]
pub struct Sight {
    /// Added to the scores.
    pub bias: Option<Tensor>,
    /// Where the first query is among the keys, unless `lengths` says.
    pub position: usize,
    /// For each sample, how many keys count, and where its first query is among them.
    pub lengths: Option<[Tensor; 2]>,
    /// How far back and how far ahead a query sees.
    pub reach: [Option<i64>; 2],
    pub scale: Option<f64>,
    /// If it is positive, the scores are squashed to within it.
    pub cap: f64,
}

impl Sight {
    /// What is added to the scores.
    fn mask(&self, q: &Tensor, k: &Tensor) -> Result<Option<Tensor>> {
        let (keys, queries) = (positions(k.size(2)?, q)?, positions(q.size(2)?, q)?.unsqueeze(1)?);
        let (mut tests, mut places) = (Vec::new(), (&queries + self.position as i64)?);
        if let Some([lengths, starts]) = &self.lengths {
            tests.push(keys.lt(along(lengths, 0, 4))?);
            places = (queries + along(starts, 0, 4))?;
        }
        let ahead = (keys - places)?;
        tests.extend(self.reach[0].map(|back| ahead.ge(-back)).transpose()?);
        tests.extend(self.reach[1].map(|most| ahead.le(most)).transpose()?);
        let hide = |mask: Option<Tensor>, sees: &Tensor| {
            let mask = mask.map_or_else(|| Tensor::zeros((), q), Ok)?;
            sees.where_cond(mask, f64::NEG_INFINITY).map(Some)
        };
        tests.iter().try_fold(self.bias.clone(), hide)
    }

    /// All three are `[batch, heads, steps, size]`.
    pub fn attend(&self, q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Tensor> {
        if self.cap > 0.0 {
            return Ok(self.stages(q, k, v)?[4].clone());
        }
        let options = self.scale.into_iter().fold(AttentionOptions::new(), AttentionOptions::scale);
        let options = match self {
            Sight { lengths: None, reach: [None, Some(0)], .. } => self
                .bias
                .iter()
                .fold(options.causal(true).position(self.position), AttentionOptions::mask),
            _ => self.mask(q, k)?.iter().fold(options, AttentionOptions::mask),
        };
        q.attention(k, &v.to(q.dtype())?, options)
    }

    /// The scores as they are, capped, and masked; the weights; and the result.
    fn stages(&self, q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Vec<Tensor>> {
        let [_, heads, _, width] = dims(q)?;
        let shared = |x: &Tensor| widened(x)?.repeat_interleave(heads / x.size(1)?.max(1), 1);
        let scale = self.scale.unwrap_or(1.0 / (width as f64).sqrt());
        let scores = (widened(q)?.matmul(&shared(k)?.t()?)? * scale)?;
        let capped = if self.cap > 0.0 {
            ((&scores / self.cap)?.tanh()? * self.cap)?
        } else {
            scores.clone()
        };
        let masked = plus(capped.clone(), self.mask(q, k)?.as_ref())?;
        let is_blind = masked.isneginf()?.all_keepdim(-1)?;
        let weights = is_blind.where_cond(0.0, is_blind.where_cond(0.0, &masked)?.softmax(-1))?;
        let y = weights.matmul(&shared(v)?.to(weights.dtype())?)?;
        [scores, capped, masked, weights, y].iter().map(|x| x.to(q.dtype())).collect()
    }
}

/// The softmax is in f32 at least, whatever `softmax_precision` allows.
pub fn attention(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let (q, heads) =
        (split_heads(c.x()?, c.int_or("q_num_heads", 0))?, c.int_or("kv_num_heads", 0));
    let k = appended(c.optional(4), split_heads(c.input(1)?, heads)?)?;
    let v = appended(c.optional(5), split_heads(c.input(2)?, heads)?)?;
    let bias = |mask: &Tensor| {
        let is_bool = mask.dtype() == DType::Bool;
        let bias = if is_bool { mask.where_cond(0.0, f64::NEG_INFINITY)? } else { mask.clone() };
        bias.to(q.dtype())?.pad([0, k.size(2)?.saturating_sub(mask.size(-1)?)], f64::NEG_INFINITY)
    };
    let lengths = |lengths: &Tensor| Ok([lengths.clone(), (lengths - q.size(2)? as i64)?]);
    let reach = |name| c.int(name).filter(|&reach| reach >= 0);
    let sight = Sight {
        bias: c.optional(3).map(bias).transpose()?,
        position: c.optional(4).map_or(Ok(0), |past| past.size(2))?,
        lengths: c.optional(6).map(lengths).transpose()?,
        reach: [
            reach("left_window_size"),
            if c.flag("is_causal") { Some(0) } else { reach("right_window_size") },
        ],
        scale: c.float("scale"),
        cap: c.float_or("softcap", 0.0),
    };
    let y = sight.attend(&q, &k, &v)?;
    let stage = c.int_or("qk_matmul_output_mode", 0) as usize;
    let scores = if c.wants(3) { Some(sight.stages(&q, &k, &v)?.swap_remove(stage)) } else { None };
    let y = if c.x()?.rank() == 3 { join_heads(&y)? } else { y };
    Ok([y, k, v].into_iter().chain(scores).collect())
}

/// Rotates the first features of `[batch, heads, steps, size]` in pairs. The cosines and the sines
/// are `[batch, steps, pairs]`.
pub fn rotated(x: &Tensor, [cos, sin]: &[Tensor; 2], is_interleaved: bool) -> Result<Tensor> {
    let (cos, sin, pairs) = (cos.unsqueeze(1)?, sin.unsqueeze(1)?, cos.size(-1)?);
    let (shape, axis) = if is_interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
    let both = widened(x)?.narrow(-1, 0, 2 * pairs)?.unflatten(-1, shape)?;
    let [a, b] = [0, 1].map(|part| both.narrow(axis, part, 1)?.squeeze(axis));
    let (a, b) = (a?, b?);
    let turned = [((&a * &cos)? - (&b * &sin))?, ((&a * &sin)? + (&b * &cos))?];
    let turned = Tensor::stack(turned, axis)?.flatten(-2, -1)?.to(x.dtype())?;
    if 2 * pairs == x.size(-1)? {
        Ok(turned)
    } else {
        Tensor::cat([turned, x.slice(-1, 2 * pairs..)?], -1)
    }
}

/// Applies [`rotated`] to the node's input, which may have its heads joined.
pub fn rotate_input(c: &Call<'_>, heads: i64, angles: [Tensor; 2]) -> Result<Tensor> {
    let x = split_heads(c.x()?, heads)?;
    let width =
        c.int("rotary_embedding_dim").filter(|&width| width > 0).unwrap_or(x.size(-1)? as i64);
    let [cos, sin] = angles.map(|table| table.narrow(-1, 0, width / 2));
    let y = rotated(&x, &[cos?, sin?], c.flag("interleaved"))?;
    if c.x()?.rank() == 3 { join_heads(&y) } else { Ok(y) }
}

pub fn rotary(c: &Call<'_>) -> Result<Tensor> {
    let table =
        |index| c.optional(3).map_or(c.input(index).cloned(), |at| at.embedding(c.input(index)?));
    rotate_input(c, c.int_or("num_heads", 0), [table(1)?, table(2)?])
}

/// Each head's state is a matrix, which every step decays, corrects and adds to.
pub fn linear(c: &Call<'_>) -> Result<Vec<Tensor>> {
    let key_heads = c.count("kv_num_heads")?;
    let heads =
        Some(size(c.int_or("v_num_heads", 0))?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    let part = |x: &Tensor, heads: usize| split_heads(&x.to(DType::F32)?, heads as i64);
    let q = part(c.x()?, c.count("q_num_heads")?)?.repeat_interleave(heads / key_heads, 1)?;
    let k = part(c.input(1)?, key_heads)?.repeat_interleave(heads / key_heads, 1)?;
    let v = part(c.input(2)?, heads)?;
    let ([batch, queries, steps, width], rule) =
        (dims(&q)?, c.text_or("update_rule", "gated_delta"));
    let decay = rule.starts_with("gated").then(|| part(c.input(4)?, heads)?.exp()).transpose()?;
    let rates =
        rule.ends_with("delta").then(|| part(c.input(5)?, c.input(5)?.size(-1)?)).transpose()?;
    let scale =
        c.float("scale").filter(|&scale| scale != 0.0).unwrap_or(1.0 / (width as f64).sqrt());

    let empty = Tensor::zeros([batch, heads, width, v.size(3)?], &q)?;
    let mut state = c.optional(3).map_or(Ok(empty), |past| past.to(DType::F32))?;
    let mut outputs = vec![Tensor::zeros([batch, 0, queries, v.size(3)?], &q)?];
    let mut states = vec![state.unsqueeze(1)?];
    for step in 0..table_size(&[steps])? {
        let now = |x: &Tensor| x.narrow(2, step, 1);
        let (key, mut value) = (now(&k)?, now(&v)?);
        if let Some(decay) = &decay {
            state = (state * now(decay)?.t())?;
        }
        if let Some(rates) = &rates {
            value = ((value - key.matmul(&state))? * now(rates))?;
        }
        state = (state + (key.t()? * value))?;
        let read = now(&q)?.reshape([batch, heads, queries / heads, width])?.matmul(&state)?;
        outputs.push((read.flatten(1, 2)?.unsqueeze(1)? * scale)?);
        states.extend(c.wants(2).then(|| state.unsqueeze(1)).transpose()?);
    }
    let (y, dtype) =
        (Tensor::cat(outputs, 1)?.flatten(2, 3)?, c.optional(3).unwrap_or(c.x()?).dtype());
    Ok(vec![
        y.to(c.x()?.dtype())?,
        state.to(dtype)?,
        Tensor::cat(states, 1)?.slice(1, 1..)?.to(dtype)?,
    ])
}
