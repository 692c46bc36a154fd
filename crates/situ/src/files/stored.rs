//! How a file lays out a tensor, and the way from there to Situ's own layout.

use std::borrow::Cow;

use situ_core::{Layout, bail, ensure, error};

use crate::{DType, Result};

/// An element type of the file formats.
#[derive(Clone, Copy)]
pub struct Element {
    pub safetensors: &'static str,
    pub numpy: Option<&'static str>,
    pub size: usize,
    /// The dtype that it loads as.
    pub dtype: DType,
}

/// The types that Situ has come first, so that a search by dtype finds them.
const ELEMENTS: [(&str, Option<&str>, usize, DType); 13] = [
    ("BOOL", Some("b1"), 1, DType::Bool),
    ("U8", Some("u1"), 1, DType::U8),
    ("I8", Some("i1"), 1, DType::I8),
    ("I32", Some("i4"), 4, DType::I32),
    ("U32", Some("u4"), 4, DType::U32),
    ("I64", Some("i8"), 8, DType::I64),
    ("F16", Some("f2"), 2, DType::F16),
    ("BF16", None, 2, DType::BF16),
    ("F32", Some("f4"), 4, DType::F32),
    ("F64", Some("f8"), 8, DType::F64),
    ("I16", Some("i2"), 2, DType::I32),
    ("U16", Some("u2"), 2, DType::I32),
    ("U64", Some("u8"), 8, DType::I64),
];

impl Element {
    pub fn find(test: impl FnMut(&Element) -> bool) -> Option<Element> {
        let element =
            |(safetensors, numpy, size, dtype)| Element { safetensors, numpy, size, dtype };
        ELEMENTS.into_iter().map(element).find(test)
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
        let (name, shape) = (self.element.safetensors.to_lowercase(), &self.shape);
        // An empty axis must not hide the others, whose product the strides need.
        let bound =
            shape.iter().try_fold(8isize, |n, &size| n.checked_mul(size.max(1).try_into().ok()?));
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

    /// Turns `data` into little-endian, row-major elements of the dtype. Most files need no copy.
    pub fn decode<'a>(&self, data: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let size = self.element.size;
        let mut data = Cow::Borrowed(data);
        if self.column_major && self.shape.len() > 1 {
            data = self.to_row_major(&data).into();
        }
        if self.big_endian && size > 1 {
            data.to_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        let widen = |data: &[u8], value: fn([u8; 2]) -> i32| {
            data.as_chunks().0.iter().flat_map(|&pair| value(pair).to_le_bytes()).collect()
        };
        Ok(match self.element.safetensors {
            "I16" => widen(&data, |pair| i16::from_le_bytes(pair).into()),
            "U16" => widen(&data, |pair| u16::from_le_bytes(pair).into()),
            "U64" if data.chunks_exact(8).any(|value| value[7] >= 0x80) => {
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
