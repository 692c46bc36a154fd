//! An open file, from which tensors are loaded by name.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use situ_core::{bail, ensure, error};

use super::content::Content;
use super::detect::{self, Kind};
use super::gguf::{self, Described};
use super::matrices::Loaded;
use super::stored::Stored;
use super::{Format, npy, npz, safetensors, within};
use crate::quant::QuantizedWeight;
use crate::{DType, IntoOptions, Options, Result, Tensor};

pub(super) const ONE_OF_SEVERAL: &str = "it belongs with other files; open it by its path";

/// An open safetensors, GGUF, `.npy` or `.npz` file, or a sharded checkpoint.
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
    pub(super) files: Vec<(String, Content<'a>)>,
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) metadata: BTreeMap<String, serde_json::Value>,
}

pub(super) struct Entry {
    pub file: usize,
    pub bytes: Range<u64>,
    pub header: Header,
}

pub(super) enum Header {
    /// The bytes are the data alone. The error is that of a type that Situ lacks.
    Plain(Result<Described>),
    Npz(npz::Member),
    Arrived(Loaded),
}

impl Reader<'static> {
    /// Opens a file, or a sharded checkpoint by its index, such as `model.safetensors.index.json`.
    /// Any part of a split GGUF file opens them all.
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
            match content.unchanged(|| kind_of(&content))? {
                Kind::Json => {
                    reader.add_shards(path, &content.unchanged(|| content.copy(0..content.len()))?)
                }
                kind => match reader.add(label.clone(), content, kind)? {
                    1 => Ok(()),
                    parts => Reader::of_parts(path, parts).map(|whole| reader = whole),
                },
            }
        };
        open().map_err(|error| within(format_args!("cannot load {label}"), error))?;
        Ok(reader)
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
        let mut open = || {
            reader.add_alone("the bytes", Content::Memory(bytes.into()), detect::kind_of(bytes)?)
        };
        open().map_err(|error| within("cannot load the bytes", error))?;
        Ok(reader)
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The keys of a GGUF file's metadata, sorted. Other formats have none.
    pub fn metadata_keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.metadata.keys().map(String::as_str)
    }

    /// The value of a key, if the file has it, as a number, a `bool`, a `String` or a `Vec` of those.
    ///
    /// # Errors
    ///
    /// [`Format`](crate::ErrorKind::Format) if it is no `T`.
    pub fn metadata<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let wrong = |cause: serde_json::Error| {
            error!(Format, "the file's `{key}` cannot be used: {:.200}", cause.to_string())
        };
        self.metadata.get(key).map(|value| T::deserialize(value).map_err(wrong)).transpose()
    }

    /// Loads the tensor called `name`, and places it as `options` say.
    ///
    /// Of the integer types that Situ lacks, i16 and u16 load as i32, and u64 as i64. A
    /// quantised tensor is dequantised to f32.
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

    /// Loads a matrix in the format that it is stored in: a block format, f16, bf16 or f32. Of
    /// `options`, only the device counts.
    ///
    /// # Errors
    ///
    /// Those of [`Reader::get`], and a refusal of any other tensor.
    pub fn get_quantized(&self, name: &str, options: impl IntoOptions) -> Result<QuantizedWeight> {
        let options = options.into_options()?.device_only();
        self.read(name, &|_| options.clone(), true, |loaded| loaded.weight(&options))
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

    pub(super) fn empty() -> Self {
        Reader { files: Vec::new(), entries: BTreeMap::new(), metadata: BTreeMap::new() }
    }

    pub(super) fn add_alone(
        &mut self,
        label: &str,
        content: Content<'a>,
        kind: Kind,
    ) -> Result<()> {
        ensure!(
            kind != Kind::Json,
            Format,
            "it is JSON; open a sharded checkpoint's index by its path"
        );
        ensure!(self.add(label.into(), content, kind)? == 1, Format, "{ONE_OF_SEVERAL}");
        Ok(())
    }

    /// Returns the number of parts that the file says there are.
    pub(super) fn add(&mut self, label: String, content: Content<'a>, kind: Kind) -> Result<u64> {
        let (file, end, mut parts) = (self.files.len(), content.len(), 1);
        let mut insert =
            |name, header, bytes| self.entries.insert(name, Entry { file, bytes, header });
        content.unchanged(|| {
            match kind {
                Kind::Gguf => {
                    let header = gguf::parse(&mut BufReader::new(content.part(0..end)), end)?;
                    (parts, self.metadata) = (header.parts(), header.metadata);
                    for (name, described, bytes) in header.tensors {
                        insert(name, Header::Plain(described), bytes);
                    }
                }
                Kind::Tensors(Format::Safetensors) | Kind::Json => {
                    for (name, stored, bytes) in safetensors::parse(&content)? {
                        insert(name, Header::Plain(stored.map(Described::Plain)), bytes);
                    }
                }
                Kind::Tensors(Format::Npz) => {
                    for (name, member, bytes) in npz::parse(&content)? {
                        insert(name, Header::Npz(member), bytes);
                    }
                }
                Kind::Tensors(Format::Npy) => {
                    let (stored, length) = npy::read_header(&mut content.part(0..end), end)?;
                    insert(
                        npy::NAME.into(),
                        Header::Plain(Ok(Described::Plain(stored))),
                        end - length..end,
                    );
                }
            }
            Ok(())
        })?;
        self.files.push((label, content));
        Ok(parts)
    }

    fn load(&self, name: &str, options: &Options, floats_only: bool) -> Result<Tensor> {
        let fitted = |dtype: DType| {
            let mut options = options.clone();
            if floats_only && !dtype.is_float() {
                (options.dtype, options.grad) = (Some(dtype), None);
            }
            options
        };
        self.read(name, &fitted, false, |loaded| match loaded {
            Loaded::Tensor(tensor) => loaded.tensor(&fitted(tensor.dtype())),
            Loaded::Weight(..) => loaded.tensor(options),
        })
    }

    /// Puts an entry where the `options` for its dtype say, and lets `finish` make a result of it.
    fn read<T>(
        &self,
        name: &str,
        options: &dyn Fn(DType) -> Options,
        tiled: bool,
        finish: impl Fn(&Loaded) -> Result<T>,
    ) -> Result<T> {
        let Some(entry) = self.entries.get(name) else {
            let (count, some) = (self.entries.len(), self.names().take(3).collect::<Vec<_>>());
            bail!(Argument, "there is no tensor {name:?}; the file has {count}, such as {some:?}")
        };
        let (label, content) = &self.files[entry.file];
        let mut data = content.part(entry.bytes.clone());
        let size = data.remaining();
        let loaded = content.unchanged(|| match &entry.header {
            Header::Plain(described) => {
                let (described, mut dtype) =
                    (described.as_ref().map_err(Clone::clone)?, DType::F32);
                if let Described::Plain(stored) = described {
                    stored.check_length(size)?;
                    dtype = stored.element.dtype;
                }
                finish(&described.load(&mut data, &options(dtype), tiled)?)
            }
            Header::Npz(member) => {
                let load =
                    |it: &Stored, data: &mut dyn Read| it.load(data, options(it.element.dtype));
                finish(&Loaded::Tensor(member.unpack(&mut data, size, &load)?))
            }
            Header::Arrived(loaded) => finish(loaded),
        });
        loaded.map_err(|error| within(format_args!("cannot load {name:?} from {label}"), error))
    }
}

pub(super) fn kind_of(content: &Content) -> Result<Kind> {
    detect::kind_of(&content.copy(0..detect::HEAD_BYTES)?)
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("names", &self.entries.keys()).finish_non_exhaustive()
    }
}
