//! The ops of the `complex` family.

use situ::{Result, Tensor};

use crate::arguments::Arguments;

/// `None` if `op` is not one of them.
pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    // The prefix only gives an op the tolerance that it needs with complex numbers.
    if let Some(op) = op.strip_prefix("complex_") {
        return Box::pin(super::apply(op, a)).await.map(Some);
    }
    let x = || a.tensor(0);
    Ok(Some(vec![match op {
        "real" => x()?.real()?,
        "imag" => x()?.imag()?,
        "conj" => x()?.conj()?,
        "angle" => x()?.angle()?,
        "adjoint" => x()?.adjoint()?,
        "view_as_real" => x()?.view_as_real()?,
        "complex" => x()?.complex(a.tensor(1)?)?,
        "polar" => x()?.polar(a.tensor(1)?)?,
        _ => return Ok(None),
    }]))
}
