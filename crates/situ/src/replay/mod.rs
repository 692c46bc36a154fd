//! A step that is recorded once, and then launched again without running its code.

mod notes;
mod recordings;
mod signature;
mod take;
mod trace;

use situ_core::{Error, Result};

pub(crate) use notes::{OptimizerStep, is_recording, note};
pub use recordings::Recordings;
pub use trace::Trace;

use crate::place::Member;
use crate::{Place, Tensor};

/// A step of a loop, such as one of training, that costs the host little when it is repeated.
///
/// The step runs as plain code until two runs on inputs of one shape have launched the same
/// kernels. From then on [`run`](Replay::run) launches those kernels itself, and the step's code is
/// not called. It gives the bits that the code would, with new random draws and learning rates.
///
/// All that changes from run to run must be an input, or a tensor in the state. So the step captures
/// nothing, and it may read no tensor.
///
/// ```
/// use situ::{Replay, nn::Linear, optim::Adam, prelude::*};
///
/// let state = (Linear::new(3, 1, "gpu")?, Adam::new(0.01));
/// let mut train = Replay::new(state, |(model, optimizer), [x, target]| {
///     let loss = model.forward(x)?.mse_loss(target, ())?;
///     optimizer.step(model, &loss.backward()?)?;
///     Ok([loss])
/// });
/// for _ in 0..10 {
///     let [loss] = train.run([&Tensor::rand([16, 3], "gpu")?, &Tensor::ones([16, 1], "gpu")?])?;
///     assert!(loss.item::<f32>()?.is_finite());
/// }
/// assert_eq!((train.state().1.steps(), train.replays()), (10, 7));
/// # Ok::<(), Error>(())
/// ```
pub struct Replay<S, const INPUTS: usize, const RESULTS: usize> {
    state: S,
    step: fn(&mut S, &[Tensor; INPUTS]) -> Result<[Tensor; RESULTS]>,
    recordings: Recordings,
}

impl<S: Place, const INPUTS: usize, const RESULTS: usize> Replay<S, INPUTS, RESULTS> {
    /// `state` is what `step` changes or reads besides its inputs: models, optimizers and caches.
    pub fn new(state: S, step: fn(&mut S, &[Tensor; INPUTS]) -> Result<[Tensor; RESULTS]>) -> Self {
        Replay { state, step, recordings: Recordings::default() }
    }

    /// Takes one step, and does not wait for it. The results need no gradient.
    ///
    /// # Errors
    ///
    /// Those of the step. [`Argument`](crate::ErrorKind::Argument) if it reads a tensor, and
    /// [`IncompatibleDevices`](crate::ErrorKind::IncompatibleDevices) if the state and the inputs
    /// are committed to different devices.
    #[track_caller]
    pub fn run(&mut self, inputs: [&Tensor; INPUTS]) -> Result<[Tensor; RESULTS]> {
        let mut inputs = inputs.map(Tensor::clone);
        let step = |state: &mut S, inputs: &[Tensor]| {
            Ok((self.step)(state, &std::array::from_fn(|i| inputs[i].clone()))?.to_vec())
        };
        let results = self.recordings.run(&mut self.state, &mut inputs, step)?;
        Ok(std::array::from_fn(|i| results[i].clone()))
    }

    /// How many runs have been replays.
    pub fn replays(&self) -> u64 {
        self.recordings.replays
    }

    /// Why the last run that was plain code cannot be replayed, if it cannot.
    pub fn obstacle(&self) -> Option<&Error> {
        self.recordings.obstacle.as_ref()
    }

    /// The state, as the last run left it.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The state, to change. Since that may change what the step does, it is recorded again.
    pub fn state_mut(&mut self) -> &mut S {
        self.recordings.clear();
        &mut self.state
    }

    /// Gives the state back.
    pub fn into_state(self) -> S {
        self.state
    }
}

impl<S, const INPUTS: usize, const RESULTS: usize> std::fmt::Debug for Replay<S, INPUTS, RESULTS> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replay").field("replays", &self.recordings.replays).finish_non_exhaustive()
    }
}

/// All that a step is given, in the order that its script knows it by.
fn given<'a>(
    inputs: &'a [Tensor],
    members: &'a [Member],
) -> impl Iterator<Item = &'a Tensor> + Clone {
    inputs.iter().chain(members.iter().map(|member| &member.tensor))
}
