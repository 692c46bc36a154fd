//! How vocabularies spell bytes.

use std::sync::LazyLock;

/// SentencePiece's space.
pub const SPACE: &str = "\u{2581}";

/// Byte-level BPE gives each byte a visible character: its own in Latin-1, or else one from U+0100 on.
static CHARACTERS: LazyLock<[char; 256]> = LazyLock::new(|| {
    let mut spare = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        byte @ (b'!'..=b'~' | 0xa1..=0xac | 0xae..) => byte.into(),
        _ => spare.next().unwrap_or_default(),
    })
});

static BYTES: LazyLock<[Option<u8>; 512]> = LazyLock::new(|| {
    let mut bytes = [None; 512];
    (0..=255).for_each(|byte| bytes[CHARACTERS[usize::from(byte)] as usize] = Some(byte));
    bytes
});

pub fn byte_level(text: &str) -> String {
    text.bytes().map(|byte| CHARACTERS[usize::from(byte)]).collect()
}

pub fn byte_token(byte: u8) -> String {
    format!("<0x{byte:02X}>")
}

/// What an ordinary token stands for.
pub fn bytes_of(token: &str, is_byte_level: bool) -> Box<[u8]> {
    if is_byte_level {
        let bytes: Option<_> = token.chars().map(|c| *BYTES.get(c as usize)?).collect();
        return bytes.unwrap_or_else(|| token.as_bytes().into());
    }
    let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(byte) => [byte].into(),
        None => token.replace(SPACE, " ").into_bytes().into(),
    }
}
