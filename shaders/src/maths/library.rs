//! Finds the WGSL functions that a shader needs, so that it compiles no others.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::text::text;

type Items = HashMap<String, String>;

static PORTABLE: LazyLock<Items> = LazyLock::new(|| {
    let floats = text!("maths/floats");
    items(&[
        &instantiate(floats, "f32"),
        &instantiate(floats, "f64"),
        text!("maths/f32"),
        // No browser has f64.
        if cfg!(target_family = "wasm") { "" } else { text!("maths/f64") },
        text!("maths/integers"),
        text!("maths/pairs"),
        text!("maths/narrow"),
        text!("maths/keys"),
    ])
});

static INT64: LazyLock<Items> = LazyLock::new(|| items(&[text!("maths/i64")]));

/// The names and texts of the few declarations that a shader uses.
pub type Used = Vec<(&'static str, &'static str)>;

/// Adds the library's declarations that `code` names to `used`, with all that they name in turn.
pub fn link(code: &str, int64: bool, used: &mut Used) {
    let mut pending = vec![code];
    while let Some(code) = pending.pop() {
        for word in code.split(is_separator).filter(|word| word.contains('_')) {
            let native = int64.then(|| INT64.get_key_value(word)).flatten();
            if let Some((name, text)) = native.or_else(|| PORTABLE.get_key_value(word))
                && used.iter().all(|(known, _)| known != name)
            {
                used.push((name, text));
                pending.push(text);
            }
        }
    }
}

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != '_'
}

/// Writes `lane` for the type `T` and in the suffix `_T`.
fn instantiate(source: &str, lane: &str) -> String {
    let mut text = String::with_capacity(2 * source.len());
    for piece in source.split_inclusive(is_separator) {
        let (word, separator) = piece.split_at(piece.find(is_separator).unwrap_or(piece.len()));
        match word.strip_suffix('T') {
            Some(stem) if stem.is_empty() || stem.ends_with('_') => text.extend([stem, lane]),
            _ => text.push_str(word),
        }
        text.push_str(separator);
    }
    text
}

/// Each top-level `fn` and `const` of the files, without comments.
fn items(files: &[&str]) -> Items {
    let mut items = Items::new();
    let mut name = "";
    for line in files.iter().flat_map(|file| file.lines()) {
        if let Some(rest) = line.strip_prefix("fn ").or_else(|| line.strip_prefix("const ")) {
            name = rest.split(is_separator).next().unwrap_or(rest);
        }
        if !line.is_empty() && !line.trim_start().starts_with("//") {
            items.entry(name.to_owned()).or_default().extend([line, "\n"]);
        }
    }
    items
}
