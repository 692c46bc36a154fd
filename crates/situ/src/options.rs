//! How a tensor is to be placed: its device, dtype, layout, gradient, pin and memory format.

use std::fmt;
use std::str::FromStr;

use situ_core::{DTYPES, DType, Error, LEAN, Result, bail, ensure};

use crate::device::is_device_name;
use crate::shape::for_each_tuple;
use crate::{Device, Tensor};

/// How a tensor's elements are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Dense, with a stride for each axis.
    Strided,
}

/// The order of a tensor's elements in memory.
///
/// ```
/// # use situ::{MemoryFormat, prelude::*};
/// let images = Tensor::zeros([1, 3, 4, 4], MemoryFormat::ChannelsLast)?;
/// assert_eq!(images.strides(), [48, 1, 12, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryFormat {
    /// Row-major.
    Contiguous,
    /// Rank 4, with axis 1 innermost.
    ChannelsLast,
    /// Rank 5, with axis 1 innermost.
    ChannelsLast3d,
    /// Whatever order it has. [`Tensor::options`] reports this for any other order.
    Preserve,
}

/// What to make of a tensor. A field that is `None` is kept, or takes its default.
///
/// A string holds the fields as words in any order, and is usually all that is needed:
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::zeros([2, 3], "cpu half")?;
/// assert_eq!(x.options().dtype, Some(DType::F16));
/// assert_eq!(x.options().to_string(), "cpu f16 strided nograd unpinned contiguous");
///
/// let y = x.to(Options::new().dtype(DType::I32))?;
/// assert_eq!((y.dtype(), y.device()), (DType::I32, &Device::cpu()));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The device. Naming one commits the tensor to it.
    pub device: Option<Device>,
    /// The element type.
    pub dtype: Option<DType>,
    /// `strided`.
    pub layout: Option<Layout>,
    /// `grad` or `nograd`: whether gradients are recorded.
    pub grad: Option<bool>,
    /// `pinned` or `unpinned`: whether host memory is page-locked, where that is granted.
    pub pinned: Option<bool>,
    /// `contiguous`, `channels_last`, `channels_last_3d` or `preserve`.
    pub memory_format: Option<MemoryFormat>,
    like: Option<Like>,
}

/// What a tensor gives as options. Named fields win over it.
#[derive(Clone, Debug, PartialEq)]
struct Like {
    device: Device,
    committed: bool,
    dtype: DType,
}

impl Options {
    /// Options that name nothing.
    pub fn new() -> Options {
        Options::default()
    }

    /// Names the device.
    pub fn device(self, device: &Device) -> Options {
        Options { device: Some(device.clone()), ..self }
    }

    /// Names the dtype.
    pub fn dtype(self, dtype: DType) -> Options {
        Options { dtype: Some(dtype), ..self }
    }

    /// Names the layout.
    pub fn layout(self, layout: Layout) -> Options {
        Options { layout: Some(layout), ..self }
    }

    /// Names whether gradients are recorded.
    pub fn grad(self, grad: bool) -> Options {
        Options { grad: Some(grad), ..self }
    }

    /// Names whether host memory is page-locked.
    pub fn pinned(self, pinned: bool) -> Options {
        Options { pinned: Some(pinned), ..self }
    }

    /// Names the memory format.
    pub fn memory_format(self, format: MemoryFormat) -> Options {
        Options { memory_format: Some(format), ..self }
    }

    /// The device that was asked for, and whether the tensor is committed to it.
    pub(crate) fn target(&self) -> Option<(Device, bool)> {
        let like = self.like.as_ref().map(|like| (like.device.clone(), like.committed));
        self.device.clone().map(|device| (device, true)).or(like)
    }

    /// These options without all that does not choose the device.
    pub(crate) fn device_only(self) -> Options {
        Options { device: self.target().map(|(device, _)| device), ..Options::new() }
    }

    /// The dtype that was asked for, or else `default`, checked against the other fields.
    pub(crate) fn dtype_or(&self, op: &str, default: DType) -> Result<DType> {
        let dtype = self.dtype.or(self.like.as_ref().map(|like| like.dtype)).unwrap_or(default);
        if self.grad == Some(true) {
            ensure!(
                dtype.to_real().is_float(),
                DType,
                "{op}: `grad` needs a float dtype, not {dtype}"
            );
        }
        Ok(dtype)
    }

    fn merge(self, other: Options) -> Result<Options> {
        fn one<T>(field: &str, a: Option<T>, b: Option<T>) -> Result<Option<T>> {
            ensure!(a.is_none() || b.is_none(), Argument, "two values for {field}; give only one");
            Ok(a.or(b))
        }
        let merge = || {
            let (a, b) = (self.clone(), other.clone());
            Ok(Options {
                device: one("the device", a.device, b.device)?,
                dtype: one("the dtype", a.dtype, b.dtype)?,
                layout: one("the layout", a.layout, b.layout)?,
                grad: one("the gradient", a.grad, b.grad)?,
                pinned: one("the pin", a.pinned, b.pinned)?,
                memory_format: one("the memory format", a.memory_format, b.memory_format)?,
                like: one("the tensor to follow", a.like, b.like)?,
            })
        };
        merge().map_err(|error: Error| {
            situ_core::error!(Argument, "options `{self}` and `{other}` have {error}")
        })
    }

