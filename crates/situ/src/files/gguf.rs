//! GGUF: typed metadata, a list of tensors, and then their data, each at a multiple of an alignment.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read, Take};
use std::path::{Path, PathBuf};

use ::safetensors::Dtype;
use serde_json::Value as Json;
use situ_core::{bail, ensure, error};

use super::content::Listing;
use super::read_error;
use super::stored::{Element, Stored};
use crate::Result;
use crate::quant::Format;

pub const MAGIC: &[u8] = b"GGUF";
const AGAIN: &str = "write or download it again";
/// The largest vocabularies take 20 MB, in 1.3 million values.
const MOST_HEADER_BYTES: u64 = 256 << 20;
const MOST_VALUES: u64 = 1 << 24;
const MOST_NESTING: usize = 8;
const MOST_AXES: u32 = 8;

/// What a header says about one tensor.
#[derive(Clone)]
pub enum Described {
    Plain(Stored),
    Blocks(Format, Vec<usize>),
}

pub struct Header {
    pub metadata: BTreeMap<String, Json>,
    /// In the order of their data. A format that Situ lacks is an error of its tensor alone.
    pub tensors: Listing<Result<Described>>,
    /// The bytes that were read.
    pub len: u64,
}

/// Reads the header of a `file` of `len` bytes, and checks that the data fits in those.
pub fn parse(file: &mut dyn BufRead, len: u64) -> Result<Header> {
    let limit = len.min(MOST_HEADER_BYTES);
    let mut input = Input { file: file.take(limit), is_cut: limit < len, values: MOST_VALUES };
    input.bytes::<4>()?;
    match u32::from_le_bytes(input.bytes()?) {
        2 | 3 => {}
        version if matches!(version.swap_bytes(), 1..=3) => {
            bail!(Format, "it is a big-endian GGUF file; get the little-endian one")
        }
        version => bail!(
            Format,
            "it is GGUF version {version}, but Situ reads 2 and 3; convert the model again"
        ),
    }
    let (tensor_count, key_count) = (input.count(24)?, input.count(13)?);
    let mut metadata = BTreeMap::new();
    for _ in 0..key_count {
        let (key, kind) = (input.text()?, u32::from_le_bytes(input.bytes()?));
        ensure!(!metadata.contains_key(&key), Format, "it has the key {key:?} twice; {AGAIN}");
        metadata.insert(key, input.value(kind, 0)?);
    }
    let mut tensors: Listing<_> =
        (0..tensor_count).map(|_| input.tensor()).collect::<Result<_>>()?;
    let alignment = metadata.get("general.alignment").map_or(Some(32), Json::as_u64);
    let Some(alignment) = alignment.filter(|x| x.is_power_of_two() && *x <= 1 << 30) else {
        bail!(Format, "its `general.alignment` is no power of two; {AGAIN}")
    };

    let header = limit - input.file.limit();
    let (start, mut names) = (header.next_multiple_of(alignment), BTreeSet::new());
    tensors.sort_by_key(|(_, _, bytes)| (bytes.start, bytes.end));
    let mut end = start;
    for (name, _, bytes) in &mut tensors {
        *bytes = bytes.start.saturating_add(start)..bytes.end.saturating_add(start);
        let is_apart =
            bytes.start >= end && bytes.start % alignment == 0 && names.insert(name.clone());
        ensure!(
            bytes.end <= len,
            Format,
            "it is truncated: it has {len} bytes, but {name:?} ends at {}; {AGAIN}",
            bytes.end
        );
        ensure!(is_apart, Format, "it is damaged: {name:?} is misplaced, or listed twice; {AGAIN}");
        end = bytes.end;
    }
    Ok(Header { metadata, tensors, len: header })
}

impl Header {
    /// The number of files that hold the model.
    pub fn parts(&self) -> u64 {
        self.metadata.get("split.count").and_then(Json::as_u64).unwrap_or(1).max(1)
    }
}

/// The path of part `number`, from 1, of the split file at `path`.
pub fn part_path(path: &Path, number: u64, parts: u64) -> Result<PathBuf> {
    let (name, ending) = (path.file_name().unwrap_or_default(), format!("-of-{parts:05}.gguf"));
    let stem = name.to_str().and_then(|name| name.strip_suffix(&ending)?.rsplit_once('-'));
    let Some((stem, _)) = stem else {
        bail!(Format, "it is one of {parts} parts, so its name must end like `-00001{ending}`")
    };
    Ok(path.with_file_name(format!("{stem}-{number:05}{ending}")))
}

struct Input<'a> {
    file: Take<&'a mut dyn BufRead>,
    /// Whether the limit is Situ's, and not the end of the file.
    is_cut: bool,
    /// How many more it may have.
    values: u64,
}

