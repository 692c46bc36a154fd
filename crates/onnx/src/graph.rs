//! A model as it is run: names are resolved to slots, and functions are inlined.

use std::collections::HashMap;
use std::fmt;

use situ::Tensor;

use crate::Port;
use crate::ops::Op;

/// The place of a value. No two values of a model share one, even in different subgraphs.
pub type Slot = usize;

/// For each slot, its tensor if that is known before the model runs.
pub type Constants = Vec<Option<Tensor>>;

#[derive(Clone)]
pub struct Graph {
    pub inputs: Vec<Slot>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Slot>,
    /// What the file says of each output.
    pub declared: Vec<Port>,
}

#[derive(Clone)]
pub struct Node {
    pub op: &'static Op,
    /// The opset whose meaning the op has.
    pub version: i64,
    pub name: String,
    pub attributes: Vec<(String, Attribute)>,
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    /// Its subgraphs, in the order that the op lists them.
    pub bodies: Vec<Graph>,
    /// Nodes of one kind differ only in their names and slots.
    pub kind: usize,
    /// The values that no later node needs.
    pub frees: Vec<Slot>,
}

#[derive(Clone, Debug)]
pub enum Attribute {
    Int(i64),
    Float(f64),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    /// One text or several.
    Texts(Vec<String>),
    DType(situ::DType),
    Tensor(Tensor),
}

impl Graph {
    /// Calls `visit` with each node, also those of subgraphs.
    pub fn each_node(&self, visit: &mut impl FnMut(&Node)) {
        for node in &self.nodes {
            visit(node);
            node.bodies.iter().for_each(|body| body.each_node(visit));
        }
    }

    pub fn each_node_mut(&mut self, visit: &mut impl FnMut(&mut Node)) {
        for node in &mut self.nodes {
            visit(node);
            node.bodies.iter_mut().for_each(|body| body.each_node_mut(visit));
        }
    }

    /// How often it or a subgraph reads each slot.
    pub fn use_counts(&self) -> HashMap<Slot, usize> {
        let mut counts = HashMap::new();
        self.uses().into_iter().for_each(|slot| *counts.entry(slot).or_default() += 1);
        counts
    }

    /// Each slot that it or a subgraph reads, as often as it does.
    pub fn uses(&self) -> Vec<Slot> {
        self.nodes.iter().flat_map(Node::uses).chain(self.outputs.iter().copied()).collect()
    }
}

/// Loading has checked each attribute's type, so one that is not found is absent.
impl Node {
    /// Each slot that it or a subgraph reads, as often as it does.
    pub fn uses(&self) -> Vec<Slot> {
        let inner = self.bodies.iter().flat_map(Graph::uses);
        self.inputs.iter().flatten().copied().chain(inner).collect()
    }

    pub fn input_slot(&self, index: usize) -> Option<Slot> {
        *self.inputs.get(index)?
    }

    /// Whether the graph has a name for this output.
    pub fn wants(&self, output: usize) -> bool {
        matches!(self.outputs.get(output), Some(Some(_)))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attribute::Int(value) = self.attribute(name)? { Some(*value) } else { None }
    }

    pub fn int_or(&self, name: &str, default: i64) -> i64 {
        self.int(name).unwrap_or(default)
    }

    /// Whether an integer is given, and is not zero.
    pub fn flag(&self, name: &str) -> bool {
        self.int_or(name, 0) != 0
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        if let Attribute::Float(value) = self.attribute(name)? { Some(*value) } else { None }
    }

    /// The default is an f32, as the attribute would be.
    pub fn float_or(&self, name: &str, default: f32) -> f64 {
        self.float(name).unwrap_or(default.into())
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attribute::Ints(values) = self.attribute(name)? { Some(values) } else { None }
    }

    pub fn floats(&self, name: &str) -> Option<&[f64]> {
        if let Attribute::Floats(values) = self.attribute(name)? { Some(values) } else { None }
    }

    pub fn texts(&self, name: &str) -> &[String] {
        if let Some(Attribute::Texts(values)) = self.attribute(name) { values } else { &[] }
    }

    pub fn text_or<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.texts(name).first().map_or(default, String::as_str)
    }

    pub fn dtype_or(&self, name: &str, default: situ::DType) -> situ::DType {
        if let Some(Attribute::DType(dtype)) = self.attribute(name) { *dtype } else { default }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.op.name, self.name)
    }
}
