//! Rewrites the directives and subgroup functions of standard WGSL that naga lacks.

use situ_core::wgsl::items::{self, Edits, Item, Token};
use situ_core::wgsl::tokens;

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

/// Every line keeps its number.
pub fn for_naga(text: &str) -> String {
    let (tokens, mut edits) = (tokens(text), Edits::default());
    let items = items::split(&tokens);
    disable(&items, &["subgroups"], &mut edits);
    // naga has more of these features than it has names for.
    for item in items.iter().filter(|item| item.keyword() == "requires") {
        edits.replace(item.span(), String::new());
    }
    let is_builtin = |name: &str| items.iter().all(|item| item.name().1 != name);
    for at in 0..tokens.len() {
        match tokens[at..] {
            [(start, name @ "subgroupElect"), (_, "("), (end, ")"), ..] if is_builtin(name) => {
                edits.replace(start..end + 1, format!("(0u=={ELECTION})"));
            }
            [(_, name), (_, "("), ..] if GATHERS.contains(&name) && is_builtin(name) => {
                if let Some([start, end]) = last_argument(&tokens[at + 2..]) {
                    edits.replace(start..start, "u32(".into());
                    edits.replace(end..end, ")".into());
                }
            }
            _ => {}
        }
    }
    edits.applied_to(text)
}

/// Takes these extensions out of the `enable` lines.
pub fn disable(items: &[Item], extensions: &[&str], edits: &mut Edits) {
    let has_one = |item: &Item| item.words().any(|word| extensions.contains(&word));
    for item in items.iter().filter(|item| item.keyword() == "enable" && has_one(item)) {
        let names = item.words().skip(1).filter(|word| !matches!(*word, "," | ";"));
        let others = names.filter(|name| !extensions.contains(name));
        edits.replace(item.span(), others.map(|name| format!("enable {name};")).collect());
    }
}

/// Where the last of several arguments starts and ends. The tokens follow a call's bracket.
fn last_argument(tokens: &[Token]) -> Option<[usize; 2]> {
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
