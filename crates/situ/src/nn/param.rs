//! A tensor that is trained.

use std::borrow::Borrow;
use std::ops::Deref;

use situ_core::{Result, next_tape_id};

use crate::place::{self, Role, Variable};
use crate::trial::Trial;
use crate::{IntoOptions, IntoShape, Options, Place, Tensor, Visitor, VisitorMut, shape};

/// A leaf tensor with an identity that survives updates, moves and reloads. Gradients and optimizer
/// state are keyed by it. It derefs to its [`Tensor`].
///
/// A clone is the same parameter, unlike a [`deep_clone`](crate::PlaceExt::deep_clone): whatever sets,
/// loads, moves, freezes or trains one does so to all. That is how weights are tied:
///
/// ```
/// # use situ::{nn::{Embedding, Linear}, prelude::*};
/// let embedding = Embedding::new(100, 16, ())?;
/// let mut head = Linear::new(16, 100, ())?.without_bias();
/// head.weight = embedding.weight.clone();
/// assert_eq!((embedding, head).parameters().len(), 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Param(pub(crate) Variable);

impl Param {
    /// A new parameter that starts from `value`, which must be floats or complex numbers.
    ///
    /// ```
    /// # use situ::{nn::Param, prelude::*};
    /// let scale = Param::new(&Tensor::new(2.0)?)?;
    /// assert_eq!((&scale * 3.0)?.backward()?.get(&scale)?.item::<f32>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new(value: &Tensor) -> Result<Param> {
        value.pairs().require_float("Param::new")?;
        Ok(Param(Variable::new(&value.leaf(next_tape_id()))))
    }

    /// A number that only this parameter and its clones have in this process.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// Whether it gets no gradient, and so no update. `move_to("nograd")` freezes the parameters of
    /// anything that is [`Place`], and `move_to("grad")` thaws them.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let mut layer = Linear::new(3, 2, ())?;
    /// layer.move_to("nograd")?;
    /// assert!(layer.weight.is_frozen());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_frozen(&self) -> bool {
        !self.requires_grad()
    }

    /// Gives it new values of the same shape, on its own device and in its own dtype.
    ///
    /// If they carry a fault, the old ones stay, as after a skipped
    /// [`step`](crate::optim::Optimizer::step). This call or a later `sync` returns the fault.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let mut layer = Linear::new(2, 2, ())?.without_bias();
    /// layer.weight.set(&Tensor::eye(2, ())?)?;
    /// assert_eq!(layer.forward(&Tensor::new([3.0, 4.0])?)?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set(&mut self, value: &Tensor) -> Result<()> {
        value.require_shape("set", "value", self.shape())?;
        let mut replicas = place::members_and_replicas(self);
        // Values that are spoilt already are not worth keeping.
        let mut trial = Trial::of(&[value])?.filter(|_| Trial::of(&[self]).is_ok());
        for replica in &mut replicas {
            let (old, mut new) = (replica.tensor.detach(), replica.holding(value)?);
            if let Some(trial) = &mut trial {
                let chosen = trial.is_sound(&old)?.where_cond(new.detach(), &old)?;
                new = replica.holding(&chosen.acquitted(&old))?;
                new.value.start()?;
            }
            replica.tensor = new;
        }
        trial.iter().for_each(Trial::watch);
        place::replace(self, replicas);
        Ok(())
    }

    /// Uniform in `±bound`. Halves are drawn in f32, so that small values keep their digits.
    pub(super) fn uniform(shape: impl IntoShape, bound: f64, options: &Options) -> Result<Param> {
        let dtype = options.dtype_or("nn", crate::DType::F32)?;
        if dtype.is_complex() {
            let shape = shape::stored(&shape::exact("nn", &shape.integers())?, dtype);
            let pairs =
                Param::uniform(shape.to_vec(), bound, &options.clone().dtype(dtype.to_real()))?;
            return Param::made(&pairs.detach().paired(true), options);
        }
        let wide = if dtype.is_float() { situ_core::Lane::of(dtype).dtype() } else { dtype };
        let draw = Tensor::rand(shape, options.clone().dtype(wide).grad(false))?;
        // The draw is committed for now, so that no default device takes it elsewhere.
        let value = ((draw.clone().committing(true) * (2.0 * bound))? - bound)?;
        Param::made(&draw.with(value.value.cast(dtype)), options)
    }

    /// A parameter that is frozen if `options` say `nograd`.
    pub(super) fn made(value: &Tensor, options: &Options) -> Result<Param> {
        let param = Param::new(value)?;
        if options.grad == Some(false) {
            param.0.store(&param.detach());
        }
        Ok(param)
    }

    pub(super) fn filled(shape: impl IntoShape, value: f64, options: &Options) -> Result<Param> {
        Param::made(&Tensor::full(shape, value, options)?, options)
    }
}

/// Refuses a bias that does not have this shape.
pub(super) fn check_bias(op: &str, bias: &Option<Param>, shape: &[usize]) -> Result<()> {
    bias.iter().try_for_each(|bias| bias.require_shape(op, "bias", shape))
}

/// `options` for the tensors of a module that are not images.
pub(super) fn unformatted(options: impl IntoOptions) -> Result<Options> {
    Ok(options.into_options()?.memory_format(crate::MemoryFormat::Preserve))
}

impl Deref for Param {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        crate::grad::note_read(&self.0);
        &self.0
    }
}

/// So that the functions in [`files`](crate::files) take parameters.
impl Borrow<Tensor> for Param {
    fn borrow(&self) -> &Tensor {
        self
    }
}

impl Place for Param {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.variable(&self.0, Role::Param(self.id()));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.variable(&mut self.0);
    }
}
