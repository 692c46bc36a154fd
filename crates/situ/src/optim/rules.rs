//! SGD, Adam and AdamW.

use situ_core::ensure;

use super::state::{Key, Rule, Sealed, State};
use super::{LearningRate, Optimizer, Update};
use crate::{Place, Result, Tensor};

const MOMENTUM: &str = "momentum_buffer";
const MEAN: &str = "exp_avg";
const MEAN_SQUARE: &str = "exp_avg_sq";

/// Stochastic gradient descent, with momentum if that is set.
///
/// ```
/// # use situ::{nn::Param, optim::Sgd, prelude::*};
/// let mut w = Param::new(&Tensor::new(3.0)?)?;
/// let grads = w.pow(2)?.backward()?;
/// Sgd::new(0.25).momentum(0.9).step(&mut w, &grads)?;
/// assert_eq!(w.item::<f32>()?, 1.5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct Sgd {
    #[place(flatten)]
    state: State,
    momentum: f64,
    nesterov: bool,
    weight_decay: f64,
}

impl Sgd {
    /// Plain descent at this rate or [`Schedule`](super::Schedule).
    pub fn new(learning_rate: impl Into<LearningRate>) -> Sgd {
        Sgd {
            state: State::new(learning_rate.into()),
            momentum: 0.0,
            nesterov: false,
            weight_decay: 0.0,
        }
    }

    /// Sets how much of the velocity each step keeps.
    pub fn momentum(self, momentum: f64) -> Sgd {
        Sgd { momentum, ..self }
    }

    /// Sets whether the momentum is Nesterov's.
    pub fn nesterov(self, nesterov: bool) -> Sgd {
        Sgd { nesterov, ..self }
    }

    /// Sets how much of each weight is added to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Sgd {
        Sgd { weight_decay, ..self }
    }
}

impl Rule for Sgd {
    fn state(&self) -> &State {
        &self.state
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    fn kept(&self) -> &'static [&'static str] {
        if self.momentum == 0.0 { &[] } else { &[MOMENTUM] }
    }

    fn check(&self) -> Result<()> {
        require_below("momentum", self.momentum, f64::INFINITY)?;
        require_below("weight decay", self.weight_decay, f64::INFINITY)
    }

    fn update(&self, update: &mut Update) -> Result<Tensor> {
        let weight_decay = update.weight_decay(self.weight_decay);
        let mut direction = with_decay(update.gradient, update.weight, weight_decay)?;
        if self.momentum != 0.0 {
            let velocity = update.decay_and_add(MOMENTUM, self.momentum, direction.clone())?;
            direction =
                if self.nesterov { ((velocity * self.momentum)? + direction)? } else { velocity };
        }
        update.weight - direction * update.rate
    }
}

#[derive(Clone, Copy, Debug)]
struct Moments {
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
    is_decoupled: bool,
}

impl Moments {
    fn update(self, update: &mut Update) -> Result<Tensor> {
        let Moments { betas: [first, second], eps, weight_decay, is_decoupled } = self;
        let weight_decay = update.weight_decay(weight_decay);
        let (early, late) = if is_decoupled { (0.0, weight_decay) } else { (weight_decay, 0.0) };
        let (weight, [of_mean, of_spread]) = (update.weight, update.corrections);
        let gradient = with_decay(update.gradient, weight, early)?;
        let mean = update.decay_and_add(MEAN, first, (&gradient * (1.0 - first))?)?;
        let square =
            update.decay_and_add(MEAN_SQUARE, second, (gradient.pow(2)? * (1.0 - second))?)?;
        let direction = ((mean * of_mean)? / ((square.sqrt()? * of_spread)? + eps))?;
        weight - with_decay(&direction, weight, late)? * update.rate
    }
}

