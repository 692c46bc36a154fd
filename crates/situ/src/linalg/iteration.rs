//! What the eigenvalue and singular value decompositions share: scaling, and the QR iteration.

use situ_core::{DType, FactorStep, Form, Result};

use super::batch::run;
use crate::Tensor;

/// `a` over a scale that brings its entries to about 1, and that scale as `[batch, 1]`.
pub(super) fn normalised(op: &'static str, a: &Tensor) -> Result<(Tensor, Tensor)> {
    let largest = a.largest(&[1, 2])?;
    let is_finite = largest.isfinite()?;
    let scale =
        largest.binade()?.provided(&is_finite, op, "the matrix has an infinity or a NaN")?;
    // An iteration on such entries would use up its whole budget.
    Ok((is_finite.where_cond(a / &scale, 0)?, scale.without(&[2])))
}

/// The values of `reduced`, which has `form`, in no order. If `wanted`, the conjugates of its
/// vectors come too, as the rows of `[batch * sides, n, n]`.
pub(super) fn iterated(
    op: &'static str,
    reduced: &Tensor,
    form: Form,
    wanted: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    let [count, n, _] = reduced.sizes();
    let band = |offset: i32| reduced.real()?.diagonal(offset, 1, 2)?.resized(1, n);
    let start = match form {
        Form::Tridiagonal => Tensor::stack([band(0)?, band(-1)?], 1)?,
        Form::Bidiagonal => Tensor::stack([band(0)?, band(1)?], 1)?,
        _ => reduced.clone(),
    };
    let (dtype, sides) = (start.dtype(), form.sides());
    let vector_sizes: &[usize] = if wanted { &[sides, n, n] } else { &[] };
    let results = [(dtype, &start.shape()[1..]), (dtype, vector_sizes), (DType::I32, &[2])];
    let [values, vectors, state] =
        run(FactorStep::Iterate { form, vectors: wanted }, &[&start], results);
    let values =
        if form == Form::Hessenberg { values.main_diagonal()? } else { values.i((.., 0))? };
    let refusal = "the iteration did not converge; try f64";
    let values = values.provided(&state.part(1, 0, 1).eq(0)?, op, refusal)?;
    Ok((values, wanted.then(|| vectors.reshaped(&[count * sides, n, n]))))
}

/// `1 / (values[j] - values[i])` at row `i` and column `j`, and 0 where they are equal.
pub(super) fn inverse_gaps(values: &Tensor) -> Result<Tensor> {
    (values.unsqueeze(1)? - values.unsqueeze(2))?.reciprocal_or_zero()
}
