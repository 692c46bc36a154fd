//! Rotary position embedding.

use situ_core::ensure;

use super::Module;
use crate::{IntoOptions, Place, Result, Tensor, site};

/// Tells attention where its queries and keys are, by turning pairs of their elements.
///
/// ```
/// # use situ::{nn::Rotary, prelude::*};
/// let rotation = Rotary::new(2, 10_000.0)?.at(0, 2, ())?;
/// let turned = rotation.forward(&Tensor::new([[1.0, 0.0], [1.0, 0.0]])?)?.to_vec::<f32>()?;
/// assert_eq!(turned, [1.0, 0.0, 1f32.cos(), 1f32.sin()]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Place)]
pub struct Rotary {
    #[place(skip)]
    frequencies: Vec<f32>,
    interleaved: bool,
}

/// The turns of a [`Rotary`] at some positions. Its `forward` takes `[.., positions, size]`.
#[derive(Clone, Debug, Place)]
pub struct Rotation {
    /// What the first and the second of a pair give to each of the two.
    shares: Tensor,
    interleaved: bool,
}

impl Rotary {
    /// For heads of `size` elements. Pair `i` turns by `base^(-2i / size)` for each position.
    pub fn new(size: usize, base: f64) -> Result<Rotary> {
        let is_even = size.is_multiple_of(2) && (2..=1 << 16).contains(&size);
        ensure!(is_even, Argument, "Rotary: the size must be even, from 2 to 65536, not {size}");
        ensure!(base > 0.0, Argument, "Rotary: the base must be above 0, not {base}");
        let frequency = |i: usize| (base as f32).powf(i as f32 / size as f32).recip();
        Ok(Rotary {
            frequencies: (0..size).step_by(2).map(frequency).collect(),
            interleaved: false,
        })
    }

    /// Replaces each frequency with `change(pair, frequency)`, as models do for longer contexts.
    pub fn scaled(mut self, change: impl Fn(usize, f32) -> f32) -> Rotary {
        self.frequencies.iter_mut().enumerate().for_each(|(pair, x)| *x = change(pair, *x));
        self
    }

    /// Whether a pair is two neighbours, as in GGUF's Llama. By default it is element `i` of each
    /// half of a head, as in transformers.
    pub fn interleaved(self, interleaved: bool) -> Rotary {
        Rotary { interleaved, ..self }
    }

    /// The turns of `count` positions from `first`, which all layers can share. Of `options`, only
    /// the device counts.
    pub fn at(&self, first: usize, count: usize, options: impl IntoOptions) -> Result<Rotation> {
        let (pairs, end) = (self.frequencies.len(), first.saturating_add(count));
        ensure!(end <= 1 << 24, Argument, "Rotary: f32 cannot count past position {}", 1 << 24);
        let (len, mut shares) = (count.saturating_mul(2 * pairs), Vec::new());
        let has_room = shares.try_reserve_exact(len.saturating_mul(2)).is_ok();
        ensure!(
            has_room,
            OutOfMemory,
            "Rotary: there is no room for {count} positions; take fewer"
        );
        shares.resize(2 * len, 0.0);
        for row in 0..count {
            for (pair, frequency) in self.frequencies.iter().enumerate() {
                // Models are trained with the angle in f32.
                let (sin, cos) = ((first + row) as f32 * frequency).sin_cos();
                let (at, step) = if self.interleaved { (2 * pair, 1) } else { (pair, pairs) };
                let at = 2 * row * pairs + at;
                [shares[at], shares[at + step]] = [cos, sin];
                [shares[len + at], shares[len + at + step]] = [-sin, cos];
            }
        }
        let site = site::Site::named("Rotary", &options.into_options()?)?;
        let shares = Tensor::from_vec(shares, [2, count, 2 * pairs])?.to(&site.device)?;
        Ok(Rotation { shares: site.tensor(shares.into_value()), interleaved: self.interleaved })
    }
}

impl Module for Rotation {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [x, shares] = site::gather("Rotation", [x, &self.shares])?;
        x.require_float("Rotation")?;
        let (shape, own) = (x.shape(), &shares.shape()[1..]);
        ensure!(shape.ends_with(own), Shape, "Rotation: {shape:?} does not end with {own:?}");
        let tail = if self.interleaved { [own[1] / 2, 2] } else { [2, own[1] / 2] };
        let paired = |x: &Tensor| x.reshaped(&[&x.shape()[..x.rank() - 1], &tail].concat());
        let (pairs, shares, axis) =
            (paired(&x), paired(&shares), x.rank() - usize::from(!self.interleaved));
        let share =
            |i: usize| pairs.part(axis, i, 1).widened() * shares.part(0, i, 1).without(&[0]);
        Ok((share(0)? + share(1)?)?.converted(x.dtype()).reshaped(shape))
    }
}
