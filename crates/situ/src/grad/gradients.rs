//! The result of a backward pass.

use std::collections::{BTreeMap, BTreeSet};

use situ_core::{DType, Result, Value, bail, ensure};

use crate::{Place, Tensor, no_grad, place};

/// The gradients of one loss, by leaf or [`Param`](crate::nn::Param).
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pub(crate) by_key: BTreeMap<u64, Tensor>,
}

impl Gradients {
    /// The gradient of `leaf`, in its shape and dtype and on its device. It is zero if the loss does
    /// not depend on the leaf.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the tensor is not a leaf.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (w, b) = (Tensor::new(2.0)?.to("grad")?, Tensor::new(1.0)?.to("grad")?);
    /// let grads = ((&w * 5.0)? + &b)?.backward()?;
    /// assert_eq!([grads.get(&w)?.item::<f32>()?, grads.get(&b)?.item()?], [5.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn get(&self, leaf: &Tensor) -> Result<Tensor> {
        let Some(key) = leaf.leaf_key() else {
            let tensor = leaf.summary();
            bail!(
                Argument,
                "get: {tensor} is not a leaf; ask for the tensor that `.to(\"grad\")` gave"
            );
        };
        match self.by_key.get(&key) {
            Some(gradient) => gradient.clone().paired(leaf.is_complex()).to(leaf),
            None => Ok(leaf.constant(0, leaf.dtype(), leaf.shape())),
        }
    }

    /// Whether the loss depends on `leaf`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (used, unused) = (Tensor::ones((), "grad")?, Tensor::ones((), "grad")?);
    /// let grads = used.exp()?.backward()?;
    /// assert!(grads.contains(&used) && !grads.contains(&unused));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn contains(&self, leaf: &Tensor) -> bool {
        leaf.leaf_key().is_some_and(|key| self.by_key.contains_key(&key))
    }

    /// Adds `other`, as when a batch is taken in parts.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let w = Tensor::ones((), "grad")?;
    /// let mut grads = (&w * 2.0)?.backward()?;
    /// grads.accumulate(&(&w * 3.0)?.backward()?)?;
    /// assert_eq!(grads.get(&w)?.item::<f32>()?, 5.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn accumulate(&mut self, other: &Gradients) -> Result<()> {
        let mut sum = self.clone();
        other.by_key.iter().try_for_each(|(&key, gradient)| sum.add(key, gradient.clone()))?;
        Value::start_all(sum.values())?;
        *self = sum;
        Ok(())
    }

    /// Drops the gradients of all leaves but those of `model`. Where a loss also passes through
    /// another model, or an input is a leaf, this keeps theirs out of [`clip_norm`](Self::clip_norm).
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let (model, input) = (Linear::new(2, 1, ())?, Tensor::ones([2], "grad")?);
    /// let mut grads = model.forward(&input)?.backward()?;
    /// grads.keep_only(&model);
    /// assert!(grads.contains(&model.weight) && !grads.contains(&input));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn keep_only(&mut self, model: &dyn Place) {
        let members = place::members(model);
        let keys: BTreeSet<u64> = members.iter().filter_map(|x| x.tensor.leaf_key()).collect();
        self.by_key.retain(|key, _| keys.contains(key));
    }

    /// Scales all gradients alike, so that their joint 2-norm is at most `max_norm`. It does not
    /// wait for the device. Returns the norm that they had.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let w = Tensor::ones([2], "grad")?;
    /// let mut grads = (&w * Tensor::new([30.0, 40.0]))?.sum(..)?.backward()?;
    /// assert_eq!(grads.clip_norm(5.0)?.round()?.item::<f32>()?, 50.0);
    /// assert_eq!(grads.get(&w)?.round()?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn clip_norm(&mut self, max_norm: f64) -> Result<Tensor> {
        ensure!(
            max_norm >= 0.0,
            Argument,
            "clip_norm: the limit is {max_norm}, but cannot be negative"
        );
        let norm = no_grad(|| self.norm())?;
        let scale = (max_norm / (&norm + 1e-6)?)?.minimum(1.0)?;
        Value::start_all([&norm.value, &scale.value])?;
        self.replace(|gradient| {
            let gradient = gradient.widened();
            &gradient * scale.to((gradient.device(), gradient.dtype()))
        })?;
        Ok(norm)
    }

    /// The joint 2-norm. Gradients that explode are the ones to clip, so no square may overflow.
    fn norm(&self) -> Result<Tensor> {
        let largest = self.combined(|g| g.abs()?.max(..), |a, b| a.maximum(b))?;
        let scale = largest.log2()?.floor()?.clamp(-100, 100)?.neg()?.exp2()?;
        let squares = |g: Tensor| (&g * scale.to(&g)?)?.pow(2)?.sum(..);
        self.combined(squares, |a, b| a + b)?.sqrt()? / scale
    }

    /// Makes a number of each gradient that has elements, and joins those beside the first.
    fn combined(
        &self,
        summarise: impl Fn(Tensor) -> Result<Tensor>,
        join: fn(&Tensor, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let mut parts =
            self.by_key.values().filter(|g| g.numel() > 0).map(|g| summarise(g.widened()));
        let first = parts.next().unwrap_or_else(|| Tensor::zeros((), DType::F32))?;
        parts.try_fold(first, |all, part| join(&all, part?.to(all.device())?))
    }

    /// Limits each element to `-max..=max`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let w = Tensor::ones((), "grad")?;
    /// let mut grads = (&w * 30.0)?.backward()?;
    /// grads.clip_value(1.0)?;
    /// assert_eq!(grads.get(&w)?.item::<f32>()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn clip_value(&mut self, max: f64) -> Result<()> {
        ensure!(max >= 0.0, Argument, "clip_value: the limit is {max}, but cannot be negative");
        self.replace(|gradient| gradient.clamp(-max, max))
    }

    /// Changes every gradient, or none.
    pub(crate) fn replace(&mut self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
        let changed: Vec<Tensor> = self.by_key.values().map(change).collect::<Result<_>>()?;
        self.by_key.values_mut().zip(changed).for_each(|(gradient, new)| *gradient = new);
        Ok(())
    }

    /// Copies of one parameter may be on several devices. Their sum is beside the first, and is
    /// f32 for halves, which would soon stop growing.
    pub(crate) fn add(&mut self, key: u64, gradient: Tensor) -> Result<()> {
        let sum = match self.by_key.get(&key) {
            Some(so_far) => {
                let so_far = so_far.widened();
                (&so_far + gradient.to(&so_far))?
            }
            None => gradient,
        };
        self.by_key.insert(key, sum);
        Ok(())
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        self.by_key.values().map(|gradient| &gradient.value)
    }
}
