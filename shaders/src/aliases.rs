//! Writes each `alias` out as the type that it stands for.
//!
//! To naga an alias is a second type, so its HLSL and MSL would define that type's helper functions
//! twice. Firefox uses naga too.

#[cfg(not(target_family = "wasm"))]
pub mod custom;

/// Situ's own `text` without its aliases. Each has a line to itself, and a name that nothing else has.
pub fn write_out(text: &str) -> String {
    let mut written = String::new();
    let aliases: Vec<_> = text.split('\n').filter_map(declared).collect();
    for line in text.split_inclusive('\n') {
        if !crate::WASM && line.starts_with("//") {
            written += line;
        } else if declared(line).is_none() {
            substitute(line, &aliases, &mut written);
        }
    }
    written
}

/// The name and the meaning of the alias that `line` declares.
fn declared(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("alias ")?.split_once(';')?.0.split_once(" = ")
}

fn substitute(code: &str, aliases: &[(&str, &str)], written: &mut String) {
    let mut rest = code;
    while !rest.is_empty() {
        let len = rest.bytes().take_while(|&b| b.is_ascii_alphanumeric() || b == b'_').count();
        let (word, after) = rest.split_at(rest.ceil_char_boundary(len.max(1)));
        match aliases.iter().find(|alias| alias.0 == word) {
            Some((_, meaning)) => substitute(meaning, aliases, written),
            None => *written += word,
        }
        rest = after;
    }
}
