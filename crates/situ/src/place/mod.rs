//! Values that hold named tensors, and move as one.

mod containers;
mod ext;
mod moves;
mod named;
mod ties;
mod variable;

use std::fmt::{Debug, Display, Write};

use situ_core::LEAN;

pub use ext::PlaceExt;
pub(crate) use named::{Problems, are_equal, give, load};
pub(crate) use ties::{make_replica, members_and_replicas};
pub(crate) use variable::Variable;

use crate::list_map::ListMap;
use crate::optim::state::State;
use crate::{Device, Result, Tensor};

/// A value that holds named tensors: a tensor, a [`Param`](crate::nn::Param), a module, an
/// optimizer, a `Vec`, array, tuple, `Option`, `Box` or map of such values, or a type that derives
/// it. [`PlaceExt`] has the calls that move and inspect it.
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
    /// What holds the tensor, if clones share it.
    pub variable: Option<Variable>,
}

impl Member {
    /// Equal for members that must hold the same values.
    pub fn id(&self) -> Option<u64> {
        self.variable.as_ref().map(Variable::id)
    }

    /// The elements of `source`, with all the options of this member.
    pub fn holding(&self, source: &Tensor) -> Result<Tensor> {
        let own = &self.tensor;
        let mut placed = source.detach().to((own, own.memory_format()))?;
        if self.variable.is_some() {
            placed.value = placed.value.arranged_as(&own.value);
        }
        Ok(own.leaf_key().map_or(placed.clone(), |key| placed.leaf(key)))
    }
}

/// Walks the members of a [`Place`].
///
/// ```
/// # use situ::{Visitor, VisitorMut, prelude::*};
/// struct Pair(Tensor, Tensor);
///
/// impl Place for Pair {
///     fn visit(&self, visitor: &mut Visitor<'_>) {
///         visitor.member("left", &self.0);
///         visitor.member("right", &self.1);
///     }
///
///     fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
///         visitor.member("left", &mut self.0);
///         visitor.member("right", &mut self.1);
///     }
/// }
///
/// let pair = Pair(Tensor::new(1)?, Tensor::new(2)?);
/// assert_eq!(pair.named_tensors()["right"].item::<i32>()?, 2);
/// # Ok::<(), Error>(())
/// ```
pub struct Visitor<'a> {
    path: String,
    members: &'a mut Vec<Member>,
    /// If they are wanted: the numbers, flags and texts among the members, written out.
    settings: Option<&'a mut String>,
}

/// Walks the members of a [`Place`], and may replace its tensors.
pub struct VisitorMut<'a> {
    pub(crate) change: Change<'a>,
}

/// What a [`VisitorMut`] does.
pub(crate) enum Change<'a> {
    /// Replaces the tensors and variables, in the order of [`members`].
    Members(&'a mut dyn Iterator<Item = Member>),
    /// Sets whether modules are in training.
    Training(bool),
    /// Tells modules which replica of a model they are in.
    Replica(u64),
    /// Variables have been given new ids. These are what stands for each old one.
    Rebound(&'a ListMap<u64, Variable>),
    /// Whatever this does to each optimizer.
    Optimizers(&'a mut dyn FnMut(&mut State)),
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

    pub(crate) fn setting(&mut self, value: &impl Debug) {
        if let Some(settings) = self.settings.as_mut().filter(|_| !LEAN) {
            _ = write!(settings, "{value:?},");
        }
    }

    pub(crate) fn tensor(&mut self, tensor: &Tensor, role: Role) {
        let (name, tensor) = (self.path.clone(), tensor.clone());
        self.members.push(Member { name, tensor, role, variable: None });
    }

    pub(crate) fn variable(&mut self, variable: &Variable, role: Role) {
        let (name, tensor) = (self.path.clone(), Tensor::clone(variable));
        self.members.push(Member { name, tensor, role, variable: Some(variable.clone()) });
    }
}

impl VisitorMut<'_> {
    /// Visits a member, under the name that [`Visitor::member`] was given.
    pub fn member(&mut self, _name: impl Display, member: &mut (impl Place + ?Sized)) {
        member.visit_mut(self);
    }

    pub(crate) fn tensor(&mut self, tensor: &mut Tensor) {
        if let Some(member) = self.next() {
            *tensor = member.tensor;
        }
    }

    pub(crate) fn variable(&mut self, variable: &mut Variable) {
        if let Some(new) = self.next().and_then(|member| member.variable) {
            *variable = new;
        }
    }

    fn next(&mut self) -> Option<Member> {
        if let Change::Members(members) = &mut self.change { members.next() } else { None }
    }
}

pub(crate) fn members(place: &(impl Place + ?Sized)) -> Vec<Member> {
    let mut members = Vec::new();
    place.visit(&mut Visitor { path: String::new(), members: &mut members, settings: None });
    members
}

/// Equal for places whose members that are no tensors are equal.
pub(crate) fn settings(place: &impl Place) -> String {
    let (mut settings, members) = (String::new(), &mut Vec::new());
    place.visit(&mut Visitor { path: String::new(), members, settings: Some(&mut settings) });
    settings
}

/// Puts back the [`members`] of `place`, changed. Replicas from elsewhere may follow them.
pub(crate) fn replace(place: &mut (impl Place + ?Sized), members: Vec<Member>) {
    for Member { tensor, variable, .. } in &members {
        variable.iter().for_each(|variable| variable.store(tensor));
    }
    place.visit_mut(&mut VisitorMut { change: Change::Members(&mut members.into_iter()) });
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
