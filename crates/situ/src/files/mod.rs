//! Reads and writes tensors as safetensors, `.npy` and `.npz`, and reads GGUF.
//!
//! ```
//! use situ::{files, prelude::*};
//!
//! let weight = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
//! let bytes = files::to_bytes(files::Format::Safetensors, [("weight", &weight)])?;
//!
//! let loaded = files::Reader::from_bytes(&bytes)?.get("weight", "cpu")?;
//! assert_eq!(loaded.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), Error>(())
//! ```

mod content;
mod detect;
mod gguf;
mod matrices;
mod npy;
mod npz;
mod reader;
mod replace;
mod safetensors;
mod shards;
mod stored;
mod streams;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use situ_core::{bail, ensure, error};

pub use self::reader::Reader;
use self::replace::replace;
use crate::{Error, ErrorKind, IntoOptions, Result, Tensor};

/// A file format that Situ writes. A reader tells them apart by content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Named tensors of any dtype.
    Safetensors,
    /// One NumPy array, without its name.
    Npy,
    /// Named NumPy arrays in an uncompressed zip archive.
    Npz,
}

/// Loads every tensor of a file. [`Reader`] loads chosen ones, or from bytes.
///
/// # Errors
///
/// Those of [`Reader::open`] and [`Reader::get`].
pub fn load(path: impl AsRef<Path>, options: impl IntoOptions) -> Result<BTreeMap<String, Tensor>> {
    Reader::open(path)?.get_all(options)
}

/// Loads a `.npy` file.
///
/// # Errors
///
/// Those of [`load`], and [`ErrorKind::Format`] for a file of named tensors.
pub fn load_npy(path: impl AsRef<Path>, options: impl IntoOptions) -> Result<Tensor> {
    let path = path.as_ref();
    let reader = Reader::open(path)?;
    ensure!(
        reader.names().eq([npy::NAME]),
        Format,
        "{path:?} holds named tensors, not one array; use `files::load`"
    );
    reader.get(npy::NAME, options)
}

/// Saves named tensors in the format of the path's extension: `.safetensors`, `.npz` or `.npy`.
///
/// The file is replaced in one step, so a failure leaves the old one as it was. A symbolic link is
/// followed, and stays.
///
/// # Errors
///
/// Those of [`to_bytes`], [`ErrorKind::Argument`] for another extension, and [`ErrorKind::Io`].
///
/// ```
/// # use situ::{files, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data.npz");
/// files::save(&path, [("labels", Tensor::new([3, 1])?)])?;
/// assert_eq!(files::load(&path, "cpu")?["labels"].to_vec::<i32>()?, [3, 1]);
/// # Ok::<(), Error>(())
/// ```
pub fn save<N: AsRef<str>, T: Borrow<Tensor>>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<()> {
    let path = path.as_ref();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let format = match extension.to_str() {
        Some("safetensors") => Format::Safetensors,
        Some("npy") => Format::Npy,
        Some("npz") => Format::Npz,
        _ => bail!(Argument, "cannot save {path:?}: end its name in .safetensors, .npz or .npy"),
    };
    replace(path, |file| write(file, format, tensors))
}

/// Saves one tensor as a `.npy` file, in one step as [`save`] does.
///
/// # Errors
///
/// [`ErrorKind::DType`] for bf16, which NumPy lacks, and [`ErrorKind::Io`].
///
/// ```
/// # use situ::{files, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npy");
/// files::save_npy(&path, &Tensor::eye(3, ())?)?;
/// assert_eq!(files::load_npy(&path, "cpu")?.shape(), [3, 3]);
/// # Ok::<(), Error>(())
/// ```
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    replace(path.as_ref(), |file| npy::write(file, tensor))
}

/// Returns the bytes of a file that holds `tensors`.
///
/// # Errors
///
/// [`ErrorKind::Argument`] for a repeated name, or for [`Format::Npy`] without exactly one tensor.
/// [`ErrorKind::DType`] for bf16 in NumPy's formats. Any error of reading a tensor.
///
/// ```
/// # use situ::{files, prelude::*};
/// let bytes = files::to_bytes(files::Format::Npy, [("x", Tensor::new([1, 2])?)])?;
/// assert!(bytes.starts_with(b"\x93NUMPY"));
/// # Ok::<(), Error>(())
/// ```
pub fn to_bytes<N: AsRef<str>, T: Borrow<Tensor>>(
    format: Format,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes, format, tensors)?;
    Ok(bytes)
}

fn write<N: AsRef<str>, T: Borrow<Tensor>>(
    out: &mut dyn Write,
    format: Format,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<()> {
    let owned: Vec<(N, T)> = tensors.into_iter().collect();
    let tensors: Vec<(&str, &Tensor)> =
        owned.iter().map(|(name, tensor)| (name.as_ref(), tensor.borrow())).collect();
    let mut names = BTreeSet::new();
    for (name, _) in &tensors {
        ensure!(names.insert(name), Argument, "two tensors are named {name:?}; rename one");
    }
    match (format, &tensors[..]) {
        (Format::Safetensors, _) => safetensors::write(out, tensors),
        (Format::Npz, _) => npz::write(out, &tensors),
        (Format::Npy, [(_, tensor)]) => npy::write(out, tensor),
        (Format::Npy, _) => bail!(Argument, ".npy holds one tensor, not {}; use .npz", owned.len()),
    }
}

fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

/// Tells data that ends early or does not unpack from a fault of the disk.
pub(crate) fn read_error(error: io::Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    match error.kind() {
        InvalidData | InvalidInput | UnexpectedEof => {
            error!(Format, "it is truncated or damaged ({error}); write or download it again")
        }
        _ => io_error(error),
    }
}

/// Puts `context` before an error's message, and keeps its kind.
fn within(context: impl std::fmt::Display, error: Error) -> Error {
    Error::new(error.kind(), format!("{context}: {error}"))
}
