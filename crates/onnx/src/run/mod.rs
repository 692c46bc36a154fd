//! The interpreter. It turns each node into Situ's ops, which run when their results are read.

mod call;
mod control;
mod memo;
mod traces;

use std::pin::Pin;
use std::sync::Arc;

use situ::quant::QuantizedWeight;
use situ::{DType, Device, Result, Tensor};

pub use call::Call;
pub use memo::{Mark, Memo, sort_into_kinds};
pub use traces::Traces;

use crate::graph::{Graph, Node};
use crate::ops::Run;
use crate::{host, within};

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<Vec<T>>> + Send + 'a>>;

#[derive(Clone)]
pub enum Value {
    /// An input that is left out, or an optional value that is empty.
    Absent,
    Tensor(Tensor),
    Sequence(Arc<[Tensor]>),
    /// Only the op that it was made for reads it.
    Quantized(QuantizedWeight),
}

impl Value {
    pub fn is_absent(&self) -> bool {
        matches!(self, Value::Absent)
    }

    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            Value::Absent => bail!(Format, "a tensor that it needs is missing"),
            _ => bail!(Format, "it needs a tensor, but has a sequence"),
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value::Tensor(tensor)
    }
}

impl From<Option<Tensor>> for Value {
    fn from(tensor: Option<Tensor>) -> Value {
        tensor.map_or(Value::Absent, Value::Tensor)
    }
}

/// One run of a model.
pub struct Machine<'a> {
    slots: Vec<Value>,
    /// For each slot.
    marks: Vec<Option<Mark>>,
    memo: &'a Memo,
    device: &'a Device,
    /// A thread that waits for the CPU can do its work, which is quicker than waking another.
    pub works_while_waiting: bool,
}

impl<'a> Machine<'a> {
    pub fn new(
        slots: Vec<Value>,
        marks: Vec<Option<Mark>>,
        memo: &'a Memo,
        device: &'a Device,
    ) -> Machine<'a> {
        Machine { slots, marks, memo, device, works_while_waiting: false }
    }

    pub fn run<'b>(&'b mut self, graph: &'b Graph, inputs: Vec<Value>) -> Pending<'b, Value> {
        Box::pin(async move {
            let (wanted, given) = (graph.inputs.len(), inputs.len());
            ensure!(wanted == given, Format, "its body takes {wanted} inputs, but gets {given}");
            for (&slot, value) in graph.inputs.iter().zip(inputs) {
                (self.slots[slot], self.marks[slot]) = (value, None);
            }
            for node in &graph.nodes {
                self.step(node).await.map_err(|error| within(node, &error))?;
                node.frees.iter().for_each(|&slot| self.slots[slot] = Value::Absent);
            }
            Ok(graph.outputs.iter().map(|&slot| self.slots[slot].clone()).collect())
        })
    }

    async fn step(&mut self, node: &Node) -> Result<()> {
        let key = memo::key(node, &self.slots, &self.marks);
        let (mark, outputs) = match key.as_ref().and_then(|key| self.memo.recall(key)) {
            Some((mark, outputs)) => (Some(mark), outputs),
            None => {
                let outputs = self.outputs(node).await?;
                match key.and_then(|key| Some((key, memo::as_data(&outputs)?))) {
                    Some((key, outputs)) => (Some(self.memo.note(key, &outputs)), outputs),
                    None => (None, outputs),
                }
            }
        };
        let (wanted, given) = (node.outputs.iter().rposition(Option::is_some), outputs.len());
        ensure!(wanted.is_none_or(|last| last < given), Format, "it has only {given} outputs");
        for ((number, slot), value) in (0..).zip(&node.outputs).zip(outputs) {
            if let Some(slot) = *slot {
                (self.slots[slot], self.marks[slot]) = (value, mark.map(|mark| mark + number));
            }
        }
        Ok(())
    }

    async fn outputs(&mut self, node: &Node) -> Result<Vec<Value>> {
        let value =
            |slot: &Option<_>| slot.map_or(Value::Absent, |slot: usize| self.slots[slot].clone());
        let mut inputs: Vec<Value> = node.inputs.iter().map(value).collect();
        for &index in node.op.reads {
            let (Some(slot), Some(Value::Tensor(x))) =
                (node.input_slot(index), inputs.get_mut(index))
            else {
                continue;
            };
            if !host::holds(x) {
                let is_kept = x.numel() <= host::LIMIT && !x.requires_grad();
                if self.works_while_waiting {
                    x.block_until_ready()?;
                }
                *x = host::fetch(x).await?;
                // Then what else is computed from it need not wait.
                if is_kept {
                    (self.slots[slot], self.marks[slot]) = (x.clone().into(), self.memo.mark(x));
                }
            }
        }
        match node.op.run {
            Run::Control(kind) => self.control(kind, node, inputs).await,
            Run::Waiting(start) => {
                if self.works_while_waiting {
                    inputs
                        .iter()
                        .flat_map(Value::tensor)
                        .try_for_each(Tensor::block_until_ready)?;
                }
                let pending = start(&Call::new(node, &inputs, self.device))?;
                Ok(pending.await?.into_iter().map(Value::from).collect())
            }
            _ => evaluate(node, inputs, self.device),
        }
    }
}

/// The outputs of a node that does not wait.
pub fn evaluate(node: &Node, mut inputs: Vec<Value>, device: &Device) -> Result<Vec<Value>> {
    let outputs = apply(&Call::new(node, &inputs, device))?;
    let is_large = |value: &Value| match value {
        Value::Tensor(x) => host::holds(x) && x.numel() > host::LIMIT,
        _ => false,
    };
    if !outputs.iter().any(is_large) {
        return Ok(outputs);
    }
    // Nothing has been computed yet, so it costs little to start again on the device.
    let commit = |value: &mut Value| {
        if let Value::Tensor(x) = value {
            *x = x.to(device)?;
        }
        Ok(())
    };
    let mut unread =
        inputs.iter_mut().enumerate().filter(|(index, _)| !node.op.reads.contains(index));
    unread.try_for_each(|(_, value)| commit(value))?;
    let mut outputs = apply(&Call::new(node, &inputs, device).on_device())?;
    outputs.iter_mut().filter(|value| is_large(value)).try_for_each(commit)?;
    Ok(outputs)
}

fn apply(call: &Call<'_>) -> Result<Vec<Value>> {
    let is_half = |x: &Tensor| matches!(x.dtype(), DType::F16 | DType::BF16);
    let Some(half) = call.optional(0).filter(|x| call.op.is_wide && is_half(x)) else {
        return apply_exactly(call);
    };
    let cast = |value: &Value, dtype| match value {
        Value::Tensor(x) if x.dtype().is_float() => Ok(x.to(dtype)?.into()),
        other => Ok(other.clone()),
    };
    let inputs: Vec<_> = call.values.iter().map(|x| cast(x, DType::F32)).collect::<Result<_>>()?;
    apply_exactly(&call.with(&inputs))?.iter().map(|y| cast(y, half.dtype())).collect()
}

fn apply_exactly(call: &Call<'_>) -> Result<Vec<Value>> {
    match call.op.run {
        Run::One(run) => Ok(vec![run(call)?.into()]),
        Run::Many(run) => Ok(run(call)?.into_iter().map(Value::from).collect()),
        Run::Values(run) => run(call),
        Run::Waiting(_) | Run::Control(_) => bail!(WouldBlock, "it has to wait"),
    }
}
