//! Activation checkpointing.

use super::array;
use crate::grad::Segment;
use crate::{Result, Tensor};

/// `function(inputs)`, of which only the inputs and the results are kept for the backward pass. That
/// pass runs the function again. This is *activation checkpointing*, which trades time for memory.
///
/// The function owns what it captures, so give it a clone of a module: that shares the parameters.
/// Gradients reach those too. The second run has the same random draws, [`autocast`](crate::autocast)
/// and default device as the first, and leaves running statistics alone.
///
/// # Errors
///
/// Those of the function. The backward pass fails with [`Argument`](crate::ErrorKind::Argument) if a
/// parameter that the function read has changed since.
///
/// ```
/// # use situ::{autograd::recompute, nn::Linear, prelude::*};
/// let layers = [Linear::new(4, 4, ())?, Linear::new(4, 4, ())?];
/// let mut x = Tensor::ones([8, 4], ())?;
/// for layer in layers.clone() {
///     [x] = recompute([&x], move |[x]| Ok([layer.forward(x)?.gelu()?]))?;
/// }
/// assert!(x.sum(..)?.backward()?.contains(&layers[0].weight));
/// # Ok::<(), Error>(())
/// ```
pub fn recompute<const N: usize, const M: usize>(
    inputs: [&Tensor; N],
    function: impl Fn(&[Tensor; N]) -> Result<[Tensor; M]> + Send + Sync + 'static,
) -> Result<[Tensor; M]> {
    let function = move |inputs: &[Tensor]| Ok(function(&array(inputs))?.to_vec());
    Ok(array(&Segment::run(Box::new(function), inputs.map(Tensor::clone).to_vec())?))
}
