//! The way from a file's matrices to quantised weights, and from those to tensors.

use std::io::Read;

use situ_core::{bail, ensure};

use super::gguf::Described;
use super::stored::Stored;
use crate::quant::{Format, QuantizedWeight};
use crate::site::Site;
use crate::{DType, Options, PlaceExt, Result, Tensor};

const FLOATS: [(Format, DType); 3] =
    [(Format::F16, DType::F16), (Format::BF16, DType::BF16), (Format::F32, DType::F32)];

/// What has been put on a device. A weight has all its leading axes as rows.
pub enum Loaded {
    Tensor(Tensor),
    Weight(QuantizedWeight, Vec<usize>),
}

impl Described {
    /// Reads it from `data`, whose length has been checked. Floats become a weight only if `tiled`.
    pub fn load(&self, data: &mut dyn Read, options: &Options, tiled: bool) -> Result<Loaded> {
        let (format, shape) = match self {
            Described::Blocks(format, shape) => (*format, shape),
            Described::Plain(stored) => match float_matrix(stored).filter(|_| tiled) {
                Some(format) => (format, &stored.shape),
                None => return stored.load(data, options.clone()).map(Loaded::Tensor),
            },
        };
        let Some((&columns, leading)) = shape.split_last().filter(|_| !shape.contains(&0)) else {
            return Tensor::zeros(&shape[..], options).map(Loaded::Tensor);
        };
        let (site, matrix) = (Site::named("load", options)?, [leading.iter().product(), columns]);
        Ok(Loaded::Weight(
            QuantizedWeight::read("load", format, matrix, &site, data)?,
            shape.clone(),
        ))
    }

    /// Whether it takes no more room as a weight than as a tensor.
    pub fn fills_tiles(&self) -> bool {
        matches!(self, Described::Plain(Stored { shape, .. })
            if matches!(shape[..], [rows, columns] if rows % 16 == 0 && columns % 32 == 0 && columns < 1 << 20))
    }
}

fn float_matrix(stored: &Stored) -> Option<Format> {
    let is_plain = stored.shape.len() == 2 && !stored.big_endian && !stored.column_major;
    FLOATS.iter().find(|(_, dtype)| is_plain && *dtype == stored.element.dtype).map(|x| x.0)
}

impl Loaded {
    pub fn tensor(&self, options: &Options) -> Result<Tensor> {
        let tensor = match self {
            Loaded::Tensor(tensor) => tensor.clone(),
            Loaded::Weight(weight, shape) => {
                let own = FLOATS.iter().find(|(format, _)| *format == weight.format());
                weight.dequantize()?.converted(own.map_or(DType::F32, |x| x.1)).reshaped(shape)
            }
        };
        // Work that waited would keep the stored values alive.
        tensor.to(options).and_then(|tensor| tensor.value.start().map(|()| tensor))
    }

    pub fn weight(&self, options: &Options) -> Result<QuantizedWeight> {
        let mut weight = match self {
            Loaded::Weight(weight, shape) => {
                ensure!(shape.len() == 2, Shape, "it is {shape:?}, and no matrix; use `get`");
                weight.clone()
            }
            Loaded::Tensor(tensor) => match FLOATS.iter().find(|x| x.1 == tensor.dtype()) {
                Some(&(format, _)) if tensor.rank() == 2 => {
                    QuantizedWeight::quantize(tensor, format)?
                }
                _ => bail!(
                    DType,
                    "it is {}, and no matrix of f16, bf16 or f32; use `get`",
                    tensor.summary()
                ),
            },
        };
        options.target().iter().try_for_each(|_| weight.move_to(options))?;
        Ok(weight)
    }
}
