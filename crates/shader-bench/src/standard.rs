//! Rewrites the standard WGSL that naga or the bench lacks. Every line keeps its number.

use situ::__private::dialect;
use situ_core::wgsl::items::{self, Edits, Item, Token, span};
use situ_core::wgsl::tokens;

use crate::pointers;

/// What the user's text had, and the rewritten one lacks.
#[derive(Clone, Copy, Default)]
pub struct Original {
    pub enables_subgroups: bool,
    pub has_immediates: bool,
    /// To workgroup, storage or uniform memory.
    pub passes_pointers: bool,
    /// As in `f(&a[i])`.
    pub passes_parts: bool,
}

/// The text as naga and the bench take it.
pub fn for_naga(text: &str) -> (String, Original) {
    let (tokens, mut edits, mut original) = (tokens(text), Edits::default(), Original::default());
    let is_enabling = |x: Item| x.keyword() == "enable" && x.words().any(|x| x == "subgroups");
    for item in items::split(&tokens) {
        original.enables_subgroups |= is_enabling(item);
        if let Some(space @ (_, "immediate" | "push_constant")) = item.space() {
            let free = (0..).find(|number| !has_binding(&tokens, *number)).unwrap_or_default();
            edits.replace(span(item.declaration()[0]), format!("@group(0) @binding({free}) var"));
            edits.replace(span(space), "uniform".into());
            original.has_immediates = true;
        }
    }
    let text = dialect::for_naga(&edits.applied_to(text));
    let specialised = pointers::without_shared(&text);
    original.passes_pointers = specialised.is_some();
    (specialised.unwrap_or(text), original)
}

fn has_binding(tokens: &[Token], number: u32) -> bool {
    let mut each = tokens.windows(3);
    each.any(|x| x[0].1 == "binding" && x[2].1.trim_end_matches(['u', 'i']).parse() == Ok(number))
}
