//! Saves and resumes a training run: the model, the optimizer and the random generators.
//!
//! A checkpoint is a safetensors file. The model's tensors have their own names, and all else is
//! under `situ.`. To save or load only weights, use [`files`] with
//! [`named_tensors`](crate::PlaceExt::named_tensors) and
//! [`load_tensors`](crate::PlaceExt::load_tensors).
//!
//! ```
//! use situ::{checkpoint, nn::Linear, optim::Adam, prelude::*};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("run.safetensors");
//! let (model, optimizer) = (Linear::new(3, 2, "cpu")?, Adam::new(1e-3));
//! checkpoint::save(&path, &model, &optimizer)?;
//!
//! let (mut resumed, mut optimizer) = (Linear::new(3, 2, "gpu")?, Adam::new(1e-3));
//! checkpoint::load(&path, &mut resumed, &mut optimizer)?;
//! assert_eq!(resumed.weight.to_vec::<f32>()?, model.weight.to_vec::<f32>()?);
//! # Ok::<(), Error>(())
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use situ_core::{DType, Lane, Result, Value, bail, ensure};

use crate::list_map::ListMap;
use crate::optim::Optimizer;
use crate::optim::state::{Key, MASTER, ParamState};
use crate::place::{self, Member, Problems, Role};
use crate::{Device, Place, Tensor, files};

const VERSION: u64 = 1;
const PREFIX: &str = "situ.";
const VERSION_NAME: &str = "situ.version";
const STEPS_NAME: &str = "situ.steps";
/// Followed by `cpu`, or by a device's place among the model's.
const GENERATOR_PREFIX: &str = "situ.generator.";
/// A master weight is stored as its difference from the parameter.
const RESIDUAL: &str = "residual";

type Tensors = BTreeMap<String, Tensor>;

fn state_name(parameter: &str, kind: &str) -> String {
    format!("situ.optimizer.{parameter}.{kind}")
}

/// Writes a checkpoint in one step, so that a crash leaves the last one whole.
///
/// The path must end in `.safetensors`. Tied parameters that share storage are stored once. The
/// optimizer's settings and schedule are not stored: make it the same way before [`load`].
pub fn save(path: impl AsRef<Path>, model: &dyn Place, optimizer: &dyn Optimizer) -> Result<()> {
    let path = path.as_ref();
    let is_safetensors =
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("safetensors"));
    ensure!(
        is_safetensors,
        Argument,
        "cannot save {path:?}: end a checkpoint's name in .safetensors"
    );
    let members = place::members(model);
    if let Some(member) = members.iter().find(|member| member.name.starts_with(PREFIX)) {
        bail!(
            Argument,
            "cannot save {:?}: names that start with `{PREFIX}` are reserved",
            member.name
        );
    }
    let mut tensors = vec![
        (VERSION_NAME.to_string(), numbers(&[VERSION])?),
        (STEPS_NAME.to_string(), numbers(&[optimizer.steps()])?),
    ];
    let mut first_clones = BTreeMap::new();
    for Member { name, tensor, role } in &members {
        if let Role::Param(id) = role {
            match first_clones.get(id) {
                Some(first) if *first == tensor.identity() => continue,
                // A clone that was frozen, or left out of the updates, has values of its own.
                Some(_) => {}
                None => {
                    first_clones.insert(id, tensor.identity());
                    if let Some(state) = optimizer.rule(Key).state().params.get(*id) {
                        put_state(&mut tensors, name, &tensor.detach(), state)?;
                    }
                }
            }
        }
        tensors.push((name.clone(), tensor.detach()));
    }
    for (label, device) in generators(&place::distinct_devices(&members)) {
        tensors.push((format!("{GENERATOR_PREFIX}{label}"), numbers(&device.generator_state())?));
    }
    files::save(path, tensors)
}

fn put_state(
    tensors: &mut Vec<(String, Tensor)>,
    name: &str,
    parameter: &Tensor,
    state: &ParamState,
) -> Result<()> {
    tensors.push((state_name(name, "step"), numbers(&[state.steps])?));
    for (kind, tensor) in state.tensors.iter() {
        tensors.push(match kind {
            MASTER => {
                let residual = state.exact_weight(parameter)? - parameter.widened();
                (state_name(name, RESIDUAL), residual?)
            }
            _ => (state_name(name, kind), tensor.clone()),
        });
    }
    Ok(())
}

