//! Textures and samplers: their shapes, and how a format lays out a texel.

use anyhow::{Context, Result, bail};
use naga::{ImageClass, ImageDimension, Scalar, ScalarKind};
use serde::{Deserialize, Serialize};
use wgpu::TextureFormat::{self, *};

use crate::layout::{Array, Slot};

/// Those whose channels are whole bytes, so that each is a number in a [`Slot`].
#[rustfmt::skip]
const FORMATS: [TextureFormat; 38] = [
    Rgba8Unorm, Rgba8Snorm, Rgba8Uint, Rgba8Sint, Bgra8Unorm,
    Rgba16Float, Rgba16Unorm, Rgba16Snorm, Rgba16Uint, Rgba16Sint,
    Rgba32Float, Rgba32Uint, Rgba32Sint,
    Rg8Unorm, Rg8Snorm, Rg8Uint, Rg8Sint,
    Rg16Float, Rg16Unorm, Rg16Snorm, Rg16Uint, Rg16Sint,
    Rg32Float, Rg32Uint, Rg32Sint,
    R8Unorm, R8Snorm, R8Uint, R8Sint,
    R16Float, R16Unorm, R16Snorm, R16Uint, R16Sint,
    R32Float, R32Uint, R32Sint,
    Depth16Unorm,
];

/// A position in [`FORMATS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Format(usize);

/// How a shader sees a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum View {
    Line,
    Plane,
    Layers,
    Volume,
    Cube,
    Cubes,
}

