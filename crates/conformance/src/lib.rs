//! The op corpus and its one runner, on Situ's public API. `README.md` gives the format.
//!
//! This crate is internal and changes without notice.

#![forbid(unsafe_code)]

mod arguments;
mod case;
mod compare;
mod corpus;
mod ops;
mod trial;

use std::fmt;

use situ::{Device, Error, ErrorKind};

pub use case::Case;
pub use corpus::Family;
use trial::Trial;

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
    /// Runs one of this family's cases on `device`: its values, then its gradients.
    pub async fn run(&self, case: &Case, device: &Device) -> Outcome {
        let outcome = Trial { case, tensors: &self.tensors, device }.run().await;
        outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()))
    }
}

/// An error in the cases themselves.
fn malformed(message: String) -> Error {
    Error::new(ErrorKind::Format, message)
}
