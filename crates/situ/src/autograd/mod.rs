//! Derivatives of functions, gradient rules of your own, and activation checkpointing.
//!
//! [`grad`] and its kin take inputs, which need not require gradients, and a function of them. What
//! the function captures is held fixed, even if it is one of the inputs. Calls nest. A derivative is
//! itself recorded if it depends on anything else that needs a gradient, unless the call is inside
//! [`no_grad`](crate::no_grad).
//!
//! ```
//! use situ::{autograd::grad, prelude::*};
//!
//! let x = Tensor::new(2.0)?;
//! let [second] = grad([&x], |[x]| grad([x], |[x]| (x * x)? * x).map(|[first]| first))?;
//! assert_eq!(second.item::<f32>()?, 12.0);
//! # Ok::<(), Error>(())
//! ```

mod functional;
mod recompute;
mod rule;

pub use functional::{grad, hessian, hvp, jacobian, jvp, vjp};
pub use recompute::recompute;
pub use rule::with_gradient;

use crate::Tensor;

/// The first `N` of `tensors`.
fn array<const N: usize>(tensors: &[Tensor]) -> [Tensor; N] {
    std::array::from_fn(|i| tensors[i].clone())
}
