//! Data-parallel training: each device holds a replica of the model and takes part of the batch.
//!
//! ```
//! use situ::{nn::Linear, optim::Sgd, parallel::Group, prelude::*};
//!
//! let group = Group::new([Device::cpu(), Device::gpu(0)?])?;
//! let mut replicas = group.replicate(&Linear::new(3, 1, ())?)?;
//! let mut optimizer = Sgd::new(0.1);
//!
//! let batch = Tensor::rand([8, 3], ())?;
//! let mut grads = Vec::new();
//! for (replica, part) in replicas.iter().zip(group.split(&batch)?) {
//!     grads.push(replica.forward(&part)?.pow(2)?.mean(..)?.backward()?);
//! }
//! let mean = group.average(&replicas, grads)?;
//! optimizer.step(&mut replicas, &mean)?;
//! assert_eq!(replicas[0].weight.to_vec::<f32>()?, replicas[1].weight.to_vec::<f32>()?);
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "mpi")]
mod mpi;

use situ_core::{Result, Value, ensure};

use crate::{Device, Gradients, IntoDevice, Place, PlaceExt, Tensor, no_grad, place};

/// Devices that train one model together, in this process or across machines.
///
/// ```
/// # use situ::{parallel::Group, prelude::*};
/// let group = Group::new(["cpu", "cpu"])?;
/// assert_eq!((group.size(), group.rank()), (2, 0));
/// # Ok::<(), Error>(())
/// ```
pub struct Group {
    devices: Vec<Device>,
    #[cfg(feature = "mpi")]
    world: Option<mpi::World>,
}

impl Group {
    /// A group of this process's devices.
    pub fn new<D: IntoDevice>(devices: impl IntoIterator<Item = D>) -> Result<Group> {
        let devices: Vec<Device> =
            devices.into_iter().map(|x| x.device()).collect::<Result<_>>()?;
        ensure!(!devices.is_empty(), Argument, "Group: give at least one device");
        Ok(Group {
            devices,
            #[cfg(feature = "mpi")]
            world: None,
        })
    }

    /// This process's devices.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        #[cfg(feature = "mpi")]
        if let Some(world) = &self.world {
            return world.rank;
        }
        0
    }

    /// The number of devices in all processes.
    pub fn size(&self) -> usize {
        #[cfg(feature = "mpi")]
        if let Some(world) = &self.world {
            return world.processes * self.devices.len();
        }
        self.devices.len()
    }

    /// A copy of `model` on each of this process's devices. They and `model` have the same
    /// parameters, so a value that is given to one is given to all. Each has its own running
    /// statistics and dropout masks. Across machines, all start from the values of rank 0.
    pub fn replicate<M: Place + Clone>(&self, model: &M) -> Result<Vec<M>> {
        #[cfg(feature = "mpi")]
        let model = &match &self.world {
            Some(world) => world.broadcast(model)?,
            None => model.clone(),
        };
        let replica = |(i, device): (usize, &Device)| {
            let mut replica = model.clone();
            place::make_replica(&mut replica, self.rank() * self.devices.len() + i);
            replica.move_to(device).map(|()| replica)
        };
        let replicas = self.devices.iter().enumerate().map(replica).collect::<Result<_>>()?;
        self.part_generators();
        Ok(replicas)
    }

    /// Sends devices that share a seed far apart in its sequence, so that a model's own noise
    /// differs between them. Each process's first is left alone: they may shuffle the data alike.
    fn part_generators(&self) {
        const STRETCH: u64 = 1 << 48;
        for (i, device) in self.devices.iter().enumerate() {
            let ([seed, draws], earlier) = (device.generator_state(), &self.devices[..i]);
            if !earlier.contains(device) && earlier.iter().any(|other| other.seed() == seed) {
                let stretch = (self.rank() * self.devices.len() + i) as u64;
                device.set_generator_state([seed, stretch.wrapping_mul(STRETCH) + draws % STRETCH]);
            }
        }
    }

    /// Cuts axis 0 of a batch into [`size`](Group::size) equal parts, and gives this process's, each
    /// on its device.
    ///
    /// ```
    /// # use situ::{parallel::Group, prelude::*};
    /// let parts = Group::new(["cpu", "cpu"])?.split(&Tensor::arange(4, ())?)?;
    /// assert_eq!(parts[1].to_vec::<i64>()?, [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split(&self, batch: &Tensor) -> Result<Vec<Tensor>> {
        let (rows, parts) = (batch.shape()[batch.real_axis("split", 0)?], self.size());
        // With unequal parts, the mean of their gradients would not be the batch's.
        ensure!(
            rows % parts == 0,
            Shape,
            "split: {rows} rows do not make {parts} equal parts; drop the rest"
        );
        let part = |(i, device): (usize, &Device)| {
            batch
                .part(0, (self.rank() * self.devices.len() + i) * (rows / parts), rows / parts)
                .to(device)
        };
        self.devices.iter().enumerate().map(part).collect()
    }

    /// The mean over the whole group of the gradients of `replicas`, given one set for each of this
    /// process's devices.
    pub fn average(
        &self,
        replicas: &dyn Place,
        gradients: impl IntoIterator<Item = Gradients>,
    ) -> Result<Gradients> {
        let gradients: Vec<Gradients> = gradients.into_iter().collect();
        let (given, needed) = (gradients.len(), self.devices.len());
        ensure!(
            given == needed,
            Argument,
            "average: there are {given} sets of gradients for {needed} devices"
        );
        no_grad(|| {
            let mut mean = Gradients::default();
            let parameters = replicas.parameters();
            for (_, parameter) in &parameters {
                for gradient in gradients.iter().filter_map(|set| set.by_key.get(&parameter.id())) {
                    let share = gradient.to(parameter.device())?.widened() / self.size();
                    mean.add(parameter.id(), share?)?;
                }
            }
            #[cfg(feature = "mpi")]
            if let Some(world) = &self.world {
                mean = world.sum(parameters, &mean)?;
            }
            Value::start_all(mean.values())?;
            Ok(mean)
        })
    }
}

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Group").field("devices", &self.devices).field("size", &self.size()).finish()
    }
}