/// What a shader reads from a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sample {
    Float,
    Uint,
    Sint,
    Depth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Texture {
    pub view: View,
    pub format: Format,
    /// Whether a shader binds it as a storage texture, whose type gives the format.
    pub is_storage: bool,
    /// Whether it has a whole chain of mip levels, and not just the first.
    pub has_mipmaps: bool,
    /// Its width, its height, and its depth or layers. They are 0 while unknown.
    pub size: [u32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edges {
    Clamp,
    Repeat,
    Mirror,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampler {
    pub name: String,
    pub compares: bool,
    pub is_linear: bool,
    pub edges: Edges,
}

impl Format {
    pub fn named(name: &str) -> Result<Format> {
        let found = (0..FORMATS.len()).map(Format).find(|x| x.name().eq_ignore_ascii_case(name));
        found.with_context(|| {
            format!(
                "the bench has no format `{name}`; use r, rg or rgba with 8, 16 or 32 bits, such as \
                 rgba8unorm, rg16float or r32uint"
            )
        })
    }

    pub fn raw(self) -> TextureFormat {
        FORMATS[self.0]
    }

    /// As WebGPU spells it.
    pub fn name(self) -> String {
        format!("{:?}", self.raw()).to_lowercase()
    }

    pub fn channels(self) -> usize {
        self.raw().components().into()
    }

    pub fn texel_bytes(self) -> usize {
        self.raw().block_copy_size(None).expect("each of the formats can be copied") as usize
    }

    pub fn sample(self) -> Sample {
        match self.raw().sample_type(None, None) {
            Some(wgpu::TextureSampleType::Uint) => Sample::Uint,
            Some(wgpu::TextureSampleType::Sint) => Sample::Sint,
            Some(wgpu::TextureSampleType::Depth) => Sample::Depth,
            _ => Sample::Float,
        }
    }

    /// The channels of the first texel, from red to alpha.
    fn slots(self) -> Vec<Slot> {
        let (name, width) = (self.name(), self.texel_bytes() / self.channels());
        let kind = match &name[name.len() - 5..] {
            "float" => ScalarKind::Float,
            end if end == "snorm" || end.ends_with("sint") => ScalarKind::Sint,
            _ => ScalarKind::Uint,
        };
        let (scalar, is_normalised) = (Scalar { kind, width: width as u8 }, name.ends_with("norm"));
        let order = if self.raw() == Bgra8Unorm { [2, 1, 0, 3] } else { [0, 1, 2, 3] };
        let slot = |place: &usize| Slot { is_normalised, ..Slot::new(place * width, scalar) };
        order[..self.channels()].iter().map(slot).collect()
    }
}

impl View {
    /// How many axes its data has, apart from the channels.
    pub fn rank(self) -> usize {
        match self {
            View::Line => 1,
            View::Plane => 2,
            _ => 3,
        }
    }

    pub fn is_cube(self) -> bool {
        matches!(self, View::Cube | View::Cubes)
    }
}

impl Texture {
    /// What a variable's type says. A sampled one gets the format that it has by default.
    pub fn declared(dimension: ImageDimension, is_array: bool, class: ImageClass) -> Result<Self> {
        let view = match (dimension, is_array) {
            (ImageDimension::D1, _) => View::Line,
            (ImageDimension::D2, false) => View::Plane,
            (ImageDimension::D2, true) => View::Layers,
            (ImageDimension::D3, _) => View::Volume,
            (ImageDimension::Cube, false) => View::Cube,
            (ImageDimension::Cube, true) => View::Cubes,
        };
        let format = match class {
            ImageClass::Storage { format, .. } => &format!("{format:?}").to_lowercase(),
            ImageClass::Sampled { kind: ScalarKind::Uint, multi: false } => "rgba32uint",
            ImageClass::Sampled { kind: ScalarKind::Sint, multi: false } => "rgba32sint",
            ImageClass::Sampled { multi: false, .. } => "rgba8unorm",
            ImageClass::Depth { multi: false } => "depth16unorm",
            _ => bail!("no multisampled or external texture can be filled; use a texture_2d"),
        };
        let is_storage = matches!(class, ImageClass::Storage { .. });
        let format = Format::named(format)?;
        Ok(Texture { view, format, is_storage, has_mipmaps: false, size: [0; 3] })
    }

    /// The size that it takes from one that was given, or that another texture has.
    pub fn fit(&self, given: &[u32]) -> [u32; 3] {
        let side = |axis: usize| given.get(axis).copied().unwrap_or(1);
        match self.view {
            View::Line => [side(0), 1, 1],
            View::Plane => [side(0), side(1), 1],
            View::Layers | View::Volume => [side(0), side(1), side(2)],
            View::Cube => [side(0), side(1), 6],
            View::Cubes => [side(0), side(1), side(2).div_ceil(6).saturating_mul(6)],
        }
    }

    /// Its texels, row after row with no gaps.
    pub fn array(&self) -> Array {
        let count = self.size.iter().fold(1usize, |all, &side| all.saturating_mul(side as usize));
        Array { stride: self.format.texel_bytes(), slots: self.format.slots(), count }
    }

    /// Such as `[height, width, channels]`.
    pub fn shape(&self) -> Vec<usize> {
        let sides = self.size[..self.view.rank()].iter().rev().map(|&side| side as usize);
        sides.chain([self.format.channels()]).collect()
    }

    /// Such as `640×480`.
    pub fn extent(&self) -> String {
        self.size.map(|side| side.to_string())[..self.view.rank()].join("×")
    }
}

impl Sampler {
    pub fn new(name: String, compares: bool, words: Option<&str>) -> Result<Sampler> {
        let mut sampler = Sampler { name, compares, is_linear: true, edges: Edges::Clamp };
        for word in words.unwrap_or_default().split([',', ' ']).filter(|word| !word.is_empty()) {
            match word {
                "linear" | "nearest" => sampler.is_linear = word == "linear",
                "clamp" | "clamp-to-edge" => sampler.edges = Edges::Clamp,
                "repeat" => sampler.edges = Edges::Repeat,
                "mirror" | "mirror-repeat" => sampler.edges = Edges::Mirror,
                _ => bail!(
                    "--sampler has `{word}` for `{}`; write linear or nearest, and clamp, repeat \
                     or mirror",
                    sampler.name
                ),
            }
        }
        Ok(sampler)
    }
}
