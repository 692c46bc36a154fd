//! Gives the constant weights of products the form that their kernels read fastest.

use std::collections::HashMap;

use situ::{Device, Result, Tensor};

use crate::graph::{Constants, Node, Slot};
use crate::load::Loaded;
use crate::run::{Call, Value};

/// A node that fails is left as it is, for the run to report.
pub fn choose(loaded: &mut Loaded, device: &Device) {
    let Loaded { graph, constants, quantized, names, .. } = loaded;
    let mut uses = graph.use_counts();
    // Nodes that are alike share what is made of their weights.
    let mut made = HashMap::new();
    graph.each_node_mut(&mut |node| {
        let Some((weights, arrange)) = node.op.arranges else { return };
        let slots: Vec<_> = weights.iter().map(|&index| node.input_slot(index)).collect();
        let Some(first) = slots[0] else { return };
        let key = (node.kind, slots);
        if !made.contains_key(&key) {
            let Some(Ok(values)) = arranged(node, weights, constants, device, arrange) else {
                return;
            };
            let mut keep = |(index, value)| {
                let slot = constants.len();
                match value {
                    Value::Tensor(x) => {
                        constants.push_mut(Some(x)).iter().for_each(|x| _ = x.is_ready())
                    }
                    Value::Quantized(weight) => {
                        constants.push(None);
                        quantized.push((slot, weight));
                    }
                    _ => return (index, None),
                }
                names.push(names[node.input_slot(index).unwrap_or(first)].clone());
                (index, Some(slot))
            };
            made.insert(key.clone(), Vec::from_iter(values.into_iter().map(&mut keep)));
        }
        for &(index, slot) in &made[&key] {
            node.inputs.resize(node.inputs.len().max(index + 1), None);
            let old = std::mem::replace(&mut node.inputs[index], slot);
            old.inspect(|&old| release(old, &mut uses, constants));
        }
    });
}

/// What `arrange` makes of the node's `weights`, if they are all constant.
fn arranged(
    node: &Node,
    weights: &[usize],
    constants: &Constants,
    device: &Device,
    arrange: crate::ops::Arrange,
) -> Option<Result<Vec<(usize, Value)>>> {
    let mut values = vec![Value::Absent; node.inputs.len()];
    for &index in weights {
        if let Some(slot) = node.input_slot(index) {
            values[index] = constants[slot].clone().filter(|x: &Tensor| !x.requires_grad())?.into();
        }
    }
    Some(arrange(&Call::new(node, &values, device)))
}

/// Drops a constant with its last reader, so that the next can have its memory.
fn release(slot: Slot, uses: &mut HashMap<Slot, usize>, constants: &mut Constants) {
    let left = uses.entry(slot).and_modify(|count| *count -= 1).or_default();
    constants[slot].take_if(|_| *left == 0);
}
