//! Values that hold named tensors, and move as one.

mod containers;
mod moves;
mod named;

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use situ_core::{Result, Value, Waiting, block_on};

pub(crate) use named::{Problems, load, placed_like};

use crate::nn::Param;
use crate::{Device, IntoOptions, Tensor};

/// A value that holds named tensors: a tensor, a [`Param`], a module, an optimizer, a `Vec`, array,
/// tuple, `Option`, `Box` or map of such values, or a type that derives it. [`PlaceExt`] has the
/// calls that move and inspect it.
///
/// ```
/// use situ::prelude::*;
///
/// #[derive(Place)]
/// struct Batch { images: Tensor, labels: Tensor, epoch: usize }
///
/// let (images, labels) = (Tensor::zeros([8, 64], ())?, Tensor::arange(8, ())?);
/// let mut batch = Batch { images, labels, epoch: 0 };
/// batch.move_to("gpu")?;
/// assert_eq!(batch.devices()[1], ("labels".to_string(), Device::gpu(0)?));
/// # Ok::<(), Error>(())
/// ```
///
/// The derive's options go on fields, and nowhere else:
///
/// ```compile_fail
/// #[derive(situ::Place)]
/// enum Cache { #[place(skip)] Full(situ::Tensor) }
/// ```
///
/// Written by hand, both methods must visit the same members in the same order.
pub trait Place {
    /// Passes each member to `visitor`.
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// Passes each member to `visitor`, which may replace tensors.
    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>);
}

/// What a tensor is to the value that holds it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The parameter with this id.
    Param(u64),
    /// A module's own data, which is not trained.
    Buffer,
    /// An optimizer's, which is never narrower than f32.
    State,
}

/// A tensor found in a [`Place`].
pub(crate) struct Member {
    pub name: String,
    pub tensor: Tensor,
    pub role: Role,
}

/// Walks the members of a [`Place`].
pub struct Visitor<'a> {
    path: String,
    members: &'a mut Vec<Member>,
}

/// Walks the members of a [`Place`], and may replace its tensors.
pub struct VisitorMut<'a> {
    pub(crate) change: Change<'a>,
}

/// What a [`VisitorMut`] does.
pub(crate) enum Change<'a> {
    /// Replaces the tensors, in the order of [`members`].
    Tensors(&'a mut dyn Iterator<Item = Tensor>),
    /// Sets whether modules are in training.
    Training(bool),
    /// Gives parameters new ids, which it lists by the old ones.
    Ids(BTreeMap<u64, u64>),
}

impl Visitor<'_> {
    /// Visits a member. Nested names are joined with dots, and an empty name adds nothing.
    pub fn member(&mut self, name: impl Display, member: &(impl Place + ?Sized)) {
        let parent = self.path.len();
        _ = write!(self.path, "{name}");
        if parent > 0 && self.path.len() > parent {
            self.path.insert(parent, '.');
        }
        member.visit(self);
        self.path.truncate(parent);
    }

    pub(crate) fn tensor(&mut self, tensor: &Tensor, role: Role) {
        self.members.push(Member { name: self.path.clone(), tensor: tensor.clone(), role });
    }
}

impl VisitorMut<'_> {
    /// Visits a member, under the name that [`Visitor::member`] was given.
    pub fn member(&mut self, _name: impl Display, member: &mut (impl Place + ?Sized)) {
        member.visit_mut(self);
    }

    pub(crate) fn tensor(&mut self, tensor: &mut Tensor) {
        if let Change::Tensors(replacements) = &mut self.change
            && let Some(replacement) = replacements.next()
        {
            *tensor = replacement;
        }
    }
}

pub(crate) fn members(place: &(impl Place + ?Sized)) -> Vec<Member> {
    let mut members = Vec::new();
    place.visit(&mut Visitor { path: String::new(), members: &mut members });
    members
}

/// Replaces the [`members`], in their order.
pub(crate) fn replace(place: &mut (impl Place + ?Sized), tensors: Vec<Tensor>) {
    place.visit_mut(&mut VisitorMut { change: Change::Tensors(&mut tensors.into_iter()) });
}

