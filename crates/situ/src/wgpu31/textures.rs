//! Copies between tensors and textures, on the GPU.

use situ_core::{Capture, DType, Dims, Layout, Result, Value, bail, ensure};
use wgpu::{TextureFormat, TextureUsages};

use super::fields::Fields;
use super::{backend, packed};
use crate::{Device, Submission, Tensor};

/// Copies the first mip level of a texture into a tensor of shape `[height, width, channels]`.
/// Layers, if there are several, are a further axis in front.
///
/// The tensor holds what the texture held after the commands submitted so far, and the texture is
/// free at once. Channels are in RGBA order whatever the format, and values are as they are
/// stored: `Rgba8Unorm` and `Bgra8UnormSrgb` both give u8, and `Rg16Float` gives f16. Channels
/// that are no dtype, as in `Rgba16Unorm`, `Rgb10a2Unorm` and `Rg11b10Ufloat`, give the f32, u32 or
/// i32 that a shader would read.
///
/// # Errors
///
/// [`Argument`](crate::ErrorKind::Argument) if the texture lacks the usage `COPY_SRC` or is
/// multisampled. [`Unsupported`](crate::ErrorKind::Unsupported) for a compressed, planar or
/// stencil format.
pub fn from_texture(device: &Device, texture: &wgpu::Texture) -> Result<Tensor> {
    const OP: &str = "from_texture";
    let engine = device.engine()?;
    let gpu = backend(OP, &engine)?;
    let texels = Texels::of(OP, texture, TextureUsages::COPY_SRC)?;
    let rows = Value::filled_by(&engine, texels.dtype, &texels.padded_rows(), |buffer| {
        let buffer = gpu.unwrap_buffer(buffer)?;
        let target = texels.in_buffer(&buffer, 0);
        gpu.copy(OP, |encoder| {
            encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size());
        })
    })?;
    let stored = Tensor::of(rows.with_layout(texels.layout()), device.clone(), true);
    match texels.fields {
        Some(fields) => fields.unpack(&stored, &texels.shape()),
        None => texels.reordered(stored),
    }
}

/// Copies a tensor into the first mip level of a texture, ahead of the commands submitted later.
///
/// The shape is as [`from_texture`] gives. One channel needs no axis, and three channels fill an
/// RGBA or BGRA texture with an opaque image.
///
/// | Format | Takes |
/// |---|---|
/// | `Unorm`, `UnormSrgb` | floats, which are clamped to 0..1 and scaled, or u8 for 8 bits. No gamma is applied. |
/// | `16Snorm` | floats, which are clamped to -1..1 and scaled |
/// | `Float`, `Ufloat` | any float. A `Ufloat` is clamped to its range. |
/// | `Uint`, `Sint` | the dtype that `from_texture` gives, which is clamped to the channel's range |
///
/// # Errors
///
/// As [`from_texture`] and [`lend_buffer`](super::lend_buffer), with the usage `COPY_DST`; and
/// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if the two do not fit.
pub fn to_texture(tensor: &Tensor, texture: &wgpu::Texture) -> Result<Submission> {
    const OP: &str = "to_texture";
    ensure!(
        !Capture::is_running(),
        Argument,
        "{OP}: a `Replay` could not repeat this; return the tensor from the step, and copy it there"
    );
    let engine = tensor.value.engine();
    let gpu = backend(OP, engine)?;
    let texels = Texels::of(OP, texture, TextureUsages::COPY_DST)?;
    // Committed, so that the ops below run beside it whatever the default device is.
    let image = texels.fitted(OP, tensor.detach().committing(true))?;
    let image = match texels.fields {
        Some(fields) => fields.pack(&texels.converted(OP, &image, fields.dtype())?)?,
        None => texels.converted(OP, &texels.reordered(image)?, texels.dtype)?,
    };
    let rows = match texels.layout().is_contiguous() {
        true => packed(OP, &image)?,
        false => Value::uninitialised(engine, texels.dtype, &texels.padded_rows())
            .fill(texels.layout(), &image.value),
    };
    let buffer = gpu.unwrap_buffer(&rows.buffer()?)?;
    let source = texels.in_buffer(&buffer, rows.layout().offset);
    let copied = gpu.copy(OP, |encoder| {
        encoder.copy_buffer_to_texture(source, texture.as_image_copy(), texture.size());
    })?;
    Ok(Submission::of(engine, copied))
}

/// A texture as a tensor sees it.
struct Texels {
    format: TextureFormat,
    /// Of the bytes that are copied. With `fields`, those are words.
    dtype: DType,
    fields: Option<Fields>,
    layers: usize,
    height: usize,
    width: usize,
    channels: usize,
}

