//! Rewrites the directives and subgroup functions of standard WGSL that naga lacks.

use super::items::{self, Edits, Token};
use super::text::tokens;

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
    for item in &items {
        let words = || item.words().filter(|word| word.len() > 1).skip(1);
        match item.keyword() {
            "enable" if words().any(|word| word == "subgroups") => {
                let others = words().filter(|&word| word != "subgroups");
                edits.replace(item.span(), others.map(|x| format!("enable {x};")).collect());
            }
            // naga has more of these features than it has names for.
            "requires" => edits.replace(item.span(), String::new()),
            _ => {}
        }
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
