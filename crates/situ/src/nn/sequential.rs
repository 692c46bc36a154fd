//! Modules in a row.

use std::fmt;

use super::Module;
use crate::{Place, Result, Tensor, Visitor, VisitorMut};

/// Modules and functions that run one after another. As in PyTorch, each is named by its position.
///
/// ```
/// # use situ::{nn::{Linear, Sequential}, prelude::*};
/// let model = Sequential::new()
///     .then(Linear::new(64, 32, ())?)
///     .then_fn(Tensor::relu)
///     .then(Linear::new(32, 10, ())?);
/// assert_eq!(model.parameters()[2].0, "2.weight");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default, Place)]
pub struct Sequential {
    #[place(flatten)]
    layers: Vec<Box<dyn Layer>>,
}

impl Sequential {
    /// No layers.
    pub fn new() -> Sequential {
        Sequential::default()
    }

    /// Adds a module.
    pub fn then(mut self, module: impl Module + Clone + Send + Sync + 'static) -> Sequential {
        self.layers.push(Box::new(module));
        self
    }

    /// Adds a function that has no parameters, such as an activation.
    pub fn then_fn(
        self,
        function: impl Fn(&Tensor) -> Result<Tensor> + Clone + Send + Sync + 'static,
    ) -> Sequential {
        self.then(Function(function))
    }
}

impl Module for Sequential {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.layers.iter().try_fold(x.clone(), |x, layer| layer.forward(&x))
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequential").field("layers", &self.layers.len()).finish()
    }
}

trait Layer: Module + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn Layer>;
}

impl<M: Module + Clone + Send + Sync + 'static> Layer for M {
    fn boxed_clone(&self) -> Box<dyn Layer> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Layer> {
    fn clone(&self) -> Box<dyn Layer> {
        // Not the box's own, which would call this again.
        (**self).boxed_clone()
    }
}

#[derive(Clone)]
struct Function<F>(F);

impl<F> Place for Function<F> {
    fn visit(&self, _: &mut Visitor<'_>) {}

    fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Module for Function<F> {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.0(x)
    }
}