/// The devices of `members`, each once, in the order that they first appear.
pub(crate) fn distinct_devices(members: &[Member]) -> Vec<Device> {
    let mut devices: Vec<Device> = Vec::new();
    for Member { tensor, .. } in members {
        if !devices.contains(&tensor.device) {
            devices.push(tensor.device.clone());
        }
    }
    devices
}

/// What can be done with any [`Place`].
pub trait PlaceExt: Place {
    /// Replaces every tensor with its [`to`](Tensor::to). If any fails, none is replaced. Tensors
    /// that share storage still do afterwards, and a leaf stays the same leaf.
    ///
    /// In a value that holds a module or an optimizer, a dtype applies only to floats, and a memory
    /// format only to tensors of its rank. `nograd` freezes the parameters, and `grad` thaws them.
    fn move_to(&mut self, options: impl IntoOptions) -> Result<()> {
        let moved = moves::together(&members(self), &options.into_options()?)?;
        replace(self, moved);
        Ok(())
    }

    /// The dotted name and the device of each tensor.
    fn devices(&self) -> Vec<(String, Device)> {
        members(self).into_iter().map(|member| (member.name, member.tensor.device)).collect()
    }

    /// Every tensor by its dotted name, detached: PyTorch's `state_dict`.
    fn named_tensors(&self) -> BTreeMap<String, Tensor> {
        members(self).into_iter().map(|member| (member.name, member.tensor.detach())).collect()
    }

    /// Takes each tensor's values from `tensors`, and keeps its device, dtype and identity: PyTorch's
    /// `load_state_dict`. Tied parameters need only one of their names.
    ///
    /// # Errors
    ///
    /// [`Format`](crate::ErrorKind::Format), listing every missing, extra and mis-shaped name.
    /// Nothing has changed then.
    fn load_tensors(&mut self, tensors: BTreeMap<String, Tensor>) -> Result<()> {
        load(self, tensors, "load_tensors")
    }

    /// A clone whose parameters are new ones, which start from the same values and are trained
    /// apart. Parameters that were tied to each other still are. No elements are copied.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let layer = Linear::new(2, 2, ())?;
    /// assert_eq!([layer.clone(), layer.clone()].parameters().len(), 2);
    /// assert_eq!([layer.deep_clone(), layer].parameters().len(), 4);
    /// # Ok::<(), Error>(())
    /// ```
    fn deep_clone(&self) -> Self
    where
        Self: Clone,
    {
        let mut clone = self.clone();
        clone.visit_mut(&mut VisitorMut { change: Change::Ids(BTreeMap::new()) });
        clone
    }

    /// A clone of each parameter, once, under its first name. To change their values in the
    /// model, use [`load_tensors`](PlaceExt::load_tensors).
    fn parameters(&self) -> Vec<(String, Param)> {
        let mut seen = std::collections::BTreeSet::new();
        let distinct = |Member { name, tensor, role }| match role {
            Role::Param(id) if seen.insert(id) => Some((name, Param::with_id(id, tensor))),
            _ => None,
        };
        members(self).into_iter().filter_map(distinct).collect()
    }

    /// Puts every module in training mode, in which they are made.
    fn train(&mut self) {
        self.visit_mut(&mut VisitorMut { change: Change::Training(true) });
    }

    /// Puts every module in evaluation mode: no dropout, and running statistics.
    fn eval(&mut self) {
        self.visit_mut(&mut VisitorMut { change: Change::Training(false) });
    }

    /// Waits for every tensor, and for all else that is issued to their devices.
    fn sync(&self) -> Result<()> {
        block_on("sync_async", finish(members(self), Waiting::Blocking))
    }

    /// As [`sync`](PlaceExt::sync), without blocking.
    fn sync_async(&self) -> impl Future<Output = Result<()>> + Send {
        finish(members(self), Waiting::Async)
    }
}

impl<T: Place + ?Sized> PlaceExt for T {}

async fn finish(members: Vec<Member>, waiting: Waiting) -> Result<()> {
    let values = members.iter().map(|member| member.tensor.resting_value());
    let values = values.collect::<Result<Vec<_>>>()?;
    Value::start_all(&values)?;
    for device in distinct_devices(&members) {
        device.finish(waiting).await?;
    }
    for value in &values {
        value.ready(waiting).await?;
    }
    Ok(())
}
