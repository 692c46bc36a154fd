//! The data: 1,797 digits of 8 × 8 pixels. `tests/data/README.md` says where they come from.

use situ::files::Reader;
use situ::prelude::*;

const FILE: &[u8] = include_bytes!("../../../tests/data/digits.safetensors");

const BATCH_SIZE: usize = 50;
pub const BATCHES_PER_EPOCH: usize = 30;

pub struct Digits {
    /// `[count, 1, 8, 8]`, from 0 to 1.
    pub images: Tensor,
    /// `[count]`.
    pub labels: Tensor,
}

impl Digits {
    /// The digits to train on, and the rest to test with.
    pub fn load(device: &Device) -> Result<(Digits, Digits)> {
        let file = Reader::from_bytes(FILE)?;
        let all = Digits {
            images: (file.get("pixels", (device, DType::F32))? / 16.0)?.reshape([-1, 1, 8, 8])?,
            labels: file.get("labels", (device, DType::I64))?,
        };
        let split = BATCHES_PER_EPOCH * BATCH_SIZE;
        Ok((all.pick(|x| x.slice(0, ..split))?, all.pick(|x| x.slice(0, split..))?))
    }

    /// The order comes from the device's generator, which a checkpoint keeps.
    pub fn shuffled_batches(&self) -> Result<Vec<Digits>> {
        let order = Tensor::randperm(self.labels.numel(), self.labels.device())?;
        let batch = |rows| self.pick(|x| x.index_select(0, rows));
        order.chunk(BATCHES_PER_EPOCH, 0)?.iter().map(batch).collect()
    }

    fn pick(&self, rows_of: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Digits> {
        Ok(Digits { images: rows_of(&self.images)?, labels: rows_of(&self.labels)? })
    }
}
