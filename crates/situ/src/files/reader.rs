//! An open file, from which tensors are loaded by name.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::path::{Component, Path};

use serde::Deserialize;
use situ_core::{bail, ensure, error};

use super::content::Content;
use super::stored::Stored;
use super::{Format, detect, npy, npz, safetensors, within};
use crate::{IntoOptions, Options, Result, Tensor};

/// An open safetensors, `.npy` or `.npz` file, or a sharded checkpoint.
///
/// Opening reads headers only. A tensor's data is read when it is asked for, and goes straight to
/// its device. The array of a `.npy` file is named `arr_0`.
///
/// ```
/// # use situ::{files::{self, Format, Reader}, prelude::*};
/// let tensors = [("a", Tensor::new([1])?), ("b", Tensor::new([2])?)];
/// let bytes = files::to_bytes(Format::Safetensors, tensors)?;
/// let reader = Reader::from_bytes(&bytes)?;
/// assert!(reader.names().eq(["a", "b"]));
/// assert_eq!(reader.get("b", "cpu f32")?.item::<f32>()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
pub struct Reader<'a> {
    /// Each file, with its name for messages.
    files: Vec<(String, Content<'a>)>,
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    file: usize,
    bytes: Range<u64>,
    header: Header,
}

enum Header {
    /// The bytes are the data alone. The error is that of a type that Situ lacks.
    Plain(Result<Stored>),
    Npz(npz::Member),
}

impl Reader<'static> {
    /// Opens a file, or a sharded checkpoint by its index, such as `model.safetensors.index.json`.
    ///
    /// Other programs may do anything to the file while the reader lives. It then gives the values
    /// that the file had when it was opened, or an error. Loaded tensors do not depend on the file.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and
    /// [`Format`](crate::ErrorKind::Format) if it is damaged or is something else.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut reader = Reader::empty();
        let label = format!("{path:?}");
        let mut open = || {
            let content = Content::open(path)?;
            match content.unchanged(|| format_of(&content))? {
                Some(format) => reader.add(label.clone(), content, format),
                None => {
                    reader.add_shards(path, &content.unchanged(|| content.copy(0..content.len()))?)
                }
            }
        };
        open().map_err(|error| within(format_args!("cannot load {label}"), error))?;
        Ok(reader)
    }

    fn add_shards(&mut self, index_path: &Path, index: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        let Index { weight_map } = serde_json::from_slice(detect::without_bom(index))
            .map_err(|error| error!(Format, "it is JSON, but no checkpoint's index: {error}"))?;
        let mut shards: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, shard) in weight_map {
            shards.entry(shard).or_default().push(name);
        }
        for (shard, names) in &shards {
            let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            ensure!(
                Path::new(shard).components().all(is_inside),
                Format,
                "it names the shard {shard:?}, which is outside its folder"
            );
            let path = index_path.with_file_name("").join(shard);
            let mut add = || {
                let content = Content::open(&path)?;
                let format = format_of(&content)?.unwrap_or(Format::Safetensors);
                let mut file = Reader::empty();
                file.add(format!("{path:?}"), content, format)?;
                // The index decides where a tensor is, should two shards hold its name.
                for name in names {
                    let Some(entry) = file.entries.remove(name) else {
                        bail!(Format, "it lacks {name:?}; are the files of one checkpoint?")
                    };
                    self.entries.insert(name.clone(), Entry { file: self.files.len(), ..entry });
                }
                self.files.append(&mut file.files);
                Ok(())
            };
            add().map_err(|error| within(format_args!("shard {shard:?}"), error))?;
        }
        Ok(())
    }
}

impl<'a> Reader<'a> {
    /// Opens a file that is in memory, without copying it.
    ///
    /// # Errors
    ///
    /// [`Format`](crate::ErrorKind::Format) if it is damaged or is something else.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::empty();
        let mut open = || match detect::format_of(bytes)? {
            Some(format) => reader.add("the bytes".into(), Content::Memory(bytes.into()), format),
            None => bail!(Format, "they are JSON; open a sharded checkpoint's index by its path"),
        };
        open().map_err(|error| within("cannot load the bytes", error))?;
        Ok(reader)
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Loads the tensor called `name`, and places it as `options` say.
    ///
    /// Of the integer types that Situ lacks, i16 and u16 load as i32, and u64 as i64.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such tensor,
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if no dtype holds its values exactly,
    /// [`Format`](crate::ErrorKind::Format) if its data is damaged, and
    /// [`Io`](crate::ErrorKind::Io) if the file has been changed since it was opened.
    pub fn get(&self, name: &str, options: impl IntoOptions) -> Result<Tensor> {
        self.load(name, &options.into_options()?, false)
    }

    /// Loads every tensor. As for a module, a dtype in `options` applies to floats only.
    ///
    /// # Errors
    ///
    /// Those of [`Reader::get`].
    pub fn get_all(&self, options: impl IntoOptions) -> Result<BTreeMap<String, Tensor>> {
        let options = options.into_options()?;
        self.names().map(|name| Ok((name.to_owned(), self.load(name, &options, true)?))).collect()
    }

    fn empty() -> Self {
        Reader { files: Vec::new(), entries: BTreeMap::new() }
    }

    fn add(&mut self, label: String, content: Content<'a>, format: Format) -> Result<()> {
        let file = self.files.len();
        let mut insert =
            |name, header, bytes| self.entries.insert(name, Entry { file, bytes, header });
        content.unchanged(|| {
            match format {
                Format::Safetensors => {
                    for (name, stored, bytes) in safetensors::parse(&content)? {
                        insert(name, Header::Plain(stored), bytes);
                    }
                }
                Format::Npz => {
                    for (name, member, bytes) in npz::parse(&content)? {
                        insert(name, Header::Npz(member), bytes);
                    }
                }
                Format::Npy => {
                    let end = content.len();
                    let (stored, length) = npy::read_header(&mut content.part(0..end), end)?;
                    insert(npy::NAME.into(), Header::Plain(Ok(stored)), end - length..end);
                }
            }
            Ok(())
        })?;
        self.files.push((label, content));
        Ok(())
    }

    fn load(&self, name: &str, options: &Options, floats_only: bool) -> Result<Tensor> {
        let Some(entry) = self.entries.get(name) else {
            let (count, some) = (self.entries.len(), self.names().take(3).collect::<Vec<_>>());
            bail!(Argument, "there is no tensor {name:?}; the file has {count}, such as {some:?}")
        };
        let (label, content) = &self.files[entry.file];
        let load = |stored: &Stored, data: &mut dyn Read| {
            let dtype = stored.element.dtype;
            let mut options = options.clone();
            if floats_only && !dtype.is_float() {
                (options.dtype, options.grad) = (Some(dtype), None);
            }
            stored.load(data, options)
        };
        let mut data = content.part(entry.bytes.clone());
        let size = data.remaining();
        let loaded = content.unchanged(|| match &entry.header {
            Header::Plain(stored) => {
                let stored = stored.as_ref().map_err(Clone::clone)?;
                stored.check_length(size)?;
                load(stored, &mut data)
            }
            Header::Npz(member) => member.unpack(data, size, load),
        });
        loaded.map_err(|error| within(format_args!("cannot load {name:?} from {label}"), error))
    }
}

fn format_of(content: &Content) -> Result<Option<Format>> {
    detect::format_of(&content.copy(0..detect::HEAD_BYTES)?)
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("names", &self.entries.keys()).finish_non_exhaustive()
    }
}
