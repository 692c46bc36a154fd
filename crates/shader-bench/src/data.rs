//! The numbers in buffers: how to read and write them, and the files that give them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use naga::{Scalar, ScalarKind};
use situ::files::Reader;
use situ::{DType, Tensor, f16};

use crate::layout::{self, Buffer, Slot};
use crate::options::Setting;
use crate::texture::Texture;

/// The word of `--input` that is no file.
const ZEROS: &str = "zeros";

/// Where shaders and data come from.
pub trait Files {
    /// The text of a shader or of a pipeline's description.
    fn text(&self, path: &Path) -> Result<String>;

    /// A file that `--input` or `--expect` names.
    fn data(&self, path: &Path) -> Result<DataFile>;
}

/// What fills buffers and textures.
pub enum DataFile {
    /// Arrays by name.
    Tensors(Box<Reader<'static>>),
    /// `[height, width, 4]` of `u8`, or of `f32` from 0 to 1.
    Picture(Tensor),
}

/// The numbers for one buffer or texture.
pub struct Data {
    pub tensor: Tensor,
    pub is_picture: bool,
}

/// What `--input` or `--expect` gives, by the buffers' names. `None` is zeros.
#[derive(Default)]
pub struct Given(BTreeMap<String, Option<Data>>);

impl Given {
    /// `buffers` are those that could be meant, by their roles.
    pub fn read(
        flag: &str,
        settings: &[Setting],
        buffers: &BTreeMap<&str, &Buffer>,
        files: &dyn Files,
    ) -> Result<Given> {
        let mut given = Given::default();
        for Setting { name, value } in settings {
            let added = given.add(name, value, buffers, files);
            let equals = if name.is_empty() { "" } else { "=" };
            added.with_context(|| format!("{flag} {name}{equals}{value}"))?;
        }
        Ok(given)
    }

