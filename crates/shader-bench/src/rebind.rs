//! Gives a shader the entry point and the bindings that a runner expects.

use situ_core::wgsl::items::{self, Edits, span};
use situ_core::wgsl::tokens;

/// The text with `entry` as its only entry point, called `main`. `binding` gives a variable's
/// number in group 0, and whether it must leave the uniform address space.
pub fn rebound(
    source: &str,
    entry: &str,
    binding: impl Fn(&str) -> Option<(usize, bool)>,
) -> String {
    let (tokens, mut edits) = (tokens(source), Edits::default());
    for (index, item) in items::split(&tokens).into_iter().enumerate() {
        let name = item.name();
        let mut stages = ["compute", "vertex", "fragment"].into_iter();
        if stages.any(|stage| item.attribute(stage).is_some()) && name.1 != entry {
            edits.replace(item.span(), String::new());
            continue;
        }
        if let (Some(group), Some(number)) = (item.attribute("group"), item.attribute("binding")) {
            let bound = binding(name.1);
            // What the entry point does not use only has to stay out of the way.
            edits.replace(group, format!("@group({})", u8::from(bound.is_none())));
            edits.replace(number, format!("@binding({})", bound.map_or(index, |x| x.0)));
            if let (Some((_, true)), Some(space)) = (bound, item.space()) {
                edits.replace(span(space), "storage".into());
            }
        }
        for &token in item.0 {
            if name.1 == entry && token == name {
                edits.replace(span(token), "main".into());
            } else if token.1 == "main" {
                edits.replace(span(token), "main_of_user".into());
            }
        }
    }
    edits.applied_to(source)
}
