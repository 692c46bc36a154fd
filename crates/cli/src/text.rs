//! Reads whole files, and text in UTF-8 or in the UTF-16 that a byte-order mark announces.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// A pipe may never end.
const MAX_BYTES: u64 = 1 << 30;
const TOO_LONG: &str = "it is past the limit of 1 GiB; split it, or make it smaller";

/// Reads the text in the file at `path`, or on standard input for `-`.
pub fn read(path: &Path) -> Result<String> {
    let text = read_bytes(path).and_then(|bytes| decode(&bytes));
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// Reads the file at `path`, or standard input for `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    if path == Path::new("-") {
        return read_to_limit(io::stdin());
    }
    let file = File::open(path)?;
    let version = || file.metadata().map(|x| x.is_file().then(|| (x.len(), x.modified().ok())));
    let before = version()?;
    ensure!(before.is_none_or(|(len, _)| len <= MAX_BYTES), TOO_LONG);
    let bytes = read_to_limit(&file)?;
    ensure!(version()? == before, "it was changed while it was read; try again once it is written");
    Ok(bytes)
}

fn read_to_limit(input: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ensure!(input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES, TOO_LONG);
    Ok(bytes)
}

/// The lines of `text` that are not blank, trimmed.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    // Joined files have byte-order marks inside, and DOS tools end a file with Ctrl-Z.
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a';
    let lines = text.split(['\n', '\r']).map(move |line| line.trim_matches(is_padding));
    lines.filter(|line| !line.is_empty())
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!text.contains('\0'), "it holds zero bytes, so it is not UTF-8 text; save it as UTF-8");
    if is_malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        bail!("line {line} is not {}; save the file as UTF-8", encoding.name());
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Grüße aus Köln\nWe shipped it 🎉\n";

    #[test]
    fn a_byte_order_mark_is_followed() {
        let marked = format!("\u{feff}{TEXT}");
        let files: [Vec<u8>; 4] = [
            TEXT.into(),
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for file in files {
            assert_eq!(decode(&file).unwrap(), TEXT, "{file:x?}");
        }
    }

    #[test]
    fn line_ends_and_blank_lines_do_not_matter() {
        let text = "\r\none \r\n\t\r\n\u{feff}two, 2\rthree\n\n\x1a";
        assert_eq!(lines(text).collect::<Vec<_>>(), ["one", "two, 2", "three"]);
    }

    #[test]
    fn undecodable_files_name_the_cause() {
        let message = |bytes: &[u8]| decode(bytes).unwrap_err().to_string();
        assert!(message(b"one\ntwo \xff").starts_with("line 2 is not UTF-8"));
        assert!(message(b"\xff\xfea\0b").contains("UTF-16"));
        assert!(message(b"Gr\xfc\xdfe").starts_with("line 1 is not UTF-8"));
        for other in [&b"PK\x03\x04\x14\0\x06\0"[..], b"a\0b\0", b"\xff\xfe\0\0a\0\0\0"] {
            assert!(message(other).ends_with("save it as UTF-8"));
        }
    }
}
