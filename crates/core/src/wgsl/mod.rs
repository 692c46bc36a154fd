//! The words and the declarations of a user's WGSL. Parsing it is left to the device's compiler.

pub mod items;

use items::Token;

/// The words and the single marks outside comments, each with its offset.
pub fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut offset, mut depth) = (Vec::new(), 0, 0usize);
    while let Some(first) = source[offset..].chars().next() {
        let rest = &source[offset..];
        offset += if rest.starts_with("/*") {
            depth += 1;
            2
        } else if depth > 0 && rest.starts_with("*/") {
            depth -= 1;
            2
        } else if depth > 0 || is_blank(first) {
            first.len_utf8()
        } else if rest.starts_with("//") {
            rest.find(is_line_end).unwrap_or(rest.len())
        } else {
            let len = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
            tokens.push((offset, &rest[..len]));
            len
        };
    }
    tokens
}

/// The compiler judges letters beyond ASCII, which spares a page the download of Unicode's tables.
pub fn is_in_word(c: char) -> bool {
    c == '_' || c.is_ascii_alphanumeric() || !c.is_ascii() && !is_blank(c)
}

/// WGSL also takes the marks of a text's direction for spaces.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}')
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
