//! Values that hold tensors, and move as one.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::{Display, Write};

use situ_core::{ErrorKind, Result, Waiting, block_on};

use crate::shape::for_each_tuple;
use crate::{Device, IntoOptions, MemoryFormat, Options, Tensor};

/// A value that holds named tensors: a tensor, or a `Vec`, array, tuple, `Option`, `Box` or map of
/// such values. [`PlaceExt`] has the calls that move and inspect it.
///
/// Both methods must visit the same members in the same order.
///
/// ```
/// use situ::{Visitor, VisitorMut, prelude::*};
///
/// struct Batch { images: Tensor, labels: Tensor }
///
/// impl Place for Batch {
///     fn visit(&self, visitor: &mut Visitor) {
///         visitor.member("images", &self.images);
///         visitor.member("labels", &self.labels);
///     }
///     fn visit_mut(&mut self, visitor: &mut VisitorMut) {
///         visitor.member("images", &mut self.images);
///         visitor.member("labels", &mut self.labels);
///     }
/// }
///
/// let mut batch = Batch { images: Tensor::zeros([8, 64], ())?, labels: Tensor::arange(8, ())? };
/// batch.move_to("gpu")?;
/// assert_eq!(batch.devices()[1], ("labels".to_string(), Device::gpu(0)?));
/// # Ok::<(), Error>(())
/// ```
pub trait Place {
    /// Passes each member to `visitor`.
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// Passes each member to `visitor`, which may replace tensors.
    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>);
}

/// Walks the members of a [`Place`].
pub struct Visitor<'a> {
    path: String,
    found: &'a mut dyn FnMut(&str, &Tensor),
}

/// Walks the members of a [`Place`], and may replace its tensors.
pub struct VisitorMut<'a> {
    path: String,
    found: &'a mut dyn FnMut(&str, &mut Tensor),
}

/// Adds a dotted part to `path`, and returns its length before.
fn descend(path: &mut String, name: impl Display) -> usize {
    let parent = path.len();
    _ = write!(path, "{}{name}", if parent == 0 { "" } else { "." });
    parent
}

impl Visitor<'_> {
    /// Visits a member. Nested names are joined with dots.
    pub fn member(&mut self, name: impl Display, member: &(impl Place + ?Sized)) {
        let parent = descend(&mut self.path, name);
        member.visit(self);
        self.path.truncate(parent);
    }
}

impl VisitorMut<'_> {
    /// Visits a member. Nested names are joined with dots.
    pub fn member(&mut self, name: impl Display, member: &mut (impl Place + ?Sized)) {
        let parent = descend(&mut self.path, name);
        member.visit_mut(self);
        self.path.truncate(parent);
    }
}

/// What can be done with any [`Place`].
pub trait PlaceExt: Place {
    /// Replaces every tensor with its [`to`](Tensor::to). If any fails, none is replaced.
    /// Tensors that share storage still do afterwards.
    fn move_to(&mut self, options: impl IntoOptions) -> Result<()> {
        let mut moved = move_together(&tensors(self), &options.into_options()?)?.into_iter();
        let found = &mut |_: &str, tensor: &mut Tensor| {
            *tensor = moved.next().unwrap_or_else(|| tensor.clone());
        };
        self.visit_mut(&mut VisitorMut { path: String::new(), found });
        Ok(())
    }

    /// The dotted name and the device of each tensor.
    fn devices(&self) -> Vec<(String, Device)> {
        collect(self, |name, tensor| (name.to_string(), tensor.device.clone()))
    }

    /// Waits for every tensor, and for all else that is issued to their devices.
    fn sync(&self) -> Result<()> {
        block_on("sync_async", finish(tensors(self), Waiting::Blocking))
    }

    /// As [`sync`](PlaceExt::sync), without blocking.
    fn sync_async(&self) -> impl Future<Output = Result<()>> + Send {
        finish(tensors(self), Waiting::Async)
    }
}

impl<T: Place + ?Sized> PlaceExt for T {}

fn collect<T>(place: &(impl Place + ?Sized), item: impl Fn(&str, &Tensor) -> T) -> Vec<T> {
    let mut items = Vec::new();
    let found = &mut |name: &str, tensor: &Tensor| items.push(item(name, tensor));
    place.visit(&mut Visitor { path: String::new(), found });
    items
}

