//! The op corpus and its one runner, on Situ's public API. `README.md` gives the format.
//!
//! This crate is internal and changes without notice.

mod arguments;
mod case;
mod compare;
mod corpus;
mod ops;

use std::fmt;

use situ::files::Reader;
use situ::{DType, Device, Error, ErrorKind, Result, Tensor};

use arguments::{Arguments, Input};
pub use case::Case;
use case::InputSpec;
pub use corpus::Family;

/// How a case went.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The device gave PyTorch's values, or the expected error.
    Passed,
    /// It did not, for this reason.
    Failed(String),
    /// The device lacks a dtype of the case.
    Skipped,
}

/// Counts outcomes, and displays as `N passed, N failed, N skipped`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Tally {
    /// Counts one more.
    pub fn add(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Passed => self.passed += 1,
            Outcome::Failed(_) => self.failed += 1,
            Outcome::Skipped => self.skipped += 1,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

impl Family {
    /// Runs one of this family's cases on `device`.
    pub async fn run(&self, case: &Case, device: &Device) -> Outcome {
        run(case, &self.tensors, device)
            .await
            .unwrap_or_else(|error| Outcome::Failed(error.to_string()))
    }
}

async fn run(case: &Case, tensors: &Reader<'_>, device: &Device) -> Result<Outcome> {
    let load = |key: &str| tensors.get(key, "cpu");
    let expected: Vec<Tensor> =
        case.outputs.iter().map(|x| load(&x.tensor)).collect::<Result<_>>()?;
    let mut dtypes: Vec<DType> = expected.iter().map(Tensor::dtype).collect();
    for key in case.inputs.iter().flatten().filter_map(InputSpec::key) {
        dtypes.push(load(key)?.dtype());
    }
    if !dtypes.iter().all(|&dtype| device.supports(dtype)) {
        return Ok(Outcome::Skipped);
    }

    let mut inputs = Vec::new();
    for spec in &case.inputs {
        inputs.push(match spec {
            None => Input::Absent,
            Some(InputSpec::Scalar { scalar }) => Input::Number(scalar.clone()),
            Some(InputSpec::Tensor { tensor, view }) => {
                let mut tensor = tensors.get(tensor, device)?;
                for step in view {
                    let inputs = vec![Input::Tensor(tensor)];
                    let arguments = Arguments { inputs, named: &step.args, device };
                    tensor = ops::apply(&step.op, &arguments).await?.remove(0);
                }
                Input::Tensor(tensor)
            }
        });
    }

    let computed = async {
        let mut outputs = Vec::new();
        for output in ops::apply(&case.op, &Arguments { inputs, named: &case.args, device }).await?
        {
            outputs.push((output.to_bytes_async().await?, output));
        }
        Ok::<_, Error>(outputs)
    };
    let fault = match (computed.await, &case.error) {
        (Err(error), Some(kind)) if format!("{:?}", error.kind()).eq_ignore_ascii_case(kind) => {
            None
        }
        (Err(error), Some(kind)) => Some(format!("expected a `{kind}` error, but got: {error:?}")),
        (Ok(_), Some(kind)) => Some(format!("expected a `{kind}` error, but got values")),
        (Err(error), None) => return Err(error),
        (Ok(outputs), None) if outputs.len() != expected.len() => {
            Some(format!("expected {} outputs, but got {}", expected.len(), outputs.len()))
        }
        (Ok(outputs), None) => {
            let mut fault = None;
            for (i, ((bytes, got), want)) in outputs.iter().zip(&expected).enumerate().rev() {
                let difference = compare::difference(got, bytes, want, case.outputs[i].tol)?;
                fault = difference.map(|difference| format!("output {i}: {difference}")).or(fault);
            }
            fault
        }
    };
    Ok(fault.map_or(Outcome::Passed, Outcome::Failed))
}

/// An error in the cases themselves.
fn malformed(message: String) -> Error {
    Error::new(ErrorKind::Format, message)
}
