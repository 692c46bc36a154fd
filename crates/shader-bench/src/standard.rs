//! Rewrites the standard WGSL that naga lacks. Every line keeps its number.

use situ::__private::tokens;

use crate::pointers;
use crate::text::{self, Edits, Item};

/// Counts the active threads before this one, for `subgroupElect`. No user spells it so.
pub const ELECTION: &str = "subgroupExclusiveAdd(0x01u)";

/// Those whose second argument naga wants as a `u32`, where WGSL also takes `0` or an `i32`.
const GATHERS: [&str; 6] = [
    "subgroupBroadcast",
    "subgroupShuffle",
    "subgroupShuffleDown",
    "subgroupShuffleUp",
    "subgroupShuffleXor",
    "quadBroadcast",
];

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
    let (mut edits, mut original) = (Edits::default(), Original::default());
    let items = text::items(text);
    for item in &items {
        let words = item.tokens.iter().map(|token| token.1).filter(|word| word.len() > 1).skip(1);
        match item.keyword().1 {
            "enable" if words.clone().any(|word| word == "subgroups") => {
                let others = words.filter(|&word| word != "subgroups");
                edits.replace(
                    item.range(),
                    others.map(|x| format!("enable {x};")).collect::<String>(),
                );
                original.enables_subgroups = true;
            }
            "var"
                if let [_, space, _] = item.template()
                    && matches!(space.1, "immediate" | "push_constant") =>
            {
                let free = (0..).find(|number| !has_binding(&items, *number)).unwrap_or_default();
                edits.replace(item.keyword().range(), format!("@group(0) @binding({free}) var"));
                edits.replace(space.range(), "uniform");
                original.has_immediates = true;
            }
            // naga has more of these features than it has names for.
            "requires" => edits.replace(item.range(), ""),
            _ => {}
        }
    }
    let tokens = tokens(text);
    let is_builtin = |name: &str| items.iter().all(|item| item.name().1 != name);
    for at in 0..tokens.len() {
        match tokens[at..] {
            [(start, name @ "subgroupElect"), (_, "("), (end, ")"), ..] if is_builtin(name) => {
                edits.replace(start..end + 1, format!("(0u=={ELECTION})"));
            }
            [(_, name), (_, "("), ..] if GATHERS.contains(&name) && is_builtin(name) => {
                if let Some([start, end]) = last_argument(&tokens[at + 2..]) {
                    edits.replace(start..start, "u32(");
                    edits.replace(end..end, ")");
                }
            }
            _ => {}
        }
    }
    let text = edits.apply(text);
    let specialised = pointers::without_shared(&text);
    original.passes_pointers = specialised.is_some();
    (specialised.unwrap_or(text), original)
}

fn has_binding(items: &[Item], number: u32) -> bool {
    let mut each = items.iter().flat_map(|item| item.tokens.windows(3));
    each.any(|x| x[0].1 == "binding" && x[2].1.trim_end_matches(['u', 'i']).parse() == Ok(number))
}

/// Where the last of several arguments starts and ends. The tokens follow a call's bracket.
fn last_argument(tokens: &[(usize, &str)]) -> Option<[usize; 2]> {
    let (mut depth, mut start) = (0, None);
    for (index, &(offset, word)) in tokens.iter().enumerate() {
        let is_last = || tokens.get(index + 1).is_some_and(|next| next.1 == ")");
        match (word, depth) {
            (",", 0) if !is_last() => start = Some(offset + 1),
            (")" | ",", 0) => return Some([start?, offset]),
            ("(" | "[", _) => depth += 1,
            (")" | "]", _) => depth -= 1,
            (";" | "{" | "}", _) => break,
            _ => {}
        }
    }
    None
}