impl Texels {
    fn of(op: &str, texture: &wgpu::Texture, usage: TextureUsages) -> Result<Texels> {
        use TextureFormat::*;
        let (format, samples) = (texture.format(), texture.sample_count());
        ensure!(
            samples == 1,
            Argument,
            "{op}: the texture has {samples} samples; resolve it first"
        );
        ensure!(
            texture.usage().contains(usage),
            Argument,
            "{op}: the texture lacks the usage {}; create it with that",
            usage.iter_names().map(|flag| flag.0).collect::<String>()
        );
        let fields = Fields::of(format);
        let dtype = match format {
            _ if fields.is_some() => DType::U32,
            R8Unorm | Rg8Unorm | Rgba8Unorm | Rgba8UnormSrgb => DType::U8,
            Bgra8Unorm | Bgra8UnormSrgb | R8Uint | Rg8Uint | Rgba8Uint => DType::U8,
            R8Sint | Rg8Sint | Rgba8Sint => DType::I8,
            R16Float | Rg16Float | Rgba16Float => DType::F16,
            R32Float | Rg32Float | Rgba32Float => DType::F32,
            R32Uint | Rg32Uint | Rgba32Uint => DType::U32,
            R32Sint | Rg32Sint | Rgba32Sint => DType::I32,
            // WebGPU copies depth one way only.
            Depth32Float if usage == TextureUsages::COPY_SRC => DType::F32,
            _ => bail!(
                Unsupported,
                "{op}: {format:?} is not supported; draw between it and a texture such as \
                 Rgba8Unorm or Rgba16Float"
            ),
        };
        let [layers, height, width] =
            [texture.depth_or_array_layers(), texture.height(), texture.width()]
                .map(|n| n as usize);
        let channels = format.components().into();
        Ok(Texels { format, dtype, fields, layers, height, width, channels })
    }

    /// The shape of the tensor.
    fn shape(&self) -> Dims {
        let first = usize::from(self.layers == 1);
        Dims::from_slice(&[self.layers, self.height, self.width, self.channels][first..])
    }

    /// The last two axes of what is copied: a row's texels and channels, or its words.
    fn row(&self) -> [usize; 2] {
        match self.fields {
            Some(fields) => [fields.words(self.width * self.channels), 1],
            None => [self.width, self.channels],
        }
    }

    /// The shape of the buffer that wgpu copies through, whose rows are multiples of 256 bytes.
    fn padded_rows(&self) -> [usize; 2] {
        let step = wgpu::COPY_BYTES_PER_ROW_ALIGNMENT as usize / self.dtype.size();
        let row = self.row().iter().product::<usize>().next_multiple_of(step);
        [self.layers.saturating_mul(self.height), row]
    }

    /// Where the texels lie in that buffer.
    fn layout(&self) -> Layout {
        let (row, first) = (self.padded_rows()[1], usize::from(self.layers == 1));
        let [across, each] = self.row();
        let shape = [self.layers, self.height, across, each];
        let strides = [self.height * row, row, each, 1];
        let [shape, strides] = [shape, strides].map(|axes| Dims::from_slice(&axes[first..]));
        Layout { shape, strides, offset: 0 }
    }

    fn in_buffer<'a>(
        &self,
        buffer: &'a wgpu::Buffer,
        first_element: usize,
    ) -> wgpu::TexelCopyBufferInfo<'a> {
        let layout = wgpu::TexelCopyBufferLayout {
            offset: (first_element * self.dtype.size()) as u64,
            bytes_per_row: Some((self.padded_rows()[1] * self.dtype.size()) as u32),
            rows_per_image: Some(self.height as u32),
        };
        wgpu::TexelCopyBufferInfo { buffer, layout }
    }

    fn is_normalized(&self) -> bool {
        let sampled = self.format.sample_type(None, None);
        self.dtype == DType::U8 && sampled != Some(wgpu::TextureSampleType::Uint)
    }

    /// `image` in the texture's shape.
    fn fitted(&self, op: &str, image: Tensor) -> Result<Tensor> {
        let shape = self.shape();
        match image.shape().strip_prefix(&shape[..shape.len() - 1]) {
            Some(&[channels]) if channels == self.channels => Ok(image),
            Some([]) if self.channels == 1 => image.unsqueeze(-1),
            Some([3]) if self.channels == 4 => {
                let is_in_bytes = self.is_normalized() && image.dtype() == DType::U8;
                image.pad([0, 1], if is_in_bytes { 255 } else { 1 })
            }
            _ => bail!(
                Shape,
                "{op}: a {} x {} {:?} texture takes shape {shape:?}, with the height before the \
                 width and the channels last, but the tensor is {:?}",
                self.width,
                self.height,
                self.format,
                image.shape()
            ),
        }
    }

    /// Swaps red and blue if the format does.
    fn reordered(&self, image: Tensor) -> Result<Tensor> {
        match self.format.remove_srgb_suffix() {
            // The indices 2, 1, 0, 3, made on the device.
            TextureFormat::Bgra8Unorm => image.index_select(-1, &((6 - image.positions(4))? % 4)?),
            _ => Ok(image),
        }
    }

    /// `image` in the dtype that the channels want.
    fn converted(&self, op: &str, image: &Tensor, wanted: DType) -> Result<Tensor> {
        let given = image.dtype();
        if given == wanted || given.is_float() && wanted.is_float() {
            return image.to(wanted);
        }
        // A plain cast would clamp nearly all of an 8-bit image to white.
        ensure!(
            !(self.fields.is_some_and(Fields::is_normalized)
                || wanted.is_float() && given == DType::U8),
            DType,
            "{op}: {:?} takes floats up to 1, not {given}; divide by the value that stands for 1, \
             such as 255",
            self.format
        );
        let floats = if self.is_normalized() { ", or floats from 0 to 1" } else { "" };
        ensure!(
            given.is_float() && self.is_normalized(),
            DType,
            "{op}: {:?} takes {wanted}{floats}, not {given}; convert with `.to(\"{wanted}\")`",
            self.format
        );
        (image.to(DType::F32)?.clamp(0, 1)? * 255)?.round()?.to(wanted)
    }
}
