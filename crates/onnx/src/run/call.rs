//! What an op is given.

use std::ops::Deref;

use situ::{DType, Device, Options, Result, Tensor};

use super::Value;
use crate::graph::Node;
use crate::host;
use crate::ops::size;

/// A node with its inputs. It derefs to the node, for the attributes.
pub struct Call<'a> {
    node: &'a Node,
    pub values: &'a [Value],
    /// The model's.
    pub device: &'a Device,
    is_on_host: bool,
}

impl<'a> Call<'a> {
    pub fn new(node: &'a Node, values: &'a [Value], device: &'a Device) -> Call<'a> {
        Call { node, values, device, is_on_host: true }
    }

    pub fn on_device(self) -> Call<'a> {
        Call { is_on_host: false, ..self }
    }

    /// The same call with other inputs.
    pub fn with(&self, values: &'a [Value]) -> Call<'a> {
        Call { values, ..*self }
    }

    /// Where to make a result that has no input to follow.
    pub fn place(&self, dtype: DType) -> Options {
        let options = Options::new().dtype(dtype);
        if self.is_on_host { options } else { options.device(self.device) }
    }

    pub fn value(&self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Absent)
    }

    pub fn input(&self, index: usize) -> Result<&'a Tensor> {
        self.value(index).tensor()
    }

    /// The first input.
    pub fn x(&self) -> Result<&'a Tensor> {
        self.input(0)
    }

    pub fn optional(&self, index: usize) -> Option<&'a Tensor> {
        if let Value::Tensor(tensor) = self.value(index) { Some(tensor) } else { None }
    }

    pub fn all(&self) -> Result<Vec<&'a Tensor>> {
        self.values.iter().map(Value::tensor).collect()
    }

    /// An attribute that must be given, and be positive.
    pub fn count(&self, name: &str) -> Result<usize> {
        match self.int(name) {
            Some(count @ 1..) => size(count),
            _ => bail!(Format, "its `{name}` must be positive"),
        }
    }
}

/// These read inputs, which the op must list in [`reads`](crate::ops::Op::reads).
impl Call<'_> {
    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        host::integers(self.input(index)?)
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        host::integer(self.input(index)?)
    }

    pub fn integer_or(&self, index: usize, default: i64) -> Result<i64> {
        self.optional(index).map_or(Ok(default), host::integer)
    }

    pub fn number_or(&self, index: usize, default: f64) -> Result<f64> {
        self.optional(index).map_or(Ok(default), host::float)
    }

    /// Integers that were an attribute in older opsets, and are an input in newer ones.
    pub fn list(&self, name: &str, index: usize) -> Result<Option<Vec<i64>>> {
        match self.ints(name) {
            Some(values) => Ok(Some(values.to_vec())),
            None => self.optional(index).map(host::integers).transpose(),
        }
    }
}

impl Deref for Call<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}
