//! Tells what a file is from its first bytes, since names and extensions mislead.

use infer::MatcherType;
use situ_core::bail;

use super::{Format, gguf, npy};
use crate::Result;

/// How much of a file it takes to tell.
pub const HEAD_BYTES: u64 = 4096;

pub const PICKLE: &str = "it is a Python pickle (as in PyTorch's .pt, .pth and .bin), which only \
                          Python can load; convert it with `safetensors.torch.save_file`";

/// What people take for a file of tensors, and `infer` does not know.
const MISTAKES: [(&[u8], &str); 2] = [
    (b"version https://git-lfs", "it is a Git LFS pointer, not the file; run `git lfs pull`"),
    (b"\x89HDF", "it is an HDF5 file; convert it to safetensors or .npz"),
];

/// What Situ can open.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tensors(Format),
    Gguf,
    /// Perhaps the index of a sharded checkpoint.
    Json,
}

/// The kind of a file that opens with `head`.
pub fn kind_of(head: &[u8]) -> Result<Kind> {
    let text = without_bom(head).trim_ascii_start();
    match head {
        [] => bail!(Format, "it is empty; write or download it again"),
        _ if head.len() < 9 => bail!(Format, "it is truncated; write or download it again"),
        _ if head.starts_with(npy::MAGIC) => return Ok(Kind::Tensors(Format::Npy)),
        // The length that opens a safetensors file can imitate any shorter signature.
        [_, _, _, _, _, _, _, 0 | 0xff, b'{', ..] => return Ok(Kind::Tensors(Format::Safetensors)),
        _ if head.starts_with(gguf::MAGIC) => return Ok(Kind::Gguf),
        _ if infer::archive::is_zip(head) => return Ok(Kind::Tensors(Format::Npz)),
        _ if text.starts_with(b"{") => return Ok(Kind::Json),
        [0x80, 2..=5, ..] => bail!(Format, "{PICKLE}"),
        _ => {}
    }
    if let Some((_, advice)) = MISTAKES.iter().find(|(start, _)| text.starts_with(start)) {
        bail!(Format, "{advice}");
    }
    let what = match infer::get(text).map(|kind| (kind.matcher_type(), kind.mime_type())) {
        Some((_, "text/html" | "text/xml")) => "a web page; download the raw file instead".into(),
        Some((MatcherType::Archive, kind)) => format!("{kind}; unpack the tensors from it first"),
        Some((_, kind)) => format!("{kind}, and not a safetensors, GGUF, .npy or .npz file"),
        None => "not a safetensors, GGUF, .npy or .npz file".into(),
    };
    bail!(Format, "it is {what}")
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}
