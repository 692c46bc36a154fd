//! The standard wants each node after those that it reads, but some converters append theirs.

use std::collections::{HashMap, HashSet};

use super::proto::{Graph, Node};

/// The nodes in their own order, except that each follows what it reads. A cycle stays one.
pub fn sorted(nodes: &[Node]) -> Vec<&Node> {
    let outputs =
        nodes.iter().enumerate().flat_map(|(i, node)| node.outputs.iter().map(move |y| (&**y, i)));
    let makers: HashMap<&str, usize> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut order, mut is_seen) = (Vec::new(), vec![false; nodes.len()]);
    // A node is opened when it first comes to the top, and taken when it does so again.
    let mut stack = Vec::from_iter((0..nodes.len()).rev().map(|index| (index, false)));
    while let Some((index, is_open)) = stack.pop() {
        if is_open {
            order.push(&nodes[index]);
        } else if !std::mem::replace(&mut is_seen[index], true) {
            stack.push((index, true));
            let sources = reads(&nodes[index]).into_iter().filter_map(|name| makers.get(name));
            stack
                .extend(sources.filter(|&&source| !is_seen[source]).map(|&source| (source, false)));
        }
    }
    order
}

/// Its inputs, and what its subgraphs take from outside.
fn reads(node: &Node) -> Vec<&str> {
    let bodies = node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref());
    node.inputs.iter().map(String::as_str).chain(bodies.flat_map(borrowed)).collect()
}

fn borrowed(graph: &Graph) -> Vec<&str> {
    let given =
        graph.inputs.iter().map(|x| &x.name).chain(graph.initializers.iter().map(|x| &x.name));
    let made = graph.nodes.iter().flat_map(|node| &node.outputs);
    let own: HashSet<&str> = given.chain(made).map(String::as_str).collect();
    let used = graph.nodes.iter().flat_map(reads).chain(graph.outputs.iter().map(|y| &*y.name));
    used.filter(|name| !own.contains(name)).collect()
}