macro_rules! adams {
    ($($(#[$doc:meta])* $name:ident, $weight_decay:literal, $is_decoupled:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Place)]
        pub struct $name {
            #[place(flatten)]
            state: State,
            #[place(skip)]
            moments: Moments,
        }

        impl $name {
            /// PyTorch's defaults, at this rate or [`Schedule`](super::Schedule).
            pub fn new(learning_rate: impl Into<LearningRate>) -> $name {
                let moments = Moments { betas: [0.9, 0.999], eps: 1e-8, weight_decay: $weight_decay, is_decoupled: $is_decoupled };
                $name { state: State::new(learning_rate.into()), moments }
            }

            /// Sets how slowly the gradient's mean and mean square change: 0.9 and 0.999 by default.
            pub fn betas(mut self, first: f64, second: f64) -> $name {
                self.moments.betas = [first, second];
                self
            }

            /// Sets what is added to the divisor: 1e-8 by default.
            pub fn eps(mut self, eps: f64) -> $name {
                self.moments.eps = eps;
                self
            }

            #[doc = concat!("Sets the weight decay: ", $weight_decay, " by default.")]
            pub fn weight_decay(mut self, weight_decay: f64) -> $name {
                self.moments.weight_decay = weight_decay;
                self
            }
        }

        impl Rule for $name {
            fn state(&self) -> &State {
                &self.state
            }

            fn state_mut(&mut self) -> &mut State {
                &mut self.state
            }

            fn kept(&self) -> &'static [&'static str] {
                &[MEAN, MEAN_SQUARE]
            }

            fn check(&self) -> Result<()> {
                let Moments { betas, eps, weight_decay, .. } = self.moments;
                betas.into_iter().try_for_each(|beta| require_below("beta", beta, 1.0))?;
                require_below("eps", eps, f64::INFINITY)?;
                require_below("weight decay", weight_decay, f64::INFINITY)
            }

            fn betas(&self) -> Option<[f64; 2]> {
                Some(self.moments.betas)
            }

            fn update(&self, update: &mut Update) -> Result<Tensor> {
                self.moments.update(update)
            }
        }
    )*};
}
adams! {
    /// Adam. Its weight decay is added to the gradient.
    ///
    /// ```
    /// # use situ::{nn::Param, optim::Adam, prelude::*};
    /// let mut w = Param::new(&Tensor::new(3.0)?)?;
    /// let grads = w.pow(2)?.backward()?;
    /// Adam::new(0.1).betas(0.9, 0.95).step(&mut w, &grads)?;
    /// assert!((w.item::<f32>()? - 2.9).abs() < 1e-5); // the first step is as long as the rate
    /// # Ok::<(), Error>(())
    /// ```
    Adam, 0.0, false;
    /// Adam whose weight decay shrinks the weights directly.
    ///
    /// ```
    /// # use situ::{nn::Param, optim::AdamW, prelude::*};
    /// let mut w = Param::new(&Tensor::new(3.0)?)?;
    /// let grads = w.pow(2)?.backward()?;
    /// AdamW::new(0.1).weight_decay(1.0).step(&mut w, &grads)?;
    /// assert!((w.item::<f32>()? - 2.6).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    AdamW, 0.01, true;
}

macro_rules! optimizers {
    ($($name:ident),*) => {$(
        impl Optimizer for $name {}

        impl Sealed for $name {
            fn rule(&self, _: Key) -> &dyn Rule {
                self
            }

            fn rule_mut(&mut self, _: Key) -> &mut dyn Rule {
                self
            }
        }
    )*};
}
optimizers!(Sgd, Adam, AdamW);

fn with_decay(gradient: &Tensor, weight: &Tensor, decay: f64) -> Result<Tensor> {
    if decay == 0.0 { Ok(gradient.clone()) } else { gradient + weight * decay }
}

pub(super) fn require_below(name: &str, value: f64, limit: f64) -> Result<()> {
    let is_valid = (0.0..limit).contains(&value);
    ensure!(
        is_valid,
        Argument,
        "step: the {name} is {value}; it must be at least 0 and below {limit}"
    );
    Ok(())
}
