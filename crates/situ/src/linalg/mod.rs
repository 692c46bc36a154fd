//! Linear algebra on any device, with gradients. Names and meanings are those of `torch.linalg`.
//!
//! The last two axes of a tensor are a matrix, and any before them are a batch. Factorisations take
//! f32, f64, c64 and c128. Nothing waits for the device, so a singular matrix is a
//! [`Numerical`](crate::ErrorKind::Numerical) error when the result is read.
//!
//! ```
//! # use situ::{linalg, prelude::*};
//! let a = Tensor::new([[2.0, 1.0], [0.0, 4.0]])?;
//! assert_eq!(linalg::solve(&a, &Tensor::new([4.0, 8.0])?)?.to_vec::<f32>()?, [1.0, 2.0]);
//!
//! let inverse = linalg::inv(&Tensor::ones([2, 2], ())?)?;
//! assert_eq!(inverse.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Numerical);
//! # Ok::<(), Error>(())
//! ```

mod batch;
mod cholesky;
mod eigen;
mod iteration;
mod least_squares;
mod lu;
mod norms;
mod products;
mod qr;
mod reflections;
mod solve;
mod svd;
mod triangular;

pub use cholesky::{cholesky, cholesky_solve};
pub use eigen::{eig, eigh, eigvals, eigvalsh};
pub use least_squares::{lstsq, matrix_rank, pinv};
pub use lu::lu;
pub use norms::{MatrixNorm, cond, matrix_norm, vector_norm};
pub use products::{cross, matrix_power, vecdot};
pub use qr::{qr, qr_complete};
pub use solve::{det, inv, slogdet, solve};
pub use svd::{svd, svd_full, svdvals};
pub use triangular::{Triangle, solve_triangular};
