//! A group that spans processes, through MPI. Tensors travel by way of the host.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use situ_core::{DType, Result, bail, ensure, lock};

use super::Group;
use crate::nn::Param;
use crate::{Element, Gradients, IntoDevice, Place, PlaceExt, Tensor};

/// MPI counts elements in an `int`.
const MESSAGE_LEN: usize = 1 << 26;

pub(super) struct World {
    pub rank: usize,
    pub processes: usize,
    /// Ends MPI when it drops, if it was started here.
    universe: Option<Universe>,
}

/// Whether some process has dropped its group, after which none can be waited for.
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

// Ending MPI waits for the others. If this process stops early, they must not be waiting for it.
impl Drop for World {
    fn drop(&mut self) {
        if self.universe.is_some() {
            meet([0; 3], true);
        }
    }
}

/// The largest of each of the processes' numbers, unless one of them is leaving or has left.
fn meet([a, b, c]: [u64; 3], is_leaving: bool) -> Option<[u64; 3]> {
    if HAS_LEFT.load(Ordering::Relaxed) {
        return None;
    }
    let (own, mut largest) = ([a, b, c, is_leaving.into()], [0; 4]);
    SimpleCommunicator::world().all_reduce_into(&own[..], &mut largest[..], SystemOperation::max());
    let [a, b, c, leaving] = largest;
    HAS_LEFT.store(leaving != 0, Ordering::Relaxed);
    (leaving == 0).then_some([a, b, c])
}

impl Group {
    /// A group of every process that `mpirun` started, each with as many devices of its own.
    ///
    /// It starts MPI unless the program has, and then ends it when dropped, so make one group and
    /// keep it. Every process must make the same calls on it in the same order, from one thread.
    ///
    /// It needs the `mpi` feature.
    pub fn mpi<D: IntoDevice>(devices: impl IntoIterator<Item = D>) -> Result<Group> {
        static STARTING: Mutex<()> = Mutex::new(());
        let devices = Group::new(devices)?.devices;
        let _one_at_a_time = lock(&STARTING);
        let is_over = mpi::environment::is_finalized();
        ensure!(
            !is_over,
            Unsupported,
            "MPI cannot start twice in a process; keep the first `Group`"
        );
        let universe =
            mpi::initialize_with_threading(mpi::Threading::Funneled).map(|started| started.0);
        let world = SimpleCommunicator::world();
        let world =
            World { rank: world.rank() as usize, processes: world.size() as usize, universe };
        agree("the number of devices", devices.len(), Ok(()))?;
        Ok(Group { devices, world: Some(world) })
    }
}

impl World {
    /// `model` with the values of rank 0.
    pub fn broadcast<M: Place + Clone>(&self, model: &M) -> Result<M> {
        let mut tensors = model.named_tensors();
        let outline: Vec<_> =
            tensors.iter().map(|(name, x)| (name, x.dtype(), x.shape())).collect();
        let contents = agree(
            "the model",
            outline,
            tensors.values().map(Tensor::to_bytes).collect::<Result<Vec<_>>>(),
        )?;
        let world = SimpleCommunicator::world();
        let mut received = Vec::new();
        for mut bytes in contents {
            bytes
                .chunks_mut(MESSAGE_LEN)
                .for_each(|chunk| world.process_at_rank(0).broadcast_into(chunk));
            received.push(bytes);
        }
        for (tensor, bytes) in tensors.values_mut().zip(received) {
            *tensor = Tensor::from_bytes(&bytes, tensor.dtype(), tensor.shape(), &*tensor)?;
        }
        let mut model = model.clone();
        model.load_tensors(tensors)?;
        Ok(model)
    }

    /// The sum of every process's `gradients`. A parameter has one if it does in any process.
    pub fn sum(
        &self,
        mut parameters: Vec<(String, Param)>,
        gradients: &Gradients,
    ) -> Result<Gradients> {
        parameters.retain(|(_, parameter)| !parameter.is_frozen());
        parameters.sort_by(|a, b| a.0.cmp(&b.0));
        match parameters.iter().any(|(_, parameter)| parameter.dtype().to_real() == DType::F64) {
            true => sum_as::<f64>(&parameters, gradients),
            false => sum_as::<f32>(&parameters, gradients),
        }
    }
}

fn sum_as<T: Element + Equivalence + From<bool> + PartialEq>(
    parameters: &[(String, Param)],
    gradients: &Gradients,
) -> Result<Gradients> {
    // One message holds, for each parameter, whether it has a gradient and then the elements.
    let pack = || {
        let on_host = |(_, parameter): &(String, Param)| {
            gradients.get(parameter)?.pairs().to(("cpu", T::DTYPE))
        };
        let mut message: Vec<T> = Vec::new();
        for (gradient, (_, parameter)) in
            parameters.iter().map(on_host).collect::<Result<Vec<_>>>()?.iter().zip(parameters)
        {
            message.push(gradients.contains(parameter).into());
            message.append(&mut gradient.to_vec()?);
        }
        Ok(message)
    };
    let outline: Vec<_> = parameters.iter().map(|(name, x)| (name, x.dtype(), x.shape())).collect();
    let message = agree("the trained parameters", outline, pack())?;
    let mut total = message.clone();
    for (own, sum) in message.chunks(MESSAGE_LEN).zip(total.chunks_mut(MESSAGE_LEN)) {
        SimpleCommunicator::world().all_reduce_into(own, sum, SystemOperation::sum());
    }

    let (mut sum, mut rest) = (Gradients::default(), &total[..]);
    for (_, parameter) in parameters {
        let (own, others) = rest.split_at(1 + parameter.pairs().numel());
        rest = others;
        if own[0] != false.into() {
            let bytes = bytemuck::cast_slice(&own[1..]);
            sum.add(
                parameter.id(),
                Tensor::from_bytes(bytes, T::DTYPE, parameter.value.shape(), &parameter.pairs())?,
            )?;
        }
    }
    Ok(sum)
}

/// Gives `ready` if it is `Ok` in every process and they all have the same `outline`. Otherwise all
/// fail together, where one that failed alone would leave the others waiting for ever.
fn agree<T>(what: &str, outline: impl Hash, ready: Result<T>) -> Result<T> {
    let mut hasher = DefaultHasher::new();
    outline.hash(&mut hasher);
    let own = [hasher.finish(), !hasher.finish(), u64::from(ready.is_err())];
    let (largest, ready) = (meet(own, false), ready?);
    let Some(largest) = largest else {
        bail!(Transfer, "an MPI process has left the group; see its error")
    };
    ensure!(largest[2] == 0, Transfer, "another MPI process failed; see its error");
    ensure!(
        largest[0] == !largest[1],
        Argument,
        "the MPI processes differ in {what}; run one program in all"
    );
    Ok(ready)
}
