//! Operands of one byte each, which a product takes four at a time if they lie side by side.

use situ_core::{DType, Layout};

use super::Launch;
use crate::matrix::Matrix;
use crate::view::Source;

/// An operand whose elements are i32 words of four of its bytes.
pub(super) struct Words<'a> {
    memory: Matrix<'a>,
    layout: Layout,
}

impl Words<'_> {
    pub fn source(&self) -> Source<'_> {
        Source { memory: self.memory, layout: &self.layout }
    }
}

/// The u8 and the i8 operand, with words along these `axes`, if they have that form.
pub(super) fn in_words(launch: Launch<'_>, axes: [usize; 2]) -> Option<[Words<'_>; 2]> {
    let words = |operand: usize, dtype: DType| {
        let (Source { memory, layout }, axis) = (launch.operands[operand], axes[operand]);
        let (memory, mut layout) = (memory.skip(layout.offset), layout.clone());
        if memory.dtype != dtype || layout.strides[axis] != 1 || layout.shape[axis] % 4 != 0 {
            return None;
        }
        (layout.shape[axis], layout.strides[axis]) = (layout.shape[axis] / 4, 4);
        let mut steps = layout.shape.iter().zip(&layout.strides);
        let is_aligned = steps.all(|(&size, stride)| size == 1 || stride % 4 == 0)
            && memory.bytes.as_ptr().addr() % 4 == 0;
        layout.strides.iter_mut().for_each(|stride| *stride /= 4);
        let memory = Matrix { dtype: DType::I32, ..memory };
        is_aligned.then_some(Words { memory, layout: Layout { offset: 0, ..layout } })
    };
    Some([words(0, DType::U8)?, words(1, DType::I8)?])
}
