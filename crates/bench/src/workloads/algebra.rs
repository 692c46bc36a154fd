//! Transforms and factorisations, each as one large problem and as 100,000 small ones.
//!
//! A job with several results sums them up in a way that no vector's sign can change.

use situ::fft;
use situ::linalg::{self, Triangle};
use situ::prelude::*;

use super::Workload;
use super::recorded::Kind::{Definite, Pairs, Plain, Regular};
use super::recorded::{Line, workloads};

#[rustfmt::skip]
pub(super) const JOBS: &[Line] = &[
    ("fft_large", &[(Pairs, &[4_194_304, 2])], |x| fft::fft(&x[0], ())?.view_as_real()),
    ("fft_small", &[(Pairs, &[100_000, 64, 2])], |x| fft::fft(&x[0], ())?.view_as_real()),
    ("fft_prime_large", &[(Pairs, &[1_000_003, 2])], |x| fft::fft(&x[0], ())?.view_as_real()),
    ("fft_prime_small", &[(Pairs, &[100_000, 61, 2])], |x| fft::fft(&x[0], ())?.view_as_real()),
    ("rfft_large", &[(Plain, &[4_194_304])], |x| fft::rfft(&x[0], ())?.view_as_real()),
    ("rfft_small", &[(Plain, &[100_000, 256])], |x| fft::rfft(&x[0], ())?.view_as_real()),
    ("fft2_large", &[(Pairs, &[2048, 2048, 2])], |x| fft::fft2(&x[0], ())?.view_as_real()),
    ("fft2_small", &[(Pairs, &[100_000, 8, 8, 2])], |x| fft::fft2(&x[0], ())?.view_as_real()),
    ("solve_large", &[(Regular, &[1024, 1024]), (Plain, &[1024, 16])], |x| linalg::solve(&x[0], &x[1])),
    ("solve_small", &[(Regular, &[100_000, 4, 4]), (Plain, &[100_000, 4, 1])], |x| linalg::solve(&x[0], &x[1])),
    ("solve_triangular_large", &[(Definite, &[1024, 1024]), (Plain, &[1024, 1024])], |x| linalg::solve_triangular(&x[0], &x[1], Triangle::Lower)),
    ("solve_triangular_small", &[(Definite, &[100_000, 4, 4]), (Plain, &[100_000, 4, 1])], |x| linalg::solve_triangular(&x[0], &x[1], Triangle::Lower)),
    ("inv_large", &[(Regular, &[1024, 1024])], |x| linalg::inv(&x[0])),
    ("inv_small", &[(Regular, &[100_000, 4, 4])], |x| linalg::inv(&x[0])),
    ("slogdet_large", &[(Regular, &[1024, 1024])], slogdet),
    ("slogdet_small", &[(Regular, &[100_000, 4, 4])], slogdet),
    ("cholesky_large", &[(Definite, &[1024, 1024])], |x| linalg::cholesky(&x[0])),
    ("cholesky_small", &[(Definite, &[100_000, 4, 4])], |x| linalg::cholesky(&x[0])),
    ("lu_large", &[(Regular, &[1024, 1024])], lu),
    ("lu_small", &[(Regular, &[100_000, 4, 4])], lu),
    ("qr_large", &[(Regular, &[1024, 1024])], qr),
    ("qr_small", &[(Regular, &[100_000, 4, 4])], qr),
    ("eigh_large", &[(Plain, &[1024, 1024])], eigh),
    ("eigh_small", &[(Plain, &[100_000, 4, 4])], eigh),
    ("svd_large", &[(Plain, &[1024, 1024])], svd),
    ("svd_small", &[(Plain, &[100_000, 4, 4])], svd),
    ("pinv_large", &[(Regular, &[512, 512])], |x| linalg::pinv(&x[0], None)),
    ("pinv_small", &[(Regular, &[100_000, 4, 4])], |x| linalg::pinv(&x[0], None)),
    ("eig_large", &[(Plain, &[256, 256])], eig),
    ("eig_small", &[(Plain, &[100_000, 4, 4])], eig),
    ("lstsq_large", &[(Plain, &[4096, 512]), (Plain, &[4096, 1])], |x| linalg::lstsq(&x[0], &x[1], None)),
    ("lstsq_small", &[(Plain, &[100_000, 8, 4]), (Plain, &[100_000, 8, 1])], |x| linalg::lstsq(&x[0], &x[1], None)),
];

pub fn all() -> Vec<Workload> {
    workloads(JOBS, include_str!("algebra.txt"))
}

fn slogdet(x: &[Tensor]) -> Result<Tensor> {
    linalg::slogdet(&x[0]).and_then(|(sign, log)| sign + log)
}

fn lu(x: &[Tensor]) -> Result<Tensor> {
    linalg::lu(&x[0]).and_then(|(p, l, u)| (p + l)? + u)
}

fn qr(x: &[Tensor]) -> Result<Tensor> {
    linalg::qr(&x[0]).and_then(|(q, r)| q.abs()? + r.abs())
}

fn eigh(x: &[Tensor]) -> Result<Tensor> {
    let (values, vectors) = linalg::eigh(&x[0])?;
    (vectors.pow(2)? * values.abs()?.unsqueeze(-2))?.sum(-1)
}

fn svd(x: &[Tensor]) -> Result<Tensor> {
    let (u, s, vh) = linalg::svd(&x[0])?;
    ((u.pow(2)? + vh.t()?.pow(2))? * s.unsqueeze(-2))?.sum(-1)
}

fn eig(x: &[Tensor]) -> Result<Tensor> {
    let (values, vectors) = linalg::eig(&x[0])?;
    (vectors.abs()? * values.abs()?.unsqueeze(-2))?.sum(-1)
}