/// Resumes from a checkpoint. The model keeps its own devices and dtypes, and the optimizer's state
/// goes beside it. The generators of the model's devices carry on from those that it was saved on.
///
/// # Errors
///
/// [`Format`](crate::ErrorKind::Format), listing every missing, extra and mis-shaped name. After
/// any error, nothing has changed.
pub fn load(
    path: impl AsRef<Path>,
    model: &mut dyn Place,
    optimizer: &mut dyn Optimizer,
) -> Result<()> {
    let path = path.as_ref();
    let mut tensors = read(path)?;
    let (members, mut problems) = (place::members(model), Problems::default());
    let sources = problems.pair(&members, &mut tensors);
    let steps = problems.take(&mut tensors, STEPS_NAME, &[1]);
    let mut states =
        take_states(&members, optimizer.rule(Key).kept(), &mut tensors, &mut problems)?;
    let saved_generators: Tensors =
        tensors.extract_if(.., |name, _| name.starts_with(GENERATOR_PREFIX)).collect();
    problems.verdict(&format!("{path:?}"), &tensors)?;

    let steps = steps.map_or(Ok(0), |steps| read_count(STEPS_NAME, &steps))?;
    let mut restored = Vec::new();
    for (label, device) in generators(&place::distinct_devices(&members)) {
        let name = format!("{GENERATOR_PREFIX}{label}");
        if let Some(state) = saved_generators.get(&name) {
            restored.push((device, read_numbers(&name, state)?));
        }
    }
    let placed = place::placed_like(&members, sources)?;
    for (member, weight) in members.iter().zip(&placed) {
        if let Role::Param(id) = member.role
            && let Some(state) = states.get_mut(id)
            && let Some(residual) = state.tensors.remove(RESIDUAL)
        {
            let residual = residual.to(weight.device())?;
            state.tensors.insert(MASTER, (weight.detach().widened() + residual)?);
            state.rounded = Some(weight.identity());
        }
    }
    Value::start_all(states.values().flat_map(|state| state.tensors.values()).map(|x| &x.value))?;
    place::replace(model, placed);
    let state = optimizer.rule_mut(Key).state_mut();
    (state.steps, state.params) = (steps, states);
    restored.into_iter().for_each(|(device, state)| device.set_generator_state(state));
    Ok(())
}

/// Takes only the model from a checkpoint, as for inference. It fails as [`load`] does.
///
/// ```
/// # use situ::{checkpoint, nn::Linear, optim::Sgd, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let (trained, mut served) = (Linear::new(3, 2, ())?, Linear::new(3, 2, "f16")?);
/// checkpoint::save(&path, &trained, &Sgd::new(0.1))?;
/// checkpoint::load_model(&path, &mut served)?;
/// assert_eq!(served.weight.to_bytes()?, trained.weight.to("f16")?.to_bytes()?);
/// # Ok::<(), Error>(())
/// ```
pub fn load_model(path: impl AsRef<Path>, model: &mut dyn Place) -> Result<()> {
    let mut tensors = read(path.as_ref())?;
    tensors.retain(|name, _| !name.starts_with(PREFIX));
    place::load(model, tensors, &format!("{:?}", path.as_ref()))
}

/// The tensors of a checkpoint whose version is known.
fn read(path: &Path) -> Result<Tensors> {
    let mut tensors = files::load(path, "cpu")?;
    let Some(version) = tensors.remove(VERSION_NAME) else {
        bail!(Format, "{path:?} is not a checkpoint; for plain weights, use `load_tensors`");
    };
    let [version] = read_numbers(VERSION_NAME, &version)?;
    ensure!(
        version == VERSION,
        Format,
        "{path:?} has format version {version}, and this Situ reads {VERSION}; upgrade it"
    );
    Ok(tensors)
}

/// The state of each parameter that had been updated, beside that parameter.
fn take_states(
    members: &[Member],
    kept: &[&'static str],
    tensors: &mut Tensors,
    problems: &mut Problems,
) -> Result<ListMap<u64, ParamState>> {
    let mut states = ListMap::default();
    for Member { name, tensor: parameter, role } in members {
        let Role::Param(id) = role else { continue };
        let Some(steps) = tensors.remove(&state_name(name, "step")) else { continue };
        let steps = read_count(&state_name(name, "step"), &steps)?;
        let mut state = ParamState { name: name.clone(), steps, ..ParamState::default() };
        let residual = tensors.contains_key(&state_name(name, RESIDUAL)).then_some(RESIDUAL);
        for kind in kept.iter().copied().chain(residual) {
            if let Some(saved) = problems.take(tensors, &state_name(name, kind), parameter.shape())
            {
                let wide = Lane::of(parameter.dtype()).dtype();
                state.tensors.insert(kind, saved.to((parameter, wide))?);
            }
        }
        states.insert(*id, state);
    }
    Ok(states)
}

/// The CPU, which often shuffles data, and then the model's devices, which win on loading.
fn generators(devices: &[Device]) -> impl Iterator<Item = (String, Device)> {
    let numbered =
        devices.iter().enumerate().map(|(place, device)| (place.to_string(), device.clone()));
    [("cpu".to_string(), Device::cpu())].into_iter().chain(numbered)
}

fn numbers(values: &[u64]) -> Result<Tensor> {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Tensor::from_bytes(&bytes, DType::I64, values.len(), "cpu")
}

fn read_count(name: &str, tensor: &Tensor) -> Result<u64> {
    let [count] = read_numbers(name, tensor)?;
    ensure!(count as i64 >= 0, Format, "the checkpoint is damaged: {name:?} is negative");
    Ok(count)
}

fn read_numbers<const N: usize>(name: &str, tensor: &Tensor) -> Result<[u64; N]> {
    let is_sound = tensor.dtype() == DType::I64 && tensor.numel() == N;
    ensure!(is_sound, Format, "the checkpoint is damaged: {name:?} should be i64[{N}]");
    let values = tensor.to_vec::<i64>()?;
    Ok(std::array::from_fn(|i| values[i] as u64))
}
