//! Copies a file's messages for the decoder, but leaves the elements of its tensors where they lie.
//!
//! It also counts the messages. An empty one takes two bytes in a file and hundreds in memory, so the
//! file's size alone does not bound what decoding takes.

use std::io::{Read, SeekFrom};

use prost::Message;
use prost::encoding::encode_varint;
use situ::Result;

use super::{Source, io_error, proto};

/// A model of 100,000 nodes has well under a million.
const LIMIT: usize = 2_000_000;

/// The decoder stops here too.
const MAX_DEPTH: usize = 100;

/// The messages that hold others.
#[derive(Clone, Copy)]
pub enum Holder {
    Model,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    Shape,
    Nothing,
}

impl Holder {
    /// What its field is, if that is a message which [`proto`](super::proto) keeps.
    fn field(self, tag: u64) -> Option<Holder> {
        use Holder::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph | Attribute, 5) => Tensor,
            (Graph, 11 | 12) => ValueInfo,
            (ValueInfo, 2) => Type,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            (Model, 8) | (Graph, 15) | (Function, 9) | (Tensor, 13) | (Shape, 1) => Nothing,
            _ => return None,
        })
    }
}

/// The message that `source` holds, with a [`proto::Extent`] in place of each tensor's elements.
pub fn read(holder: Holder, source: &mut dyn Source) -> Result<Vec<u8>> {
    let size = source.seek(SeekFrom::End(0)).map_err(io_error)?;
    source.rewind().map_err(io_error)?;
    let mut walk = Walk { source, position: 0, count: 0, copy: Vec::new() };
    let is_whole = walk.message(holder, size, 0).is_some();
    let is_small = walk.count <= LIMIT;
    ensure!(is_small, Format, "it has more than {LIMIT} nodes, attributes and other parts");
    ensure!(is_whole, Format, "it is cut short, damaged, nested too deep or not an ONNX file");
    Ok(walk.copy)
}

struct Walk<'a> {
    source: &'a mut dyn Source,
    position: u64,
    count: usize,
    copy: Vec<u8>,
}

impl Walk<'_> {
    fn message(&mut self, holder: Holder, end: u64, depth: usize) -> Option<()> {
        self.count += 1;
        if self.count > LIMIT || depth > MAX_DEPTH {
            return None;
        }
        while self.position < end {
            let key = self.varint().filter(|key| key >> 3 > 0)?;
            let (tag, length) = match key & 7 {
                0 => {
                    let number = self.varint()?;
                    self.put([key, number]);
                    continue;
                }
                1 => (None, 8),
                2 => (Some(key >> 3), self.varint()?),
                5 => (None, 4),
                _ => return None,
            };
            let stop = self.position.checked_add(length).filter(|&stop| stop <= end)?;
            match (holder, tag, tag.and_then(|tag| holder.field(tag))) {
                (.., Some(inner)) => self.nested(key, inner, stop, depth + 1)?,
                (Holder::Tensor, Some(tag @ (proto::FLOATS | proto::RAW)), _) => {
                    let (start, are_floats) = (self.position, tag == proto::FLOATS);
                    self.put([proto::RAW << 3 | 2]);
                    let extent = proto::Extent { start, length, are_floats };
                    extent.encode_length_delimited(&mut self.copy).ok()?;
                    self.skip(length)?;
                }
                (Holder::Model | Holder::Graph, ..) => self.skip(length)?,
                _ => {
                    self.put([key].into_iter().chain(tag.and(Some(length))));
                    let mut content = (&mut *self.source).take(length);
                    self.position += content.read_to_end(&mut self.copy).ok()? as u64;
                }
            }
            (self.position == stop).then_some(())?;
        }
        Some(()).filter(|()| self.position == end)
    }

    /// The copy's length is known only afterwards, so it gets a fixed number of digits.
    fn nested(&mut self, key: u64, holder: Holder, end: u64, depth: usize) -> Option<()> {
        self.put([key]);
        self.copy.extend([0; 5]);
        let start = self.copy.len();
        self.message(holder, end, depth)?;
        let length = u32::try_from(self.copy.len() - start).ok()?;
        let digits = [0, 7, 14, 21].map(|shift| (length >> shift) as u8 | 128);
        self.copy[start - 5..start - 1].copy_from_slice(&digits);
        self.copy[start - 1] = (length >> 28) as u8;
        Some(())
    }

    fn put(&mut self, numbers: impl IntoIterator<Item = u64>) {
        numbers.into_iter().for_each(|number| encode_varint(number, &mut self.copy));
    }

    fn skip(&mut self, length: u64) -> Option<()> {
        self.position += length;
        self.source.seek_relative(length.try_into().ok()?).ok()
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..70).step_by(7) {
            let mut digit = [0];
            self.source.read_exact(&mut digit).ok()?;
            self.position += 1;
            number |= u64::from(digit[0] & 127) << shift;
            if digit[0] < 128 {
                return Some(number);
            }
        }
        None
    }
}
