//! What a user should know of a run, although no shader is at fault.

use std::collections::HashMap;

use crate::layout::Buffer;
use crate::plan::{Plan, Shared};
use crate::variant::Variant;

/// The buffers that a vote tries on few values.
pub fn gaps_in_vote(variant: &Variant, shared: &Shared) -> Vec<String> {
    let (scope, seeds, mut notes) = (variant.scope(), &shared.seeds, Vec::new());
    for (role, buffer @ Buffer { name, fields, .. }) in variant.cast() {
        let has_integers = shared.seeded_slots(role, buffer).iter().any(|slot| !slot.is_float());
        if let Some(bound) = seeds.bound(role).filter(|_| has_integers && !seeds.has_range(role)) {
            notes.push(format!(
                "`{role}` holds indices or counts, so it is seeded with numbers below {bound}; to \
                 check others, add --input {role}=FILE"
            ));
        }
        let is_zero = buffer.is_read
            && buffer.is_written
            && buffer.array.is_none()
            && shared.inputs.get(role).is_none()
            && fields.iter().all(|x| !x.is_array && scope.setting(&x.names()).is_none());
        if is_zero {
            notes.push(format!(
                "`{name}` is read, and starts as zeros; to check other values, add --set {}=VALUE",
                fields[0].path
            ));
        }
    }
    notes
}

/// Two variants of one program that do the very same.
pub fn idle_sweep(plans: &[(String, Plan)]) -> Option<String> {
    let mut seen = HashMap::new();
    plans.iter().find_map(|(name, Plan { variant, launch, .. })| {
        let texts: Vec<_> = launch.shaders.iter().map(|shader| &shader.wgsl).collect();
        let starts: Vec<_> = launch.resources.iter().map(|x| (x.start.hash, x.texture)).collect();
        let grids: Vec<_> = launch.dispatches().map(|dispatch| dispatch.grid).collect();
        let twin = seen.insert((&variant.program, texts, starts, grids), name)?;
        Some(format!(
            "{twin} and {name} run the same code on the same data; if a pass has its own --set \
             for what is swept, take that out"
        ))
    })
}
