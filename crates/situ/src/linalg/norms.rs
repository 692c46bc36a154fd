//! Norms of vectors and of matrices.

use situ_core::{Result, bail, ensure};

use super::svd::singular_values;
use crate::{IntoAxes, Tensor, site};

/// Which norm [`matrix_norm`] takes. A number stands for `Order`.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let a = Tensor::new([[3.0, 0.0], [0.0, -4.0]])?;
/// assert_eq!(linalg::matrix_norm(&a, linalg::MatrixNorm::Nuclear)?.item::<f32>()?, 7.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatrixNorm {
    /// The root of the sum of all squares.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest sum of magnitudes in a column for 1, and in a row for infinity. For 2 it is the
    /// largest singular value. Their negatives give the smallest.
    Order(f64),
}

impl From<f64> for MatrixNorm {
    fn from(order: f64) -> MatrixNorm {
        MatrixNorm::Order(order)
    }
}

/// The `p`-norm over `axes`, as [`Tensor::norm`] gives it.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// assert_eq!(linalg::vector_norm(&Tensor::new([3.0, -4.0])?, 1.0, ..)?.item::<f32>()?, 7.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vector_norm(x: &Tensor, p: f64, axes: impl IntoAxes) -> Result<Tensor> {
    x.norm(p, axes)
}

/// A norm of each matrix.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// let a = Tensor::new([[1.0, -2.0], [3.0, 4.0]])?;
/// assert_eq!(linalg::matrix_norm(&a, f64::INFINITY)?.item::<f32>()?, 7.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn matrix_norm(a: &Tensor, norm: impl Into<MatrixNorm>) -> Result<Tensor> {
    let [a] = site::gather_any("matrix_norm", [a])?;
    let shape = a.shape();
    ensure!(a.rank() >= 2, Shape, "matrix_norm: {shape:?} is no matrix; see `vector_norm`");
    a.real()?.require_float("matrix_norm")?;
    let order = match norm.into() {
        MatrixNorm::Frobenius => return a.norm(2.0, [-2, -1]),
        MatrixNorm::Nuclear => return singular_values("matrix_norm", &a)?.sum(-1),
        MatrixNorm::Order(order) => order,
    };
    let sizes = match order.abs() {
        1.0 => a.abs()?.sum(-2)?,
        2.0 => singular_values("matrix_norm", &a)?,
        f64::INFINITY => a.abs()?.sum(-1)?,
        _ => bail!(
            Argument,
            "matrix_norm: the order is {order}, but must be 1, 2, infinity, or the negative of one"
        ),
    };
    match sizes.size(-1)? {
        0 => sizes.sum(-1),
        _ if order > 0.0 => sizes.max(-1),
        _ => sizes.min(-1),
    }
}

/// The condition number: the largest singular value over the smallest.
///
/// ```
/// # use situ::{linalg, prelude::*};
/// assert_eq!(linalg::cond(&Tensor::new([[8.0, 0.0], [0.0, 2.0]])?)?.item::<f32>()?, 4.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cond(a: &Tensor) -> Result<Tensor> {
    let s = singular_values("cond", a)?;
    if s.size(-1)? == 0 {
        s.sum(-1)
    } else {
        (s.narrow(-1, 0, 1)? / s.narrow(-1, -1, 1))?.squeeze(-1)
    }
}
