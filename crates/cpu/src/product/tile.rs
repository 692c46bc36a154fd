//! The innermost loop: a tile of the product, held in vector registers.

use fearless_simd::prelude::*;
use situ_core::{LEAN, Lane};

use crate::element::{Element, with_lane};
use crate::quant::add_byte_products;
use crate::simd::{baseline, load, prefetch, store, vectorized};

/// Six rows of two vectors fit in 16 registers, and six of four fit in 32. Wasm has no fused
/// multiply-add, and its runtime keeps registers back, so there six would spill and take twice as long.
pub const TILE_ROWS: usize = if cfg!(target_family = "wasm") { 4 } else { 6 };

/// What the elements of a product are.
#[derive(Clone, Copy)]
pub struct Terms {
    pub lane: Lane,
    form: u8,
}

/// The forms of terms. Unless they are plain, each i32 holds four bytes, which are signed on one
/// side and unsigned on the other.
const PLAIN: u8 = 0;
const SIGNED_LEFT: u8 = 1;
const SIGNED_RIGHT: u8 = 2;

impl Terms {
    /// Words of u8 times words of i8.
    pub const BYTES: Terms = Terms { lane: Lane::I32, form: SIGNED_RIGHT };

    pub fn of(lane: Lane) -> Terms {
        Terms { lane, form: PLAIN }
    }

    /// With the operands exchanged.
    pub fn mirrored(self) -> Terms {
        match self.form {
            SIGNED_RIGHT if !LEAN => Terms { form: SIGNED_LEFT, ..self },
            SIGNED_LEFT if !LEAN => Terms { form: SIGNED_RIGHT, ..self },
            _ => self,
        }
    }

    pub fn tile(self) -> TileShape {
        TileShape::of(if LEAN || self.form == PLAIN { self.lane } else { Lane::F32 })
    }
}

/// The columns of a lane's register tile at the current level.
#[derive(Clone, Copy)]
pub struct TileShape {
    pub cols: usize,
    /// Narrower tiles are multiples of this.
    unit: usize,
}

const fn has_32_registers<S: Simd>() -> bool {
    S::f32s::LEN == 16 || cfg!(target_arch = "aarch64")
}

impl TileShape {
    pub fn of(lane: Lane) -> TileShape {
        #[inline(always)]
        fn of<S: Simd>(_: S, lane: Lane) -> TileShape {
            let vector = S::u8s::LEN / lane.dtype().size();
            match lane.dtype().is_float() {
                true => TileShape {
                    cols: vector * if has_32_registers::<S>() { 4 } else { 2 },
                    unit: vector,
                },
                false => TileShape { cols: vector * 2, unit: vector * 2 },
            }
        }
        if lane.dtype().is_float() {
            vectorized!(simd => of(simd, lane))
        } else {
            of(baseline(), lane)
        }
    }

    pub fn padded(self, cols: usize) -> usize {
        (cols + self.unit - 1) & !(self.unit - 1)
    }
}

/// `to = left * right`, or `to += left * right`. Pitches are in elements.
#[derive(Clone, Copy)]
pub struct Tile {
    pub left: *const u8,
    pub left_pitch: usize,
    pub right: *const u8,
    pub right_pitch: usize,
    pub to: *mut u8,
    pub to_pitch: usize,
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    pub add: bool,
}

impl Tile {
    /// # Safety
    ///
    /// The three blocks hold elements of the lane and are in bounds, and `to` may be written. The
    /// size is a padded one of at most the [tile](Terms::tile) of the terms.
    pub unsafe fn run(&self, Terms { lane, form }: Terms) {
        // SAFETY: the caller's promise. The bits of a wrapping result do not depend on the sign.
        unsafe {
            match lane {
                _ if !LEAN && form == SIGNED_LEFT => {
                    vectorized!(simd => self.choose_width::<_, i32, SIGNED_LEFT>(simd))
                }
                _ if !LEAN && form == SIGNED_RIGHT => {
                    vectorized!(simd => self.choose_width::<_, i32, SIGNED_RIGHT>(simd))
                }
                Lane::I32 | Lane::U32 => {
                    self.compute::<_, i32, PLAIN, TILE_ROWS, 2>(baseline(), self.packed())
                }
                Lane::I64 => self.compute::<_, i64, PLAIN, TILE_ROWS, 2>(baseline(), self.packed()),
                _ => {
                    with_lane!(float T = lane => {
                        vectorized!(simd => self.choose_width::<_, T, PLAIN>(simd))
                    })
                }
            }
        }
    }

