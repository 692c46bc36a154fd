//! The aliases of a user's text, which may have comments, mistakes and names that hide others.
//!
//! The declarations stay, so that the compiler still checks them, and so does any use in doubt.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use situ_core::wgsl::items::{self, Item, Token, span};
use situ_core::wgsl::{is_in_word, tokens};

/// An alias stays if it means more tokens than this, as one that is defined by itself does.
const MAX_TOKENS: usize = 256;

type Aliases<'a> = FxHashMap<&'a str, &'a [Token<'a>]>;

/// `text` with the uses of its aliases written out.
pub fn write_out(text: &str) -> String {
    let (mut written, mut done) = (String::new(), 0);
    for (name, meaning) in uses(text) {
        written.extend([&text[done..name.start], &meaning]);
        done = name.end;
    }
    written + &text[done..]
}

/// The byte of `text` that became this byte of what [`write_out`] gives.
pub fn offset_in(text: &str, mut offset: usize) -> usize {
    for (name, meaning) in uses(text) {
        if offset < name.start + meaning.len() {
            return offset.min(name.start);
        }
        offset = offset + name.len() - meaning.len();
    }
    offset
}

/// Where `text` uses an alias, and what it means there.
fn uses(text: &str) -> Vec<(Range<usize>, String)> {
    let tokens = tokens(text);
    let declarations = items::split(&tokens).into_iter().map(|Item(tokens)| tokens);
    let (aliases, others): (Vec<_>, Vec<_>) = declarations.partition(|x| x[0].1 == "alias");
    let aliases = aliases.iter().filter_map(|x| Some((x.get(1)?.1, x.get(3..x.len() - 1)?)));
    let aliases: Aliases = aliases.collect();

    let mut uses = Vec::new();
    for declaration in others {
        let word = |at: usize| declaration.get(at).map_or("", |token| token.1);
        let before = |at: usize, steps| word(at.wrapping_sub(steps));
        let is_declared = |at: usize| match (before(at, 1), word(at + 1)) {
            ("let" | "var" | "const" | "override" | "fn" | "struct", _) => word(at) != "<",
            ("case", _) => false,
            (previous, next) => next == ":" || (previous, next) == (">", "="),
        };
        let is_function = Item(declaration).keyword() == "fn";
        let locals = (0..declaration.len()).filter(|&at| is_function && is_declared(at));
        let locals = locals.map(word).filter(|word| word.starts_with(is_in_word)).collect();
        for (at, &token) in declaration.iter().enumerate() {
            let is_use = aliases.contains_key(word(at))
                && !is_declared(at)
                && !matches!((before(at, 2), before(at, 1)), (_, "." | "@") | ("builtin", "("));
            if is_use && let Some(meaning) = meaning(text, token, &aliases, &locals) {
                uses.push((span(token), meaning));
            }
        }
    }
    uses
}

/// The type that `name` stands for, unless one of `locals` may hide a part of it.
fn meaning(text: &str, name: Token, aliases: &Aliases, locals: &FxHashSet<&str>) -> Option<String> {
    let (mut meaning, mut pending) = (String::new(), vec![name]);
    for _ in 0..MAX_TOKENS {
        let Some((offset, word)) = pending.pop() else {
            return Some(meaning.trim_start().to_owned());
        };
        if locals.contains(word) {
            return None;
        }
        match aliases.get(word) {
            Some(tokens) => pending.extend(tokens.iter().take(MAX_TOKENS).rev()),
            // Marks that touch may be one operator, such as `<<`, so only those apart stay apart.
            None if text[..offset].ends_with(|c: char| c.is_ascii_graphic() && c != '/') => {
                meaning += word
            }
            None => meaning.extend([" ", word]),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARED: &str = "alias /* ; */ V = vec4<T>; alias T = f32; alias Row = array<V, N>;";

    fn written(code: &str) -> String {
        write_out(&format!("{code}{DECLARED}")).strip_suffix(DECLARED).unwrap().to_owned()
    }

    #[test]
    fn uses_are_written_out_and_other_words_stay() {
        for (code, want) in [
            ("fn f(x: T) -> V { let y: T = x; }", "fn f(x: f32) -> vec4< f32> { let y: f32 = x; }"),
            ("var<private> é: Row;", "var<private> é: array< vec4< f32>, N>;"),
            ("struct S { T: T } /* T /* T */ T */", "struct S { T: f32 } /* T /* T */ T */"),
            ("fn f() { if s.T > T(TT) {} } // T\n", "fn f() { if s.T > f32(TT) {} } // T\n"),
            ("fn f(T: u32) { T++; } const c = T();", "fn f(T: u32) { T++; } const c = f32();"),
            ("fn f() { var<function> T = 1; g(T); }", "fn f() { var<function> T = 1; g(T); }"),
            ("fn f() { let N = T(); var r: Row; }", "fn f() { let N = f32(); var r: Row; }"),
        ] {
            assert_eq!(written(code), want);
        }
    }

    #[test]
    fn mistakes_are_left_to_the_compiler() {
        for text in ["alias A = B; alias B = A; var x: A;", "alias", "alias A;", "} alias A = /*"] {
            assert_eq!(write_out(text), text);
        }
    }

    #[test]
    fn an_offset_leads_back_to_the_users_text() {
        let text = format!("fn f(a: Row, b: V) {{ wrong }} {DECLARED}");
        let written = write_out(&text);
        for (now, before) in [("wrong", "wrong"), ("a:", "a:"), ("N>", "Row"), (", b", ", b")] {
            assert_eq!(Some(offset_in(&text, written.find(now).unwrap())), text.find(before));
        }
    }
}
