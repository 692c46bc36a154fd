//! `ArgMax`, `ArgMin` and `Argsort`, on integer keys that order as the values of any lane do.

use situ_core::{Along, Lane, Result, Rows};

use super::{Cuts, Launch};
use crate::interpreter::Interpreter;
use crate::matrix::Matrix;
use crate::memory::Scratch;
use crate::simd::vectorized;
use crate::threads;
use crate::view::Span;

const BLOCK: usize = 2048;

/// Loads values as keys. -0 ties with 0.
struct Keys<'a> {
    loader: Interpreter<'a>,
    space: Scratch<u8>,
    /// All ones to reverse the order of the numbers.
    flip: u64,
    nan: u64,
}

impl<'a> Keys<'a> {
    fn new(launch: Launch<'a>, reversed: bool, nan: u64) -> Result<Keys<'a>> {
        let flip = if reversed { u64::MAX } else { 0 };
        Ok(Keys { loader: launch.loader()?, space: Scratch::new(BLOCK * 8)?, flip, nan })
    }

    /// The span has at most [`BLOCK`] indices.
    fn load(&mut self, span: Span, keys: &mut [u64]) {
        const SIGN: u64 = 1 << 63;
        #[inline(always)]
        fn each<T: bytemuck::Pod>(row: &[T], keys: &mut [u64], key: impl Fn(T) -> u64) {
            for (to, &value) in keys.iter_mut().zip(row) {
                *to = key(value);
            }
        }
        let (flip, nan) = (self.flip, self.nan);
        let integer = move |value: i64| value as u64 ^ SIGN ^ flip;
        let float = move |value: f64| {
            let bits = (value + 0.0).to_bits();
            if value.is_nan() { nan } else { bits ^ ((bits as i64 >> 63) as u64 | SIGN) ^ flip }
        };
        let values = self.loader.read(span, &mut self.space);
        for (r, keys) in keys[..span.rows * span.cols].chunks_mut(span.cols).enumerate() {
            match values.lane() {
                Lane::Bool => each(values.row(r, span.cols), keys, |x: u8| integer(x.into())),
                Lane::I32 => each(values.row(r, span.cols), keys, |x: i32| integer(x.into())),
                Lane::U32 => each(values.row(r, span.cols), keys, |x: u32| integer(x.into())),
                Lane::I64 => each(values.row(r, span.cols), keys, integer),
                Lane::F32 => {
                    vectorized!(_ => each(values.row(r, span.cols), keys, move |x: f32| float(x.into())))
                }
                Lane::F64 => each(values.row(r, span.cols), keys, float),
            }
        }
    }
}

pub(super) fn extremes(launch: Launch<'_>, along: Along, largest: bool) -> Result<()> {
    let Along { outer, len, inner } = along;
    let columns = Cuts::even(inner, 256, 16);
    let outers = Cuts::new(outer, if columns.count() == 1 { BLOCK / (len * inner) } else { 1 });
    threads::share(outers.count() * columns.count(), &|tasks| {
        let (mut source, mut store) = (Keys::new(launch, largest, 0)?, launch.store()?);
        let (mut keys, mut least) = (Scratch::<u64>::new(BLOCK)?, Scratch::<u64>::new(BLOCK)?);
        let mut places = Scratch::<i64>::new(BLOCK)?;
        for task in tasks {
            let (first, count) = outers.piece(task / columns.count());
            let (col, cols) = columns.piece(task % columns.count());
            least[..count * cols].fill(u64::MAX);
            places[..count * cols].fill(0);
            // A block is either whole outer indices, or some rows of one.
            for (row, rows) in Cuts::new(count * len, BLOCK / cols).pieces() {
                let start = (first * len + row) * inner + col;
                match cols == inner {
                    true => source.load(Span::line(start, rows * cols), &mut keys),
                    false => source.load(Span::tile(start, rows, cols, inner), &mut keys),
                }
                let results = least.chunks_mut(cols).zip(places.chunks_mut(cols));
                for (run, (least, places)) in keys[..rows * cols].chunks(len * cols).zip(results) {
                    lower(run, row, least, places);
                }
            }
            let span = Span::line(first * inner + col, count * cols);
            // SAFETY: a task has its own outer indices and columns.
            unsafe { store.put(span, Matrix::of(&places, 0)) };
        }
        Ok(())
    })
}

/// Notes each key that is below the least of its column so far. The first row is number `row`.
fn lower(keys: &[u64], row: usize, least: &mut [u64], places: &mut [i64]) {
    if let ([least], [place]) = (&mut *least, &mut *places) {
        let lowest = vectorized!(_ => keys.iter().fold(*least, |lowest, &key| lowest.min(key)));
        if lowest < *least {
            let found = vectorized!(_ => find(keys, lowest));
            (*least, *place) = (lowest, (row + found) as i64);
        }
        return;
    }
    for (i, keys) in keys.chunks(least.len()).enumerate() {
        for ((&key, least), place) in keys.iter().zip(&mut *least).zip(&mut *places) {
            if key < *least {
                (*least, *place) = (key, (row + i) as i64);
            }
        }
    }
}

/// The first position of a key that is there. A search that cannot stop early is vectorised.
#[inline(always)]
fn find(keys: &[u64], wanted: u64) -> usize {
    let places =
        keys.iter().enumerate().map(|(i, &key)| if key == wanted { i } else { usize::MAX });
    places.fold(usize::MAX, usize::min)
}

pub(super) fn argsort(launch: Launch<'_>, rows: Rows, descending: bool, keep: usize) -> Result<()> {
    let Rows { rows, cols } = rows;
    let groups = Cuts::new(rows, BLOCK / cols);
    threads::share(groups.count(), &|tasks| {
        let nan = if descending { 0 } else { u64::MAX };
        let (mut source, mut store) = (Keys::new(launch, descending, nan)?, launch.store()?);
        let mut keys = Scratch::<u64>::new(BLOCK)?;
        // A key above its column: all differ, so an unstable sort gives the stable order.
        let room =
            if groups.size == 1 { cols.min(2 * keep + 2 * BLOCK) } else { groups.size * cols };
        let mut entries = Scratch::<u128>::new(room)?;
        let mut order = Scratch::<i64>::new(groups.size * keep)?;
        for (first, count) in tasks.map(|task| groups.piece(task)) {
            // Whenever a long row fills the room, it is cut to the entries that are kept so far.
            // Later keys get in only if they are below the first that was cut.
            let (mut filled, mut bar) = (0, None);
            for (start, len) in Cuts::new(count * cols, BLOCK).pieces() {
                if filled + len > room {
                    bring_least_forward(&mut entries[..filled], keep);
                    bar = Some((entries[keep] >> 64) as u64);
                    filled = keep;
                }
                source.load(Span::line(first * cols + start, len), &mut keys);
                for (i, &key) in keys[..len].iter().enumerate() {
                    if bar.is_none_or(|bar| key < bar) {
                        entries[filled] = u128::from(key) << 64 | (start + i) as u128;
                        filled += 1;
                    }
                }
            }
            let rows = entries[..filled].chunks_mut(cols);
            for (r, (row, order)) in rows.zip(order.chunks_mut(keep)).enumerate() {
                if keep < row.len() {
                    bring_least_forward(row, keep);
                }
                row[..keep].sort_unstable();
                for (to, &entry) in order.iter_mut().zip(&*row) {
                    *to = entry as i64 - (r * cols) as i64;
                }
            }
            // SAFETY: a task has its own rows.
            unsafe { store.put(Span::line(first * keep, count * keep), Matrix::of(&order, 0)) };
        }
        Ok(())
    })
}

/// Puts the `count` least entries first, and then the next one.
fn bring_least_forward(entries: &mut [u128], count: usize) {
    match situ_core::LEAN {
        true => entries.sort_unstable(),
        false => _ = entries.select_nth_unstable(count),
    }
}
