//! The ops of the `algebra` family.

use situ::linalg::{self, MatrixNorm, Triangle};
use situ::{Result, Tensor};

use crate::arguments::Arguments;

/// `None` if `op` is not one of them.
pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    let (x, y, rtol) = (|| a.tensor(0), || a.tensor(1), || a.get::<Option<f64>>("rtol"));
    macro_rules! of_matrix {
        ($name:ident) => {
            Ok(Some(vec![linalg::$name(x()?)?]))
        };
    }
    by_name!(op, of_matrix: inv det cholesky eigvalsh svdvals cond);
    Ok(Some(vec![match op {
        "solve" => linalg::solve(x()?, y()?)?,
        "cholesky_solve" => linalg::cholesky_solve(x()?, y()?)?,
        "solve_triangular" => {
            let triangle = match (a.get("upper")?, a.get("unit")?) {
                (false, false) => Triangle::Lower,
                (false, true) => Triangle::UnitLower,
                (true, false) => Triangle::Upper,
                (true, true) => Triangle::UnitUpper,
            };
            linalg::solve_triangular(x()?, y()?, triangle)?
        }
        "lstsq" => linalg::lstsq(x()?, y()?, rtol()?)?,
        "pinv" => linalg::pinv(x()?, rtol()?)?,
        "matrix_rank" => linalg::matrix_rank(x()?, rtol()?)?,
        "matrix_norm" => {
            let named =
                a.choice("ord", &[("fro", MatrixNorm::Frobenius), ("nuc", MatrixNorm::Nuclear)]);
            linalg::matrix_norm(x()?, named.or_else(|_| a.float("ord").map(MatrixNorm::Order))?)?
        }
        "matrix_power" => linalg::matrix_power(x()?, a.int("n")?)?,
        "cross" => linalg::cross(x()?, y()?, a.int("dim")?)?,
        "vecdot" => linalg::vecdot(x()?, y()?, a.int("dim")?)?,
        "dot" => x()?.dot(y()?)?,
        "outer" => x()?.outer(y()?)?,
        "kron" => x()?.kron(y()?)?,
        "tensordot" => {
            let [axes, other_axes]: [Vec<i64>; 2] = a.get("dims")?;
            x()?.tensordot(y()?, axes, other_axes)?
        }
        "trace" => x()?.trace()?,
        "diagonal" => x()?.diagonal(a.int("offset")?, a.int("dim1")?, a.int("dim2")?)?,
        "diag_embed" => x()?.diag_embed(a.int("offset")?)?,
        "diag" => x()?.diag(a.int("diagonal")?)?,
        _ => return decomposition(op, a),
    }]))
}

/// Where vectors have no one sign or order, the outputs are functions of them that do not mind.
fn decomposition(op: &str, a: &Arguments) -> Result<Option<Vec<Tensor>>> {
    let x = || a.tensor(0);
    let (two, three) = (|(a, b)| vec![a, b], |(a, b, c)| vec![a, b, c]);
    let weighted = |vectors: &Tensor| {
        vectors * Tensor::arange_step(1, vectors.size(-1)? as i64 + 1, 1, a.device)
    };
    let order = |values: &Tensor| (values.real()? + values.imag()? * 0.3)?.argsort(-1, false);
    Ok(Some(match op {
        "slogdet" => two(linalg::slogdet(x()?)?),
        "lu" => three(linalg::lu(x()?)?),
        "qr" => two(linalg::qr(x()?)?),
        "qr_complete" => two(linalg::qr_complete(x()?)?),
        "eigh" => {
            let (values, vectors) = linalg::eigh(x()?)?;
            vec![values, weighted(&vectors)?.matmul(&vectors.adjoint()?)?]
        }
        "svd" => {
            let (u, s, vh) = linalg::svd(x()?)?;
            vec![s, weighted(&u)?.matmul(&vh)?]
        }
        "svd_full" => {
            let (u, s, vh) = linalg::svd_full(x()?)?;
            vec![s, u.matmul(&u.adjoint()?)?, vh.matmul(&vh.adjoint()?)?]
        }
        "eigvals" => {
            let values = linalg::eigvals(x()?)?;
            vec![values.gather(-1, &order(&values)?)?]
        }
        "eig" => {
            let (values, vectors) = linalg::eig(x()?)?;
            let order = order(&values)?;
            let columns = order.unsqueeze(-2)?.expand(vectors.shape())?;
            vec![values.gather(-1, &order)?, vectors.abs()?.gather(-1, &columns)?]
        }
        _ => return Ok(None),
    }))
}
