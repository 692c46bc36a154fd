//! The inputs and outputs of a model.

use std::fmt;

use situ::{DType, Result, Tensor};

/// An input or an output, as the model's file describes it. It displays as `x: f32[batch, 3, ?]`.
///
/// ```no_run
/// # use situ::prelude::*;
/// let model = situ_onnx::Model::load("resnet18.onnx", "cpu")?;
/// assert_eq!(model.inputs()[0].dtype, Some(DType::F32));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The name that its tensor goes by.
    pub name: String,
    /// The dtype, if the file gives it.
    pub dtype: Option<DType>,
    /// The axes, if the file gives them.
    pub shape: Option<Vec<Dim>>,
}

/// The size of one axis of a [`Port`].
///
/// ```
/// assert_eq!(situ_onnx::Dim::Named("batch".into()).to_string(), "batch");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// Any size, which the file calls by this name.
    Named(String),
    /// Any size.
    Unknown,
}

impl Port {
    pub(crate) fn check(&self, given: &Tensor) -> Result<()> {
        let (dtype, shape) = (given.dtype(), given.shape());
        let fits = |(dim, &size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(own) if *own != size);
        let all_fit =
            |dims: &Vec<Dim>| dims.len() == shape.len() && dims.iter().zip(shape).all(fits);
        let message = || format!("the model expects {self}, but was given {dtype}{shape:?}");
        ensure!(self.dtype.is_none_or(|own| own == dtype), DType, "{}", message());
        ensure!(self.shape.as_ref().is_none_or(all_fit), Shape, "{}", message());
        Ok(())
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype.map_or("?".into(), |dtype| dtype.to_string());
        let list = |dims: &Vec<Dim>| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", ");
        write!(f, "{}: {dtype}[{}]", self.name, self.shape.as_ref().map_or("..".into(), list))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dim::Fixed(size) => size.fmt(f),
            Dim::Named(name) => name.fmt(f),
            Dim::Unknown => "?".fmt(f),
        }
    }
}
