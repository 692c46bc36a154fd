//! NumPy's `.npz`: a zip archive of `.npy` files, stored or deflated.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::ops::Range;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use situ_core::{bail, ensure, error};

use super::stored::Stored;
use super::{detect, npy, within};
use crate::{Error, Result, Tensor};

/// The most that deflate can shrink anything.
const MAX_RATIO: u64 = 1032;

/// An array's entry in the archive.
pub struct Member {
    method: CompressionMethod,
    length: u64,
    crc: u32,
}

/// Returns each array with its place in `file`.
pub fn parse(file: &[u8]) -> Result<Vec<(String, Member, Range<usize>)>> {
    let damaged = |error: rawzip::Error| {
        error!(Format, "it is a truncated or damaged zip archive ({error}); get it again")
    };
    let archive = ZipArchive::from_slice(file).map_err(damaged)?;
    let records: Vec<_> = archive.entries().collect::<Result<_, _>>().map_err(damaged)?;
    let (found, listed) = (records.len() as u64, archive.entries_hint());
    ensure!(found >= listed, Format, "it is damaged: it lists {listed} files, but has {found}");
    let mut members = Vec::new();
    for record in records {
        let path = String::from_utf8_lossy(record.file_path().as_bytes());
        ensure!(!path.ends_with("data.pkl"), Format, "{}", detect::PICKLE);
        // macOS adds a twin of each file when it makes an archive.
        let Some(name) = path.strip_suffix(".npy").filter(|_| !path.starts_with("__MACOSX/"))
        else {
            continue;
        };
        let (start, end) =
            archive.get_entry(record.wayfinder()).map_err(damaged)?.compressed_data_range();
        let (method, length) = (record.compression_method(), record.uncompressed_size_hint());
        let member = Member { method, length, crc: record.crc32() };
        members.push((name.to_owned(), member, start as usize..end as usize));
    }
    ensure!(found == 0 || !members.is_empty(), Format, "it is a zip archive without .npy files");
    Ok(members)
}

impl Member {
    /// Unpacks the array from its bytes in the archive.
    pub fn unpack<'a>(&self, packed: &'a [u8]) -> Result<(Stored, Cow<'a, [u8]>)> {
        let mut crc = flate2::Crc::new();
        let array = match self.method {
            CompressionMethod::STORE => {
                crc.update(packed);
                let mut data = packed;
                let (stored, _) = npy::read_header(&mut data, packed.len() as u64)?;
                (stored, data.into())
            }
            CompressionMethod::DEFLATE => self.inflate(packed, &mut crc)?,
            method => bail!(Unsupported, "it is packed with {method}; use `np.savez_compressed`"),
        };
        ensure!(crc.sum() == self.crc, Format, "its checksum is wrong, so the file is damaged");
        Ok(array)
    }

    fn inflate(
        &self,
        packed: &[u8],
        crc: &mut flate2::Crc,
    ) -> Result<(Stored, Cow<'static, [u8]>)> {
        ensure!(
            self.length / MAX_RATIO <= packed.len() as u64,
            Format,
            "the archive is damaged: it claims that {} bytes unpack to {}",
            packed.len(),
            self.length
        );
        let mut file = flate2::CrcReader::new(DeflateDecoder::new(packed));
        let (stored, length) = npy::read_header(&mut file, self.length)?;
        // Memory grows with what really arrives, not with what the headers claim.
        let mut data = Vec::new();
        file.by_ref().take(length).read_to_end(&mut data).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => error!(OutOfMemory, "no room to unpack {length} bytes"),
            _ => error!(Format, "the archive is damaged: {error}"),
        })?;
        stored.check_length(data.len() as u64)?;
        crc.combine(file.crc());
        Ok((stored, data.into()))
    }
}

pub fn write(out: &mut dyn Write, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let failed = |error: rawzip::Error| -> Error { error!(Io, "{error}") };
    let mut archive = ZipArchiveWriter::new(out);
    for (name, tensor) in tensors {
        let path = format!("{name}.npy");
        // Zip would quietly turn such a name into another.
        ensure!(
            rawzip::path::ZipFilePath::from_str(&path).as_str() == path && !name.contains('\0'),
            Argument,
            "{name:?} cannot name a file in a .npz archive; rename it, or use safetensors"
        );
        let (mut entry, config) = archive.new_file(&path).start().map_err(failed)?;
        let mut member = config.wrap(&mut entry);
        npy::write(&mut member, tensor).map_err(|error| within(format!("{name:?}"), error))?;
        let (_, descriptor) = member.finish().map_err(failed)?;
        entry.finish(descriptor).map_err(failed)?;
    }
    archive.finish().map(drop).map_err(failed)
}
