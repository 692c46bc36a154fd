//! The calls that move, list and wait for the members of a [`Place`].

use std::collections::BTreeMap;

use situ_core::{Result, Value, Waiting, block_on};

use super::{Change, Member, Place, Role, VisitorMut};
use super::{distinct_devices, load, members, moves, replace, ties};
use crate::nn::Param;
use crate::{Device, IntoOptions, Tensor, trial};

/// What can be done with any [`Place`].
pub trait PlaceExt: Place {
    /// Replaces every tensor with its [`to`](Tensor::to). If any fails, none is replaced. Tensors
    /// that share storage still do afterwards, and a leaf stays the same leaf.
    ///
    /// In a value that holds a module or an optimizer, a dtype applies only to floats, and a memory
    /// format only to tensors of its rank. `nograd` freezes the parameters, and `grad` thaws them.
    /// A parameter moves for all its clones, so take a [`deep_clone`](PlaceExt::deep_clone) to have
    /// a model in two places.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let mut model = Linear::new(3, 2, ())?;
    /// model.move_to("cpu f16")?;
    /// assert_eq!(model.weight.dtype(), DType::F16);
    /// # Ok::<(), Error>(())
    /// ```
    fn move_to(&mut self, options: impl IntoOptions) -> Result<()> {
        let mut members = members(self);
        let moved = moves::together(&members, &options.into_options()?)?;
        members.iter_mut().zip(moved).for_each(|(member, moved)| member.tensor = moved);
        replace(self, members);
        Ok(())
    }

    /// The dotted name and the device of each tensor.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let pair = (Tensor::ones([2], "cpu")?, Tensor::ones([2], "cpu")?);
    /// assert_eq!(pair.devices()[1], ("1".to_string(), Device::cpu()));
    /// # Ok::<(), Error>(())
    /// ```
    fn devices(&self) -> Vec<(String, Device)> {
        members(self)
            .into_iter()
            .map(|member| (member.name, member.tensor.device.clone()))
            .collect()
    }

    /// Every tensor by its dotted name, detached: PyTorch's `state_dict`.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// assert!(Linear::new(3, 2, ())?.named_tensors().keys().eq(["bias", "weight"]));
    /// # Ok::<(), Error>(())
    /// ```
    fn named_tensors(&self) -> BTreeMap<String, Tensor> {
        members(self).into_iter().map(|member| (member.name, member.tensor.detach())).collect()
    }

    /// Takes each tensor's values from `tensors`, and keeps its device, dtype and identity: PyTorch's
    /// `load_state_dict`. Tied parameters need only one of their names.
    ///
    /// # Errors
    ///
    /// [`Format`](crate::ErrorKind::Format), listing every missing, extra and mis-shaped name, and
    /// tied names whose values differ. Nothing has changed then.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let (trained, mut fresh) = (Linear::new(3, 2, ())?, Linear::new(3, 2, ())?);
    /// fresh.load_tensors(trained.named_tensors())?;
    /// assert_eq!(fresh.weight.to_vec::<f32>()?, trained.weight.to_vec::<f32>()?);
    /// # Ok::<(), Error>(())
    /// ```
    fn load_tensors(&mut self, tensors: BTreeMap<String, Tensor>) -> Result<()> {
        load(self, ties::members_and_replicas(self), tensors, "load_tensors")
    }

    /// A clone whose parameters and statistics are new ones, which start from the same values and
    /// then change apart. Parameters that were tied to each other still are. No elements are copied.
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
        ties::set_apart(&mut clone);
        clone
    }

    /// Each parameter, once, under its first name. Whatever sets, moves, freezes or trains them
    /// does so in the model.
    ///
    /// ```
    /// # use situ::{nn::Linear, prelude::*};
    /// let count: usize = Linear::new(3, 2, ())?.parameters().iter().map(|(_, p)| p.numel()).sum();
    /// assert_eq!(count, 8);
    /// # Ok::<(), Error>(())
    /// ```
    fn parameters(&self) -> Vec<(String, Param)> {
        let mut seen = std::collections::BTreeSet::new();
        let distinct = |Member { name, role, variable, .. }| match role {
            Role::Param(id) if seen.insert(id) => Some((name, Param(variable?))),
            _ => None,
        };
        members(self).into_iter().filter_map(distinct).collect()
    }

    /// The parameters that are not frozen, each under its first name. They are the model's own, so
    /// saving and loading this map saves and loads only what is trained, such as adapters.
    ///
    /// ```
    /// # use situ::{files, nn::Linear, prelude::*};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("head.safetensors");
    /// let model = || Result::Ok([Linear::new(3, 3, "nograd")?, Linear::new(3, 2, ())?]);
    /// let (trained, fresh) = (model()?, model()?);
    /// assert!(trained.trainable().keys().eq(["1.bias", "1.weight"]));
    /// files::save(&path, trained.trainable())?;
    /// fresh.trainable().load_tensors(files::load(&path, ())?)?;
    /// assert_eq!(fresh[1].weight.to_vec::<f32>()?, trained[1].weight.to_vec::<f32>()?);
    /// # Ok::<(), Error>(())
    /// ```
    fn trainable(&self) -> BTreeMap<String, Param> {
        self.parameters().into_iter().filter(|(_, parameter)| !parameter.is_frozen()).collect()
    }

    /// Puts every module in training mode, in which they are made.
    fn train(&mut self) {
        self.visit_mut(&mut VisitorMut { change: Change::Training(true) });
    }

    /// Puts every module in evaluation mode: no dropout, and running statistics.
    ///
    /// ```
    /// # use situ::{nn::Dropout, prelude::*};
    /// let mut dropout = Dropout::new(0.5)?;
    /// dropout.eval();
    /// assert_eq!(dropout.forward(&Tensor::ones([3], ())?)?.to_vec::<f32>()?, [1.0; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    fn eval(&mut self) {
        self.visit_mut(&mut VisitorMut { change: Change::Training(false) });
    }

    /// Plans the work of every tensor together and issues it, without waiting.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let results = vec![Tensor::ones([8], "cpu")?.exp()?, Tensor::ones([8], "cpu")?.sin()?];
    /// results.start_computing()?;
    /// # Ok::<(), Error>(())
    /// ```
    fn start_computing(&self) -> Result<()> {
        Value::start_all(members(self).iter().map(|member| &member.tensor.value))
    }

    /// Waits for every tensor, and for all else that is issued to their devices.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let results = vec![Tensor::ones([8], "cpu")?.exp()?, Tensor::ones([8], "cpu")?.sin()?];
    /// results.sync()?;
    /// assert!(results.iter().all(Tensor::is_ready));
    /// # Ok::<(), Error>(())
    /// ```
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
    trial::report_own()
}
