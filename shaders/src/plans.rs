//! Plans that have been made before. A launch that repeats one, on any buffers and with any
//! scalars, skips the planner and the search for its shaders.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHasher};
use situ_core::{Kernel, Primitive, Result, lock};

use crate::{Compiled, Resource};

/// Sizes are part of a plan, so there can be any number. This many are kept at most.
const MAX_PLANS: usize = 4096;

struct Entry<P> {
    kernel: Kernel,
    compiled: Arc<Compiled<P>>,
}

/// Stands for the buffer of the view at this place among a kernel's views.
struct Slot(usize);

/// The plans of one device, whose pipelines are `P`.
pub struct Plans<P>(Mutex<FxHashMap<u64, Entry<P>>>);

impl<P> Default for Plans<P> {
    fn default() -> Self {
        Plans(Mutex::default())
    }
}

impl<P> Plans<P> {
    /// The plan of `kernel`, which `make` makes of a copy if it is new. It holds no buffer: its
    /// [`Resource::Scratch`] indices run on past the scratch buffers, through the kernel's views.
    pub fn get(
        &self,
        kernel: &Kernel,
        make: impl FnOnce(&Kernel) -> Result<Compiled<P>>,
    ) -> Result<Arc<Compiled<P>>> {
        let key = fingerprint(kernel);
        if let Some(entry) = lock(&self.0).get(&key).filter(|entry| entry.kernel.is_like(kernel)) {
            return Ok(entry.compiled.clone());
        }
        let mut kernel = kernel.clone();
        for (slot, view) in kernel.views_mut().enumerate() {
            view.buffer = Arc::new(Slot(slot));
        }
        let mut compiled = make(&kernel)?;
        for step in &mut compiled.steps {
            step.scalars = step.dispatch.shader.scalars();
            for binding in &mut step.dispatch.bindings {
                if let Resource::Buffer(buffer) = &binding.resource
                    && let Some(Slot(slot)) = buffer.downcast_ref()
                {
                    binding.resource = Resource::Scratch(compiled.scratch.len() + slot);
                }
            }
        }
        let compiled = Arc::new(compiled);
        let mut entries = lock(&self.0);
        if entries.len() >= MAX_PLANS {
            entries.clear();
        }
        entries.insert(key, Entry { kernel, compiled: compiled.clone() });
        Ok(compiled)
    }

    /// Forgets them all.
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

/// Equal for kernels that are [alike](Kernel::is_like).
fn fingerprint(kernel: &Kernel) -> u64 {
    let mut hasher = FxHasher::default();
    std::mem::discriminant(&kernel.op).hash(&mut hasher);
    // These often differ in nothing else. Other ops that collide only evict each other.
    match kernel.op {
        Primitive::Reduce(op, along) | Primitive::Scan(op, along) => {
            (op, along.outer, along.len).hash(&mut hasher);
        }
        Primitive::Softmax { rows, log: flag }
        | Primitive::Normalize { rows, center: flag, .. } => {
            (rows.cols, flag).hash(&mut hasher);
        }
        Primitive::Fourier(transform, along) if !situ_core::LEAN => {
            (transform, along.len).hash(&mut hasher)
        }
        Primitive::Factor(factoring) if !situ_core::LEAN => factoring.hash(&mut hasher),
        Primitive::Pool(op, _) => (op as u8).hash(&mut hasher),
        Primitive::Project(projection) => (projection.matrices, projection.gate).hash(&mut hasher),
        _ => {}
    }
    kernel.maps.hash(&mut hasher);
    kernel.programs().for_each(|program| program.hash(&mut hasher));
    kernel.views().for_each(|view| (view.dtype, &view.layout).hash(&mut hasher));
    hasher.finish()
}
