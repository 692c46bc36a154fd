//! Two-dimensional blocks of any dtype. Packing, widening, broadcasting and transposing are all
//! [`Matrix::copy_to`].

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use situ_core::{DType, Lane};

use crate::element::{Element, with_bits};
use crate::simd::{halves, moves::Move, vectorized};

/// Elements to read. It knows where its memory ends, but each use says how many rows and columns.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub bytes: &'a [u8],
    pub dtype: DType,
    pub row_stride: usize,
    pub col_stride: usize,
}

/// Rows to write, `pitch` elements apart. What lies between them may be another thread's.
pub struct Target<'a> {
    start: *mut u8,
    size: usize,
    pub dtype: DType,
    pub pitch: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Matrix<'a> {
    pub fn rows(bytes: &'a [u8], dtype: DType, pitch: usize) -> Matrix<'a> {
        Matrix { bytes, dtype, row_stride: pitch, col_stride: 1 }
    }

    pub fn of<T: Element>(values: &'a [T], pitch: usize) -> Matrix<'a> {
        Matrix::rows(cast_slice(values), T::DTYPE, pitch)
    }

    /// One value everywhere, from the low bytes of `bits`.
    pub fn repeating(bits: &'a u64, dtype: DType) -> Matrix<'a> {
        Matrix { bytes: bytemuck::bytes_of(bits), dtype, row_stride: 0, col_stride: 0 }
    }

    /// The matrix that starts `elements` further into memory.
    pub fn skip(self, elements: usize) -> Matrix<'a> {
        Matrix { bytes: &self.bytes[elements * self.dtype.size()..], ..self }
    }

    pub fn at(self, row: usize, col: usize) -> Matrix<'a> {
        self.skip(row * self.row_stride + col * self.col_stride)
    }

    pub fn transposed(self) -> Matrix<'a> {
        Matrix { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    pub fn lane(self) -> Lane {
        Lane::of(self.dtype)
    }

    /// Whether a block of this size, which is not empty, lies within the memory.
    pub fn holds(self, rows: usize, cols: usize) -> bool {
        let last = (rows - 1) * self.row_stride + (cols - 1) * self.col_stride;
        (last + 1) * self.dtype.size() <= self.bytes.len()
    }

    /// Whether each row is a slice of the lane's type.
    pub fn is_dense(self) -> bool {
        self.col_stride == 1 && self.dtype == self.lane().dtype()
    }

    /// A row of a matrix whose columns are adjacent.
    #[inline(always)]
    pub fn row<T: Pod>(self, row: usize, cols: usize) -> &'a [T] {
        cast_slice(&self.bytes[row * self.row_stride * size_of::<T>()..][..cols * size_of::<T>()])
    }

    /// The block itself if it [is dense](Matrix::is_dense), or else a dense copy in `space`.
    pub fn dense(self, rows: usize, cols: usize, space: &'a mut [u8]) -> Matrix<'a> {
        if self.is_dense() {
            return self;
        }
        let dtype = self.lane().dtype();
        let rows = if self.row_stride == 0 { 1 } else { rows };
        self.copy_to(rows, cols, Target::rows(space, dtype, cols));
        Matrix::rows(space, dtype, if self.row_stride == 0 { 0 } else { cols })
    }

    /// Copies a block to a target of the same lane.
    #[inline]
    pub fn copy_to(self, rows: usize, cols: usize, to: Target<'_>) {
        match rows.min(cols) {
            0 => {}
            _ if self.dtype == to.dtype => self.move_to(rows, cols, to),
            _ => self.convert_to(rows, cols, to),
        }
    }

    fn move_to(self, rows: usize, cols: usize, mut to: Target<'_>) {
        let Matrix { bytes, dtype, row_stride, col_stride } = self;
        assert!(self.holds(rows, cols) && bytes.as_ptr().addr() & (dtype.size() - 1) == 0);
        let (from, pitch, to) = (bytes.as_ptr(), to.pitch, to.block(rows, cols));
        with_bits!(T = dtype => {
            let (from, to) = (from.cast::<T>(), to.cast::<T>());
            // SAFETY: both blocks were checked above, and the target is borrowed mutably.
            unsafe { Move { from, row_stride, col_stride, to, pitch, rows, cols }.run() }
        })
    }

    #[inline(never)]
    fn convert_to(self, rows: usize, cols: usize, mut to: Target<'_>) {
        let (size, wide) = (self.dtype.size(), self.lane().dtype());
        if self.col_stride == 1 && (self.dtype == wide || to.dtype == wide) {
            for r in 0..rows {
                let row = &self.bytes[r * self.row_stride * size..][..cols * size];
                convert(self.dtype, row, to.dtype, to.row(r, cols));
            }
            return;
        }
        // Two steps, by pieces: one changes the dtype and the other the order.
        let mut space = [0u32; 1024];
        let space = cast_slice_mut(&mut space);
        let transposes = self.row_stride == 1 && self.col_stride > 1 && rows > 1;
        let tall = if transposes { rows.min(64) } else { 1 };
        let broad = 1024 / tall;
        for c in (0..cols).step_by(broad) {
            for r in (0..rows).step_by(tall) {
                let (piece, rows, cols) = (self.at(r, c), tall.min(rows - r), broad.min(cols - c));
                let halfway = if transposes {
                    piece.transposed().copy_to(cols, rows, Target::rows(space, wide, rows));
                    Matrix::rows(space, wide, rows).transposed()
                } else {
                    let dtype = if self.col_stride == 1 { wide } else { self.dtype };
                    piece.copy_to(1, cols, Target::rows(space, dtype, cols));
                    Matrix::rows(space, dtype, cols)
                };
                if transposes && to.dtype != wide {
                    (0..rows).for_each(|i| halfway.at(i, 0).copy_to(1, cols, to.at(r + i, c)));
                } else {
                    halfway.copy_to(rows, cols, to.at(r, c));
                }
            }
        }
    }
}

/// Widens a narrow dtype to its lane, or the reverse.
fn convert(dtype: DType, from: &[u8], to_dtype: DType, to: &mut [u8]) {
    #[inline(always)]
    fn each<A: Pod, B: Pod>(from: &[u8], to: &mut [u8], f: impl Fn(A) -> B) {
        for (to, &from) in cast_slice_mut(to).iter_mut().zip(cast_slice(from)) {
            *to = f(from);
        }
    }
    match (dtype, to_dtype) {
        (DType::U8, DType::I32) => vectorized!(_ => each::<u8, _>(from, to, i32::from)),
        (DType::I8, DType::I32) => vectorized!(_ => each::<i8, _>(from, to, i32::from)),
        (DType::I32, DType::U8 | DType::I8) => vectorized!(_ => each(from, to, |x: i32| x as u8)),
        (DType::F16, DType::F32) => halves::widen(cast_slice(from), cast_slice_mut(to)),
        (DType::F32, DType::F16) => halves::narrow(cast_slice(from), cast_slice_mut(to)),
        (DType::BF16, DType::F32) => vectorized!(_ => each(from, to, |x: u16| u32::from(x) << 16)),
        (DType::F32, DType::BF16) => {
            vectorized!(_ => each(from, to, |x| (halves::round_to_bf16(x).to_bits() >> 16) as u16))
        }
        _ => unreachable!("{dtype} and {to_dtype} are of different lanes"),
    }
}

impl<'a> Target<'a> {
    pub fn rows(bytes: &'a mut [u8], dtype: DType, pitch: usize) -> Target<'a> {
        // SAFETY: the bytes are borrowed mutably.
        unsafe { Target::shared(bytes, dtype, pitch) }
    }

    pub fn of<T: Element>(values: &'a mut [T], pitch: usize) -> Target<'a> {
        Target::rows(cast_slice_mut(values), T::DTYPE, pitch)
    }

    /// # Safety
    ///
    /// The bytes live for `'a`, and nothing else touches those that are used through this target.
    pub unsafe fn shared(bytes: *mut [u8], dtype: DType, pitch: usize) -> Target<'a> {
        assert!(bytes.addr() & (dtype.size() - 1) == 0);
        Target { start: bytes.cast(), size: bytes.len(), dtype, pitch, borrow: PhantomData }
    }

    /// The target that starts `elements` further into memory.
    pub fn skip(self, elements: usize) -> Target<'a> {
        let skipped = (elements * self.dtype.size()).min(self.size);
        Target { start: self.start.wrapping_add(skipped), size: self.size - skipped, ..self }
    }

    pub fn at(&mut self, row: usize, col: usize) -> Target<'_> {
        Target { ..*self }.skip(row * self.pitch + col)
    }

    pub fn with_pitch(self, pitch: usize) -> Target<'a> {
        Target { pitch, ..self }
    }

    /// The address of a block that is not empty, checked to lie within the memory.
    pub fn block(&mut self, rows: usize, cols: usize) -> *mut u8 {
        assert!(((rows - 1) * self.pitch + cols) * self.dtype.size() <= self.size);
        self.start
    }

    /// `len` elements from the start of a row, as bytes or as any type of their size.
    #[inline(always)]
    pub fn row<T: Pod>(&mut self, row: usize, len: usize) -> &mut [T] {
        let start = self.at(row, 0).block(1, len);
        // SAFETY: `block` checked the bounds, and these bytes are ours while `self` is borrowed.
        cast_slice_mut(unsafe { std::slice::from_raw_parts_mut(start, len * self.dtype.size()) })
    }
}
