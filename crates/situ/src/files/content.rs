//! The bytes of an open file, which another program may change at any time.
//!
//! Nothing is mapped into memory: a map of a file that shrinks kills the process that reads it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rawzip::{RangeReader, ReaderAt};
use situ_core::{bail, ensure};

use super::{detect, io_error};
use crate::Result;

/// A file up to this size is read at once, and so need not stay open.
const SMALL_BYTES: u64 = 256 << 10;
/// Systems date files by a clock that may stand still for this long.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Each tensor's name, what a header says of it, and its place in the content.
pub type Listing<T> = Vec<(String, T, Range<u64>)>;

pub enum Content<'a> {
    Memory(Cow<'a, [u8]>),
    Disk { file: File, opened: Version },
}

/// What any write changes. Renaming, linking or deleting a file changes neither.
#[derive(PartialEq)]
pub struct Version {
    len: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(file: &File) -> Result<Version> {
        let metadata = file.metadata().map_err(io_error)?;
        Ok(Version { len: metadata.len(), modified: metadata.modified().ok() })
    }

    fn require_still(&self, file: &File) -> Result<()> {
        if Version::of(file)? != *self {
            bail!(Io, "the file was changed while it was open; open it again once it is written");
        }
        Ok(())
    }
}

impl Content<'_> {
    pub fn open(path: &Path) -> Result<Content<'static>> {
        ensure!(!path.is_dir(), Io, "it is a folder; name a file in it");
        let file = File::open(path).map_err(io_error)?;
        let (is_stream, opened) = (!path.is_file(), Version::of(&file)?);
        if !is_stream && opened.len > SMALL_BYTES {
            // Another write within the tick of the last would leave the version as it is.
            let age = opened.modified.and_then(|time| time.elapsed().ok());
            std::thread::sleep(CLOCK_TICK.saturating_sub(age.unwrap_or(CLOCK_TICK)));
            return Ok(Content::Disk { file, opened });
        }
        let mut bytes = Vec::new();
        (&file).take(detect::HEAD_BYTES).read_to_end(&mut bytes).map_err(io_error)?;
        // A stream of something else may never end.
        detect::kind_of(&bytes)?;
        (&file).read_to_end(&mut bytes).map_err(io_error)?;
        if !is_stream {
            opened.require_still(&file)?;
        }
        Ok(Content::Memory(bytes.into()))
    }

    pub fn len(&self) -> u64 {
        match self {
            Content::Memory(bytes) => bytes.len() as u64,
            Content::Disk { opened, .. } => opened.len,
        }
    }

    pub fn part(&self, bytes: Range<u64>) -> RangeReader<&Self> {
        RangeReader::new(self, bytes)
    }

    /// Copies `bytes`, or as many of them as there are.
    pub fn copy(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        self.part(bytes).read_to_end(&mut copy).map_err(io_error)?;
        Ok(copy)
    }

    /// The result of `read`, unless the file has changed by its end.
    pub fn unchanged<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = read();
        if let Content::Disk { file, opened } = self {
            opened.require_still(file)?;
        }
        result
    }
}

impl ReaderAt for Content<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Content::Memory(bytes) => bytes.read_at(buffer, offset),
            #[cfg(unix)]
            Content::Disk { file, .. } => std::os::unix::fs::FileExt::read_at(file, buffer, offset),
            #[cfg(windows)]
            Content::Disk { file, .. } => {
                std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
            }
            #[cfg(not(any(unix, windows)))]
            Content::Disk { file, .. } => {
                io::Seek::seek(&mut &*file, io::SeekFrom::Start(offset))?;
                (&*file).read(buffer)
            }
        }
    }
}
