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
//! # let path = std::env::temp_dir().join(format!("situ-{}.safetensors", std::process::id()));
//! let (model, optimizer) = (Linear::new(3, 2, "cpu")?, Adam::new(1e-3));
//! checkpoint::save(&path, &model, &optimizer)?;
//!
//! let (mut resumed, mut optimizer) = (Linear::new(3, 2, "gpu")?, Adam::new(1e-3));
//! checkpoint::load(&path, &mut resumed, &mut optimizer)?;
//! assert_eq!(resumed.weight.to_vec::<f32>()?, model.weight.to_vec::<f32>()?);
//! # _ = std::fs::remove_file(path);
//! # Ok::<(), Error>(())
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use situ_core::{DType, Lane, Result, Value, bail, ensure};

use crate::optim::Optimizer;
use crate::optim::state::{Key, ParamState, RESIDUAL};
use crate::place::{self, Problems, Role};
use crate::{Device, Place, PlaceExt, Tensor, files};

const VERSION: u64 = 1;
const PREFIX: &str = "situ.";
const VERSION_NAME: &str = "situ.version";
const STEPS_NAME: &str = "situ.steps";
/// Followed by `cpu`, or by a device's place among the model's.
const GENERATOR_PREFIX: &str = "situ.generator.";

type Tensors = BTreeMap<String, Tensor>;

fn state_name(parameter: &str, kind: &str) -> String {
    format!("situ.optimizer.{parameter}.{kind}")
}

/// Writes a checkpoint in one step, so that a crash leaves the last one whole.
///
/// The path must end in `.safetensors`. Tied parameters are stored once. The optimizer's settings
/// and schedule are not stored: make it the same way before [`load`].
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
    let others = members.iter().filter(|member| !matches!(member.role, Role::Param(_)));
    let mut tensors: Vec<_> =
        others.map(|member| (member.name.clone(), member.tensor.clone())).collect();
    tensors.push((VERSION_NAME.into(), numbers(&[VERSION])?));
    tensors.push((STEPS_NAME.into(), numbers(&[optimizer.steps()])?));
    for (name, parameter) in model.parameters() {
        if let Some(state) = optimizer.rule(Key).state().params.get(&parameter.id()) {
            tensors.push((state_name(&name, "step"), numbers(&[state.steps])?));
            tensors
                .extend(state.tensors.iter().map(|(kind, x)| (state_name(&name, kind), x.clone())));
        }
        tensors.push((name, parameter.detach()));
    }
    for (label, device) in generators(&place::distinct_devices(&members)) {
        tensors.push((format!("{GENERATOR_PREFIX}{label}"), numbers(&device.generator_state())?));
    }
    files::save(path, tensors)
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
    let states = take_states(model, optimizer.rule(Key).kept(), &mut tensors, &mut problems)?;
    let saved_generators: Tensors =
        tensors.extract_if(.., |name, _| name.starts_with(GENERATOR_PREFIX)).collect();
    problems.verdict(&format!("{path:?}"), &tensors)?;

    let [steps] = steps.map_or(Ok([0]), |steps| read_numbers(STEPS_NAME, &steps))?;
    let mut restored = Vec::new();
    for (label, device) in generators(&place::distinct_devices(&members)) {
        let name = format!("{GENERATOR_PREFIX}{label}");
        if let Some(state) = saved_generators.get(&name) {
            restored.push((device, read_numbers(&name, state)?));
        }
    }
    Value::start_all(states.values().flat_map(|state| state.tensors.values()).map(|x| &x.value))?;
    place::replace(model, place::placed_like(&members, sources)?);
    let state = optimizer.rule_mut(Key).state_mut();
    (state.steps, state.params) = (steps, states);
    restored.into_iter().for_each(|(device, state)| device.set_generator_state(state));
    Ok(())
}

/// Takes only the model from a checkpoint, as for inference. It fails as [`load`] does.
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
    model: &dyn Place,
    kept: &[&'static str],
    tensors: &mut Tensors,
    problems: &mut Problems,
) -> Result<BTreeMap<u64, ParamState>> {
    let mut states = BTreeMap::new();
    for (name, parameter) in model.parameters() {
        let Some(steps) = tensors.remove(&state_name(&name, "step")) else { continue };
        let [steps] = read_numbers(&state_name(&name, "step"), &steps)?;
        let mut state = ParamState { name: name.clone(), steps, ..ParamState::default() };
        let residual = tensors.contains_key(&state_name(&name, RESIDUAL)).then_some(RESIDUAL);
        for kind in kept.iter().copied().chain(residual) {
            if let Some(tensor) =
                problems.take(tensors, &state_name(&name, kind), parameter.shape())
            {
                state
                    .tensors
                    .insert(kind, tensor.to((&*parameter, Lane::of(parameter.dtype()).dtype()))?);
            }
        }
        states.insert(parameter.id(), state);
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

fn read_numbers<const N: usize>(name: &str, tensor: &Tensor) -> Result<[u64; N]> {
    let is_sound = tensor.dtype() == DType::I64 && tensor.numel() == N;
    ensure!(is_sound, Format, "the checkpoint is damaged: {name:?} should be i64[{N}]");
    let values = tensor.to_vec::<i64>()?;
    Ok(std::array::from_fn(|i| values[i] as u64))
}
