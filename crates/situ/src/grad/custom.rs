//! Ops that bring their own rules: users' kernels, and formulas whose steps lose their slope.

use std::sync::Arc;

use situ_core::{CustomRecord, Record, Result, Tape, Value, bail, ensure, error};

use super::views::seen_through;
use super::{Shares, Waiting, committed};
use crate::Tensor;
use crate::kernel::Rule;

/// The derivative of an elementwise function of `inputs` with respect to one of them.
type Slope = fn(inputs: &[Tensor], which: usize) -> Result<Tensor>;

impl Tensor {
    /// This function of `inputs`, which have its shape, with `slope` in place of the derivative of
    /// the steps that made it. At a singular point, theirs can be `0 * inf`.
    pub(crate) fn with_slope(self, inputs: &[&Tensor], slope: Slope) -> Tensor {
        if !self.requires_grad() {
            return self;
        }
        self.with_rule(inputs, move |inputs, g| {
            (0..inputs.len()).map(|which| g * slope(inputs, which)).collect()
        })
    }

    /// This function of `inputs`, whose gradients `rule` gives from them and from its own. Only
    /// the inputs are saved. They require gradients in the rule if it is to be differentiated.
    pub(crate) fn with_rule(
        self,
        inputs: &[&Tensor],
        rule: impl Fn(&[Tensor], &Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Tensor {
        let gradient = move |inputs: &[Tensor], _: &[Tensor], g: &[Tensor]| {
            Ok(rule(inputs, &g[0])?.into_iter().map(Some).collect())
        };
        let rule = Rule { op: String::new(), gradient: Some(Box::new(gradient)) };
        let inputs: Vec<Value> = inputs.iter().map(|input| input.value.clone()).collect();
        let mut output = self.value.detached().dense();
        Value::record_custom(std::slice::from_mut(&mut output), &inputs, Arc::new(rule));
        self.with(output)
    }
}

/// Applies the rule once for all the outputs. `g` is the gradient of the one with `tape`.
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
                seen_through(&sum.total(sibling.len)?, output.layout())
            }
            None if *id == tape.id => seen_through(&g, output.layout()),
            None => committed(output.clone())?.constant(0, output.dtype(), output.shape()),
        });
    }
    let inputs: Vec<Value> = record.inputs.iter().filter_map(|input| input.value()).collect();
    let mut outputs: Vec<Value> = custom.outputs.iter().map(|(output, _)| output.clone()).collect();
    // For a gradient of this gradient. An output that was dropped has lost its first tape.
    Value::record_custom(&mut outputs, &inputs, Arc::clone(&custom.rule));
    let tensors =
        |values: Vec<Value>| values.into_iter().map(committed).collect::<Result<Vec<_>>>();
    let (inputs, outputs) = (tensors(inputs)?, tensors(outputs)?);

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
