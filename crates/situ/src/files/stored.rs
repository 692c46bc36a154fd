//! How a file lays out a tensor, and the way from there to Situ's own layout.

use std::io::Read;

use ::safetensors::Dtype;
use situ_core::{LEAN, Layout, Value, bail, ensure, error};

use super::read_error;
use crate::site::Site;
use crate::{DType, IntoOptions, IntoShape, Options, Result, Tensor};

/// An element type of the file formats.
#[derive(Clone, Copy)]
pub struct Element {
    pub safetensors: Option<Dtype>,
    pub numpy: Option<&'static str>,
    pub size: usize,
    /// The dtype that it loads as.
    pub dtype: DType,
}

/// The types that Situ has come first, so that a search by dtype finds them.
const ELEMENTS: [(Dtype, Option<&str>, DType); 13] = [
    (Dtype::BOOL, Some("b1"), DType::Bool),
    (Dtype::U8, Some("u1"), DType::U8),
    (Dtype::I8, Some("i1"), DType::I8),
    (Dtype::I32, Some("i4"), DType::I32),
    (Dtype::U32, Some("u4"), DType::U32),
    (Dtype::I64, Some("i8"), DType::I64),
    (Dtype::F16, Some("f2"), DType::F16),
    (Dtype::BF16, None, DType::BF16),
    (Dtype::F32, Some("f4"), DType::F32),
    (Dtype::F64, Some("f8"), DType::F64),
    (Dtype::I16, Some("i2"), DType::I32),
    (Dtype::U16, Some("u2"), DType::I32),
    (Dtype::U64, Some("u8"), DType::I64),
];

impl Element {
    pub fn find(test: impl FnMut(&Element) -> bool) -> Option<Element> {
        let element = |(safetensors, numpy, dtype): (Dtype, _, _)| Element {
            safetensors: Some(safetensors),
            numpy,
            size: safetensors.bitsize() / 8,
            dtype,
        };
        let c128 = Element { safetensors: None, numpy: Some("c16"), size: 16, dtype: DType::C128 };
        let complex = [element((Dtype::C64, Some("c8"), DType::C64)), c128];
        ELEMENTS.into_iter().map(element).chain(complex.into_iter().filter(|_| !LEAN)).find(test)
    }

    pub fn of(dtype: DType) -> Result<Element> {
        Element::find(|element| element.dtype == dtype)
            .ok_or_else(|| error!(DType, "no file format holds {dtype}; cast it first"))
    }
}

/// What a header says about one tensor.
#[derive(Clone)]
pub struct Stored {
    pub element: Element,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    pub column_major: bool,
}

impl Stored {
    /// Checks the header against the `found` bytes of data that the file has for it.
    pub fn check_length(&self, found: u64) -> Result<()> {
        let (name, shape) = (
            self.element.safetensors.map_or("c128".into(), |it| it.to_string().to_lowercase()),
            &self.shape,
        );
        // An empty axis must not hide the others, whose product the strides need.
        let bound =
            shape.iter().try_fold(16isize, |n, &size| n.checked_mul(size.max(1).try_into().ok()?));
        ensure!(bound.is_some(), Format, "the header claims an impossible shape, {shape:?}");
        let needed = (shape.iter().product::<usize>() * self.element.size) as u64;
        ensure!(
            needed == found,
            Format,
            "the header says {name}{shape:?}, which takes {needed} bytes, but there are {found}; \
             the file is {}",
            if found < needed { "truncated or damaged" } else { "damaged or has more appended" }
        );
        Ok(())
    }

    /// Reads the tensor from `data`, whose length has been checked, and places it.
    pub fn load(&self, data: &mut dyn Read, options: Options) -> Result<Tensor> {
        let Element { safetensors, size, dtype, .. } = self.element;
        let site = Site::named("load", &options)?;
        let is_reordered = self.column_major || self.big_endian;
        let is_converted =
            matches!(safetensors, Some(Dtype::BOOL | Dtype::I16 | Dtype::U16 | Dtype::U64));
        if is_reordered || is_converted || !site.device.supports(dtype) {
            let (length, mut bytes) = (self.shape.iter().product::<usize>() * size, Vec::new());
            let room = bytes.try_reserve_exact(length);
            room.map_err(|_| error!(OutOfMemory, "there is no room to convert {length} bytes"))?;
            data.take(length as u64).read_to_end(&mut bytes).map_err(read_error)?;
            self.check_length(bytes.len() as u64)?;
            return Tensor::from_bytes(&self.decode(bytes)?, dtype, &self.shape[..], options);
        }
        let read = |piece: &mut [u8]| data.read_exact(piece).map_err(read_error);
        let shape = crate::shape::stored(&self.shape, dtype);
        let value = Value::upload_pieces(&site.engine, dtype.to_real(), &shape, 16, read)?;
        let tensor = site.tensor(value).paired(dtype.is_complex()).to(options)?;
        // A conversion that waited would keep the stored values alive.
        tensor.value.start()?;
        Ok(tensor)
    }

    /// Turns `data` into little-endian, row-major elements of the dtype.
    fn decode(&self, mut data: Vec<u8>) -> Result<Vec<u8>> {
        let size = self.element.size;
        if self.column_major && self.shape.len() > 1 {
            data = self.to_row_major(&data);
        }
        if self.big_endian {
            data.chunks_exact_mut(size >> u8::from(self.element.dtype.is_complex()))
                .for_each(<[u8]>::reverse);
        }
        let widen = |data: &[u8], value: fn([u8; 2]) -> i32| {
            data.as_chunks().0.iter().flat_map(|&pair| value(pair).to_le_bytes()).collect()
        };
        Ok(match self.element.safetensors {
            Some(Dtype::I16) => widen(&data, |pair| i16::from_le_bytes(pair).into()),
            Some(Dtype::U16) => widen(&data, |pair| u16::from_le_bytes(pair).into()),
            Some(Dtype::U64) if data.chunks_exact(8).any(|value| value[7] >= 0x80) => {
                bail!(Unsupported, "it has u64 values too large for i64; save it as i64 or f64")
            }
            _ => data,
        })
    }

    fn to_row_major(&self, data: &[u8]) -> Vec<u8> {
        let size = self.element.size;
        let reversed: Vec<usize> = self.shape.iter().rev().copied().collect();
        let order: Vec<usize> = (0..reversed.len()).rev().collect();
        let layout = Layout::contiguous(&reversed).permuted(&order);
        let mut rows = Vec::with_capacity(data.len());
        for index in 0..layout.numel() {
            rows.extend_from_slice(&data[layout.position(index) * size..][..size]);
        }
        rows
    }
}

/// Raw elements.
impl Tensor {
    /// As [`from_bytes`](Tensor::from_bytes), for elements that `data` has next. They go to the
    /// device in pieces, so the host never holds them all.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let mut data = &[1, 2, 3, 4, 5][..];
    /// let x = Tensor::from_reader(&mut data, DType::U8, [2, 2], ())?;
    /// assert_eq!((x.to_vec::<u8>()?, data), (vec![1, 2, 3, 4], &[5][..]));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_reader(
        mut data: impl Read,
        dtype: DType,
        shape: impl IntoShape,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let shape = crate::shape::exact("from_reader", &shape.integers())?.to_vec();
        let stored =
            Stored { element: Element::of(dtype)?, shape, big_endian: false, column_major: false };
        stored.load(&mut data, options.into_options()?)
    }
}
