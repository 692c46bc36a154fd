//! The loop around one step of a program.
//!
//! A row is a whole number of chunks, so the loop has one body and no tail. That keeps the code
//! small, and so quick to compile. Lanes past the end of a row hold any value and are never stored.

use bytemuck::Pod;
use fearless_simd::prelude::*;

use crate::simd::{load, store};

/// The elements that a loop takes at a time.
pub const CHUNK: usize = 16;

/// Where a step's values are. The distances are in bytes, and 0 repeats.
#[derive(Clone, Copy)]
pub struct Operand {
    pub start: *const u8,
    pub next_row: usize,
    pub next_chunk: usize,
}

/// One step's operands and destination.
pub struct Block {
    rows: usize,
    chunks: usize,
    to: Operand,
    operands: [Operand; 3],
}

impl Block {
    /// # Safety
    ///
    /// Each operand reaches `rows` by `chunks` chunks of the type that it will be read as. So does
    /// `to`, which may be written and overlaps none of them.
    pub unsafe fn new(rows: usize, chunks: usize, to: Operand, operands: [Operand; 3]) -> Block {
        Block { rows, chunks, to, operands }
    }

    /// Calls `f` with the addresses of each chunk: the destination's, and then the operands'.
    #[inline(always)]
    fn for_each(&self, mut f: impl FnMut(*mut u8, [*const u8; 3])) {
        let Block { rows, chunks, to, operands: [a, b, c] } = *self;
        for row in 0..rows {
            for chunk in 0..chunks {
                let at = |x: Operand| x.start.wrapping_add(row * x.next_row + chunk * x.next_chunk);
                f(at(to).cast_mut(), [at(a), at(b), at(c)]);
            }
        }
    }

    /// Applies `f` to each element, in a form that the compiler vectorises.
    #[inline(always)]
    pub fn ternary<A: Pod, B: Pod, C: Pod, R: Pod>(&self, f: impl Fn(A, B, C) -> R) {
        self.for_each(
            #[inline(always)]
            |to, [a, b, c]| {
                // SAFETY: the promise made to `new`.
                let (a, b, c): ([A; CHUNK], [B; CHUNK], [C; CHUNK]) =
                    unsafe { (*a.cast(), *b.cast(), *c.cast()) };
                let mut results = [R::zeroed(); CHUNK];
                for i in 0..CHUNK {
                    results[i] = f(a[i], b[i], c[i]);
                }
                // SAFETY: the promise made to `new`.
                unsafe { *to.cast() = results };
            },
        );
    }

    #[inline(always)]
    pub fn binary<A: Pod, R: Pod>(&self, f: impl Fn(A, A) -> R) {
        self.ternary(
            #[inline(always)]
            |a, b, ()| f(a, b),
        );
    }

    #[inline(always)]
    pub fn unary<A: Pod, R: Pod>(&self, f: impl Fn(A) -> R) {
        self.ternary(
            #[inline(always)]
            |a, (), ()| f(a),
        );
    }

    /// As `binary`, for functions so slow that all of a type may share one loop.
    #[inline(never)]
    pub fn call_binary<T: Pod>(&self, f: fn(T, T) -> T) {
        self.binary(f);
    }

    #[inline(never)]
    pub fn call_unary<A: Pod, R: Pod>(&self, f: fn(A) -> R) {
        self.unary(f);
    }

    /// Applies `f` to each vector of f32.
    #[inline(always)]
    pub fn vectors<S: Simd>(&self, simd: S, mut f: impl FnMut(S::f32s, S::f32s) -> S::f32s) {
        self.for_each(
            #[inline(always)]
            |to, [a, b, _]| {
                for part in 0..CHUNK / S::f32s::LEN {
                    let i = part * S::f32s::LEN;
                    // SAFETY: the promise made to `new`.
                    unsafe {
                        let (a, b) = (a.cast::<f32>().add(i), b.cast::<f32>().add(i));
                        store(f(load(simd, a), load(simd, b)), to.cast::<f32>().add(i));
                    }
                }
            },
        );
    }
}
