//! Eigenvalues and eigenvectors.

use situ_core::{FactorStep, Form, Result};

use super::batch::{Batch, run};
use super::iteration::{inverse_gaps, iterated, normalised};
use super::lu::Lu;
use super::reflections::{applied, reduced};
use crate::Tensor;
use crate::autograd::with_gradient;

/// The eigenvalues of a symmetric or Hermitian matrix in rising order, and orthonormal eigenvectors
/// as columns. Only the lower half is read. A vector's sign or phase may differ between devices.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (values, vectors) = linalg::eigh(&Tensor::new([[2.0, 1.0], [1.0, 2.0]])?)?;
/// assert_eq!(values.round()?.to_vec::<f32>()?, [1.0, 3.0]);
/// assert_eq!(vectors.shape(), [2, 2]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn eigh(a: &Tensor) -> Result<(Tensor, Tensor)> {
    let (batch, a) = Batch::of_squares("eigh", a)?;
    let (values, vectors) = hermitian("eigh", &a, true)?;
    Ok((batch.restore(&values), batch.restore(&vectors)))
}

/// Only the eigenvalues of [`eigh`], which is faster.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let values = linalg::eigvalsh(&Tensor::new([[5.0, 0.0], [0.0, -1.0]])?)?;
/// assert_eq!(values.to_vec::<f32>()?, [-1.0, 5.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn eigvalsh(a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of_squares("eigvalsh", a)?;
    Ok(batch.restore(&hermitian("eigvalsh", &a, a.requires_grad())?.0))
}

/// The complex eigenvalues of any square matrix, in no particular order, and eigenvectors of length
/// 1 as columns. The largest entry of each is real.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let (values, vectors) = linalg::eig(&Tensor::new([[0.0, -2.0], [2.0, 0.0]])?)?;
/// assert_eq!(values.imag()?.abs()?.round()?.to_vec::<f32>()?, [2.0, 2.0]);
/// assert_eq!(vectors.dtype(), DType::C64);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn eig(a: &Tensor) -> Result<(Tensor, Tensor)> {
    let (batch, a) = Batch::of_squares("eig", a)?;
    let (values, vectors) = general("eig", &a, true)?;
    Ok((batch.restore(&values), batch.restore(&vectors)))
}

/// Only the eigenvalues of [`eig`], which is faster.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let values = linalg::eigvals(&Tensor::new([[1.0, 5.0], [0.0, 2.0]])?)?;
/// assert_eq!(values.real()?.sum(..)?.item::<f32>()?, 3.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn eigvals(a: &Tensor) -> Result<Tensor> {
    let (batch, a) = Batch::of_squares("eigvals", a)?;
    Ok(batch.restore(&general("eigvals", &a, a.requires_grad())?.0))
}

/// The values and the vectors. Unless those are `wanted`, `a` stands in for them.
fn hermitian(op: &'static str, a: &Tensor, wanted: bool) -> Result<(Tensor, Tensor)> {
    let (unit, scale) = normalised(op, &a.detach().mirrored_from_below()?)?;
    let (tridiagonal, blocks) = reduced(&unit, Form::Tridiagonal);
    let (values, rows) = iterated(op, &tridiagonal, Form::Tridiagonal, wanted)?;
    let (values, order) = values.sort(1, false)?;
    let values = (values * scale)?;
    let Some(rows) = rows else { return Ok((values, a.clone())) };
    let vectors = applied(&blocks, rows.rows_in(&order)?.t()?.converted(a.dtype()))?;
    let [values, vectors] =
        with_gradient([values, vectors], [a], |_, [values, v], [of_values, of_v]| {
            let turns = v.adjoint()?.times(of_v)?;
            let skew = ((&turns - turns.adjoint())? * 0.5)?;
            let middle = ((skew * inverse_gaps(values))? + of_values.diag_embed(0))?;
            Ok([v.times(&middle)?.times(&v.adjoint()?)?])
        })?;
    Ok((values, vectors))
}

/// As `hermitian`, by way of a complex Schur form.
fn general(op: &'static str, a: &Tensor, wanted: bool) -> Result<(Tensor, Tensor)> {
    let ([_, n, _], dtype) = (a.sizes(), a.dtype().to_complex());
    let (unit, scale) = normalised(op, &a.detach())?;
    let (hessenberg, blocks) = reduced(&unit, Form::Hessenberg);
    let hessenberg = hessenberg.triu(-1)?.converted(dtype);
    let (mut values, rows) = iterated(op, &hessenberg, Form::Hessenberg, wanted)?;
    if !a.is_complex() {
        // Complex shifts leave a real eigenvalue with an imaginary part that is only rounding.
        let noise = (unit.norm(2.0, [1, 2])?.unsqueeze(1)? * (2.0 * a.epsilon()))?;
        values = values.imag()?.abs()?.le(noise)?.where_cond(values.real(), &values)?;
    }
    let values = (values * scale)?;
    let Some(rows) = rows else { return Ok((values, a.clone())) };

    let basis = rows.adjoint()?;
    let schur = rows.times(&hessenberg)?.times(&basis)?;
    let [of_schur] = run(FactorStep::Eigenvectors, &[&schur], [(dtype, &[n, n])]);
    let vectors = basis.times(&of_schur.t()?)?;
    let vectors = match a.is_complex() {
        true => applied(&blocks, vectors)?,
        false => applied(&blocks, vectors.pairs().flatten(2, 3)?)?
            .reshaped(vectors.value.shape())
            .paired(true),
    };
    let [values, vectors] = with_gradient(
        [values, standardised(&vectors)?],
        [a],
        |_, [values, v], [of_values, of_v]| {
            let turns = v.adjoint()?.times(of_v)?;
            let stretches =
                v.adjoint()?.times(&(v * turns.main_diagonal()?.real()?.unsqueeze(1))?)?;
            let middle =
                (((turns - stretches)? * inverse_gaps(values)?.conj())? + of_values.diag_embed(0))?;
            Ok([Lu::of(v)?.solve_adjoint(v, &middle.times(&v.adjoint()?)?)?])
        },
    )?;
    Ok((values, vectors))
}

/// Each column with a length of 1, and its largest entry real.
fn standardised(vectors: &Tensor) -> Result<Tensor> {
    if vectors.numel() == 0 {
        return Ok(vectors.clone());
    }
    let vectors = (vectors / vectors.gather(1, &vectors.abs()?.argmax_keepdim(1)?))?;
    &vectors / vectors.norm_keepdim(2.0, 1)
}
