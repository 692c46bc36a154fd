//! Whether two buffers hold the same result, allowing for rounding.

use naga::Scalar;
use situ::f16;

use crate::layout::{Buffer, Slot};
use crate::outcome::Rejection;
use crate::plane::Plane;
use crate::seeds::Values;

/// A buffer with its contents.
pub struct Contents<'a> {
    pub role: &'a str,
    pub buffer: &'a Buffer,
    pub plane: Option<Plane>,
    pub bytes: Vec<u8>,
}

impl Contents<'_> {
    /// Words for one of the numbers of its last array.
    pub fn place(&self, index: usize) -> String {
        let Some(texture) = self.buffer.texture else { return format!("number {index}") };
        let (channels, [width, height, _]) =
            (texture.format.channels(), texture.size.map(|x| x as usize));
        let texel = index / channels;
        let axes =
            [texel % width, texel / width % height, texel / width / height].map(|x| x.to_string());
        let channel = ["red", "green", "blue", "alpha"][index % channels];
        format!("{channel} at ({})", axes[..texture.view.rank()].join(", "))
    }
}

/// What the user allows a number to be off by. An integer has only the absolute part.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    /// A fraction of its size and of its terms. `None` is what suits its type.
    pub relative: Option<f64>,
    /// An error that it may have besides.
    pub absolute: f64,
}

/// Two results to compare, number by number.
pub struct Comparison<'a, I> {
    pub got: &'a Contents<'a>,
    pub want: &'a Contents<'a>,
    /// The same number in each.
    pub pairs: &'a dyn Fn() -> I,
    pub tolerance: Tolerance,
    pub values: Values,
    /// How far a number moves for each fraction by which the inputs do. It costs runs to find.
    pub sensitivity: &'a dyn Fn(Slot, Slot) -> f64,
}

/// The sizes of a result's floats, leaving out zeros.
#[derive(Default)]
struct Sizes {
    /// A tenth of them are below this.
    small: f64,
    median: f64,
    largest: f64,
}

impl<I: Iterator<Item = (Slot, Slot)>> Comparison<'_, I> {
    /// How they first differ, if they do.
    pub fn difference(&self) -> Option<Rejection> {
        let (got, want) = (&self.got.bytes, &self.want.bytes);
        let is_same = |&(a, b): &(Slot, Slot)| {
            (a.scalar, a.is_normalised) == (b.scalar, b.is_normalised)
                && a.bits(got) == b.bits(want)
        };
        if (self.pairs)().all(|pair| is_same(&pair)) {
            return None;
        }
        let sizes = self.sizes();
        let is_wrong = |pair| !is_same(&pair) && !self.is_close(pair, &sizes);
        let mut wrong = (self.pairs)().enumerate().filter(|&(_, pair)| is_wrong(pair));
        let (index, (ours, theirs)) = wrong.next()?;
        let (count, all) = (1 + wrong.count(), (self.pairs)().count());
        // Large values meet poles and ties, where right shaders may part.
        // So do crowded ones, if integers are made of them.
        let meets_ties = match self.values {
            Values::Negative => !ours.is_float(),
            values => values == Values::Large,
        };
        if meets_ties && count * 100 < all {
            return None;
        }
        let (got, want, name) = (show(ours, got), show(theirs, want), &self.got.buffer.name);
        let (place, when) = (self.got.place(index), self.values.mention());
        let reason =
            format!("{place} of `{name}` is {got}, not {want} ({count} of {all} differ){when}");
        let row = Plane { width: all, height: 1, channels: 1 };
        let plane = self.got.plane.or(self.want.plane).unwrap_or(row);
        let header = all.saturating_sub(plane.width * plane.height * plane.channels);
        let numbers = (self.pairs)().skip(header).map(|pair| (self.read(pair).1, is_wrong(pair)));
        Some(Rejection { reason, difference: Some(plane.draw(numbers)) })
    }

    fn read(&self, (ours, theirs): (Slot, Slot)) -> (f64, f64) {
        (ours.read(&self.got.bytes), theirs.read(&self.want.bytes))
    }

    fn sizes(&self) -> Sizes {
        let floats = (self.pairs)().filter(|(ours, theirs)| ours.is_float() || theirs.is_float());
        let sizes = floats.map(|pair| self.read(pair)).map(|(a, b)| a.abs().max(b.abs()));
        let mut sizes: Vec<f64> = sizes.filter(|&size| size.is_finite() && size > 0.0).collect();
        let Some(last) = sizes.len().checked_sub(1) else { return Sizes::default() };
        // In a build for size, `select_nth_unstable` is quadratic if many are equal.
        sizes.sort_unstable_by(f64::total_cmp);
        let [small, median, largest] = [last / 10, last / 2, last].map(|at| sizes[at]);
        Sizes { small, median, largest }
    }

    /// For two numbers whose bits differ.
    fn is_close(&self, (ours, theirs): (Slot, Slot), sizes: &Sizes) -> bool {
        let (got, want) = self.read((ours, theirs));
        if !ours.is_float() && !theirs.is_float() {
            // An f64 rounds the largest integers.
            return match got == want {
                true => ours.scalar != theirs.scalar,
                false => (got - want).abs() <= self.tolerance.absolute,
            };
        }
        if !got.is_finite() || !want.is_finite() {
            // WGSL leaves open what an overflow gives, and only the plain values should have none.
            // But where one shader guards against NaN and the other does not, they differ.
            let one_is_guarded =
                got.is_nan() && want.is_finite() || got.is_finite() && want.is_nan();
            let may_overflow = match self.values {
                Values::Plain => false,
                Values::Large => !one_is_guarded,
                Values::AllBits | Values::Negative => true,
            };
            return may_overflow || got == want || got.is_nan() && want.is_nan();
        }
        let is_half = ours.scalar == Scalar::F16 || theirs.scalar == Scalar::F16;
        let relative = self.tolerance.relative.unwrap_or(if is_half { 1e-2 } else { 1e-4 });
        // A value that lies between two steps of a texture may be rounded to either.
        let step = ours.step().max(theirs.step());
        let error = (got - want).abs() - self.tolerance.absolute - step;
        let loosely = |typical: f64| error <= (100.0 * relative).max(1e-2) * (want.abs() + typical);
        match self.values {
            Values::Large => loosely(sizes.median),
            // With no signs to mix, a result may be all cancellation, so its inputs give the scale.
            Values::Negative => loosely(sizes.median.max(1.0)),
            _ if error > relative * sizes.largest => false,
            Values::AllBits => loosely(sizes.small),
            Values::Plain => {
                // A GPU may flush what is below the smallest normal number to zero.
                let flushed = if is_half { f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE };
                // Terms that cancel leave their rounding in a small result. Where they come from
                // the inputs, the sensitivity shows their size. Where they are constants, as in
                // `1 - cos(x)`, the other results have to.
                let beyond = error - f64::from(flushed) - relative * (want.abs() + sizes.small);
                beyond <= 0.0 || beyond <= relative * (self.sensitivity)(ours, theirs)
            }
        }
    }
}

pub fn show(slot: Slot, bytes: &[u8]) -> String {
    match (slot.scalar, slot.read(bytes)) {
        (Scalar::I64, _) => (slot.bits(bytes) as i64).to_string(),
        (Scalar::U64, _) => slot.bits(bytes).to_string(),
        (_, value) if slot.is_normalised => format!("{value:.4}"),
        (Scalar::F16 | Scalar::F32, value) => (value as f32).to_string(),
        (_, value) => value.to_string(),
    }
}
