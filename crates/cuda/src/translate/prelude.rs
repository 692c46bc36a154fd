//! The hand-written C++ that a translation starts with.
//!
//! `types.cuh` always goes in whole. In the other files a paragraph defines one function, with its
//! overloads, and calls only those before it. It goes in if it is called.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::names::is_word;

const TYPES: &str = include_str!("prelude/types.cuh");
const FILES: [&str; 5] = [
    include_str!("prelude/numbers.cuh"),
    include_str!("prelude/bits.cuh"),
    include_str!("prelude/memory.cuh"),
    include_str!("prelude/warps.cuh"),
    include_str!("prelude/fragments.cuh"),
];

/// Each function's name and text.
static FUNCTIONS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    // A checkout on Windows may have changed the line ends.
    let files = FILES.join("\n").replace('\r', "");
    let named = files.split("\n\n").filter_map(|paragraph| {
        let (head, _) = paragraph.split_once("DEVICE ")?.1.split_once('(')?;
        Some((head.rsplit(' ').next()?.to_owned(), paragraph.trim_end().to_owned()))
    });
    named.collect()
});

pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| name.as_str())
}

/// As much of the prelude as `code` needs.
pub fn prelude_for(code: &str) -> String {
    let mut called: FxHashSet<&str> = code.split(|c| !is_word(c)).collect();
    let mut paragraphs = Vec::new();
    for (name, text) in FUNCTIONS.iter().rev() {
        if called.contains(name.as_str()) {
            let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            called.extend(lines.flat_map(|line| line.split(|c| !is_word(c))));
            paragraphs.push(text.as_str());
        }
    }
    paragraphs.push(TYPES.trim_end());
    paragraphs.reverse();
    paragraphs.join("\n\n")
}