    fn add(
        &mut self,
        name: &str,
        path: &str,
        buffers: &BTreeMap<&str, &Buffer>,
        files: &dyn Files,
    ) -> Result<()> {
        let names: Vec<&str> = buffers.keys().copied().collect();
        let all = names.join(", ");
        ensure!(name.is_empty() || names.contains(&name), "that is none of the buffers: {all}");
        if path == ZEROS && !name.is_empty() {
            self.0.insert(name.into(), None);
            return Ok(());
        }
        let wanted = if name.is_empty() { &names[..] } else { &[name] };
        let file = match files.data(Path::new(path))? {
            DataFile::Tensors(file) => file,
            DataFile::Picture(tensor) => {
                let mut textures = wanted.to_vec();
                textures.retain(|name| buffers[name].texture.is_some());
                if textures.len() > 1 && textures.iter().any(|name| buffers[name].is_read) {
                    textures.retain(|name| buffers[name].is_read);
                }
                match textures[..] {
                    [name] => self.0.insert(name.into(), Some(Data { tensor, is_picture: true })),
                    [] => bail!("a picture fills only a texture; for a buffer, save it as .npy"),
                    _ => bail!(
                        "say which texture it is for, as NAME={path}: {}",
                        textures.join(", ")
                    ),
                };
                return Ok(());
            }
        };
        let stored: Vec<&str> = file.names().collect();
        let matching = wanted.iter().filter(|name| stored.contains(name));
        let mut pairs: Vec<(&str, &str)> = matching.map(|&name| (name, name)).collect();
        match (&pairs[..], wanted, &stored[..]) {
            ([], &[name], &[only]) => pairs.push((name, only)),
            ([], _, [_]) => bail!("say which buffer it is for, as NAME={path}: {all}"),
            ([], ..) => {
                bail!("it has no tensor called {}, only {}", wanted.join(" or "), stored.join(", "))
            }
            _ => {}
        }
        for (name, stored) in pairs {
            let tensor = file.get(stored, "cpu")?;
            self.0.insert(name.into(), Some(Data { tensor, is_picture: false }));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Option<&Data>> {
        self.0.get(name).map(Option::as_ref)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Slot {
    fn range(self) -> std::ops::Range<usize> {
        self.offset..self.offset + usize::from(self.scalar.width)
    }

    pub fn is_float(self) -> bool {
        self.scalar.kind == ScalarKind::Float || self.is_normalised
    }

    /// The stored integer that stands for 1. It is 1 unless the number is normalised.
    pub fn unit(self) -> f64 {
        let bits = 8 * self.scalar.width - u8::from(self.scalar.kind == ScalarKind::Sint);
        if self.is_normalised { f64::from((1u32 << bits) - 1) } else { 1.0 }
    }

    /// The gap between two values of a normalised number, with a little room. Others have none.
    pub fn step(self) -> f64 {
        if self.is_normalised { 1.001 / self.unit() } else { 0.0 }
    }

    pub fn bits(self, bytes: &[u8]) -> u64 {
        bytes[self.range()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn read(self, bytes: &[u8]) -> f64 {
        let (bits, unused) = (self.bits(bytes), 64 - 8 * self.scalar.width);
        let stored = match self.scalar {
            Scalar::F16 => f16::from_bits(bits as u16).into(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            Scalar::F64 => f64::from_bits(bits),
            Scalar { kind: ScalarKind::Sint, .. } => ((bits << unused) as i64 >> unused) as f64,
            _ => bits as f64,
        };
        if self.is_normalised { (stored / self.unit()).max(-1.0) } else { stored }
    }

    pub fn write_bits(self, bytes: &mut [u8], bits: u64) {
        let range = self.range();
        bytes[range.clone()].copy_from_slice(&bits.to_le_bytes()[..range.len()]);
    }

    /// Floats are rounded, but an integer must fit.
    pub fn write(self, bytes: &mut [u8], value: f64) -> Result<()> {
        let bits = match self.scalar {
            Scalar::F16 => f16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => value.to_bits(),
            Scalar { kind, .. } if self.is_normalised => {
                let least = if kind == ScalarKind::Sint { -1.0 } else { 0.0 };
                (value.clamp(least, 1.0) * self.unit()).round() as i64 as u64
            }
            _ => value as i128 as u64,
        };
        self.write_bits(bytes, bits);
        let fits = self.is_float() || self.read(bytes) == value;
        ensure!(fits, "{value} does not fit {}", layout::name(self.scalar));
        Ok(())
    }
}

impl Data {
    /// Its width, height and depth as the texels of `texture`, and then its channels.
    pub fn texels(&self, texture: &Texture) -> Result<([u32; 3], usize)> {
        let (shape, rank) = (self.tensor.shape(), texture.view.rank());
        let (sides, channels) = match shape {
            [sides @ .., channels] if self.is_picture || sides.len() == rank => (sides, *channels),
            _ => (shape, 1),
        };
        let axes = ["depth", "height", "width"][3 - rank..].join(", ");
        ensure!(
            (self.is_picture || sides.len() == rank)
                && (1..=4).contains(&channels)
                && !sides.contains(&0),
            "its shape is {shape:?}; save it as [{axes}] or [{axes}, channels], with up to 4 channels"
        );
        let side = |axis| sides.iter().nth_back(axis).map_or(1, |&side| side as u32);
        Ok(([0, 1, 2].map(side), channels))
    }

    /// Whether its `own` texels are those of a texture of this size. In a picture, layers lie one
    /// below another.
    pub fn covers(&self, own: [u32; 3], size @ [width, height, depth]: [u32; 3]) -> bool {
        own == size || self.is_picture && own == [width, height.saturating_mul(depth), 1]
    }

    /// Writes it to a texture, to a buffer's last array, or to all its fields if it has none.
    pub fn fill(&self, bytes: &mut [u8], buffer: &Buffer) -> Result<()> {
        let Some(texture) = &buffer.texture else {
            let (given, length) = (self.tensor.numel(), buffer.data_slots().count());
            ensure!(given == length, "the file has {given} numbers, but the buffer {length}");
            return fill(bytes, buffer.data_slots(), &self.tensor);
        };
        let ((size, given), channels) = (self.texels(texture)?, texture.format.channels());
        let own = Texture { size, ..*texture };
        ensure!(
            self.covers(size, texture.size),
            "the file has {} texels, but the texture {}; make them the same",
            own.extent(),
            texture.extent()
        );
        ensure!(
            given <= channels || self.is_picture,
            "the file has {given} channels, but {} only {channels}; save no more than those",
            texture.format.name()
        );
        let values = self.tensor.to(DType::F64)?.to_vec::<f64>()?;
        for (index, slot) in buffer.array_slots().enumerate() {
            let (texel, channel) = (index / channels, index % channels);
            let stored = || values[texel * given + channel];
            let value = match (self.tensor.dtype(), slot.is_float()) {
                // As a shader reads the channels that a format lacks.
                _ if channel >= given => f64::from(channel == 3),
                (DType::U8, true) => stored() / 255.0,
                // A picture of 16 bits comes as fractions.
                (DType::F32, false) if self.is_picture => (stored() * 65535.0).round(),
                _ => stored(),
            };
            slot.write(bytes, value)?;
        }
        Ok(())
    }
}

/// Writes a tensor's elements, in row-major order, to as many slots.
fn fill(bytes: &mut [u8], slots: impl Iterator<Item = Slot>, tensor: &Tensor) -> Result<()> {
    let (dtype, mut slots) = (tensor.dtype(), slots.peekable());
    let first = slots.peek().map(|slot| slot.scalar);
    if let Some(word @ (Scalar::U32 | Scalar::I32)) = first.filter(|_| dtype.size() < 4) {
        bail!(
            "it holds {dtype} but the array {}; convert it, or if it is packed, view it as uint32",
            layout::name(word)
        );
    }
    if dtype == DType::I64 && first.is_some_and(|x| x.width == 8 && x.kind != ScalarKind::Float) {
        // An f64 would round these.
        for (slot, value) in slots.zip(tensor.to_vec::<i64>()?) {
            match slot.scalar {
                Scalar::I64 | Scalar::U64 => slot.write_bits(bytes, value as u64),
                _ => slot.write(bytes, value as f64)?,
            }
        }
        return Ok(());
    }
    let values = tensor.to(DType::F64)?.to_vec::<f64>()?;
    slots.zip(values).try_for_each(|(slot, value)| slot.write(bytes, value))
}
