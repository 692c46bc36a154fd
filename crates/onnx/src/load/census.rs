//! Counts a file's messages before they are decoded.
//!
//! An empty message takes two bytes in a file and hundreds in memory, so the file's size alone does
//! not bound what decoding takes.

use situ::Result;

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
            (Model, 8) | (Function, 9) | (Tensor, 13) | (Shape, 1) => Nothing,
            _ => return None,
        })
    }
}

pub fn check(holder: Holder, bytes: &[u8]) -> Result<()> {
    let mut count = 0;
    let is_whole = walk(holder, bytes, 0, &mut count).is_some();
    ensure!(count <= LIMIT, Format, "it has more than {LIMIT} nodes, attributes and other parts");
    ensure!(is_whole, Format, "it is cut short, damaged, nested too deep or not an ONNX file");
    Ok(())
}

fn walk(holder: Holder, mut bytes: &[u8], depth: usize, count: &mut usize) -> Option<()> {
    *count += 1;
    if *count > LIMIT || depth > MAX_DEPTH {
        return None;
    }
    while !bytes.is_empty() {
        let key = varint(&mut bytes)?;
        let length = match key & 7 {
            0 => varint(&mut bytes).and(Some(0))?,
            1 => 8,
            2 => varint(&mut bytes)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        let content = bytes.split_off(..length)?;
        if let Some(inner) = holder.field(key >> 3) {
            walk(inner, content, depth + 1, count)?;
        }
    }
    Some(())
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|&byte| byte < 128)?;
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 7 | u64::from(digit & 127)))
}
