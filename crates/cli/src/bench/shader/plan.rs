//! Turns a variant into a launch: its sizes, its grid, and the contents of its buffers.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::arithmetic::{count, evaluate};
use super::data::{self, Given};
use super::layout::{self, Buffer, Field, Slot};
use super::options::last;
use super::seeds::{self, Seeds, Trial, Values};
use super::variant::Variant;
use super::worker::{Launch, Output};

/// The most that the engine passes as a uniform.
const MAX_UNIFORM_BYTES: usize = 4096;

/// What the variants of a run have in common.
pub struct Shared<'a> {
    pub inputs: Given,
    pub expected: Given,
    /// The outputs that start from seeded values, since a shader reads them. Others start as zeros.
    pub seeded_outputs: Vec<String>,
    pub seeds: Seeds,
    /// The largest binding of any of the devices.
    pub max_bytes: u64,
    /// Where the buffers' contents are kept for the worker.
    pub folder: &'a Path,
}

/// A variant that is ready to run.
pub struct Plan {
    pub variant: Variant,
    /// On the plain values.
    pub launch: Launch,
    pub flops: f64,
}

impl Shared<'_> {
    fn is_input(&self, role: &str, buffer: &Buffer) -> bool {
        !buffer.is_writable || self.seeded_outputs.iter().any(|name| name == role)
    }

    /// A sample of the numbers that are seeded in a buffer, with each of their types.
    pub fn seeded_slots(&self, role: &str, buffer: &Buffer) -> Vec<Slot> {
        if !self.is_input(role, buffer) {
            return Vec::new();
        }
        let fields = buffer.fields.iter().filter(|field| field.is_array).map(|field| &field.slots);
        let last = buffer.array.iter().filter(|_| self.inputs.get(role).is_none());
        fields.chain(last.map(|array| &array.slots)).flatten().copied().collect()
    }
}

/// Gives each of a variant's arrays its length.
pub fn sized(mut variant: Variant, shared: &Shared) -> Result<Variant> {
    for index in 0..variant.buffers.len() {
        let elements = elements(&variant, index, shared)?;
        let buffer = &mut variant.buffers[index];
        buffer.array.iter_mut().for_each(|array| array.count = elements);
        let (name, bytes, most) = (&buffer.name, buffer.bytes(), shared.max_bytes);
        ensure!(bytes as u64 <= most, "`{name}` takes {bytes} bytes, but a binding holds {most}");
    }
    Ok(variant)
}

impl Plan {
    /// The variant must be [`sized`].
    pub fn new(variant: Variant, shared: &Shared) -> Result<Plan> {
        let groups = grid(&variant)?;
        let flops = variant.setup.flops.as_deref().map_or(Ok(0.0), |text| {
            let flops = evaluate(text, &|name| variant.value(name));
            flops.with_context(|| format!("--flops {text}"))
        })?;
        ensure!((0.0..1e30).contains(&flops), "--flops is {flops:e}, not from 0 to 1e30");
        let mut plan = Plan { variant, launch: Launch { groups, ..Launch::default() }, flops };
        plan.launch = plan.launch_on(Trial::On(Values::Plain), shared)?;
        Ok(plan)
    }

    pub fn launch_on(&self, trial: Trial, shared: &Shared) -> Result<Launch> {
        let variant = &self.variant;
        let mut launch = Launch { groups: self.launch.groups, ..Launch::default() };
        let (mut uniform, mut inputs, mut outputs) = (None, Vec::new(), Vec::new());
        for (role, buffer) in variant.cast() {
            let values = if let Trial::On(values) = trial { values } else { Values::Plain };
            let mut bytes = contents(variant, role, buffer, values, shared)?;
            match trial {
                Trial::Nudged(turn) => {
                    seeds::nudge(&mut bytes, buffer, role, turn, seeds::nudge_size(variant));
                }
                // Offsets that are out of order could make a loop all but endless.
                Trial::Shifted if shared.seeds.bound(role).is_none() => {
                    seeds::shift(&mut bytes, buffer)
                }
                _ => {}
            }
            if buffer.is_writable {
                outputs.push(buffer);
                let is_read = buffer.is_read || buffer.has_atomics;
                launch.outputs.push(Output { start: store(&bytes, shared)?, is_read });
            } else if buffer.is_uniform && uniform.is_none() && bytes.len() <= MAX_UNIFORM_BYTES {
                uniform = Some(&buffer.name);
                launch.uniform =
                    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            } else {
                inputs.push(buffer);
                launch.inputs.push(store(&bytes, shared)?);
            }
        }
        launch.wgsl = variant.source.rebound(&variant.entry, |name| {
            let mut storage = (1..).zip(inputs.iter().chain(&outputs));
            let found = storage.find(|(_, buffer)| buffer.name == name);
            let as_uniform = uniform.filter(|uniform| *uniform == name).map(|_| (0, false));
            found.map(|(number, buffer)| (number, buffer.is_uniform)).or(as_uniform)
        });
        launch.name.clone_from(&variant.entry);
        Ok(launch)
    }

