//! The kernels of one call of a function, to launch again.

use situ_core::{Capture, Result, Script, Value};

use super::signature::Signature;
use crate::Tensor;
use crate::site::Site;

/// The kernels that a function of tensors launched once, to launch on other inputs of the same shapes.
///
/// Unlike a [`Replay`](crate::Replay), it has no state. Everything but the inputs is a constant, with
/// the value that it had when the trace was recorded, and only the results are made again.
///
/// ```
/// # use situ::prelude::*;
/// let (weight, x) = (Tensor::new([2.0_f32, 3.0])?, [Tensor::ones([2], ())?]);
/// let (_, trace) = situ::Trace::record(&x, |x| Ok(vec![(&x[0] * &weight)?.sum(..)?]))?;
/// let results = trace.unwrap().replay(&[Tensor::new([10.0_f32, 1.0])?])?;
/// assert_eq!(results.unwrap()[0].item::<f32>()?, 23.0);
/// # Ok::<(), Error>(())
/// ```
pub struct Trace {
    signature: Signature,
    script: Script,
    /// Whether each result is committed, and whether it is complex.
    results: Vec<[bool; 2]>,
}

impl Trace {
    /// Calls `function` and starts its results. There is no trace if it reads what depends on the
    /// inputs, draws random numbers, uses a second device, a texture or lent memory, involves
    /// gradients, or launches more than 4,096 kernels.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = [Tensor::new([1.0_f32])?];
    /// let (_, trace) = situ::Trace::record(&x, |x| Ok(vec![(&x[0] * x[0].item::<f32>()?)?]))?;
    /// assert!(trace.is_none());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn record(
        inputs: &[Tensor],
        function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Option<Trace>)> {
        let Some((site, signature, twins)) = started(inputs) else {
            return Ok((function(inputs)?, None));
        };
        let ids = Vec::from_iter(twins.iter().map(Tensor::storage_id));
        let capture = Capture::trace(&site.engine);
        let results = function(&twins)?;
        let values = Vec::from_iter(results.iter().map(|result| &result.value));
        // A result that fails to start does so again when it is read.
        let is_plain = !results.iter().any(Tensor::requires_grad)
            && Value::start_all(values.iter().copied()).is_ok();
        let script = is_plain.then(|| capture.finish(&ids, &values, &[]).ok()).flatten();
        let flags = results.iter().map(|result| [result.committed, result.complex]).collect();
        Ok((results, script.map(|script| Trace { signature, script, results: flags })))
    }

    /// Launches the kernels, and does not wait for them. It gives `None` if the inputs differ from
    /// the recorded ones in more than their values, or another default device or precision is in force.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (_, trace) = situ::Trace::record(&[Tensor::ones([2], ())?], |x| Ok(vec![x[0].exp()?]))?;
    /// assert!(trace.unwrap().replay(&[Tensor::ones([3], ())?])?.is_none());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn replay(&self, inputs: &[Tensor]) -> Result<Option<Vec<Tensor>>> {
        let Some((site, ..)) = started(inputs).filter(|(_, own, _)| *own == self.signature) else {
            return Ok(None);
        };
        let values = Vec::from_iter(inputs.iter().map(|input| &input.value));
        let outputs = self.script.run(&values, |_| false, &[])?.into_iter().zip(&self.results);
        let tensors = outputs.map(|(output, &[committed, complex])| {
            site.tensor(output.value).committing(committed).paired(complex)
        });
        Ok(Some(tensors.collect()))
    }
}

/// Starts the inputs and gives their twins, if a trace can have them. Within a `Replay`, that does the recording.
#[track_caller]
fn started(inputs: &[Tensor]) -> Option<(Site, Signature, Vec<Tensor>)> {
    let site = Site::of("Trace", inputs.iter()).ok().filter(|_| !Capture::is_running())?;
    let suits =
        |x: &Tensor| std::sync::Arc::ptr_eq(x.value.engine(), &site.engine) && !x.requires_grad();
    inputs.iter().all(suits).then_some(())?;
    Value::start_all(inputs.iter().map(|input| &input.value)).ok()?;
    let twin = |x: &Tensor| Some(x.with(x.value.twin()?).paired(x.complex));
    let twins: Vec<Tensor> = inputs.iter().map(twin).collect::<Option<_>>()?;
    let signature = Signature::of(&site, &twins, &[]).ok()?;
    Some((site, signature, twins))
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}