fn tensors(place: &(impl Place + ?Sized)) -> Vec<Tensor> {
    collect(place, |_, tensor| tensor.clone())
}

async fn finish(tensors: Vec<Tensor>, waiting: Waiting) -> Result<()> {
    let mut devices: Vec<&Device> = Vec::new();
    for tensor in &tensors {
        tensor.resting_value()?.start()?;
        if !devices.contains(&&tensor.device) {
            devices.push(&tensor.device);
        }
    }
    for device in devices {
        device.finish(waiting).await?;
    }
    for tensor in &tensors {
        tensor.resting_value()?.ready(waiting).await?;
    }
    Ok(())
}

fn move_together(tensors: &[Tensor], options: &Options) -> Result<Vec<Tensor>> {
    let mut sharers: HashMap<u64, Vec<&Tensor>> = HashMap::new();
    for tensor in tensors {
        sharers.entry(tensor.storage_id()).or_default().push(tensor);
    }
    let unformatted = options.clone().memory_format(MemoryFormat::Preserve);
    let (mut storages, mut views) = (HashMap::new(), HashMap::new());
    let mut move_one = |tensor: &Tensor| -> Result<Tensor> {
        let (id, layout) = (tensor.storage_id(), tensor.value.layout());
        let view: &Tensor = match views.entry((id, layout.clone())) {
            Entry::Occupied(view) => view.into_mut(),
            // Different views of one storage stay views of one storage.
            Entry::Vacant(view) if sharers[&id].iter().any(|x| x.value.layout() != layout) => {
                let storage: &Tensor = match storages.entry(id) {
                    Entry::Occupied(storage) => storage.into_mut(),
                    Entry::Vacant(storage) => {
                        storage.insert(tensor.with(tensor.value.whole_node()).to(&unformatted)?)
                    }
                };
                view.insert(storage.view(layout.clone()).to(options)?)
            }
            Entry::Vacant(view) => view.insert(tensor.to(options)?),
        };
        // Casts are started now, so that one which has no room fails the whole move.
        if view.storage_id() != id {
            view.value
                .start()
                .or_else(|e| if e.kind() == ErrorKind::Index { Ok(()) } else { Err(e) })?;
        }
        let committed = options.target().map_or(tensor.committed, |(_, committed)| committed);
        Ok(Tensor { committed, ..view.clone() })
    };
    tensors.iter().map(&mut move_one).collect()
}

impl Place for Tensor {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        (visitor.found)(&visitor.path, self);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        (visitor.found)(&visitor.path, self);
    }
}

impl<T: Place + ?Sized> Place for Box<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        T::visit(self, visitor);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        T::visit_mut(self, visitor);
    }
}

impl<T: Place + ?Sized> Place for &mut T {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        T::visit(self, visitor);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        T::visit_mut(self, visitor);
    }
}

impl<T: Place> Place for Option<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|member| member.visit(visitor));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.iter_mut().for_each(|member| member.visit_mut(visitor));
    }
}

/// Implements [`Place`] for collections. `$named` turns their iterators into (name, member) pairs.
macro_rules! collections {
    ($([$($generics:tt)*] $type:ty => $named:ident;)*) => {$(
        impl<T: Place, $($generics)*> Place for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                self.iter().$named().for_each(|(name, member)| visitor.member(name, member));
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                self.iter_mut().$named().for_each(|(name, member)| visitor.member(name, member));
            }
        }
    )*};
}
collections! {
    [] [T] => enumerate;
    [const N: usize] [T; N] => enumerate;
    [] Vec<T> => enumerate;
    [] VecDeque<T> => enumerate;
    [K: Display] BTreeMap<K, T> => into_iter;
    [K: Display, S] HashMap<K, T, S> => into_iter;
}

macro_rules! tuple {
    ($($type:ident $field:tt),*) => {
        impl<$($type: Place),*> Place for ($($type,)*) {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                $(visitor.member($field, &self.$field);)*
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                $(visitor.member($field, &mut self.$field);)*
            }
        }
    };
}
for_each_tuple!(tuple);