    /// The memory traffic if each buffer is read or written once, or both if it is updated.
    pub fn bytes(&self) -> f64 {
        let passes = |buffer: &Buffer| if buffer.is_read && buffer.is_written { 2 } else { 1 };
        self.variant.buffers.iter().map(|buffer| (passes(buffer) * buffer.bytes()) as f64).sum()
    }
}

/// How many elements a buffer's last array has.
fn elements(variant: &Variant, index: usize, shared: &Shared) -> Result<usize> {
    let (Buffer { name, array, .. }, role) = (&variant.buffers[index], &*variant.roles[index]);
    let Some(array) = array else { return Ok(0) };
    let (width, lengths) = (array.slots.len(), &variant.setup.length);
    let from_file = [&shared.inputs, &shared.expected].into_iter().find_map(|x| x.get(role)?);
    let named = last(lengths, &[name, role]);
    let numbers = match (from_file, named.or(last(lengths, &[""]))) {
        _ if array.count > 0 => return Ok(array.count),
        (Some(tensor), _) => tensor.numel(),
        (None, Some(text)) => count(text, &|name| variant.value(name))
            .with_context(|| format!("the length of `{name}`, {text}"))?,
        (None, None) => {
            bail!(
                "the size of `{name}` is missing; add --length {name}=COUNT or --input {name}=FILE"
            )
        }
    };
    ensure!(
        numbers > 0 && numbers.is_multiple_of(width),
        "`{name}` has {numbers} numbers, which do not fill elements of {width}"
    );
    Ok(numbers / width)
}

fn grid(variant: &Variant) -> Result<[u32; 3]> {
    let (flag, text, divisors) = match (&variant.setup.threads, &variant.setup.groups) {
        (Some(text), _) => ("--threads", text, variant.workgroup),
        (_, Some(text)) => ("--groups", text, [1; 3]),
        _ => {
            bail!("the size of the grid is missing; add --threads X[,Y[,Z]] or --groups X[,Y[,Z]]")
        }
    };
    let mut groups = [1; 3];
    ensure!(text.split(',').count() <= 3, "{flag} {text}: a grid has at most three axes");
    for (axis, size) in text.split(',').enumerate() {
        let size =
            count(size, &|name| variant.value(name)).with_context(|| format!("{flag} {text}"))?;
        groups[axis] = (size as u32).div_ceil(divisors[axis]);
    }
    Ok(groups)
}

/// What a buffer holds before the shader runs.
fn contents(
    variant: &Variant,
    role: &str,
    buffer: &Buffer,
    values: Values,
    shared: &Shared,
) -> Result<Vec<u8>> {
    let (mut bytes, given) = (vec![0; buffer.bytes()], shared.inputs.get(role));
    let is_seeded = shared.is_input(role, buffer);
    match given {
        Some(Some(tensor)) => fill(&mut bytes, buffer, tensor)
            .with_context(|| format!("the input of `{}`", buffer.name))?,
        None if is_seeded => shared.seeds.fill(&mut bytes, buffer.array_slots(), [role; 2], values),
        _ => {}
    }
    let is_filled = matches!(given, Some(None)) || given.is_some() && buffer.array.is_none();
    for field @ Field { path, slots, .. } in &buffer.fields {
        let own_name = field.names()[2];
        let is_padding = own_name.starts_with('_')
            || own_name.starts_with("pad") && own_name.ends_with(char::is_numeric);
        match last(&variant.setup.set, &field.names()) {
            Some(text) => set(&mut bytes, field, text, variant)
                .with_context(|| format!("cannot set `{path}` to {text}"))?,
            None if is_filled || is_padding => {}
            None if field.is_array && is_seeded => {
                shared.seeds.fill(&mut bytes, slots.iter().copied(), [role, own_name], values);
            }
            None if buffer.is_writable => {}
            None => {
                let values = vec![layout::name(slots[0].scalar).to_uppercase(); slots.len()];
                bail!("`{path}` has no value; add --set {path}={}", values.join(","))
            }
        }
    }
    Ok(bytes)
}

/// Writes a tensor to a buffer's last array, or to all its fields if it has none.
pub fn fill(bytes: &mut [u8], buffer: &Buffer, tensor: &situ::Tensor) -> Result<()> {
    let (given, length) = (tensor.numel(), buffer.data_slots().count());
    ensure!(given == length, "the file has {given} numbers, but the buffer {length}");
    data::fill(bytes, buffer.data_slots(), tensor)
}

fn set(bytes: &mut [u8], field: &Field, text: &str, variant: &Variant) -> Result<()> {
    let (given, wanted) = (text.split(',').count(), field.slots.len());
    ensure!(
        given == wanted,
        "it takes {wanted} of {}, not {given}",
        layout::name(field.slots[0].scalar)
    );
    for (slot, part) in field.slots.iter().zip(text.split(',')) {
        slot.write(bytes, evaluate(part, &|name| variant.value(name))?)?;
    }
    Ok(())
}

/// Variants with the same data share its file, and so its memory on the device.
fn store(bytes: &[u8], shared: &Shared) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    let path = shared.folder.join(format!("{:016x}", hasher.finish()));
    if !path.exists() {
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}
