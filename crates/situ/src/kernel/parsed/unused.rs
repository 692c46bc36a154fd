//! Takes out of a text what its entry point does not need. That may be a renderer's, and ask for
//! features that Situ's device lacks.

use std::collections::HashMap;

use super::{Edits, Item, Parsed};
use crate::kernel::dialect::disable;

/// No compute shader needs these extensions.
const FOR_DRAWING: [&str; 4] =
    ["clip_distances", "draw_index", "dual_source_blending", "primitive_index"];

/// Removes the other entry points, and each declaration that no word leads to from `entry`.
pub fn remove(parsed: &Parsed, entry: Item, edits: &mut Edits) {
    let (mut pending, named): (Vec<Item>, Vec<Item>) =
        parsed.items.iter().partition(|item| item.name().1.is_empty());
    let mut unused: HashMap<_, _> = named.into_iter().map(|item| (item.name().1, item)).collect();
    // A local may have an entry point's name, but nothing calls one.
    let entries = parsed.module.entry_points.iter().filter_map(|x| unused.remove(&*x.name));
    let others: Vec<_> = entries.filter(|other| other.span() != entry.span()).collect();
    pending.push(entry);
    while let Some(item) = pending.pop() {
        pending.extend(item.words().filter_map(|word| unused.remove(word)));
    }
    for item in unused.into_values().chain(others) {
        edits.replace(item.span(), String::new());
    }
    disable(&parsed.items, &FOR_DRAWING, edits);
}
