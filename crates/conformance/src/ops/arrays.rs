//! The ops of the `arrays` family.

use situ::{Result, Tensor};

use crate::arguments::Arguments;

/// `None` if `op` is not one of them.
pub(super) async fn apply(_op: &str, _a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    Ok(None)
}
