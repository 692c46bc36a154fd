//! What is done once, at load, so that each run does less.

mod layouts;
mod patterns;

use std::collections::HashSet;

use situ::{Device, Tensor};

use crate::graph::{Constants, Graph, Node};
use crate::host;
use crate::load::Loaded;
use crate::run::{self, Value};

/// A folded constant may have this many elements more than what it was computed from.
const GROWTH: usize = 1 << 12;

/// Folded constants may take this many times the elements of the file's own, besides [`GROWTH`].
const BUDGET: usize = 4;

pub fn model(loaded: &mut Loaded, device: &Device) {
    let stored = loaded.constants.iter().flatten().map(Tensor::numel).sum::<usize>();
    let mut budget = (stored + (GROWTH << 10)) * BUDGET;
    // A quantised weight is expanded only if no pattern takes it as it is.
    fold(&mut loaded.graph, &mut loaded.constants, device, &mut budget, "DequantizeLinear");
    patterns::rewrite(&mut loaded.graph, &mut loaded.constants, &mut loaded.names);
    prune(&mut loaded.graph);
    fold(&mut loaded.graph, &mut loaded.constants, device, &mut budget, "");

    let used: HashSet<_> = loaded.graph.uses().into_iter().collect();
    for (slot, constant) in loaded.constants.iter_mut().enumerate() {
        constant.take_if(|_| !used.contains(&slot));
    }
    run::sort_into_kinds(&mut loaded.graph);
    layouts::choose(loaded, device);
    prune(&mut loaded.graph);
    // This starts their work, which would otherwise be fused into the first run.
    loaded.constants.iter().flatten().for_each(|constant| _ = constant.is_ready());
}

/// Replaces the nodes whose inputs are all constant by their results, unless their op is `spared`.
fn fold(
    graph: &mut Graph,
    constants: &mut Constants,
    device: &Device,
    budget: &mut usize,
    spared: &str,
) {
    graph.nodes.retain_mut(|node| {
        node.bodies.iter_mut().for_each(|body| fold(body, constants, device, budget, spared));
        if node.op.name == spared {
            return true;
        }
        let Some(results) = results(node, constants, device) else { return true };
        let Some(left) = budget.checked_sub(results.iter().map(Tensor::numel).sum()) else {
            return true;
        };
        *budget = left;
        for (slot, result) in node.outputs.iter().zip(results) {
            slot.iter().for_each(|&slot| constants[slot] = Some(result.clone()));
        }
        false
    });
}

/// A node that fails is left for the run to report, since it may be in a branch that is not taken.
fn results(node: &Node, constants: &Constants, device: &Device) -> Option<Vec<Tensor>> {
    let (mut inputs, mut allowed) = (Vec::new(), GROWTH);
    for (index, slot) in node.inputs.iter().enumerate() {
        let x = match slot {
            Some(slot) => Some(constants[*slot].clone().filter(|x| !x.requires_grad())?),
            None => None,
        };
        if node.op.reads.contains(&index) && x.as_ref().is_some_and(|x| !host::holds(x)) {
            return None;
        }
        allowed += x.as_ref().map_or(0, Tensor::numel);
        inputs.push(Value::from(x));
    }
    if node.op.is_random {
        return None;
    }
    let values = run::evaluate(node, inputs, device).ok()?;
    let results: Vec<Tensor> =
        values.iter().map(|value| value.tensor().ok().cloned()).collect::<Option<_>>()?;
    let count = results.iter().map(Tensor::numel).fold(0, usize::saturating_add);
    (results.len() >= node.outputs.len() && count <= allowed).then_some(results)
}

/// Drops the nodes that no output needs, and notes where each value is used last.
fn prune(graph: &mut Graph) {
    // A subgraph cannot free its own outputs, so the node that runs it does.
    let mut own: HashSet<_> = graph.inputs.iter().copied().collect();
    graph.each_node(&mut |node| own.extend(node.outputs.iter().flatten()));
    let mut needed: HashSet<_> = graph.outputs.iter().copied().collect();
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        if !node.outputs.iter().flatten().any(|slot| needed.contains(slot)) {
            return false;
        }
        node.bodies.iter_mut().for_each(prune);
        let touched = node.uses().into_iter().chain(node.outputs.iter().flatten().copied());
        node.frees = touched.filter(|&slot| needed.insert(slot) && own.contains(&slot)).collect();
        true
    });
    graph.nodes.reverse();
}
