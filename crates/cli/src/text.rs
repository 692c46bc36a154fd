//! Reads text files, however an editor saved them.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::terminal;

/// Reads the file at `path`, or standard input for `-`.
pub fn read(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        if path == Path::new("-") {
            io::stdin().read_to_end(&mut bytes)?;
        } else {
            bytes = std::fs::read(path)?;
        }
        decode(&bytes).or_else(|error| {
            let text = decode_western(&bytes).ok_or(error)?;
            let note = format!("{} is not UTF-8, so it was read as Windows-1252", path.display());
            terminal::report("note", &note);
            anyhow::Ok(text)
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The lines of `text` that are not blank, trimmed.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    // Joined files have byte-order marks inside, and DOS tools end a file with Ctrl-Z.
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a';
    let lines = text.split(['\n', '\r']).map(move |line| line.trim_matches(is_padding));
    lines.filter(|line| !line.is_empty())
}

fn decode(bytes: &[u8]) -> Result<String> {
    let zeros_from = |first| bytes.iter().skip(first).step_by(2).filter(|&&b| b == 0).count();
    let text = match bytes {
        [0xff, 0xfe, 0, 0, rest @ ..] => utf32(rest, u32::from_le_bytes)?,
        [0, 0, 0xfe, 0xff, rest @ ..] => utf32(rest, u32::from_be_bytes)?,
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] => utf8(rest)?,
        // Unmarked UTF-16 shows in the zero half of its ASCII characters.
        _ if zeros_from(1) > bytes.len() / 4 => utf16(bytes, u16::from_le_bytes)?,
        _ if zeros_from(0) > bytes.len() / 4 => utf16(bytes, u16::from_be_bytes)?,
        _ if bytes.contains(&0) => bail!(NOT_TEXT),
        _ => utf8(bytes)?,
    };
    ensure!(!text.contains('\0'), NOT_TEXT);
    Ok(text)
}

const NOT_TEXT: &str = "it holds zero bytes, so it is not plain text; save it as UTF-8 text";

fn utf8(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(str::to_owned).or_else(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&b| b == b'\n').count();
        bail!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (units, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).context("it is not valid UTF-16; save it as UTF-8")
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> = units.iter().map(|&bytes| char::from_u32(unit(bytes))).collect();
    text.filter(|_| rest.is_empty()).context("it is not valid UTF-32; save it as UTF-8")
}

/// Decodes Windows-1252, Notepad's "ANSI" in the West, if `bytes` look like it: ASCII with an
/// accent here and there. Other scripts' code pages have long runs of high bytes.
fn decode_western(bytes: &[u8]) -> Option<String> {
    const FROM_0X80: &str = "€\0‚ƒ„…†‡ˆ‰Š‹Œ\0Ž\0\0‘’“”•–—˜™š›œ\0žŸ";
    let has_long_run = bytes.split(u8::is_ascii).any(|run| run.len() > 3);
    let has_some_utf8 = bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    let decode = |&byte: &u8| match byte {
        0x80..0xa0 => FROM_0X80.chars().nth(usize::from(byte - 0x80)).unwrap_or('\0'),
        _ => char::from(byte),
    };
    let text: String = bytes.iter().map(decode).collect();
    (!has_long_run && !has_some_utf8 && !text.contains('\0')).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Grüße aus Köln\nWe shipped it 🎉\n";

    #[test]
    fn every_unicode_encoding_gives_the_same_text() {
        let marked = format!("\u{feff}{TEXT}");
        let mut files: Vec<Vec<u8>> = vec![
            marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
            marked.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
        ];
        for text in [TEXT, &marked] {
            files.push(text.into());
            files.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
            files.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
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
    fn only_western_looking_bytes_are_read_as_windows_1252() {
        assert_eq!(decode_western(b"\x93Gr\xfc\xdfe\x94 5\x80 \x9f").unwrap(), "“Grüße” 5€ Ÿ");
        let (russian, damaged_utf8) = (b"\xcf\xf0\xe8\xe2\xe5\xf2", b"K\xc3\xb6ln \xc3");
        assert_eq!(decode_western(russian), None);
        assert_eq!(decode_western(damaged_utf8), None);
    }

    #[test]
    fn undecodable_files_name_the_cause() {
        let message = |bytes: &[u8]| decode(bytes).unwrap_err().to_string();
        assert!(message(b"one\ntwo \xff").starts_with("line 2 is not UTF-8"));
        assert!(message(b"\xff\xfea\0b").contains("UTF-16"));
        assert!(message(b"PK\x03\x04\x14\0\x06\0 a spreadsheet").contains("not plain text"));
    }
}