    fn from_word(word: &str) -> Result<Options> {
        let options = Options::new();
        Ok(match word {
            "strided" => options.layout(Layout::Strided),
            "grad" | "nograd" => options.grad(word == "grad"),
            "pinned" | "unpinned" => options.pinned(word == "pinned"),
            "contiguous" => options.memory_format(MemoryFormat::Contiguous),
            "channels_last" | "channel2d" => options.memory_format(MemoryFormat::ChannelsLast),
            "channels_last_3d" | "channel3d" => options.memory_format(MemoryFormat::ChannelsLast3d),
            "preserve" => options.memory_format(MemoryFormat::Preserve),
            "sparse" => bail!(Unsupported, "there is no `sparse` layout; tensors are `strided`"),
            "short" | "i16" | "int16" => bail!(Unsupported, "there is no `{word}` dtype; use i32"),
            _ if is_device_name(word) => options.device(&word.parse()?),
            _ => match dtype_named(word) {
                Some(dtype) => options.dtype(dtype),
                None => bail!(
                    Argument,
                    "unknown option `{}`; give a device (cpu, gpu, gpu:1), a dtype (f32, i64), \
                     grad, pinned, or a memory format (contiguous, channels_last)",
                    word.escape_debug()
                ),
            },
        })
    }
}

fn dtype_named(word: &str) -> Option<DType> {
    Some(match word {
        "byte" | "uint8" => DType::U8,
        "char" | "int8" => DType::I8,
        "int" | "int32" => DType::I32,
        "uint32" => DType::U32,
        "long" | "int64" => DType::I64,
        "half" | "float16" => DType::F16,
        "bfloat" | "bfloat16" => DType::BF16,
        "float" | "float32" => DType::F32,
        "double" | "float64" => DType::F64,
        "c64" | "cfloat" | "complex64" if !LEAN => DType::C64,
        "c128" | "cdouble" | "complex128" if !LEAN => DType::C128,
        _ => return DTYPES.into_iter().find(|dtype| dtype.to_string() == word),
    })
}

impl FromStr for Options {
    type Err = Error;

    fn from_str(text: &str) -> Result<Options> {
        let text = text.to_ascii_lowercase();
        text.split(|c: char| c.is_whitespace() || c == ',')
            .filter(|word| !word.is_empty())
            .try_fold(Options::new(), |options, word| options.merge(Options::from_word(word)?))
    }
}

/// Shows the fields as words that can be parsed.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = self.memory_format.map(|format| match format {
            MemoryFormat::Contiguous => "contiguous",
            MemoryFormat::ChannelsLast => "channels_last",
            MemoryFormat::ChannelsLast3d => "channels_last_3d",
            MemoryFormat::Preserve => "preserve",
        });
        let dtype = self.dtype.or(self.like.as_ref().map(|like| like.dtype));
        let words = [
            self.target().map(|(device, _)| device.to_string()),
            dtype.map(|dtype| dtype.to_string()),
            self.layout.map(|Layout::Strided| "strided".into()),
            self.grad.map(|grad| if grad { "grad" } else { "nograd" }.into()),
            self.pinned.map(|pinned| if pinned { "pinned" } else { "unpinned" }.into()),
            format.map(String::from),
        ];
        f.pad(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// Anything that gives [`Options`]: `()`, a string, a [`DType`], a [`Device`], a [`MemoryFormat`],
/// a tensor to be like, or a tuple of these. Two values for one field are an error.
///
/// ```
/// # use situ::prelude::*;
/// let w = Tensor::zeros([4, 4], "cpu f16")?;
/// let b = Tensor::zeros([4], (&w, DType::F32))?; // beside w, but in f32
/// assert_eq!((b.device(), b.dtype()), (w.device(), DType::F32));
/// # Ok::<(), Error>(())
/// ```
pub trait IntoOptions {
    /// Parses or gathers the options.
    fn into_options(self) -> Result<Options>;
}

macro_rules! into_options {
    ($($type:ty => |$value:pat_param| $options:expr;)*) => {$(
        impl IntoOptions for $type {
            fn into_options(self) -> Result<Options> {
                let $value = self;
                $options
            }
        }
    )*};
}
into_options! {
    () => |()| Ok(Options::new());
    Options => |options| Ok(options);
    &Options => |options| Ok(options.clone());
    &str => |text| text.parse();
    String => |text| text.parse();
    &String => |text| text.parse();
    DType => |dtype| Ok(Options::new().dtype(dtype));
    Device => |device| Ok(Options::new().device(&device));
    &Device => |device| Ok(Options::new().device(device));
    Layout => |layout| Ok(Options::new().layout(layout));
    MemoryFormat => |format| Ok(Options::new().memory_format(format));
    &Tensor => |x| {
        let like = Like { device: x.device.clone(), committed: x.committed, dtype: x.dtype() };
        Ok(Options { like: Some(like), ..Options::new() })
    };
}

macro_rules! tuple {
    ($($type:ident $field:tt),*) => {
        impl<$($type: IntoOptions),*> IntoOptions for ($($type,)*) {
            fn into_options(self) -> Result<Options> {
                let parts = [$(self.$field.into_options()?),*];
                parts.into_iter().try_fold(Options::new(), Options::merge)
            }
        }
    };
}
for_each_tuple!(tuple);
