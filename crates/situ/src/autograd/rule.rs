//! A gradient rule for any function.

use std::array::from_fn;
use std::sync::Arc;

use situ_core::{Result, Value};

use crate::kernel::Rule;
use crate::{Tensor, site};

/// Gives back `outputs`, a function of `inputs`, with `rule` as their gradient in place of the one
/// of the steps that made them.
///
/// The rule gets the inputs, the outputs and the outputs' gradients, which are zeros for an output
/// that the loss does not use. It gives the gradient of each input, in that input's shape. If it is
/// made of Situ's ops, it can be differentiated in turn.
///
/// ```
/// # use situ::prelude::*;
/// // Rounds, but lets the gradient straight through.
/// let x = Tensor::new([0.4, 1.6])?.to("grad")?;
/// let [y] = situ::autograd::with_gradient([x.round()?], [&x], |_, _, [g]| Ok([g.clone()]))?;
/// assert_eq!(y.sum(..)?.backward()?.get(&x)?.to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn with_gradient<const OUTPUTS: usize, const INPUTS: usize>(
    outputs: [Tensor; OUTPUTS],
    inputs: [&Tensor; INPUTS],
    rule: impl Fn(&[Tensor; INPUTS], &[Tensor; OUTPUTS], &[Tensor; OUTPUTS]) -> Result<[Tensor; INPUTS]>
    + Send
    + Sync
    + 'static,
) -> Result<[Tensor; OUTPUTS]> {
    let outputs = outputs.map(|output| output.detach());
    let Some(first) = outputs.first().filter(|_| inputs.iter().any(|x| x.requires_grad())) else {
        return Ok(outputs);
    };
    // An uncommitted input followed the others to where the function ran, and so must for the rule.
    let follow = |input: &Tensor| match input.committed || input.device == first.device {
        true => Ok(input.value.clone()),
        false => {
            site::gather_any("with_gradient", [input, first]).map(|[input, _]| input.into_value())
        }
    };
    let saved = inputs.into_iter().map(follow).collect::<Result<Vec<Value>>>()?;

    // The tape knows only the pairs of a complex tensor.
    let (complex_in, complex_out) =
        (inputs.map(Tensor::is_complex), outputs.each_ref().map(Tensor::is_complex));
    let gradient = move |inputs: &[Tensor], outputs: &[Tensor], gradients: &[Tensor]| {
        let inputs = from_fn(|i| inputs[i].clone().paired(complex_in[i]));
        let [outputs, gradients] =
            [outputs, gradients].map(|x| from_fn(|i| x[i].clone().paired(complex_out[i])));
        let given = rule(&inputs, &outputs, &gradients)?.into_iter().zip(&inputs);
        let stored = |(gradient, input): (Tensor, &Tensor)| match gradient.is_complex()
            == input.is_complex()
        {
            true => Some(gradient.pairs()),
            false => Some(gradient.converted(input.dtype()).pairs()),
        };
        Ok(given.map(stored).collect())
    };
    let rule = Rule { op: "`with_gradient`".into(), gradient: Some(Box::new(gradient)) };
    let mut values = outputs.each_ref().map(|output| output.value.dense());
    Value::record_custom(&mut values, &saved, Arc::new(rule));
    Ok(from_fn(|i| outputs[i].with(values[i].clone())))
}
