//! A variant that is ready to run, and the data that it shares with the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};

use crate::data::Given;
use crate::filler::launch;
use crate::launch::{Blob, Dispatch, Launch};
use crate::layout::{Buffer, Slot};
use crate::options::Setting;
use crate::portability;
use crate::seeds::{Seeds, Trial, Values};
use crate::variant::Variant;

/// What the variants of a run have in common.
pub struct Shared {
    pub inputs: Given,
    pub expected: Given,
    /// The outputs that start from seeded values, since a shader reads them. Others start as zeros.
    pub seeded_outputs: Vec<String>,
    /// The buffers that a shader reads with no atomics. In others, locks and counters start at zero.
    pub plainly_read: Vec<String>,
    pub seeds: Seeds,
    /// The largest binding of any of the devices.
    pub max_bytes: u64,
    /// What the command line's `--texture` gives. A file overrules a shader's own, but not these.
    pub texture_sizes: Vec<Setting>,
    pub blobs: RefCell<HashMap<u64, Weak<Vec<u8>>>>,
}

/// A variant that is ready to run.
pub struct Plan {
    pub(crate) variant: Variant,
    /// On the values that it is timed on.
    pub launch: Launch,
    /// The arithmetic of one run, or 0 if that is not known.
    pub flops: f64,
    /// What keeps it from running wherever WebGPU does.
    pub obstacles: Vec<String>,
}

impl Shared {
    pub fn is_input(&self, role: &str, buffer: &Buffer) -> bool {
        !buffer.is_writable
            || buffer.is_read && !(buffer.access.is_writable() && buffer.is_written)
            || self.seeded_outputs.iter().any(|name| name == role)
            || self.seeds.has_range(role)
    }

    /// Whether a shader is meant to write this output without looking at what it held.
    pub fn is_blank(&self, role: &str, buffer: &Buffer) -> bool {
        let is_given = self.inputs.get(role).is_some() || self.seeds.has_range(role);
        buffer.is_writable && !buffer.is_read && !buffer.has_atomics && !is_given
    }

    /// Whether this number of an input gets a seeded value.
    pub fn is_seeded(&self, role: &str, slot: Slot) -> bool {
        !slot.is_atomic || self.seeds.has_range(role) || self.plainly_read.iter().any(|x| x == role)
    }

    /// A sample of the numbers that are seeded in a buffer, with each of their types.
    pub fn seeded_slots(&self, role: &str, buffer: &Buffer) -> Vec<Slot> {
        if !self.is_input(role, buffer) {
            return Vec::new();
        }
        let fields = buffer.fields.iter().filter(|field| field.is_array).map(|field| &field.slots);
        let last = buffer.array.iter().filter(|_| self.inputs.get(role).is_none());
        let slots = fields.chain(last.map(|array| &array.slots)).flatten().copied();
        slots.filter(|&slot| self.is_seeded(role, slot)).collect()
    }

    /// Variants with the same data share it, and so its memory on the device.
    pub fn store(&self, bytes: Vec<u8>) -> Blob {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let (hash, mut blobs) = (hasher.finish(), self.blobs.borrow_mut());
        let bytes = blobs.get(&hash).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(bytes));
        blobs.insert(hash, Arc::downgrade(&bytes));
        Blob { hash, bytes }
    }
}

impl Plan {
    /// The variant must be [`sized`](crate::sizes::sized).
    pub(crate) fn new(variant: Variant, shared: &Shared) -> Result<Plan> {
        let launch = launch(&variant, Trial::On(Values::Plain), shared)?;
        let flops = variant.setup.flops.as_deref().map_or(Ok(0.0), |text| {
            variant.scope().evaluate(text).with_context(|| format!("--flops {text}"))
        })?;
        ensure!((0.0..1e30).contains(&flops), "--flops is {flops:e}, not from 0 to 1e30");
        let obstacles = portability::obstacles(&variant.pipeline, &launch);
        Ok(Plan { variant, launch, flops, obstacles })
    }

    pub(crate) fn launch_on(&self, trial: Trial, shared: &Shared) -> Result<Launch> {
        launch(&self.variant, trial, shared)
    }

    /// The memory traffic if each dispatch reads or writes each of its buffers once, or both if it
    /// updates it.
    pub fn bytes(&self) -> f64 {
        let mut bytes = 0.0;
        for Dispatch { shader, resources, .. } in self.launch.dispatches() {
            let bound = self.variant.pipeline.stages[*shader].buffers.iter().zip(resources);
            for (variable, &index) in bound.filter(|(variable, _)| variable.is_touched()) {
                let times = if variable.is_read && variable.is_written { 2.0 } else { 1.0 };
                bytes += times * self.launch.resources[index].start.bytes.len() as f64;
            }
        }
        bytes
    }

    /// The name of each pass, and how often it runs. There are none unless it is described as a
    /// pipeline.
    pub fn passes(&self) -> Vec<(&str, usize)> {
        let turns = |pass| self.launch.dispatches().filter(|x| x.pass == pass).count();
        let passes = self.variant.pipeline.passes.iter().enumerate().filter(|(_, x)| x.line > 0);
        passes.map(|(index, pass)| (&*pass.name, turns(index))).collect()
    }
}
