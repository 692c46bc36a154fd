//! Maps files for reading, and replaces them in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use situ_core::ensure;

use super::{io_error, within};
use crate::Result;

/// The content of a file.
pub enum Content<'a> {
    Borrowed(&'a [u8]),
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Content<'_> {
    /// Maps the file, so that its tensors go from the system's cache straight to their device.
    pub fn open(path: &Path) -> Result<Content<'static>> {
        ensure!(!path.is_dir(), Io, "it is a folder; name a file in it");
        let mut file = File::open(path).map_err(io_error)?;
        // SAFETY: the map is only read, through checked slices, and no tensor refers to it. That
        // no other program rewrites the file meanwhile is a documented condition of `Reader::open`;
        // Situ's own writes rename a new file into place, which leaves a map as it was.
        if let Ok(map) = unsafe { Mmap::map(&file) }
            && !map.is_empty()
        {
            return Ok(Content::Mapped(map));
        }
        // Pipes and some file systems cannot be mapped.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(io_error)?;
        Ok(Content::Read(bytes))
    }

    /// Lets go of mapped pages that have been copied, which would count as a second copy.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn release(&self, bytes: Range<usize>) {
        #[cfg(unix)]
        if let Content::Mapped(map) = self {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the map is shared and never written, so a page that is read again comes back
            // from the file with the same bytes.
            _ = unsafe { map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
    }
}

impl Deref for Content<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Content::Borrowed(bytes) => bytes,
            Content::Mapped(map) => map,
            Content::Read(bytes) => bytes,
        }
    }
}

/// Has `write` fill a new file beside `path`, and then renames it to `path`.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error| within(format_args!("cannot save {path:?}"), error);
    let (partial, file) = create_beside(path).map_err(io_error).map_err(failed)?;
    let mut out = BufWriter::new(file);
    let result = write(&mut out).and_then(|()| commit(out, &partial, path).map_err(io_error));
    if result.is_err() {
        let _ = fs::remove_file(partial);
    }
    result.map_err(failed)
}

fn create_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let mut attempt = 0u64;
    loop {
        let partial = path.with_file_name(format!(".situ-{attempt}.partial"));
        match File::create_new(&partial) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            result => return Ok((partial, result?)),
        }
    }
}

fn commit(out: BufWriter<File>, partial: &Path, path: &Path) -> io::Result<()> {
    let file = out.into_inner()?;
    if let Some(old) = fs::metadata(path).ok().filter(fs::Metadata::is_file) {
        // Some file systems have no permissions to keep.
        let _ = file.set_permissions(old.permissions());
    }
    // Without this, a power cut could leave the new name on an empty file.
    file.sync_all()?;
    fs::rename(partial, path)
}
