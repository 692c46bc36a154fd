//! The little that Situ checks and changes in a user's WGSL.

use situ_core::wgsl::tokens;
use situ_core::{CustomShader, Result};

/// The shader of `wgsl` as any editor saved it, with nothing declared yet.
pub(super) fn shader(name: String, wgsl: &str) -> Result<CustomShader> {
    let wgsl = wgsl.strip_prefix('\u{feff}').unwrap_or(wgsl);
    let mut source = wgsl.replace("\r\n", "\n").replace('\r', "\n");
    let tokens = tokens(&source);
    let is_builtin = |word: &str| {
        let is_call = word
            .strip_prefix("subgroup")
            .is_some_and(|x| x.starts_with(|c: char| c.is_ascii_uppercase()));
        is_call || word == "subgroup_size" || word == "subgroup_invocation_id"
    };
    // Browsers need the line and naga refuses it, so each back end gets what it wants.
    let enable =
        find(&tokens, &["enable", "subgroups", ";"]).map(|at| [0, 1, 2].map(|i| tokens[at + i]));
    let enable = enable.map(|tokens| tokens.map(|(offset, word)| offset..offset + word.len()));
    let uses_subgroups = enable.is_some()
        || tokens.windows(2).any(|pair| is_builtin(pair[0].1) && matches!(pair[1].1, "(" | ")"))
            && !tokens.windows(2).any(|pair| is_declaration(pair[0].1) && is_builtin(pair[1].1));
    for range in enable.into_iter().flatten() {
        source.replace_range(range.clone(), &" ".repeat(range.len()));
    }
    let shader = CustomShader { name, source, uses_subgroups, ..CustomShader::default() };
    // A browser's compiler has limits of its own, and another process.
    #[cfg(not(target_family = "wasm"))]
    if let Some((offset, complaint)) = super::limits::excess(&shader.source) {
        return Err(shader.mistake(Some(offset), &complaint));
    }
    #[cfg(not(target_family = "wasm"))]
    let shader = CustomShader { source: super::dialect::for_naga(&shader.source), ..shader };
    Ok(shader)
}

/// Whether the word declares the name after it, which is then the user's own.
fn is_declaration(word: &str) -> bool {
    matches!(word, "fn" | "const" | "let" | "var" | "override")
}

/// Refuses what a compiler would report in Situ's terms rather than the user's.
pub(super) fn check(shader: &CustomShader) -> Result<()> {
    let tokens = tokens(&shader.source);
    if let Some(at) = find(&tokens, &["@", "group"]).or(find(&tokens, &["@", "binding"])) {
        let advice = match super::NATIVE {
            true => "`builder` declares the bindings; remove this one, or use `Kernel::shader`",
            false => {
                "Situ declares the bindings; remove this one, and name it with `input`, \
                      `output` or `param`"
            }
        };
        return Err(shader.mistake(Some(tokens[at].0), advice));
    }
    let no_main = || shader.mistake(None, "it has no `fn main`; give its entry point that name");
    find(&tokens, &["fn", "main"]).map(drop).ok_or_else(no_main)
}

fn find(tokens: &[(usize, &str)], words: &[&str]) -> Option<usize> {
    tokens.windows(words.len()).position(|run| run.iter().map(|token| &token.1).eq(words))
}
