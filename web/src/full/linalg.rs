//! The calls of `js/full/linalg.ts`.

use situ::Tensor;
use situ::linalg::{self, MatrixNorm, Triangle};
use wasm_bindgen::JsValue;

use super::ops::{Axes, or_all};
use crate::calls::{Arguments, Call};
use crate::host::Result;
use crate::results::ToJs;

pub const CALLS: &[Call] = calls! {
    [of_matrix: inv = linalg::inv, det = linalg::det, slogdet = linalg::slogdet,
        cholesky = linalg::cholesky, lu = linalg::lu, qr = linalg::qr,
        qrComplete = linalg::qr_complete, svd = linalg::svd, svdFull = linalg::svd_full,
        svdvals = linalg::svdvals, eigh = linalg::eigh, eigvalsh = linalg::eigvalsh,
        eig = linalg::eig, eigvals = linalg::eigvals, cond = linalg::cond];

    solve(a: Tensor, b: Tensor) => linalg::solve(&a, &b);
    solveTriangular(a: Tensor, b: Tensor, triangle: Triangle) => linalg::solve_triangular(&a, &b, triangle);
    choleskySolve(b: Tensor, l: Tensor) => linalg::cholesky_solve(&b, &l);
    lstsq(a: Tensor, b: Tensor, rtol: Option<f64>) => linalg::lstsq(&a, &b, rtol);
    pinv(a: Tensor, rtol: Option<f64>) => linalg::pinv(&a, rtol);
    matrixRank(a: Tensor, rtol: Option<f64>) => linalg::matrix_rank(&a, rtol);
    matrixPower(a: Tensor, power: i64) => linalg::matrix_power(&a, power);
    matrixNorm(a: Tensor, norm: MatrixNorm = MatrixNorm::Frobenius) => linalg::matrix_norm(&a, norm);
    vectorNorm(x: Tensor, p: f64 = 2.0, axes: Axes) => linalg::vector_norm(&x, p, &or_all(axes, &x)[..]);
    cross(a: Tensor, b: Tensor, axis: i64 = -1) => linalg::cross(&a, &b, axis);
    vecdot(a: Tensor, b: Tensor, axis: i64 = -1) => linalg::vecdot(&a, &b, axis);
};

impl ToJs for (Tensor, Tensor, Tensor) {
    fn to_js(self) -> Result<JsValue> {
        vec![self.0, self.1, self.2].to_js()
    }
}

#[inline(never)]
fn of_matrix<T: ToJs>(
    arguments: &mut Arguments<'_>,
    op: fn(&Tensor) -> situ::Result<T>,
) -> Result<JsValue> {
    op(&arguments.next("a")?).to_js()
}
