//! NumPy's `.npy`: a signature, a Python dictionary that describes the array, and its data.

use std::io::{Read, Write};

use situ_core::{bail, ensure, error};

use super::io_error;
use super::stored::{Element, Stored};
use crate::{Result, Tensor};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// What NumPy calls an array that was saved without a name.
pub const NAME: &str = "arr_0";

/// Reads the header from a `file` of `length` bytes, and checks that the data fills the rest.
/// Also returns the length of the data.
pub fn read_header(file: &mut impl Read, length: u64) -> Result<(Stored, u64)> {
    let mut left = length;
    let mut take = |count: usize| {
        let mut bytes = vec![0; count];
        let read = file.read_exact(&mut bytes).ok().and(left.checked_sub(count as u64));
        left = read.ok_or_else(|| error!(Format, "it is truncated inside its header"))?;
        Result::<_>::Ok(bytes)
    };
    let length_bytes = match take(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([version, _]) => bail!(Unsupported, "Situ reads .npy versions 1 to 3, not {version}"),
        _ => bail!(Format, "it is not a NumPy array"),
    };
    let size = take(length_bytes)?.iter().rev().fold(0, |n, &byte| n << 8 | usize::from(byte));
    ensure!(size <= 1 << 20, Format, "it is damaged: it claims a header of {size} bytes");
    let stored = parse_header(&String::from_utf8_lossy(&take(size)?))?;
    stored.check_length(left)?;
    Ok((stored, left))
}

/// Parses, for example, `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn parse_header(header: &str) -> Result<Stored> {
    let header: String = header.replace('"', "'").split_whitespace().collect();
    let field = |key: &str, open: &str, close: &[char]| {
        let (_, rest) = header.split_once(&format!("'{key}':{open}"))?;
        Some(rest.split_once(close)?.0)
    };
    let damaged = |key| error!(Format, "the header is damaged: it has no valid `{key}`");

    ensure!(
        !header.contains("'descr':["),
        Unsupported,
        "it is a structured array; save each field as an array of its own"
    );
    let descr = field("descr", "'", &['\'']).ok_or_else(|| damaged("descr"))?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let element = Element::find(|element| element.numpy == Some(code)).ok_or_else(|| {
        let what = match code.chars().next() {
            Some('O') => "pickled Python objects",
            Some('U' | 'S') => "text",
            Some('M' | 'm') => "dates or durations",
            _ => "a type that Situ lacks",
        };
        error!(Unsupported, "it holds {what} ({descr:?}); save it as plain numbers")
    })?;
    let column_major = match field("fortran_order", "", &[',', '}']) {
        Some("True") => true,
        Some("False") => false,
        _ => return Err(damaged("fortran_order")),
    };
    // Python 2 wrote long integers as `3L`.
    let size = |text: &str| text.trim_end_matches('L').parse().ok();
    let shape = field("shape", "(", &[')'])
        .and_then(|sizes| sizes.split_terminator(',').map(size).collect())
        .ok_or_else(|| damaged("shape"))?;
    Ok(Stored { element, shape, big_endian: descr.starts_with('>'), column_major })
}

pub fn write(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let dtype = tensor.dtype();
    let Some(code) = Element::of(dtype)?.numpy else {
        bail!(DType, "NumPy has no {dtype}; cast it with `.to(\"f32\")`, or use safetensors")
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");

    // Ten bytes precede the text and a newline ends it. The data starts at a multiple of 64.
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1)
        .map_err(|_| error!(Shape, ".npy cannot hold {} axes; use safetensors", sizes.len()))?;
    let text = format!("{text:width$}\n");
    let header = [MAGIC, &[1, 0], &length.to_le_bytes(), text.as_bytes()].concat();
    out.write_all(&header).map_err(io_error)?;
    out.write_all(&tensor.to_bytes()?).map_err(io_error)
}
