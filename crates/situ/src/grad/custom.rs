//! Gradients through users' kernels.

use std::sync::Arc;

use situ_core::{CustomRecord, Record, Result, Tape, Value, bail, ensure, error};

use super::{Shares, Waiting};
use crate::Tensor;
use crate::kernel::Rule;

/// Applies the user's rule once for all the outputs. `g` is the gradient of the one with `tape`.
///
/// Whatever read an output was recorded after them all, so those still `waiting` are complete.
pub(super) fn shares(
    (tape, g): (&Tape, Tensor),
    (record, custom): (&Record, &CustomRecord),
    waiting: &mut Waiting,
    retains: bool,
) -> Result<Shares> {
    let lost = || error!(Unsupported, "backward: a rule was lost; please report this bug in Situ");
    let Rule { op, gradient: rule } = custom.rule.downcast_ref().ok_or_else(lost)?;
    let Some(rule) = rule else {
        bail!(
            Unsupported,
            "backward: {op} has no gradient rule; give its call a `gradient`, or `detach` its inputs"
        );
    };
    let mut grads = Vec::new();
    for (output, id) in &custom.outputs {
        grads.push(match waiting.remove(id) {
            Some((sibling, sum)) => {
                if !retains {
                    sibling.spend();
                }
                sum.total(sibling.len)?.reshaped(output.shape())
            }
            None if *id == tape.id => g.reshaped(output.shape()),
            None => g.constant(0, output.dtype(), output.shape()),
        });
    }
    let inputs: Vec<Value> = record.inputs.iter().filter_map(|input| input.value()).collect();
    let mut outputs: Vec<Value> = custom.outputs.iter().map(|(output, _)| output.clone()).collect();
    // For a gradient of this gradient. An output that was dropped has lost its first tape.
    Value::record_custom(&mut outputs, &inputs, Arc::clone(&custom.rule));
    let [inputs, outputs] =
        [inputs, outputs].map(|values| values.into_iter().map(|x| g.with(x)).collect::<Vec<_>>());

    let given = rule(&inputs, &outputs, &grads)?;
    let (count, wanted) = (given.len(), inputs.len());
    ensure!(
        count == wanted,
        Argument,
        "backward: {op} has {wanted} inputs, but its rule gave {count} gradients"
    );
    let mut shares = Shares::new();
    for ((saved, input), gradient) in record.inputs.iter().zip(&inputs).zip(given) {
        let Some(tape) = &saved.tape else { continue };
        let gradient = gradient.unwrap_or_else(|| input.constant(0, input.dtype(), input.shape()));
        ensure!(
            gradient.shape() == input.shape(),
            Shape,
            "backward: the rule of {op} gave a gradient of {} for an input of {}",
            gradient.summary(),
            input.summary()
        );
        let [gradient, _] = crate::site::gather("backward", [&gradient, input])?;
        shares.push((tape.clone(), saved.layout.clone(), gradient));
    }
    Ok(shares)
}
