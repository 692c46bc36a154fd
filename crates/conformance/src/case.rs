//! One line of a family's `.jsonl` file.

use serde::Deserialize;
use serde_json::{Map, Value};

/// One call of an op, and what it must give.
#[derive(Debug, Deserialize)]
pub struct Case {
    /// Unique in the corpus.
    pub name: String,
    pub(crate) op: String,
    #[serde(default)]
    pub(crate) inputs: Vec<Option<InputSpec>>,
    #[serde(default)]
    pub(crate) args: Map<String, Value>,
    #[serde(default)]
    pub(crate) outputs: Vec<Expectation>,
    pub(crate) error: Option<String>,
    #[serde(default)]
    pub(crate) cotangents: Vec<Option<String>>,
    #[serde(default)]
    pub(crate) grads: Vec<Option<Expectation>>,
    pub(crate) second: Option<Second>,
}

impl Case {
    /// Whether it has the lists of a gradient check in full, or none. Otherwise it would pass with
    /// gradients unchecked.
    pub(crate) fn has_whole_gradients(&self) -> bool {
        let (outputs, inputs) = (self.outputs.len(), self.inputs.len());
        let first = [self.cotangents.len(), self.grads.len()];
        let Some(Second { directions, grads }) = &self.second else {
            return first == [0, 0] || first == [outputs, inputs];
        };
        first == [outputs, inputs] && [directions.len(), grads.len()] == [inputs, inputs + outputs]
    }
}

/// The gradients of the sum of each first gradient times its direction.
#[derive(Debug, Deserialize)]
pub(crate) struct Second {
    pub directions: Vec<Option<String>>,
    /// Of each input, and then of each cotangent.
    pub grads: Vec<Option<Expectation>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "an input must have a `tensor` or a `scalar`, or be null")]
pub(crate) enum InputSpec {
    Tensor {
        tensor: String,
        #[serde(default)]
        view: Vec<ViewStep>,
    },
    Scalar {
        scalar: Value,
    },
}

impl InputSpec {
    pub fn key(&self) -> Option<&str> {
        if let InputSpec::Tensor { tensor, .. } = self { Some(tensor) } else { None }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct ViewStep {
    pub op: String,
    pub args: Map<String, Value>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Expectation {
    pub tensor: String,
    pub tol: Option<Tolerance>,
    /// The flat positions that have no one right value.
    #[serde(default)]
    pub open: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}
