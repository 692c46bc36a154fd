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

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use situ_core::{DType, Lane, Result, Value, bail, ensure};

use crate::list_map::ListMap;
use crate::optim::state::{Key, MASTER, ParamState, RESIDUAL};
use crate::optim::{Optimizer, SCALER_NAMES};
use crate::place::{self, Member, Problems, Role, Variable};
use crate::{Device, Place, Tensor, files};

const VERSION: u64 = 2;
const PREFIX: &str = "situ.";
const VERSION_NAME: &str = "situ.version";
const STEPS_NAME: &str = "situ.steps";
/// Followed by `cpu`, or by a device's place among the model's.
const GENERATOR_PREFIX: &str = "situ.generator.";
const SCALER_PREFIX: &str = "situ.scaler.";

type Tensors = BTreeMap<String, Tensor>;

fn state_name(parameter: &str, kind: &str) -> String {
    format!("situ.optimizer.{parameter}.{kind}")
}

fn scaler_names() -> [String; 2] {
    SCALER_NAMES.map(|name| format!("{SCALER_PREFIX}{name}"))
}

/// Writes a checkpoint in one step, so that a crash leaves the last one whole.
///
/// The path must end in `.safetensors`. What is tied is stored once. The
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
    files::save(path, contents(model, optimizer)?)
}

/// The tensors that a checkpoint's file holds.
pub(crate) fn contents(
    model: &dyn Place,
    optimizer: &dyn Optimizer,
) -> Result<Vec<(String, Tensor)>> {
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
        (STEPS_NAME.to_string(), numbers(&[optimizer.rule(Key).state().steps.exact()?])?),
    ];
    if let Some(kept) = optimizer.rule(Key).state().scaling().and_then(|x| x.kept.clone()) {
        tensors.extend(scaler_names().into_iter().zip(kept));
    }
    let mut seen = BTreeSet::new();
    for member @ Member { name, tensor, .. } in &members {
        if member.id().is_some_and(|id| !seen.insert(id)) {
            continue;
        }
        if let Some(state) = member.id().and_then(|id| optimizer.rule(Key).state().params.get(id)) {
            put_state(&mut tensors, name, &tensor.detach(), state)?;
        }
        tensors.push((name.clone(), tensor.detach()));
    }
    for (label, device) in generators(&place::distinct_devices(&members)) {
        tensors.push((format!("{GENERATOR_PREFIX}{label}"), numbers(&device.generator_state())?));
    }
    Ok(tensors)
}

fn put_state(
    tensors: &mut Vec<(String, Tensor)>,
    name: &str,
    parameter: &Tensor,
    state: &ParamState,
) -> Result<()> {
    let steps = state.steps.exact()?;
    if steps == 0 {
        return Ok(());
    }
    tensors.push((state_name(name, "step"), numbers(&[steps])?));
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
    resume(&format!("{path:?}"), files::load(path, "cpu")?, model, optimizer)
}

/// [`load`], of a file's tensors on the CPU. Errors call the file `file`.
pub(crate) fn resume(
    file: &str,
    mut tensors: Tensors,
    model: &mut dyn Place,
    optimizer: &mut dyn Optimizer,
) -> Result<()> {
    let (mut members, mut problems) = (takers(file, &mut tensors, model)?, Problems::default());
    let sources = problems.pair(&members, &mut tensors)?;
    let extra = tensors.extract_if(.., |name, _| !name.starts_with(PREFIX)).collect();
    std::mem::take(&mut problems).verdict(file, "model", &extra)?;
    let steps = problems.take(&mut tensors, STEPS_NAME, &[1]);
    let mut states =
        take_states(&members, optimizer.rule(Key).kept(), &mut tensors, &mut problems)?;
    let scale = take_scale(&mut tensors, &mut problems)?;
    let saved_generators: Tensors =
        tensors.extract_if(.., |name, _| name.starts_with(GENERATOR_PREFIX)).collect();
    problems.verdict(file, "optimizer, which must be of the kind that saved them", &tensors)?;

    let steps = steps.map_or(Ok(0), |steps| read_count(STEPS_NAME, &steps))?;
    let mut restored = Vec::new();
    for (label, device) in generators(&place::distinct_devices(&place::members(model))) {
        let name = format!("{GENERATOR_PREFIX}{label}");
        if let Some(state) = saved_generators.get(&name) {
            restored.push((device, read_numbers(&name, state)?));
        }
    }
    place::give(&mut members, &sources)?;
    for Member { tensor: weight, role, .. } in &members {
        if let Role::Param(id) = *role
            && let Some(state) = states.get_mut(id)
            && let Some(residual) = state.tensors.remove(RESIDUAL)
        {
            let residual = residual.to(weight.device())?;
            state.tensors.insert(MASTER, (weight.detach().widened() + residual)?);
            state.rounded = Some(weight.identity());
        }
    }
    Value::start_all(states.values().flat_map(|state| state.tensors.values()).map(|x| &x.value))?;
    place::replace(model, members);
    let state = optimizer.rule_mut(Key).state_mut();
    (state.steps, state.params) = (steps.into(), states);
    if let Some(scaling) = state.scaling_mut() {
        scaling.kept = scale;
    }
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
    let path = path.as_ref();
    restore_model(&format!("{path:?}"), files::load(path, "cpu")?, model)
}