    /// For a tile of the full width whose right rows start at `offsets`.
    ///
    /// # Safety
    ///
    /// As for `run`.
    pub unsafe fn run_scattered<T: Element>(&self, offsets: &[usize]) {
        #[inline(always)]
        unsafe fn run<S: Simd, T: Element>(tile: &Tile, simd: S, offsets: &[usize]) {
            let starts = offsets.iter().copied();
            // SAFETY: as in `run`.
            unsafe {
                match (const { has_32_registers::<S>() }, tile.rows) {
                    (true, _) => tile.compute::<S, T, PLAIN, TILE_ROWS, 4>(simd, starts),
                    (false, ..=4) if TILE_ROWS > 4 => {
                        tile.compute::<S, T, PLAIN, 4, 2>(simd, starts)
                    }
                    (false, _) => tile.compute::<S, T, PLAIN, TILE_ROWS, 2>(simd, starts),
                }
            }
        }
        // SAFETY: the caller's promise.
        vectorized!(simd => unsafe { run::<_, T>(self, simd, offsets) })
    }

    /// Where each row of a packed right block starts.
    #[inline(always)]
    fn packed(&self) -> impl Iterator<Item = usize> + use<> {
        let pitch = self.right_pitch;
        (0..self.depth).map(move |k| k * pitch)
    }

    #[inline(always)]
    unsafe fn choose_width<S: Simd, T: Element, const FORM: u8>(&self, simd: S) {
        let vectors = self.cols / T::Vector::<S>::LEN;
        // SAFETY: as in `run`.
        unsafe {
            if const { has_32_registers::<S>() } {
                match vectors {
                    4 => return self.choose_height::<S, T, FORM, 4>(simd),
                    3 => return self.choose_height::<S, T, FORM, 3>(simd),
                    _ => {}
                }
            }
            match vectors {
                2 => self.choose_height::<S, T, FORM, 2>(simd),
                _ => self.compute::<S, T, FORM, TILE_ROWS, 1>(simd, self.packed()),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_height<S: Simd, T: Element, const FORM: u8, const VECTORS: usize>(
        &self,
        simd: S,
    ) {
        // SAFETY: as in `run`.
        unsafe {
            match self.rows {
                ..=2 => self.compute::<S, T, FORM, 2, VECTORS>(simd, self.packed()),
                3..=4 if TILE_ROWS > 4 => {
                    self.compute::<S, T, FORM, 4, VECTORS>(simd, self.packed())
                }
                _ => self.compute::<S, T, FORM, TILE_ROWS, VECTORS>(simd, self.packed()),
            }
        }
    }

    /// Rows past the last repeat it, and are not stored.
    #[inline(always)]
    unsafe fn compute<
        S: Simd,
        T: Element,
        const FORM: u8,
        const ROWS: usize,
        const VECTORS: usize,
    >(
        &self,
        simd: S,
        starts: impl Iterator<Item = usize>,
    ) {
        let Tile { left_pitch, to_pitch, rows, add, .. } = *self;
        let (left, right, to) =
            (self.left.cast::<T>(), self.right.cast::<T>(), self.to.cast::<T>());
        let (width, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
        let lines: [*const T; ROWS] =
            std::array::from_fn(|r| left.wrapping_add(r.min(rows - 1) * left_pitch));
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: as in `run`.
        unsafe {
            for (k, start) in starts.enumerate() {
                let mut factors = [zero; VECTORS];
                for (v, factor) in factors.iter_mut().enumerate() {
                    *factor = load(simd, right.add(start + v * width));
                }
                if !LEAN {
                    // The next tile's rows may be a layer's weights, which come from main memory.
                    prefetch(left.wrapping_add((TILE_ROWS + k % 8) * left_pitch + k));
                }
                for r in 0..ROWS {
                    let x = T::Vector::<S>::splat(simd, *lines[r].add(k));
                    for v in 0..VECTORS {
                        sums[r][v] = match FORM {
                            PLAIN => T::fma(x, factors[v], sums[r][v]),
                            SIGNED_LEFT => add_byte_products(simd, x, factors[v], sums[r][v]),
                            _ => add_byte_products(simd, factors[v], x, sums[r][v]),
                        };
                    }
                }
            }
            for (r, sums) in sums.iter().enumerate() {
                if r < rows {
                    for (v, &sum) in sums.iter().enumerate() {
                        let to = to.add(r * to_pitch + v * width);
                        store(if add { sum + load::<S, T::Vector<S>>(simd, to) } else { sum }, to);
                    }
                }
            }
        }
    }
}
