//! Takes out of a text what its entry point does not need. That may be a renderer's, and ask for
//! features that Situ's device lacks.

use std::collections::HashMap;

use super::{Edits, Item, Parsed};
use crate::kernel::dialect::disable;

/// No kernel needs these extensions.
const FOR_DRAWING: [&str; 8] = [
    "clip_distances",
    "draw_index",
    "dual_source_blending",
    "primitive_index",
    "wgpu_binding_array",
    "wgpu_mesh_shader",
    "wgpu_ray_query",
    "wgpu_ray_query_vertex_return",
];

/// The optional features that the words of a text may ask for.
pub struct Needs {
    pub f16: bool,
    pub f64: bool,
    pub i64: bool,
    pub subgroups: bool,
}

impl Needs {
    fn of(words: &[&str]) -> Needs {
        let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
        // `1.h` is three words.
        let has_literal = |suffix: &str| {
            words.iter().any(|word| is_number(word) && word.ends_with(suffix))
                || words.windows(3).any(|x| is_number(x[0]) && x[1..] == [".", suffix])
        };
        let has = |test: fn(&str) -> bool| words.iter().any(|word| test(word));
        let is_half = |x: &str| {
            x == "f16" || x.ends_with('h') && (x.starts_with("vec") || x.starts_with("mat"))
        };
        Needs {
            f16: has(is_half) || has_literal("h"),
            f64: has(|x| x == "f64") || has_literal("lf"),
            i64: has(|x| x == "i64" || x == "u64") || has_literal("li") || has_literal("lu"),
            subgroups: has(|x| x.contains("subgroup") || x.starts_with("quad")),
        }
    }
}

/// Removes the other entry points, and each declaration that no word leads to from `entry`. Gives
/// what the rest needs.
pub fn remove(parsed: &Parsed, entry: Item, edits: &mut Edits) -> Needs {
    let (mut pending, named): (Vec<Item>, Vec<Item>) =
        parsed.items.iter().partition(|item| item.name().1.is_empty());
    let mut unused: HashMap<_, _> = named.into_iter().map(|item| (item.name().1, item)).collect();
    // A local may have an entry point's name, but nothing calls one.
    let entries = parsed.module.entry_points.iter().filter_map(|x| unused.remove(&*x.name));
    let others: Vec<_> = entries.filter(|other| other.span() != entry.span()).collect();
    pending.push(entry);
    let mut words = Vec::new();
    while let Some(item) = pending.pop() {
        words.extend(item.words().filter(|_| item.keyword() != "enable"));
        pending.extend(item.words().filter_map(|word| unused.remove(word)));
    }
    for item in unused.into_values().chain(others) {
        edits.replace(item.span(), String::new());
    }
    let needs = Needs::of(&words);
    let optional = [(!needs.f16).then_some("f16"), (!needs.f64).then_some("wgpu_f64")];
    let needless = FOR_DRAWING.into_iter().chain(optional.into_iter().flatten());
    disable(&parsed.items, &Vec::from_iter(needless), edits);
    needs
}
