//! Reads the files of a run, and remembers which they were.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use image::ImageFormat;
use situ::Tensor;
use situ::files::Reader;
use situ_shader_bench::{DataFile, Files};

use crate::{picture, text};

/// Far more than any compute shader needs. It stops a data file early.
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// A file's length and time. It is `None` while there is no such file.
pub type Stamp = Option<(u64, Option<SystemTime>)>;

#[derive(Default)]
pub struct Disk {
    /// Each file that was asked for, as it was just before.
    pub seen: RefCell<BTreeMap<PathBuf, Stamp>>,
}

pub fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.len(), file.modified().ok()))
}

/// The same for every way to name one file.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.into())
}

impl Disk {
    pub fn note(&self, path: &Path) -> Stamp {
        *self.seen.borrow_mut().entry(path.into()).or_insert_with(|| stamp(path))
    }

    pub fn has_read(&self, path: &Path) -> bool {
        self.seen.borrow().keys().any(|seen| identity(seen) == identity(path))
    }
}

impl Files for Disk {
    fn text(&self, path: &Path) -> Result<String> {
        let is_huge = self.note(path).is_some_and(|(bytes, _)| bytes > MAX_TEXT_BYTES);
        ensure!(
            !is_huge,
            "{} is over 4 MiB, so it is no shader; data goes to --input",
            path.display()
        );
        text::read(path)
    }

    fn data(&self, path: &Path) -> Result<DataFile> {
        self.note(path);
        if !is_picture(path) {
            return Ok(DataFile::Tensors(Box::new(Reader::open(path)?)));
        }
        ensure!(path.is_file(), "there is no such file; check its name and folder");
        let image = picture::read(path).map_err(|error| {
            anyhow!("cannot read the picture ({error}); save it again as PNG, JPEG, BMP or WebP")
        })?;
        let (shape, colour) = ([image.height() as usize, image.width() as usize, 4], image.color());
        let tensor = match colour.bytes_per_pixel() == colour.channel_count() {
            true => Tensor::from_bytes(&image.into_rgba8(), situ::DType::U8, shape, "cpu"),
            false => {
                let levels = image.into_rgba32f().into_raw();
                let bytes: Vec<u8> = levels.into_iter().flat_map(f32::to_le_bytes).collect();
                Tensor::from_bytes(&bytes, situ::DType::F32, shape, "cpu")
            }
        };
        Ok(DataFile::Picture(tensor?))
    }
}

/// By its name, or else by its first bytes. Those of a pipe could be read only once.
fn is_picture(path: &Path) -> bool {
    let mut head = Vec::new();
    if path.is_file() {
        let _unreadable = File::open(path).and_then(|file| file.take(16).read_to_end(&mut head));
    }
    let is_marked =
        |format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::WebP);
    ImageFormat::from_path(path).is_ok() || image::guess_format(&head).is_ok_and(is_marked)
}
