//! Finds blocks of flat indices in strided views.

use situ_core::{Layout, View};

use crate::matrix::{Matrix, Target};
use crate::memory::Memory;

/// The flat indices `start + row * pitch + col * step`.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: usize,
    pub rows: usize,
    pub cols: usize,
    pub pitch: usize,
    pub step: usize,
}

impl Span {
    pub fn line(start: usize, len: usize) -> Span {
        Span::tile(start, 1, len, 0)
    }

    pub fn tile(start: usize, rows: usize, cols: usize, pitch: usize) -> Span {
        Span { start, rows, cols, pitch, step: 1 }
    }

    pub fn index(self, row: usize, col: usize) -> usize {
        self.start + row * self.pitch + col * self.step
    }

    /// The part from `(row, col)`, of at most this size.
    pub fn part(self, row: usize, col: usize, rows: usize, cols: usize) -> Span {
        let (rows, cols) = (rows.min(self.rows - row), cols.min(self.cols - col));
        Span { start: self.index(row, col), rows, cols, ..self }
    }
}

/// The first part of a [`Span`] that two strides describe: whole rows, or a part of the first.
#[derive(Clone, Copy)]
pub struct Reach {
    pub position: usize,
    pub row_stride: usize,
    pub col_stride: usize,
    pub rows: usize,
    pub cols: usize,
}

/// Writes the span's start, pitch and step as digits of the layout's shape. Positions are evenly
/// spaced until a digit carries.
pub fn reach(layout: &Layout, span: Span) -> Reach {
    let Span { start, mut rows, mut cols, pitch, step } = span;
    let (shape, strides) = (&layout.shape[..], &layout.strides[..]);
    let mut left = [start, pitch, step];
    let mut sums = [layout.offset, 0, 0];
    for (&size, &stride) in shape.iter().zip(strides).skip(1).rev() {
        let mut digits = [0; 3];
        for i in 0..3 {
            (digits[i], left[i]) =
                if left[i] < size { (left[i], 0) } else { (left[i] % size, left[i] / size) };
            sums[i] += digits[i] * stride;
        }
        let [at, down, across] = digits;
        let room = size - 1 - at;
        match room.checked_sub(across * (span.cols - 1)) {
            None => (rows, cols) = (1, cols.min(room / across + 1)),
            Some(room) if down * (rows - 1) > room => rows = room / down + 1,
            Some(_) => {}
        }
    }
    let outermost = strides.first().copied().unwrap_or(0);
    let total = |i: usize| sums[i] + left[i] * outermost;
    Reach { position: total(0), row_stride: total(1), col_stride: total(2), rows, cols }
}

/// A view that the running kernel reads.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The whole buffer.
    pub memory: Matrix<'a>,
    pub layout: &'a Layout,
}

impl<'a> Source<'a> {
    /// # Safety
    ///
    /// Nothing may write the view's buffer while the source lives.
    pub unsafe fn new(view: &'a View) -> Source<'a> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { Memory::of(&view.buffer).bytes() };
        Source { memory: Matrix::rows(bytes, view.dtype, 0), layout: &view.layout }
    }

    /// The last two axes, at this flat index of the axes before them.
    pub fn matrix(self, mut batch: usize) -> Matrix<'a> {
        let (strides, rank) = (&self.layout.strides[..], self.layout.rank());
        let mut position = self.layout.offset;
        for (&size, &stride) in self.layout.shape[..rank - 2].iter().zip(strides).rev() {
            position += batch % size * stride;
            batch /= size;
        }
        let (row_stride, col_stride) = (strides[rank - 2], strides[rank - 1]);
        Matrix { row_stride, col_stride, ..self.memory.skip(position) }
    }

    pub fn reached(self, reach: Reach) -> Matrix<'a> {
        let Reach { position, row_stride, col_stride, .. } = reach;
        Matrix { row_stride, col_stride, ..self.memory.skip(position) }
    }

    /// The span where it lies, if two strides describe all of it.
    pub fn find(self, span: Span) -> Option<Matrix<'a>> {
        let found = reach(self.layout, span);
        (found.rows == span.rows && found.cols == span.cols).then(|| self.reached(found))
    }

    /// The span in its lane's type: where it lies if it can be read there, or else in `space`.
    pub fn read(self, span: Span, space: &'a mut [u8]) -> Matrix<'a> {
        if let Some(found) = self.find(span).filter(|found| found.is_dense()) {
            return found;
        }
        let dtype = self.memory.lane().dtype();
        self.copy_to(span, Target::rows(space, dtype, span.cols));
        Matrix::rows(space, dtype, span.cols)
    }

    pub fn copy_to(self, span: Span, mut to: Target<'_>) {
        let mut row = 0;
        while row < span.rows {
            let found = reach(self.layout, span.part(row, 0, span.rows, span.cols));
            let is_line =
                span.rows > 1 && (span.pitch, to.pitch) == (span.cols * span.step, span.cols);
            if found.cols < span.cols && is_line {
                let cols = (span.rows - row) * span.cols;
                let rest = Span { start: span.index(row, 0), rows: 1, cols, ..span };
                return self.copy_broken_row(rest, to.at(row, 0));
            } else if found.cols == span.cols {
                self.reached(found).copy_to(found.rows, found.cols, to.at(row, 0));
            } else {
                self.copy_broken_row(span.part(row, 0, 1, span.cols), to.at(row, 0));
            }
            row += found.rows;
        }
    }

    fn copy_broken_row(self, span: Span, mut to: Target<'_>) {
        let inner = self.layout.shape[self.layout.rank() - 1];
        let mut col = 0;
        while col < span.cols {
            let rest = span.part(0, col, 1, span.cols);
            let found = reach(self.layout, rest);
            if span.step == 1 && found.cols == inner {
                let lines = Span::tile(rest.start, rest.cols / inner, inner, inner);
                self.copy_to(lines, to.at(0, col).with_pitch(inner));
                col += lines.rows * inner;
            } else {
                self.reached(found).copy_to(1, found.cols, to.at(0, col));
                col += found.cols;
            }
        }
    }
}
