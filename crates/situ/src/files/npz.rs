//! NumPy's `.npz`: a zip archive of `.npy` files, stored or deflated.

use std::io::{Read, Write};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{CompressionMethod, ZipArchiveWriter, ZipLocator};
use situ_core::{bail, ensure, error};

use super::content::{Content, Listing};
use super::stored::Stored;
use super::{detect, npy, within};
use crate::{Error, Result, Tensor};

/// The most that deflate can shrink anything.
const MAX_RATIO: u64 = 1032;
/// Room for the longest record of an archive's directory.
const RECORD_BYTES: usize = 256 << 10;

/// An array's entry in the archive.
pub struct Member {
    method: CompressionMethod,
    length: u64,
    crc: u32,
    /// Only `parse` names it, so that a program that opens no archive is linked without zlib's tables.
    unpack: fn(&Member, &mut dyn Read, u64, Load<'_>) -> Result<Tensor>,
}

type Load<'a> = &'a dyn Fn(&Stored, &mut dyn Read) -> Result<Tensor>;

/// Returns each array with its place in `file`.
pub fn parse(file: &Content) -> Result<Listing<Member>> {
    let damaged = |error: rawzip::Error| {
        error!(Format, "it is a truncated or damaged zip archive ({error}); get it again")
    };
    let mut buffer = vec![0; RECORD_BYTES];
    let archive = ZipLocator::new().locate_in_reader(file, &mut buffer, file.len());
    let archive = archive.map_err(|(_, error)| damaged(error))?;
    let (mut records, mut found, mut members) = (archive.entries(&mut buffer), 0, Vec::new());
    while let Some(record) = records.next_entry().map_err(damaged)? {
        found += 1;
        let path = String::from_utf8_lossy(record.file_path().as_bytes());
        ensure!(!path.ends_with("data.pkl"), Format, "{}", detect::PICKLE);
        // macOS adds a twin of each file when it makes an archive.
        let Some(name) = path.strip_suffix(".npy").filter(|_| !path.starts_with("__MACOSX/"))
        else {
            continue;
        };
        let (start, end) =
            archive.get_entry(record.wayfinder()).map_err(damaged)?.compressed_data_range();
        ensure!(end <= file.len(), Format, "it is damaged: {name:?} runs past its end");
        let (method, length) = (record.compression_method(), record.uncompressed_size_hint());
        let member = Member { method, length, crc: record.crc32(), unpack: Member::inflate };
        members.push((name.to_owned(), member, start..end));
    }
    let listed = archive.entries_hint();
    ensure!(found >= listed, Format, "it is damaged: it lists {listed} files, but has {found}");
    ensure!(found == 0 || !members.is_empty(), Format, "it is a zip archive without .npy files");
    Ok(members)
}

impl Member {
    /// Has `load` read the array's data as it is unpacked from its `size` bytes in the archive.
    pub fn unpack(&self, packed: &mut dyn Read, size: u64, load: Load<'_>) -> Result<Tensor> {
        (self.unpack)(self, packed, size, load)
    }

    fn inflate(&self, packed: &mut dyn Read, size: u64, load: Load<'_>) -> Result<Tensor> {
        let (file, ratio): (Box<dyn Read>, _) = match self.method {
            CompressionMethod::STORE => (Box::new(packed), 1),
            CompressionMethod::DEFLATE => (Box::new(DeflateDecoder::new(packed)), MAX_RATIO),
            method => bail!(Unsupported, "it is packed with {method}; use `np.savez_compressed`"),
        };
        ensure!(
            self.length / ratio <= size,
            Format,
            "the archive is damaged: it claims that {size} bytes unpack to {}",
            self.length
        );
        let mut file = CrcReader::new(file);
        let (stored, _) = npy::read_header(&mut file, self.length)?;
        let tensor = load(&stored, &mut file)?;
        let is_whole = file.crc().sum() == self.crc;
        ensure!(is_whole, Format, "its checksum is wrong, so the file is damaged");
        Ok(tensor)
    }
}

pub fn write(out: &mut dyn Write, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let failed = |error: rawzip::Error| -> Error { error!(Io, "{error}") };
    let mut archive = ZipArchiveWriter::new(out);
    for (name, tensor) in tensors {
        let path = format!("{name}.npy");
        // NumPy keeps the slash that starts many names of ONNX models, where zip would drop it.
        let relative = path.strip_prefix('/').filter(|_| path.is_ascii()).unwrap_or(&path);
        // Zip would quietly turn such a name into another.
        ensure!(
            ZipFilePath::from_str(relative).as_str() == relative && !name.contains('\0'),
            Argument,
            "{name:?} cannot name a file in a .npz archive; rename it, or use safetensors"
        );
        let path = match relative.len() < path.len() {
            true => EntryPath::verbatim(path.as_bytes()),
            false => EntryPath::from(&path),
        };
        let (mut entry, config) = archive.new_file(path).start().map_err(failed)?;
        let mut member = config.wrap(&mut entry);
        npy::write(&mut member, tensor).map_err(|error| within(format!("{name:?}"), error))?;
        let (_, descriptor) = member.finish().map_err(failed)?;
        entry.finish(descriptor).map_err(failed)?;
    }
    archive.finish().map(drop).map_err(failed)
}
