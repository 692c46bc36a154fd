//! Results as tensors, in the shapes that `--input` and `--expect` take.

use anyhow::{Context, Result, ensure};
use naga::{Scalar, ScalarKind};
use situ::{DType, Tensor};

use crate::compare::Contents;
use crate::layout::Slot;

/// A buffer or a texture after a run.
pub struct Export<'a>(pub(crate) Contents<'a>);

impl Export<'_> {
    /// The name by which the variants share it.
    pub fn name(&self) -> &str {
        self.0.role
    }

    /// Whether it is a result, and no scratch space.
    pub fn is_result(&self) -> bool {
        self.0.buffer.is_result
    }

    /// Its last array or its texels, or else all its numbers.
    pub fn tensor(&self) -> Result<Tensor> {
        let buffer = self.0.buffer;
        let shape = match (buffer.texture, &buffer.array) {
            (Some(texture), _) => texture.shape(),
            (_, Some(array)) if array.slots.len() > 1 => vec![array.count, array.slots.len()],
            _ => vec![buffer.data_slots().count()],
        };
        Ok(self.numbers(|| buffer.data_slots())?.reshape(shape)?)
    }

    /// The fields before its last array, by their paths.
    pub fn header(&self) -> Result<Vec<(String, Tensor)>> {
        let fields = self.0.buffer.fields.iter().filter(|_| self.0.buffer.array.is_some());
        fields.map(|x| Ok((x.path.clone(), self.numbers(|| x.slots.iter().copied())?))).collect()
    }

    /// Its width and height, and four numbers from 0 to 1 for each pixel. Integers count up to 255.
    pub fn pixels(&self) -> Result<([u32; 2], Vec<f32>)> {
        let Contents { buffer, bytes, plane, .. } = &self.0;
        let plane = plane.context("it has no rows; save it as .npy")?;
        ensure!(plane.channels <= 4, "its elements have over 4 numbers; save it as .npy");
        let level =
            |slot: Slot| (slot.read(bytes) / if slot.is_float() { 1.0 } else { 255.0 }) as f32;
        let levels: Vec<f32> = buffer.array_slots().map(level).collect();
        let pixels = levels.chunks(plane.channels).flat_map(|texel| match *texel {
            [grey] => [grey, grey, grey, 1.0],
            _ => [0, 1, 2, 3].map(|x| texel.get(x).copied().unwrap_or(f32::from(x == 3))),
        });
        Ok(([plane.width as u32, plane.height as u32], pixels.collect()))
    }

    /// Whether its numbers have more to show than 8 bits can.
    pub fn is_deep(&self) -> bool {
        self.0.buffer.array_slots().next().is_some_and(|x| x.is_float() && x.scalar.width > 1)
    }

    /// Numbers of several types become f64, which holds each exactly unless it has 64 bits.
    fn numbers<I: Iterator<Item = Slot>>(&self, slots: impl Fn() -> I) -> Result<Tensor> {
        let dtype = |slot: Slot| match slot.scalar {
            _ if slot.is_normalised => DType::F32,
            Scalar::F16 => DType::F16,
            Scalar::F32 => DType::F32,
            Scalar::I64 | Scalar::U64 => DType::I64,
            Scalar { kind: ScalarKind::Uint, .. } => DType::U32,
            Scalar { kind: ScalarKind::Sint, .. } => DType::I32,
            _ => DType::F64,
        };
        let common = slots().map(dtype).reduce(|a, b| if a == b { a } else { DType::F64 });
        let (common, bytes) = (common.unwrap_or(DType::F64), &self.0.bytes);
        let own: Vec<u8> = match common {
            DType::I64 => slots().flat_map(|slot| slot.bits(bytes).to_le_bytes()).collect(),
            _ => slots().flat_map(|slot| slot.read(bytes).to_le_bytes()).collect(),
        };
        let wide = if common == DType::I64 { common } else { DType::F64 };
        Ok(Tensor::from_bytes(&own, wide, [own.len() / 8], "cpu")?.to(common)?)
    }
}
