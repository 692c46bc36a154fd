//! Sequences and optional values, which may pass between nodes.

use situ::{Result, Tensor};

use super::{axis, size};
use crate::graph::Node;
use crate::run::{Call, Value};

pub const SCAN_ATTRIBUTES: &str = "body:graph num_scan_inputs directions:ints scan_input_axes:ints \
    scan_input_directions:ints scan_output_axes:ints scan_output_directions:ints";

pub fn scan_limit(node: &Node) -> Option<&'static str> {
    (node.version < 9 && node.input_slot(0).is_some()).then_some("the sequence lengths of opset 8")
}

fn items<'a>(c: &Call<'a>) -> Result<&'a [Tensor]> {
    let Value::Sequence(items) = c.value(0) else { bail!(Format, "it needs a sequence") };
    Ok(items)
}

fn output(items: Vec<Tensor>) -> Result<Vec<Value>> {
    Ok(vec![Value::Sequence(items.into())])
}

/// A position in a sequence of this length, where a negative one counts from the end.
fn place(position: i64, length: usize) -> Result<usize> {
    axis(position, length)
        .or_else(|_| bail!(Index, "a sequence of {length} has no item {position}"))
}

pub fn construct(c: &Call<'_>) -> Result<Vec<Value>> {
    output(c.all()?.into_iter().cloned().collect())
}

pub fn length(c: &Call<'_>) -> Result<Tensor> {
    Tensor::from_vec(vec![items(c)?.len() as i64], ())
}

pub fn at(c: &Call<'_>) -> Result<Tensor> {
    Ok(items(c)?[place(c.integer(1)?, items(c)?.len())?].clone())
}

pub fn insert(c: &Call<'_>) -> Result<Vec<Value>> {
    let mut items = items(c)?.to_vec();
    let (length, position) = (items.len(), c.integer_or(2, items.len() as i64)?);
    let index = if position == length as i64 { length } else { place(position, length)? };
    items.insert(index, c.input(1)?.clone());
    output(items)
}

pub fn erase(c: &Call<'_>) -> Result<Vec<Value>> {
    let mut items = items(c)?.to_vec();
    items.remove(place(c.integer_or(1, -1)?, items.len())?);
    output(items)
}

pub fn concat(c: &Call<'_>) -> Result<Tensor> {
    let (items, axis) = (items(c)?, c.int_or("axis", 0));
    if c.flag("new_axis") { Tensor::stack(items, axis) } else { Tensor::cat(items, axis) }
}

pub fn split(c: &Call<'_>) -> Result<Vec<Value>> {
    let (x, axis) = (c.x()?, c.int_or("axis", 0));
    output(match c.optional(1).map(Tensor::rank) {
        Some(0) => x.split(size(c.integer(1)?)?, axis)?,
        Some(_) => x.split_with_sizes(c.integers(1)?, axis)?,
        None if c.int_or("keepdims", 1) != 0 => x.split(1, axis)?,
        None => x.unbind(axis)?,
    })
}

pub fn present(c: &Call<'_>) -> Result<Vec<Value>> {
    ensure!(!c.value(0).is_absent(), Argument, "the optional value is empty");
    Ok(vec![c.value(0).clone()])
}
