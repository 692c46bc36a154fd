//! One run of one case.

use situ::files::Reader;
use situ::{BackwardOptions, DType, Device, Gradients, Options, Result, Tensor};

use crate::arguments::{Arguments, Input};
use crate::case::{Expectation, InputSpec};
use crate::{Case, Outcome, compare, malformed, ops};

pub(crate) struct Trial<'a> {
    pub case: &'a Case,
    pub tensors: &'a Reader<'a>,
    pub device: &'a Device,
}

/// A result with its position, and what it must be.
type Pair<'a> = (usize, (Tensor, &'a Expectation));

impl Trial<'_> {
    pub async fn run(&self) -> Result<Outcome> {
        let Trial { case, tensors, device } = *self;
        let inputs = case.inputs.iter().flatten().filter_map(InputSpec::key);
        for key in inputs.chain(case.outputs.iter().map(|output| &*output.tensor)) {
            if !device.supports(tensors.get(key, "cpu")?.dtype()) {
                return Ok(Outcome::Skipped);
            }
        }
        let stored = self.stored(false)?;
        let fault = match &case.error {
            Some(kind) => self.wrong_error(&stored, kind).await,
            None => match self.wrong_value(&stored).await? {
                None if !case.grads.is_empty() => self.wrong_gradient().await?,
                fault => fault,
            },
        };
        Ok(fault.map_or(Outcome::Passed, Outcome::Failed))
    }

    async fn wrong_error(&self, stored: &[Option<Tensor>], kind: &str) -> Option<String> {
        let read = async {
            for output in self.outputs(stored).await? {
                output.to_bytes_async().await?;
            }
            Result::Ok(())
        };
        match read.await {
            Err(error) if format!("{:?}", situ::Error::kind(&error)).eq_ignore_ascii_case(kind) => {
                None
            }
            Err(error) => Some(format!("expected a `{kind}` error, but got: {error:?}")),
            Ok(()) => Some(format!("expected a `{kind}` error, but got values")),
        }
    }

    async fn wrong_value(&self, stored: &[Option<Tensor>]) -> Result<Option<String>> {
        let (outputs, expected) = (self.outputs(stored).await?, &self.case.outputs);
        if outputs.len() != expected.len() {
            return Ok(Some(format!(
                "expected {} outputs, but got {}",
                expected.len(),
                outputs.len()
            )));
        }
        self.first_difference("output", outputs.into_iter().zip(expected).enumerate().collect())
            .await
    }

    /// Checks the gradients of the sum of each output times its cotangent, and then their own.
    async fn wrong_gradient(&self) -> Result<Option<String>> {
        let (case, leaves) = (self.case, self.stored(true)?);
        let cotangents = self.factors(&case.cotangents, case.second.is_some())?;
        let outputs: Vec<_> = self.outputs(&leaves).await?.into_iter().map(Some).collect();
        let options = BackwardOptions::new().create_graph(case.second.is_some());
        let gradients = self.inner_product(&outputs, &cotangents)?.backward_with(options)?;
        let pairs = paired(&gradients, &leaves, &case.grads)?;
        let fault = self.first_difference("the gradient of input", pairs).await?;
        let (None, Some(second)) = (&fault, &case.second) else { return Ok(fault) };

        let slope_of = |leaf: &Option<Tensor>| gradients.get(leaf.as_ref()?).ok();
        let slopes: Vec<_> = leaves.iter().map(slope_of).collect();
        let directions = self.factors(&second.directions, false)?;
        let gradients = self.inner_product(&slopes, &directions)?.backward()?;
        let pairs = paired(&gradients, &[leaves, cotangents].concat(), &second.grads)?;
        self.first_difference("the second derivative of input", pairs).await
    }

    fn factors(&self, keys: &[Option<String>], as_leaves: bool) -> Result<Vec<Option<Tensor>>> {
        let load = |key| self.tensors.get(key, Options::new().device(self.device).grad(as_leaves));
        keys.iter().map(|key| key.as_deref().map(load).transpose()).collect()
    }

    /// The sum of each tensor times its factor, where it has one.
    fn inner_product(
        &self,
        tensors: &[Option<Tensor>],
        factors: &[Option<Tensor>],
    ) -> Result<Tensor> {
        let mut sum = Tensor::zeros((), self.device)?;
        for pair in tensors.iter().zip(factors) {
            if let (Some(tensor), Some(factor)) = pair {
                let wide = if tensor.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
                sum = (sum + (tensor.to(wide)? * factor.to(wide))?.sum(..))?;
            }
        }
        Ok(sum)
    }

    async fn first_difference(&self, role: &str, pairs: Vec<Pair<'_>>) -> Result<Option<String>> {
        for (position, (got, expected)) in pairs {
            let (bytes, want) =
                (got.to_bytes_async().await?, self.tensors.get(&expected.tensor, "cpu")?);
            if let Some(difference) = compare::difference(&got, &bytes, &want, expected)? {
                return Ok(Some(format!("{role} {position}: {difference}")));
            }
        }
        Ok(None)
    }

    /// The input tensors before their views: as leaves, if asked and if they have a gradient.
    fn stored(&self, as_leaves: bool) -> Result<Vec<Option<Tensor>>> {
        let load = |(position, spec): (usize, &Option<InputSpec>)| {
            let is_leaf = as_leaves && matches!(self.case.grads.get(position), Some(Some(_)));
            let options = Options::new().device(self.device).grad(is_leaf);
            spec.as_ref()
                .and_then(InputSpec::key)
                .map(|key| self.tensors.get(key, options))
                .transpose()
        };
        self.case.inputs.iter().enumerate().map(load).collect()
    }

    async fn outputs(&self, stored: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let (device, mut inputs) = (self.device, Vec::new());
        for (spec, tensor) in self.case.inputs.iter().zip(stored.iter().cloned()) {
            inputs.push(match (spec, tensor) {
                (Some(InputSpec::Scalar { scalar }), _) => Input::Number(scalar.clone()),
                (Some(InputSpec::Tensor { view, .. }), Some(mut tensor)) => {
                    for step in view {
                        let arguments = Arguments {
                            inputs: vec![Input::Tensor(tensor)],
                            named: &step.args,
                            device,
                        };
                        tensor = ops::apply(&step.op, &arguments).await?.remove(0);
                    }
                    Input::Tensor(tensor)
                }
                _ => Input::Absent,
            });
        }
        let arguments = Arguments { inputs, named: &self.case.args, device };
        let outputs = ops::apply(&self.case.op, &arguments).await?.into_iter();
        outputs.map(|y| if y.is_complex() { y.view_as_real() } else { Ok(y) }).collect()
    }
}

/// The gradient of each leaf that has an expectation.
fn paired<'a>(
    gradients: &Gradients,
    leaves: &[Option<Tensor>],
    expectations: &'a [Option<Expectation>],
) -> Result<Vec<Pair<'a>>> {
    let mut pairs = Vec::new();
    for (position, (leaf, expected)) in leaves.iter().zip(expectations).enumerate() {
        if let Some(expected) = expected {
            let leaf = leaf
                .as_ref()
                .ok_or_else(|| malformed(format!("input {position} can have no gradient")))?;
            pairs.push((position, (gradients.get(leaf)?, expected)));
        }
    }
    Ok(pairs)
}
