//! Scaled dot-product attention.

use situ_core::{Attending, DType, Dims, Lane, Result, Value, ensure};

use super::builder;
use crate::{Tensor, grad, shape, site};

const OP: &str = "attention";

/// The rarer arguments of [`Tensor::attention`]. `()` is the defaults.
///
/// ```
/// # use situ::{AttentionOptions, prelude::*};
/// let (x, values) = (Tensor::ones([2, 1], ())?, Tensor::new([[3.0], [7.0]])?);
/// let only_second = AttentionOptions::new().mask(&Tensor::new([false, true])?);
/// assert_eq!(x.attention(&x, &values, only_second)?.round()?.to_vec::<f32>()?, [7.0, 7.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct AttentionOptions {
    mask: Option<Tensor>,
    causal: bool,
    position: usize,
    scale: Option<f64>,
}

builder!(AttentionOptions or () {
    /// Broadcasts to `[.., heads, queries, keys]`. A bool mask keeps where it is true, and a float
    /// one is added to the scores.
    mask(&Tensor) = |mask| Some(mask.clone());
    /// Whether query `i` sees only keys `0..=position + i`.
    causal(bool) = |causal| causal;
    /// For `causal`, the place of the first query among the keys, as after a cache. The default is 0.
    position(usize) = |position| position;
    /// What the scores are multiplied by. The default is `1 / sqrt(size)`.
    scale(f64) = |scale| Some(scale);
});

/// Attention.
impl Tensor {
    /// `softmax(self @ keys.t() * scale) @ values`, without ever storing the scores.
    ///
    /// All three are `[.., heads, length, size]`. With fewer key heads than query heads,
    /// consecutive query heads share one. A query that sees no key gives zeros. The keys and values
    /// of f32 queries may be of a half type.
    ///
    /// ```
    /// # use situ::{AttentionOptions, prelude::*};
    /// let q = Tensor::randn([1, 4, 16, 8], ())?;
    /// let y = q.attention(&q, &q, AttentionOptions::new().causal(true))?;
    /// assert_eq!(y.shape(), [1, 4, 16, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn attention(
        &self,
        keys: &Tensor,
        values: &Tensor,
        options: impl Into<AttentionOptions>,
    ) -> Result<Tensor> {
        let AttentionOptions { mask, causal, position, scale } = options.into();
        let (operands, [mask]) = site::gather_optional(OP, [self, keys, values], [mask.as_ref()])?;
        let [queries, keys, values] = &operands;
        let rank = operands.iter().map(Tensor::rank).max().unwrap_or(0);
        for operand in &operands {
            operand.require_float(OP)?;
            if !(queries.widens(keys) && operand.dtype() == keys.dtype()) {
                queries.require_same_dtype(OP, operand)?;
            }
            let shape = operand.shape();
            ensure!(shape.len() >= 2, Shape, "{OP}: {shape:?} is not [.., length, size]");
        }
        keys.require_same_dtype(OP, values)?;
        let [q, k, v] = operands.each_ref().map(|operand| Sizes::of(operand.shape()));
        let batch = shape::broadcast(OP, &shape::broadcast(OP, q.batch, k.batch)?, v.batch)?;
        let kv_heads = shape::broadcast(OP, &[k.heads], &[v.heads])?[0];
        let heads = if q.heads == 1 { kv_heads } else { q.heads };
        ensure!(q.size == k.size, Shape, "{OP}: queries have size {}, but keys {}", q.size, k.size);
        ensure!(k.length == v.length, Shape, "{OP}: {} keys have {} values", k.length, v.length);
        ensure!(
            heads.is_multiple_of(kv_heads),
            Shape,
            "{OP}: {heads} heads cannot share {kv_heads} key heads"
        );

        let full = |tail: [usize; 3]| batch.iter().copied().chain(tail).collect::<Dims>();
        let stacked = |x: &Tensor, tail: [usize; 3]| -> Result<Value> {
            let flat = [batch.iter().product(), tail[0], tail[1], tail[2]];
            shape::check(OP, &flat)?;
            Ok(x.broadcast_to(OP, &full(tail))?.value.reshaped(&flat))
        };
        // With no features every score is zero, as it is with one feature that is zero.
        let featured = |x: &Tensor| x.pad([0, usize::from(q.size == 0)], 0);
        let size = q.size.max(1);
        let mut inputs = vec![
            stacked(&featured(&operands[0])?, [heads, q.length, size])?,
            stacked(&featured(&operands[1])?, [kv_heads, k.length, size])?,
            stacked(&operands[2], [kv_heads, v.length, v.size])?,
        ];
        let dtype = queries.dtype();
        if let Some(mask) = mask {
            let is_bool = mask.dtype() == DType::Bool;
            ensure!(
                is_bool || mask.dtype().is_float(),
                DType,
                "{OP}: the mask must be bool or float"
            );
            // A wider mask must not be rounded, so the halves are widened to meet it.
            let within =
                if is_bool || mask.dtype() == dtype { dtype } else { Lane::of(dtype).dtype() };
            if within != dtype {
                inputs.iter_mut().for_each(|input| *input = input.cast(within));
            }
            let mask = if is_bool { mask } else { mask.converted(within) };
            inputs.push(stacked(&mask, [heads, q.length, k.length])?);
        }

        let result_shape = full([heads, q.length, v.size]);
        let result_shape = &result_shape[result_shape.len() - rank..];
        if k.length == 0 {
            return operands[0].constant(0, dtype, result_shape).flat_in(&operands.each_ref());
        }
        let scale = scale.unwrap_or(1.0 / (size as f64).sqrt());
        let causal = Some(position).filter(|_| causal && position < k.length - 1);
        let inputs: Vec<Tensor> = inputs.into_iter().map(|x| operands[0].with(x)).collect();
        let y = grad::attended(Attending { scale, causal }, &inputs);
        Ok(y.converted(dtype).permuted(&[0, 2, 1, 3]).reshaped(result_shape))
    }
}

#[derive(Clone, Copy)]
struct Sizes<'a> {
    batch: &'a [usize],
    heads: usize,
    length: usize,
    size: usize,
}

impl Sizes<'_> {
    fn of(shape: &[usize]) -> Sizes<'_> {
        let (leading, matrix) = shape.split_at(shape.len() - 2);
        let (&heads, batch) = leading.split_last().unwrap_or((&1, &[]));
        Sizes { batch, heads, length: matrix[0], size: matrix[1] }
    }
}