impl Input<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).map_err(read_error)?;
        Ok(bytes)
    }

    /// A number of items of at least `size` bytes each, if that many can follow.
    fn length(&mut self, size: u64) -> Result<u64> {
        let count = u64::from_le_bytes(self.bytes()?);
        let cause = if self.is_cut {
            "damaged, or has a header of over 256 MiB"
        } else {
            "truncated or damaged"
        };
        ensure!(
            count <= self.file.limit() / size,
            Format,
            "it is {cause}: it claims a length of {count}; {AGAIN}"
        );
        Ok(count)
    }

    fn count(&mut self, size: u64) -> Result<u64> {
        let count = self.length(size)?;
        let too_many =
            || error!(Format, "it is damaged, or has over {MOST_VALUES} values in its header");
        self.values = self.values.checked_sub(count).ok_or_else(too_many)?;
        Ok(count)
    }

    fn text(&mut self) -> Result<String> {
        let len = self.length(1)?;
        let mut bytes = Vec::with_capacity(len.min(4096) as usize);
        (&mut self.file).take(len).read_to_end(&mut bytes).map_err(read_error)?;
        ensure!(bytes.len() as u64 == len, Format, "it is truncated inside its header; {AGAIN}");
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Json> {
        // JSON has no infinity, which a token's score may be.
        let float = |x: f64| Json::from(x.clamp(f64::MIN, f64::MAX));
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => u32::from_le_bytes(self.bytes()?).into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => float(f32::from_le_bytes(self.bytes()?).into()),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            9 if depth < MOST_NESTING => {
                let (kind, count) = (u32::from_le_bytes(self.bytes()?), self.count(1)?);
                (0..count).map(|_| self.value(kind, depth + 1)).collect::<Result<_>>()?
            }
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => float(f64::from_le_bytes(self.bytes()?)),
            _ => bail!(Format, "it is damaged: its metadata has a value of type {kind}; {AGAIN}"),
        })
    }

    /// A tensor, and its bytes from the start of the data.
    fn tensor(&mut self) -> Result<(String, Result<Described>, std::ops::Range<u64>)> {
        let (name, rank) = (self.text()?, u32::from_le_bytes(self.bytes()?));
        let damaged = || error!(Format, "it is damaged: {name:?} has an impossible shape; {AGAIN}");
        let (mut shape, mut bound) = (Vec::new(), 8isize);
        for axis in 0..rank {
            let size = isize::try_from(u64::from_le_bytes(self.bytes()?)).map_err(|_| damaged())?;
            bound =
                bound.checked_mul(size.max(1)).filter(|_| axis < MOST_AXES).ok_or_else(damaged)?;
            shape.insert(0, size as usize);
        }
        let (kind, start) = (u32::from_le_bytes(self.bytes()?), u64::from_le_bytes(self.bytes()?));
        let (count, row) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
        let described = describe(kind, shape);
        let len = match &described {
            Ok(Described::Plain(stored)) => count * stored.element.size,
            Ok(Described::Blocks(format, _)) if row % format.block_len() != 0 => {
                return Err(damaged());
            }
            Ok(Described::Blocks(format, _)) => count / format.block_len() * format.block_bytes(),
            Err(_) => 0,
        };
        Ok((name, described, start..start.saturating_add(len as u64)))
    }
}

fn describe(kind: u32, shape: Vec<usize>) -> Result<Described> {
    use {Dtype as D, Format::*};
    #[rustfmt::skip]
    const BLOCKS: [(u32, Format); 13] = [
        (2, Q4_0), (3, Q4_1), (6, Q5_0), (7, Q5_1), (8, Q8_0), (10, Q2_K), (11, Q3_K), (12, Q4_K),
        (13, Q5_K), (14, Q6_K), (20, IQ4_NL), (23, IQ4_XS), (39, MXFP4),
    ];
    #[rustfmt::skip]
    const PLAIN: [(u32, Dtype); 8] = [
        (0, D::F32), (1, D::F16), (24, D::I8), (25, D::I16), (26, D::I32), (27, D::I64),
        (28, D::F64), (30, D::BF16),
    ];
    #[rustfmt::skip]
    const OTHERS: [(u32, &str); 13] = [
        (9, "Q8_1"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"), (18, "IQ3_XXS"), (19, "IQ1_S"),
        (21, "IQ3_S"), (22, "IQ2_S"), (29, "IQ1_M"), (34, "TQ1_0"), (35, "TQ2_0"), (40, "NVFP4"),
        (41, "Q1_0"),
    ];
    if let Some(&(_, format)) = BLOCKS.iter().find(|known| known.0 == kind) {
        return Ok(Described::Blocks(format, shape));
    }
    if let Some(element) =
        Element::find(|x| x.safetensors.is_some_and(|x| PLAIN.contains(&(kind, x))))
    {
        return Ok(Described::Plain(Stored {
            element,
            shape,
            big_endian: false,
            column_major: false,
        }));
    }
    let name = OTHERS.iter().find(|known| known.0 == kind);
    let name = name.map_or(format!("number {kind}"), |known| known.1.into());
    bail!(
        Unsupported,
        "its format is {name}, which Situ lacks; get the model as Q4_K_M, Q8_0 or the like"
    )
}
