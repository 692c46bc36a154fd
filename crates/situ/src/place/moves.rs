//! Moves many tensors at once, so that what they shared they still share.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use situ_core::{Lane, Result};

use super::{Member, Role};
use crate::{MemoryFormat, Options, Tensor};

pub(super) fn together(members: &[Member], options: &Options) -> Result<Vec<Tensor>> {
    let is_module = members.iter().any(|member| member.role != Role::Plain);
    let mut sharers: HashMap<u64, Vec<&Tensor>> = HashMap::new();
    for Member { tensor, .. } in members {
        sharers.entry(tensor.storage_id()).or_default().push(tensor);
    }
    let (mut storages, mut views) = (HashMap::new(), HashMap::new());
    let mut move_one = |Member { tensor, role, .. }: &Member| -> Result<Tensor> {
        let mut options =
            if is_module { for_module(options, tensor, *role)? } else { options.clone() };
        let dtype = options.dtype_or("move_to", tensor.dtype())?;
        let (grad, key) = (options.grad.take(), tensor.leaf_key());
        let source = if key.is_some() { tensor.detach() } else { tensor.clone() };

        let (id, layout) = (source.storage_id(), source.value.layout());
        let origin = (id, dtype, source.value.tape().map(|tape| tape.id));
        let view: &Tensor = match views.entry((origin, layout.clone())) {
            Entry::Occupied(view) => view.into_mut(),
            // Different views of one storage stay views of one storage.
            Entry::Vacant(view)
                if !source.is_complex()
                    && !dtype.is_complex()
                    && sharers[&id].iter().any(|x| x.value.layout() != layout) =>
            {
                let storage: &Tensor = match storages.entry(origin) {
                    Entry::Occupied(storage) => storage.into_mut(),
                    Entry::Vacant(storage) => {
                        let unformatted = options.clone().memory_format(MemoryFormat::Preserve);
                        storage.insert(source.with(source.value.whole_node()).to(unformatted)?)
                    }
                };
                view.insert(storage.view(layout.clone()).to(&options)?)
            }
            Entry::Vacant(view) => view.insert(source.to(&options)?),
        };
        // Casts are started now, so that one which has no room fails the whole move.
        if view.storage_id() != id
            && let Err(error) = view.value.start()
            && !error.is_about_values()
        {
            return Err(error);
        }
        let committed = options.target().map_or(tensor.committed, |(_, committed)| committed);
        let moved = view.clone().committing(committed);
        Ok(key
            .filter(|_| dtype.to_real().is_float())
            .map_or(moved.clone(), |key| moved.leaf(key))
            .with_grad(grad))
    };
    members.iter().map(&mut move_one).collect()
}

/// The part of `options` that applies to one tensor of a module or an optimizer.
fn for_module(options: &Options, tensor: &Tensor, role: Role) -> Result<Options> {
    let mut options = options.clone();
    options.grad = options.grad.filter(|_| matches!(role, Role::Param(_)));
    options.memory_format =
        options.memory_format.filter(|format| format.order("move_to", tensor.rank()).is_ok());
    if tensor.is_complex() && options.dtype_or("move_to", tensor.dtype())?.is_complex() {
        return Ok(options);
    }
    if !tensor.dtype().is_float() {
        return Ok(options.dtype(tensor.dtype()));
    }
    let dtype = options.dtype_or("move_to", tensor.dtype())?;
    situ_core::ensure!(dtype.is_float(), DType, "move_to: a module's floats cannot become {dtype}");
    Ok(options.dtype(if role == Role::State { Lane::of(dtype).dtype() } else { dtype }))
}
