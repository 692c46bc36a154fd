//! Tells what a file is from its first bytes, since names and extensions mislead.

use situ_core::bail;

use super::{Format, npy};
use crate::Result;

pub const PICKLE: &str = "it is a Python pickle (as in PyTorch's .pt, .pth and .bin), which only \
                          Python can load; convert it with `safetensors.torch.save_file`";

/// The format of `bytes`, or `None` for JSON, which may be the index of a sharded checkpoint.
pub fn format_of(bytes: &[u8]) -> Result<Option<Format>> {
    // The length that opens a safetensors file can imitate any short signature, so it goes first.
    if let [length @ .., b'{'] = bytes.get(..9).unwrap_or_default()
        && length.iter().any(|byte| matches!(byte, 0 | 0xff))
    {
        return Ok(Some(Format::Safetensors));
    }
    let text = without_bom(bytes).trim_ascii_start();
    let problem = match bytes {
        _ if bytes.starts_with(npy::MAGIC) => return Ok(Some(Format::Npy)),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Some(Format::Npz)),
        [] => "it is empty; write or download it again",
        _ if bytes.len() < 9 => "it is truncated after a few bytes; write or download it again",
        _ if text.starts_with(b"{") => return Ok(None),
        _ if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the file itself; run `git lfs pull`"
        }
        _ if text.starts_with(b"<") => "it is a web page; download the raw file instead",
        [0x80, 2..=5, ..] => PICKLE,
        [0x1f, 0x8b, ..] => "it is compressed with gzip; decompress it first",
        [b'G', b'G', b'U', b'F', ..] => "it is a GGUF file; get the model as safetensors",
        [0x89, b'H', b'D', b'F', ..] => "it is an HDF5 file; convert it to safetensors or .npz",
        _ => "it is not a safetensors, .npy or .npz file",
    };
    bail!(Format, "{problem}")
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}
