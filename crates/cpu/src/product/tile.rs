//! The innermost loop: a tile of the product, held in vector registers.

use fearless_simd::prelude::*;
use situ_core::Lane;

use crate::element::{Element, with_lane};
use crate::simd::{baseline, load, store, vectorized};

/// Six rows of two vectors fit in 16 registers, and six of four fit in 32.
pub const TILE_ROWS: usize = 6;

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
    /// size is a padded one of at most [`TileShape::of`] the lane.
    pub unsafe fn run(&self, lane: Lane) {
        // SAFETY: the caller's promise. The bits of a wrapping result do not depend on the sign.
        unsafe {
            match lane {
                Lane::I32 | Lane::U32 => {
                    self.compute::<_, i32, TILE_ROWS, 2>(baseline(), self.packed())
                }
                Lane::I64 => self.compute::<_, i64, TILE_ROWS, 2>(baseline(), self.packed()),
                _ => {
                    with_lane!(float T = lane => {
                        vectorized!(simd => self.choose_width::<_, T>(simd))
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
                    (true, _) => tile.compute::<S, T, TILE_ROWS, 4>(simd, starts),
                    (false, ..=4) => tile.compute::<S, T, 4, 2>(simd, starts),
                    (false, _) => tile.compute::<S, T, TILE_ROWS, 2>(simd, starts),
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
    unsafe fn choose_width<S: Simd, T: Element>(&self, simd: S) {
        let vectors = self.cols / T::Vector::<S>::LEN;
        // SAFETY: as in `run`.
        unsafe {
            if const { has_32_registers::<S>() } {
                match vectors {
                    4 => return self.choose_height::<S, T, 4>(simd),
                    3 => return self.choose_height::<S, T, 3>(simd),
                    _ => {}
                }
            }
            match vectors {
                2 => self.choose_height::<S, T, 2>(simd),
                _ => self.compute::<S, T, TILE_ROWS, 1>(simd, self.packed()),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_height<S: Simd, T: Element, const VECTORS: usize>(&self, simd: S) {
        // SAFETY: as in `run`.
        unsafe {
            match self.rows {
                ..=2 => self.compute::<S, T, 2, VECTORS>(simd, self.packed()),
                3..=4 => self.compute::<S, T, 4, VECTORS>(simd, self.packed()),
                _ => self.compute::<S, T, TILE_ROWS, VECTORS>(simd, self.packed()),
            }
        }
    }

    /// Rows past the last repeat it, and are not stored.
    #[inline(always)]
    unsafe fn compute<S: Simd, T: Element, const ROWS: usize, const VECTORS: usize>(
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
                for r in 0..ROWS {
                    let x = T::Vector::<S>::splat(simd, *lines[r].add(k));
                    for v in 0..VECTORS {
                        sums[r][v] = T::fma(x, factors[v], sums[r][v]);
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
