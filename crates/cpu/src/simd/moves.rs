//! Copies of a strided block to rows: plain, repeated, subsampled or transposed.

use std::slice;

use fearless_simd::prelude::*;

use super::{load, load_short, prefetch, store, store_short, vectorized};

/// The processor cannot foresee the next of such short rows, so it is told some rows ahead.
const SHORT_ROW: usize = 128;
const ROWS_AHEAD: usize = 16;

/// `to[r * pitch + c] = from[r * row_stride + c * col_stride]`.
#[derive(Clone, Copy)]
pub struct Move<T> {
    pub from: *const T,
    pub row_stride: usize,
    pub col_stride: usize,
    pub to: *mut T,
    pub pitch: usize,
    pub rows: usize,
    pub cols: usize,
}

impl<T: Copy> Move<T> {
    /// # Safety
    ///
    /// Both blocks are aligned, in bounds and not empty, and they do not overlap.
    pub unsafe fn run(&self) {
        let Move { from, row_stride, col_stride, to, pitch, rows, cols } = *self;
        // SAFETY: the caller's promise. Four aligned bytes of plain data are a `u32`.
        unsafe {
            if size_of::<T>() == 4 {
                let (from, to) = (from.cast(), to.cast());
                let words = Move { from, row_stride, col_stride, to, pitch, rows, cols };
                vectorized!(simd => words.with_vectors(simd))
            } else if col_stride <= 1 && cols >= 8 {
                for r in 0..rows {
                    let row = slice::from_raw_parts_mut(to.add(r * pitch), cols);
                    match col_stride {
                        0 => row.fill(*from.add(r * row_stride)),
                        _ => row
                            .copy_from_slice(slice::from_raw_parts(from.add(r * row_stride), cols)),
                    }
                }
            } else {
                self.one_by_one();
            }
        }
    }

    #[inline(never)]
    unsafe fn one_by_one(&self) {
        if self.row_stride == 0 && self.pitch == self.cols && self.rows > 1 {
            // SAFETY: as in `run`. A repeated row is copied once, and then all so far is doubled.
            return unsafe {
                Move { rows: 1, ..*self }.one_by_one();
                let (mut done, all) = (self.cols, self.rows * self.cols);
                while done < all {
                    self.to.copy_to_nonoverlapping(self.to.add(done), done.min(all - done));
                    done *= 2;
                }
            };
        }
        let mut outer = (self.rows, self.row_stride, self.pitch);
        let mut inner = (self.cols, self.col_stride, 1);
        if self.cols < self.rows.min(8) {
            std::mem::swap(&mut outer, &mut inner);
        }
        // Short passes keep the lines that the next pass shares in the cache.
        for start in (0..inner.0).step_by(256) {
            for i in 0..outer.0 {
                for j in start..inner.0.min(start + 256) {
                    // SAFETY: as in `run`.
                    unsafe {
                        *self.to.add(i * outer.2 + j * inner.2) =
                            *self.from.add(i * outer.1 + j * inner.1);
                    }
                }
            }
        }
    }
}

impl Move<u32> {
    #[inline(always)]
    unsafe fn with_vectors<S: Simd>(self, simd: S) {
        // Only the widest level can move part of a vector at once.
        let shortest = if S::u32s::LEN == 16 { 4 } else { S::u32s::LEN };
        // SAFETY: as in `run`.
        unsafe {
            match self.col_stride {
                _ if self.cols < shortest => self.one_by_one(),
                0 => self.by_rows::<S, 0>(simd),
                1 => self.by_rows::<S, 1>(simd),
                _ if self.row_stride == 1 && self.rows >= shortest => self.transpose(simd),
                2 => self.by_rows::<S, 2>(simd),
                _ => self.one_by_one(),
            }
        }
    }

