//! Plans that have been made before. A launch that repeats one, on any buffers, skips the planner
//! and the search for its shaders.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHasher};
use situ_core::{Kernel, Primitive, Program, Result, View, lock};
use situ_shaders::{Plan, Resource};

use crate::card::TARGET;
use crate::kernels::Function;

/// Sizes and scalars are part of a plan, so there can be any number. This many are kept at most.
const MAX_PLANS: usize = 4096;

/// A plan with the function of each dispatch.
pub struct Compiled {
    pub plan: Plan,
    pub functions: Vec<Arc<Function>>,
}

struct Entry {
    kernel: Kernel,
    compiled: Arc<Compiled>,
}

/// Stands for the buffer of the view at this place among a kernel's [`views`].
struct Slot(usize);

#[derive(Default)]
pub struct Plans(Mutex<FxHashMap<u64, Entry>>);

impl Plans {
    /// The plan of `kernel`, which `compile` completes if it is new. It holds no buffer: its
    /// [`Resource::Scratch`] indices run on past the scratch buffers, through the kernel's [`views`].
    pub fn get(
        &self,
        kernel: &Kernel,
        compile: impl FnOnce(Plan) -> Result<Compiled>,
    ) -> Result<Arc<Compiled>> {
        let key = fingerprint(kernel);
        if let Some(entry) = lock(&self.0).get(&key).filter(|entry| same(&entry.kernel, kernel)) {
            return Ok(entry.compiled.clone());
        }
        let mut kernel = kernel.clone();
        let Kernel { operands, inputs, output, extras, .. } = &mut kernel;
        let extras = extras.iter_mut().map(|(_, view)| view);
        for (slot, view) in
            operands.iter_mut().chain(inputs).chain([output]).chain(extras).enumerate()
        {
            view.buffer = Arc::new(Slot(slot));
        }
        let mut plan = crate::catch(|| situ_shaders::plan(&kernel, &TARGET))?;
        for binding in plan.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.bindings) {
            if let Resource::Buffer(buffer) = &binding.resource
                && let Some(Slot(slot)) = buffer.downcast_ref()
            {
                binding.resource = Resource::Scratch(plan.scratch.len() + slot);
            }
        }
        let compiled = Arc::new(compile(plan)?);
        let mut entries = lock(&self.0);
        if entries.len() >= MAX_PLANS {
            entries.clear();
        }
        entries.insert(key, Entry { kernel, compiled: compiled.clone() });
        Ok(compiled)
    }
}

/// Every view of `kernel`, in a fixed order.
pub fn views(kernel: &Kernel) -> impl Iterator<Item = &View> {
    let extras = kernel.extras.iter().map(|(_, view)| view);
    kernel.operands.iter().chain(&kernel.inputs).chain([&kernel.output]).chain(extras)
}

fn programs(kernel: &Kernel) -> impl Iterator<Item = &Program> {
    [&kernel.load, &kernel.store].into_iter().chain(kernel.extras.iter().map(|extra| &extra.0))
}

/// Equal for kernels that are the [`same`].
fn fingerprint(kernel: &Kernel) -> u64 {
    let mut hasher = FxHasher::default();
    (std::mem::discriminant(&kernel.op), &kernel.constants).hash(&mut hasher);
    // These often differ in nothing else. Other ops that collide only evict each other.
    if let Primitive::Reduce(op, along) | Primitive::Scan(op, along) = kernel.op {
        (op, along.outer).hash(&mut hasher);
    }
    programs(kernel).for_each(|program| program.hash(&mut hasher));
    views(kernel).for_each(|view| (view.dtype, &view.layout).hash(&mut hasher));
    hasher.finish()
}

/// Whether two kernels differ in their buffers alone.
fn same(a: &Kernel, b: &Kernel) -> bool {
    // Naming every field makes a new one an error here.
    let Kernel { op, operands, load: _, store: _, inputs: _, constants, output: _, extras: _ } = a;
    (*op, constants, operands.len()) == (b.op, &b.constants, b.operands.len())
        && programs(a).eq(programs(b))
        && views(a).map(|x| (x.dtype, &x.layout)).eq(views(b).map(|x| (x.dtype, &x.layout)))
}
