//! Safetensors: a length, a JSON header of that length, and the tensors' data end to end.
//!
//! The format's own crate reads, checks and writes the header. The data is left to Situ, since the
//! crate wants all of it in memory.

use std::cmp::Reverse;
use std::io::Write;

use ::safetensors::tensor::{Metadata, TensorInfo};
use rawzip::ReaderAt;
use situ_core::{bail, ensure, error};

use super::content::{Content, Listing};
use super::stored::{Element, Stored};
use super::{io_error, read_error};
use crate::{Result, Tensor};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";

/// Checks the header against the file, and returns each tensor with its place in `file`. A type
/// that Situ lacks is an error of its tensor alone.
pub fn parse(file: &Content) -> Result<Listing<Result<Stored>>> {
    let mut length = [0; 8];
    file.read_exact_at(&mut length, 0).map_err(read_error)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, Format, "it is damaged: it claims a header of {length} bytes");
    let data = 8 + length;
    let found = file.len().checked_sub(data).ok_or_else(|| {
        error!(Format, "it is truncated inside its header; write or download it again")
    })?;
    let header: Metadata = serde_json::from_slice(&file.copy(8..data)?).map_err(|error| {
        let cause = error.to_string();
        error!(
            Format,
            "the header is damaged: {}; write or download it again",
            cause.escape_debug()
        )
    })?;
    let listed = header.data_len() as u64;
    ensure!(
        listed == found,
        Format,
        "it is {}: the header lists {listed} bytes of data, but there are {found}; \
         write or download it again",
        if found < listed { "truncated" } else { "damaged" }
    );
    let entry = |(name, info): (String, &TensorInfo)| {
        let (start, end) = info.data_offsets;
        (name, stored(info), data + start as u64..data + end as u64)
    };
    Ok(header.tensors().into_iter().map(entry).collect())
}

fn stored(info: &TensorInfo) -> Result<Stored> {
    let element =
        Element::find(|element| element.safetensors == Some(info.dtype)).ok_or_else(|| {
            error!(Unsupported, "Situ has no dtype {}; convert it, say to f16", info.dtype)
        })?;
    Ok(Stored { element, shape: info.shape.clone(), big_endian: false, column_major: false })
}

pub fn write(out: &mut dyn Write, mut tensors: Vec<(&str, &Tensor)>) -> Result<()> {
    let too_large = || error!(Shape, "the tensors are too large for one file; save fewer in each");
    // Wide elements go first, so that every tensor is aligned for readers that map the file.
    tensors.sort_by_key(|&(name, tensor)| (Reverse(tensor.dtype().size()), name));
    let (mut infos, mut start) = (Vec::new(), 0usize);
    for &(name, tensor) in &tensors {
        ensure!(name != METADATA, Argument, "safetensors reserves the name {name}; rename it");
        let Some(dtype) = Element::of(tensor.dtype())?.safetensors else {
            bail!(
                DType,
                "safetensors has no c128, as {name:?} is; use .npz, c64 or `view_as_real`"
            );
        };
        let shape = tensor.shape().to_vec();
        let end = start.saturating_add(tensor.numel().saturating_mul(tensor.dtype().size()));
        infos.push((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) }));
        start = end;
    }
    let header = Metadata::new(None, infos).map_err(|_| too_large())?;
    let mut header = serde_json::to_vec(&header).map_err(|error| io_error(error.into()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER {
        return Err(too_large());
    }
    out.write_all(&(header.len() as u64).to_le_bytes()).map_err(io_error)?;
    out.write_all(&header).map_err(io_error)?;
    tensors.iter().try_for_each(|(_, tensor)| out.write_all(&tensor.to_bytes()?).map_err(io_error))
}