    #[inline(always)]
    unsafe fn by_rows<S: Simd, const STRIDE: usize>(self, simd: S) {
        let Move { row_stride, pitch, rows, cols, .. } = self;
        let width = S::u32s::LEN;
        // With a stride of 2, a pair of whole vectors could end past the last element.
        let whole = (cols - STRIDE / 2) / width * width;
        let ahead = if cols <= SHORT_ROW { ROWS_AHEAD * row_stride } else { 0 };
        for r in 0..rows {
            // SAFETY: as in `run`. No load or store passes the end of its row.
            unsafe {
                let (from, to) = (self.from.add(r * row_stride), self.to.add(r * pitch));
                for c in (0..whole / width).map(|i| i * width) {
                    let from = from.add(c * STRIDE);
                    prefetch(from.wrapping_add(ahead));
                    store(load_spaced::<S, STRIDE>(simd, from, STRIDE * width), to.add(c));
                }
                if width < 16 && STRIDE < 2 && whole < cols {
                    let c = cols - width;
                    store(load_spaced::<S, STRIDE>(simd, from.add(c * STRIDE), width), to.add(c));
                } else if width < 16 {
                    (whole..cols).for_each(|c| *to.add(c) = *from.add(c * STRIDE));
                } else if whole < cols {
                    let reach = (cols - whole - 1) * STRIDE + 1;
                    let vector = load_spaced::<S, STRIDE>(simd, from.add(whole * STRIDE), reach);
                    store_up_to::<S>(vector, to.add(whole), cols - whole);
                }
            }
        }
    }

    /// Moves squares of a vector's width. The last one of a row or column overlaps its neighbour.
    #[inline(always)]
    unsafe fn transpose<S: Simd>(self, simd: S) {
        let width = S::u32s::LEN;
        let (tall, wide) = (self.rows.min(width), self.cols.min(width));
        for c in (0..self.cols).step_by(width).map(|c| c.min(self.cols - wide)) {
            for r in (0..self.rows).step_by(width).map(|r| r.min(self.rows - tall)) {
                // SAFETY: as in `run`. The square lies within the block.
                unsafe {
                    let from = self.from.add(r + c * self.col_stride);
                    let to = self.to.add(r * self.pitch + c);
                    if width < 16 || tall.min(wide) == width {
                        self.square(simd, from, to, width, width);
                    } else {
                        self.square(simd, from, to, tall, wide);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn square<S: Simd>(
        self,
        simd: S,
        from: *const u32,
        to: *mut u32,
        tall: usize,
        wide: usize,
    ) {
        let width = S::u32s::LEN;
        let mut lines = [S::u32s::splat(simd, 0); 16];
        for (c, line) in lines.iter_mut().enumerate().take(width) {
            // SAFETY: as in `transpose`.
            *line = unsafe { load_up_to(simd, from.add(c.min(wide - 1) * self.col_stride), tall) };
        }
        // Interleaving the halves rotates the bits of an element's address by one.
        for _ in 0..width.ilog2() {
            let before = lines;
            for i in 0..width / 2 {
                (lines[2 * i], lines[2 * i + 1]) = before[i].interleave(before[i + width / 2]);
            }
        }
        for (r, &line) in lines.iter().enumerate().take(width) {
            if r < tall {
                // SAFETY: as in `transpose`.
                unsafe { store_up_to::<S>(line, to.add(r * self.pitch), wide) };
            }
        }
    }
}

/// Every `STRIDE`th of at most `reach` elements.
#[inline(always)]
unsafe fn load_spaced<S: Simd, const STRIDE: usize>(
    simd: S,
    from: *const u32,
    reach: usize,
) -> S::u32s {
    let width = S::u32s::LEN;
    // SAFETY: callers have `reach` elements there.
    unsafe {
        match STRIDE {
            0 => S::u32s::splat(simd, *from),
            1 => load_up_to(simd, from, reach),
            _ => {
                let high = load_up_to(simd, from.wrapping_add(width), reach.saturating_sub(width));
                load_up_to(simd, from, reach).unzip_low(high)
            }
        }
    }
}

#[inline(always)]
unsafe fn load_up_to<S: Simd>(simd: S, from: *const u32, len: usize) -> S::u32s {
    // SAFETY: callers have `len` elements there.
    unsafe {
        if len >= S::u32s::LEN {
            load(simd, from)
        } else {
            load_short(simd, slice::from_raw_parts(from, len), 0)
        }
    }
}

#[inline(always)]
unsafe fn store_up_to<S: Simd>(vector: S::u32s, to: *mut u32, len: usize) {
    // SAFETY: callers have `len` elements there.
    unsafe {
        if len >= S::u32s::LEN {
            store(vector, to)
        } else {
            store_short(vector, slice::from_raw_parts_mut(to, len))
        }
    }
}
