//! Safetensors: a length, a JSON header of that length, and the tensors' data end to end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use situ_core::{bail, ensure, error};

use super::stored::{Element, Stored};
use super::{io_error, within};
use crate::{Result, Tensor};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";

/// A tensor's entry in the header.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Entry {
    /// A type that Situ lacks fails here, so that the file's other tensors still load.
    pub fn stored(&self) -> Result<Stored> {
        let element =
            Element::find(|element| element.safetensors == self.dtype).ok_or_else(|| {
                error!(Unsupported, "Situ has no dtype {:?}; convert it, say to f16", self.dtype)
            })?;
        Ok(Stored { element, shape: self.shape.clone(), big_endian: false, column_major: false })
    }
}

/// Checks the header against the file, and returns each tensor with its place in `file`.
pub fn parse(file: &[u8]) -> Result<Vec<(String, Entry, Range<usize>)>> {
    let (header, data) = split(file)?;
    let mut entries = parse_header(header)?;
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let mut used = 0;
    for (name, entry) in &entries {
        let [start, end] = entry.data_offsets;
        ensure!(
            start == used && start <= end,
            Format,
            "the header is damaged: it puts {name:?} at bytes {start} to {end}, \
             but the tensor before it ends at {used}"
        );
        if let Ok(stored) = entry.stored() {
            stored.check_length(end - start).map_err(|error| within(format!("{name:?}"), error))?;
        }
        used = end;
    }
    let found = data.len() as u64;
    ensure!(
        used == found,
        Format,
        "it is {}: the header lists {used} bytes of data, but there are {found}; \
         write or download it again",
        if found < used { "truncated" } else { "damaged" }
    );
    let place = |(name, entry): (String, Entry)| {
        let [start, end] = entry.data_offsets.map(|at| file.len() - data.len() + at as usize);
        (name, entry, start..end)
    };
    Ok(entries.into_iter().map(place).collect())
}

fn split(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let Some((&length, rest)) = file.split_first_chunk() else { bail!(Format, "it is truncated") };
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, Format, "it is damaged: it claims a header of {length} bytes");
    rest.split_at_checked(length as usize).ok_or_else(|| {
        error!(Format, "it is truncated inside its header; write or download it again")
    })
}

fn parse_header(header: &[u8]) -> Result<Vec<(String, Entry)>> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Item {
        Tensor(Entry),
        Other(IgnoredAny),
    }

    let mut items: BTreeMap<String, Item> = serde_json::from_slice(header)
        .map_err(|error| error!(Format, "the header is damaged: {error}"))?;
    items.remove(METADATA);
    let entry = |(name, item)| match item {
        Item::Tensor(entry) => Ok((name, entry)),
        Item::Other(_) => {
            bail!(Format, "the header is damaged: {name:?} lacks a valid dtype, shape or offsets")
        }
    };
    items.into_iter().map(entry).collect()
}

pub fn write(out: &mut dyn Write, mut tensors: Vec<(&str, &Tensor)>) -> Result<()> {
    // Wide elements go first, so that every tensor is aligned for readers that map the file.
    tensors.sort_by_key(|&(name, tensor)| (Reverse(tensor.dtype().size()), name));
    let mut entries = BTreeMap::new();
    let mut used = 0;
    for &(name, tensor) in &tensors {
        ensure!(name != METADATA, Argument, "safetensors reserves the name {name}; rename it");
        let element = Element::of(tensor.dtype())?;
        let end = used + tensor.numel() as u64 * element.size as u64;
        let (dtype, shape) = (element.safetensors.to_owned(), tensor.shape().to_vec());
        entries.insert(name, Entry { dtype, shape, data_offsets: [used, end] });
        used = end;
    }
    let mut header = serde_json::to_vec(&entries).map_err(|error| io_error(error.into()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes()).map_err(io_error)?;
    out.write_all(&header).map_err(io_error)?;
    tensors.iter().try_for_each(|(_, tensor)| out.write_all(&tensor.to_bytes()?).map_err(io_error))
}
