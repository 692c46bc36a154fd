//! Remembers what has been computed on the host.
//!
//! Exporters spell out the same arithmetic on shapes in every layer, and each run repeats it. So a
//! value on the host gets a *mark* from what it is made of, and equal marks are computed once.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use situ::{DType, Element, Result, Tensor};

use super::Value;
use crate::graph::{Attribute, Graph, Node};
use crate::host;

/// The memo starts afresh when it has this many entries.
const CAPACITY: usize = 1 << 13;

/// No two different values ever have the same.
pub type Mark = u64;

/// What a value is made of.
#[derive(PartialEq, Eq, Hash)]
pub enum Key {
    Elements(DType, Vec<usize>, Vec<u8>),
    /// A node's `kind`, and its inputs' marks or its input's shape.
    Call(usize, Vec<u64>),
}

#[derive(Default)]
pub struct Memo(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Each with the mark of its first output. The others' follow.
    known: HashMap<Key, (Mark, Vec<Value>)>,
    last: Mark,
}

impl Memo {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn recall(&self, key: &Key) -> Option<(Mark, Vec<Value>)> {
        self.entries().known.get(key).cloned()
    }

    /// Gives the first of the outputs' marks.
    pub fn note(&self, key: Key, outputs: &[Value]) -> Mark {
        let mut entries = self.entries();
        if entries.known.len() >= CAPACITY {
            entries.known.clear();
        }
        let mark = entries.last + 1;
        entries.last += outputs.len().max(1) as u64;
        entries.known.insert(key, (mark, outputs.to_vec()));
        mark
    }

    /// The mark of a tensor on the host, by its elements.
    pub fn mark(&self, x: &Tensor) -> Option<Mark> {
        let key = Key::Elements(x.dtype(), x.shape().to_vec(), x.to_bytes().ok()?);
        Some(self.recall(&key).map_or_else(|| self.note(key, &[]), |(mark, _)| mark))
    }
}

/// `outputs` in memory of their own, if they are on the host. The device's buffers are not kept.
pub fn as_data(outputs: &[Value]) -> Option<Vec<Value>> {
    fn copy<T: Element>(x: &Tensor) -> Result<Tensor> {
        Tensor::from_vec(x.to_vec::<T>()?, x.shape())
    }
    let data = |value: &Value| {
        let x = value.tensor().ok().filter(|x| host::holds(x) && x.numel() <= host::LIMIT)?;
        let copy = match x.dtype() {
            DType::Bool => copy::<bool>(x),
            DType::I32 => copy::<i32>(x),
            DType::I64 => copy::<i64>(x),
            DType::F32 => copy::<f32>(x),
            _ => return None,
        };
        copy.ok().map(Value::from)
    };
    outputs.iter().map(data).collect()
}

/// What the node's outputs are made of, if that is all known on the host.
pub fn key(node: &Node, slots: &[Value], marks: &[Option<Mark>]) -> Option<Key> {
    let parts = match node.op.name {
        "Shape" | "Size" => {
            slots[node.input_slot(0)?].tensor().ok()?.shape().iter().map(|&n| n as u64).collect()
        }
        _ if node.op.is_random || !node.bodies.is_empty() => return None,
        _ => {
            let mark = |slot: &Option<usize>| slot.map_or(Some(0), |slot| marks[slot]);
            node.inputs.iter().map(mark).collect::<Option<_>>()?
        }
    };
    Some(Key::Call(node.kind, parts))
}

/// Gives the same `kind` to nodes that make the same of the same inputs.
pub fn sort_into_kinds(graph: &mut Graph) {
    let mut kinds = HashMap::new();
    graph.each_node_mut(&mut |node| {
        // A tensor is not printed whole, so a node that has one is like no other.
        let has_tensor = node.attributes.iter().any(|(_, it)| matches!(it, Attribute::Tensor(_)));
        let wanted = Vec::from_iter(node.outputs.iter().map(Option::is_some));
        let (op, next) = (std::ptr::from_ref(node.op), kinds.len());
        let settings = (node.version, format!("{:?}", node.attributes), has_tensor.then_some(next));
        node.kind = *kinds.entry((op, wanted, settings)).or_insert(next);
    });
}