/// [`load_model`], as [`resume`] is to [`load`].
pub(crate) fn restore_model(file: &str, mut tensors: Tensors, model: &mut dyn Place) -> Result<()> {
    let members = takers(file, &mut tensors, model)?;
    tensors.retain(|name, _| !name.starts_with(PREFIX));
    place::load(model, members, tensors, file)
}

/// Removes and checks a checkpoint's version, and gives the members that are to take the rest.
fn takers(file: &str, tensors: &mut Tensors, model: &dyn Place) -> Result<Vec<Member>> {
    let Some(version) = tensors.remove(VERSION_NAME) else {
        bail!(Format, "{file} is not a checkpoint; for plain weights, use `load_tensors`");
    };
    let [version] = read_numbers(VERSION_NAME, &version)?;
    ensure!(
        (1..=VERSION).contains(&version),
        Format,
        "{file} has format version {version}, and this Situ reads up to {VERSION}; upgrade it"
    );
    let mut members = place::members_and_replicas(model);
    if version == 1 {
        untie_those_that_differ(&mut members[..place::members(model).len()], tensors)?;
    }
    Ok(members)
}

/// In format 1, clones could hold values of their own. To keep them all, each value after the first
/// gets a new variable.
fn untie_those_that_differ(members: &mut [Member], tensors: &Tensors) -> Result<()> {
    let mut seen = BTreeMap::<u64, Vec<(&Tensor, Variable)>>::new();
    for Member { name, tensor, role, variable } in members {
        let (Some(variable), Some(saved)) = (variable, tensors.get(name)) else { continue };
        let values = seen.entry(variable.id()).or_default();
        let is_equal = values.iter().map(|(known, _)| place::are_equal(known, saved));
        match is_equal.collect::<Result<Vec<_>>>()?.iter().position(|&is_equal| is_equal) {
            Some(0) => {}
            Some(place) => *variable = values[place].1.clone(),
            None if values.is_empty() => values.push((saved, variable.clone())),
            None => *variable = values.push_mut((saved, Variable::new(tensor))).1.clone(),
        }
        if let Role::Param(id) = role {
            *id = variable.id();
        }
    }
    Ok(())
}

/// The state of each parameter that had been updated, beside that parameter.
fn take_states(
    members: &[Member],
    kept: &[&'static str],
    tensors: &mut Tensors,
    problems: &mut Problems,
) -> Result<ListMap<u64, ParamState>> {
    let mut states = ListMap::default();
    for Member { name, tensor: parameter, role, .. } in members {
        let Role::Param(id) = role else { continue };
        let Some(steps) = tensors.remove(&state_name(name, "step")) else { continue };
        let steps = read_count(&state_name(name, "step"), &steps)?;
        let mut state =
            ParamState { name: name.clone(), steps: steps.into(), ..ParamState::default() };
        let residual = tensors.contains_key(&state_name(name, RESIDUAL)).then_some(RESIDUAL);
        for kind in kept.iter().copied().chain(residual) {
            if let Some(saved) =
                problems.take(tensors, &state_name(name, kind), parameter.value.shape())
            {
                let wide = Lane::of(parameter.value.dtype()).dtype();
                state.tensors.insert(kind, saved.to((parameter, wide))?);
            }
        }
        states.insert(*id, state);
    }
    Ok(states)
}

/// What a loss scaler had kept, if there was one.
fn take_scale(tensors: &mut Tensors, problems: &mut Problems) -> Result<Option<[Tensor; 2]>> {
    let names = scaler_names();
    if !names.iter().any(|name| tensors.contains_key(name)) {
        return Ok(None);
    }
    let [Some(scale), Some(good)] = names.each_ref().map(|x| problems.take(tensors, x, &[])) else {
        return Ok(None);
    };
    let is_sound = scale.dtype().is_float() && good.dtype() == DType::I32;
    let scale = if is_sound { scale.to(DType::F32)?.item::<f32>()? } else { f32::NAN };
    ensure!(
        scale.is_normal() && scale > 0.0,
        Format,
        "the checkpoint is damaged: {names:?} should be a float above 0 and an i32"
    );
    // Uncommitted, they follow the model wherever it is.
    Ok(Some([Tensor::new(scale)?, Tensor::new(good.item::<i32>()?)?]))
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
