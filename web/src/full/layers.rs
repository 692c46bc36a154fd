//! The parts of `js/full/nn` that the engine's own layers do, so that both give the same bits.

use std::collections::BTreeMap;

use situ::nn::{BatchNorm, Gru, KvCache, Lstm, Module, Param, PlainBatchNorm, Rotary};
use situ::{AttentionOptions, DType, MemoryFormat, Options, PlaceExt, RnnOptions, Tensor};
use situ_core::{bail, ensure};

use super::held::{Handle, hold};
use super::ops::{Made, Maybe};
use crate::arguments::{Argument, FromJs, Integers};
use crate::calls::Call;
use crate::host::Result;
use crate::objects::{Object, Shared};
use crate::options::{build, builders};

type Params = Vec<Shared<Param>>;

pub const CALLS: &[Call] = calls! {
    initialValue(shape: Integers, kind: String, number: f64, to: Options) => initial(&shape, &kind, number, to);
    trainBatchNorm(x: Tensor, affine: Params, statistics: Vec<Object>, momentum: f64, eps: f64) => train_batch_norm(&x, &affine, &statistics, [momentum, eps]);
    runLstm(x: Tensor, layer: Stack, state: Option<Vec<Tensor>>, lengths: Maybe) => {
        let lstm = Lstm::from_weights(layer.weights, layer.options)?.dropout(layer.dropout)?;
        let (y, (hidden, cell)) = lstm.run(&x, hidden_and_cell(&state)?, lengths.as_ref())?;
        vec![y, hidden, cell]
    };
    runGru(x: Tensor, layer: Stack, state: Maybe, lengths: Maybe) => {
        let gru = Gru::from_weights(layer.weights, layer.options)?.dropout(layer.dropout)?;
        gru.run(&x, state.as_ref(), lengths.as_ref())
    };
    rotate(x: Tensor, size: usize, base: f64, interleaved: bool, position: usize = 0) => {
        let rotary = Rotary::new(size, base)?.interleaved(interleaved);
        rotary.at(position, x.size(-2)?, &x)?.forward(&x)
    };

    newKvCache(shape: Vec<usize>, options: Options) => new_cache(&shape, options);
    cacheLength(this: Handle<KvCache>) => this.0.borrow().len();
    cacheCapacity(this: Handle<KvCache>) => this.0.borrow().capacity();
    cacheContents(this: Handle<KvCache>) => this.0.borrow().contents().to_vec();
    cacheTruncate(this: Handle<KvCache>, length: usize) => this.0.borrow_mut().truncate(length);
    cacheAppend(this: Handle<KvCache>, keys: Tensor, values: Tensor) => this.0.borrow_mut().append(&keys, &values);
    cacheAttend(this: Handle<KvCache>, queries: Tensor, keys: Tensor, values: Tensor, options: AttentionOptions) => this.0.borrow_mut().attend(&queries, &keys, &values, options);
};

/// A recurrent layer.
#[derive(Default)]
struct Stack {
    weights: Vec<Param>,
    options: RnnOptions,
    dropout: f64,
}

builders! {
    Stack: |stack| {
        weights(weights: Params) => Stack { weights: weights.iter().map(param).collect(), ..stack },
        options(options: RnnOptions) => Stack { options, ..stack },
        dropout(dropout: f64) => Stack { dropout, ..stack },
    }
}

fn param(shared: &Shared<Param>) -> Param {
    shared.borrow().clone()
}

pub fn hidden_and_cell(state: &Option<Vec<Tensor>>) -> situ::Result<Option<(&Tensor, &Tensor)>> {
    match state.as_deref() {
        None => Ok(None),
        Some([hidden, cell]) => Ok(Some((hidden, cell))),
        Some(_) => bail!(Argument, "lstm: `state` must be two tensors, `[hidden, cell]`"),
    }
}

/// The first value of a parameter. It requires a gradient unless `options` freeze it.
fn initial(shape: &[i64], kind: &str, number: f64, mut options: Options) -> Made {
    // Options that were taken from a tensor keep its dtype to themselves.
    let unformatted = options.clone().memory_format(MemoryFormat::Preserve);
    let dtype = Tensor::zeros((), unformatted.grad(false))?.dtype();
    let is_trained = options.grad != Some(false);
    ensure!(dtype.is_float(), DType, "nn: parameters are real floats, so `to` cannot name {dtype}");
    if shape.len() < 4 {
        options = options.memory_format(MemoryFormat::Preserve);
    }
    let options = options.grad(false);
    let value = match kind {
        "uniform" => {
            let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
            ((Tensor::rand(shape, options.dtype(wide))? * (2.0 * number))? - number)?.to(dtype)
        }
        "normal" => Tensor::randn(shape, options),
        _ => Tensor::full(shape, number, options),
    };
    value?.to(Options::new().grad(is_trained))
}

/// Normalises by the batch, and gives the running mean, variance and count their next values.
fn train_batch_norm(
    x: &Tensor,
    affine: &[Shared<Param>],
    statistics: &[Object],
    [momentum, eps]: [f64; 2],
) -> Made {
    const NAMES: [&str; 3] = ["running_mean", "running_var", "num_batches_tracked"];
    let [Object::Tensor(mean), Object::Tensor(var), Object::Tensor(count)] = statistics else {
        bail!(Argument, "BatchNorm: its statistics must be plain tensors, not parameters");
    };
    let (old_mean, old_var) = (mean.borrow().clone(), var.borrow().clone());
    let layer: Box<dyn Module> = match affine {
        [weight, bias] => {
            let layer = BatchNorm::from_weights(param(weight), param(bias), &old_mean, &old_var)?;
            Box::new(layer.momentum(momentum).eps(eps))
        }
        _ => {
            let mut layer = PlainBatchNorm::new(old_mean.numel(), &old_mean)?;
            let values = [old_mean, old_var, Tensor::zeros((), &*count.borrow())?];
            layer.load_tensors(BTreeMap::from_iter(
                NAMES.map(String::from).into_iter().zip(values),
            ))?;
            Box::new(layer.momentum(momentum).eps(eps))
        }
    };
    let (y, new) = (layer.forward(x)?, layer.named_tensors());
    // The layer has counted from 0. Left pending, the sums would form a chain as long as the run.
    let sum = (&*count.borrow() + &new[NAMES[2]])?.to(&*count.borrow())?;
    sum.start_computing()?;
    count.replace(sum);
    mean.replace(new[NAMES[0]].clone());
    var.replace(new[NAMES[1]].clone());
    Ok(y)
}

fn new_cache(shape: &[usize], options: Options) -> situ::Result<Object> {
    let Ok(shape) = shape.try_into() else {
        bail!(Shape, "KvCache: {shape:?} is not [batch, heads, capacity, size]");
    };
    Ok(hold(KvCache::new(shape, options)?))
}
