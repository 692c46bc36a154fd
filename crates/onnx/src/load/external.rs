//! Tensors that are stored beside the model.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use situ::{Result, Tensor};

use super::{io_error, proto};
use crate::within;

/// How many times over a file may be read. Tied weights share their bytes, but without a limit a
/// small model could ask for any amount of memory.
pub const PASSES: u64 = 4;

/// Where a model's external data is.
pub enum External {
    Folder(Folder),
    /// By the names of the weights.
    Given(BTreeMap<String, Tensor>),
}

/// The folder of a model.
pub struct Folder {
    path: PathBuf,
    /// Where the model's file really is. Hugging Face's cache links to files that all lie there.
    linked: PathBuf,
    bytes_read: HashMap<PathBuf, u64>,
}

impl Folder {
    pub fn of(model: &Path) -> Result<Folder> {
        let parent = |path: PathBuf| path.parent().unwrap_or(&path).canonicalize();
        Ok(Folder {
            path: std::path::absolute(model).and_then(parent).map_err(io_error)?,
            linked: model.canonicalize().and_then(parent).map_err(io_error)?,
            bytes_read: HashMap::new(),
        })
    }

    /// A file at the start of the `length` bytes that `entries` point to.
    pub fn open(&mut self, entries: &[proto::Entry], length: usize) -> Result<File> {
        let entry = |key| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key, default| match entry(key).map_or(Ok(default), |text| text.parse()) {
            Ok(number) => Ok::<u64, _>(number),
            Err(_) => bail!(Format, "the {key} of its external data is not a number"),
        };
        let Some(location) = entry("location") else {
            bail!(Format, "its external data has no location")
        };
        let (offset, stated) = (number("offset", 0)?, number("length", length as u64)?);
        ensure!(stated == length as u64, Format, "it has {stated} bytes, but needs {length}");
        self.range(location.as_ref(), offset, length)
            .map_err(|error| within(format_args!("its external data in {location:?}"), &error))
    }

    fn range(&mut self, location: &Path, offset: u64, length: usize) -> Result<File> {
        const OUTSIDE: &str = "only files in or below the model's folder may be named";
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(location.components().all(descends), Format, "{OUTSIDE}");
        let path = self.path.join(location).canonicalize().map_err(io_error)?;
        ensure!(
            path.starts_with(&self.path) || path.starts_with(&self.linked),
            Format,
            "{OUTSIDE}"
        );

        let metadata = path.metadata().map_err(io_error)?;
        ensure!(metadata.is_file(), Format, "it is not a file");
        let (size, end) = (metadata.len(), offset.saturating_add(length as u64));
        ensure!(end <= size, Format, "the file is cut short: it has {size} bytes of {end}");
        let read = self.bytes_read.entry(path.clone()).or_default();
        *read += length as u64;
        ensure!(*read / PASSES <= size, Format, "too many tensors share the same bytes");

        let mut file = File::open(path).map_err(io_error)?;
        file.seek(SeekFrom::Start(offset)).map_err(io_error)?;
        Ok(file)
    }
}
