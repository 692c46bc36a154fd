//! The values in buffers that no file fills, and the small changes that checks make to any input.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use naga::Scalar;
use situ::f16;

use crate::analysis::usage::Usage;
use crate::arithmetic;
use crate::layout::{Buffer, Slot};
use crate::options::Setting;
use crate::variant::Variant;

/// Plain integers are below this, so that they can index a small table or count a short loop.
const SMALL: u64 = 256;
const LARGE_FLOAT: f64 = 8.0;

/// A set of seeded values. Shaders must agree on each.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Floats in [-1, 1) and small integers. Shaders are timed on these.
    Plain,
    /// Integers of any size and sign.
    AllBits,
    /// Floats past the bends of the usual activations.
    Large,
    /// Floats below zero, with the least and the greatest at the end, where a loop may stop short.
    Negative,
}

impl Values {
    /// Words to follow a difference that was found on them.
    pub fn mention(self) -> &'static str {
        match self {
            Values::Plain => "",
            Values::AllBits => {
                " when integers use their whole range (if yours cannot, give them with --input)"
            }
            Values::Large => " when floats reach ±8 (if yours cannot, give them with --input)",
            Values::Negative => " when all floats are negative, and the last two are the extremes",
        }
    }
}

/// What a run's arrays hold.
#[derive(Clone, Copy)]
pub enum Trial {
    On(Values),
    /// The plain values, with each float off by a tiny fraction that this number chooses.
    Nudged(u64),
    /// The plain values, moved along by one element.
    Shifted,
    /// The plain values, with rubbish in the outputs that nothing reads first.
    Poisoned,
}

/// What the variants take the numbers of their buffers for, by role.
#[derive(Default)]
pub struct Seeds {
    seed: u64,
    /// For the indices and the counts, what they must stay below.
    bounds: BTreeMap<String, u64>,
    packed_floats: BTreeSet<String>,
    /// What `--range` gives, for every set of values.
    ranges: BTreeMap<String, [f64; 2]>,
}

impl Seeds {
    pub fn new(seed: u64) -> Seeds {
        Seeds { seed, ..Seeds::default() }
    }

    /// Takes the ranges that a variant gives, unless an earlier one gave them.
    pub fn confine(&mut self, variant: &Variant) -> Result<()> {
        for Setting { name, value } in variant.setup.range.iter().rev() {
            let Some((role, buffer)) = variant.find(name) else { continue };
            let read = || {
                let [low, high] = arithmetic::list(value)[..] else { bail!("write NAME=LOW,HIGH") };
                let range = [variant.scope().evaluate(low)?, variant.scope().evaluate(high)?];
                ensure!(range[0] <= range[1], "write the least value first");
                let fields = buffer.fields.iter().filter(|x| x.is_array).map(|x| &x.slots);
                for slot in fields.chain(buffer.array.iter().map(|x| &x.slots)).flatten() {
                    let slot = Slot { offset: 0, ..*slot };
                    range.iter().try_for_each(|&end| slot.write(&mut [0; 8], end))?;
                }
                Ok(range)
            };
            let range = read().with_context(|| format!("--range {name}={value}"))?;
            self.ranges.entry(role.into()).or_insert(range);
        }
        Ok(())
    }

    /// The variants' arrays must have their lengths.
    pub fn suit<'a>(&mut self, variants: impl Iterator<Item = &'a Variant>) {
        for variant in variants {
            for (name, usage) in &variant.pipeline.usages {
                let Some((role, _)) = variant.find(name) else { continue };
                let bound = match usage {
                    Usage::IndexBelow(length) => u64::from(*length),
                    Usage::IndexOf(other) => {
                        let array =
                            variant.find(other).and_then(|(_, buffer)| buffer.array.as_ref());
                        array.map_or(SMALL, |array| array.count as u64)
                    }
                    Usage::Small => SMALL,
                    Usage::Floats => {
                        self.packed_floats.insert(role.into());
                        continue;
                    }
                };
                let least = self.bounds.entry(role.into()).or_insert(bound);
                *least = bound.min(*least);
            }
        }
    }

    /// What a buffer's integers stay below, if a shader indexes or counts with them.
    pub fn bound(&self, role: &str) -> Option<u64> {
        self.bounds.get(role).copied()
    }

    pub fn has_range(&self, role: &str) -> bool {
        self.ranges.contains_key(role)
    }

    /// Whether `values` give this number of a buffer another range than the plain ones do.
    pub fn widens(&self, values: Values, role: &str, slot: Slot) -> bool {
        match values {
            _ if slot.is_normalised || self.has_range(role) => false,
            Values::Plain => false,
            Values::AllBits => !slot.is_float() && self.bound(role).is_none_or(|x| x > SMALL),
            Values::Large | Values::Negative => slot.is_float() && self.bound(role).is_none(),
        }
    }

    /// Writes values that depend only on `name`, the seed and their order.
    pub fn fill(
        &self,
        bytes: &mut [u8],
        slots: impl Iterator<Item = Slot>,
        [role, name]: [&str; 2],
        values: Values,
    ) {
        let (bound, is_packed) = (self.bound(role), self.packed_floats.contains(role));
        let [has_other_floats, has_all_bits] = [Scalar::F32, Scalar::U32]
            .map(|scalar| self.widens(values, role, Slot::new(0, scalar)));
        let mut last_floats = [None; 2];
        for (slot, bits) in slots.zip(random(name, self.seed)) {
            if let Some(&[low, high]) = self.ranges.get(role) {
                let fraction = (bits >> 11) as f64 / (1u64 << 53) as f64;
                let value = match slot.is_float() {
                    true => low + fraction * (high - low),
                    false => (low + (fraction * (high - low + 1.0)).floor()).min(high),
                };
                // It wraps for a variant whose numbers are not those that the range was given for.
                let _ = slot.write(bytes, value);
                continue;
            }
            if slot.is_normalised {
                slot.write_bits(bytes, bits);
                continue;
            }
            if slot.is_float() {
                let value = match values {
                    Values::Large if has_other_floats => signed_fraction(bits) * LARGE_FLOAT,
                    Values::Negative if has_other_floats => {
                        last_floats = [last_floats[1], Some(slot)];
                        signed_fraction(bits) * 0.25 - 0.5
                    }
                    _ => signed_fraction(bits),
                };
                slot.write(bytes, value).expect("a float is rounded to fit");
                continue;
            }
            let half = |bits| u64::from(f16::from_f64(signed_fraction(bits)).to_bits());
            let bits = match bound {
                _ if !has_all_bits => bits % bound.map_or(SMALL, |bound| bound.min(SMALL)),
                Some(bound) => bits % bound,
                // These are also sound as one f32, and as two bf16.
                None if is_packed => half(bits) << 16 | half(bits << 32),
                None => any_integer(bits, 8 * u32::from(slot.scalar.width)),
            };
            slot.write_bits(bytes, bits);
        }
        for (slot, extreme) in last_floats.into_iter().flatten().zip([-1.0, -0.125]) {
            slot.write(bytes, extreme).expect("a float is rounded to fit");
        }
    }
}

/// Every other one has a run of equal bits at its top, so all sizes occur, and 0 and -1 do.
fn any_integer(bits: u64, width: u32) -> u64 {
    let choice = mix(bits);
    let shift = if choice & 1 == 0 { 0 } else { (choice >> 1) as u32 % width };
    (bits as i64 >> (64 - width + shift)) as u64
}

/// The most that [`nudge`] changes a float by, as a fraction of it: a few units of its last place.
pub fn nudge_size(variant: &Variant) -> f64 {
    let mut arrays =
        variant.pipeline.buffers.iter().filter(|x| x.is_read).filter_map(|x| x.array.as_ref());
    let has_halves = arrays.any(|array| array.slots.iter().any(|slot| slot.scalar == Scalar::F16));
    f64::exp2(if has_halves { -8.0 } else { -16.0 })
}

pub fn nudge(bytes: &mut [u8], buffer: &Buffer, role: &str, turn: u64, size: f64) {
    for (slot, bits) in buffer.array_slots().zip(random(role, !turn)) {
        if slot.is_float() {
            let value = slot.read(bytes) * (1.0 + size * signed_fraction(bits));
            slot.write(bytes, value).expect("a float is rounded to fit");
        }
    }
}

/// The last element stays, since an index out of bounds may reach it.
pub fn shift(bytes: &mut [u8], buffer: &Buffer) {
    if let Some(array) = buffer.array.as_ref().filter(|array| array.count > 1) {
        let start = array.slots.iter().map(|slot| slot.offset).min().unwrap_or(0);
        let moved = &mut bytes[start..][..(array.count - 1) * array.stride];
        moved.rotate_left(array.stride);
    }
}

/// In [-1, 1), from the top 24 bits.
fn signed_fraction(bits: u64) -> f64 {
    (bits >> 40) as f64 / f64::from(1 << 23) - 1.0
}

/// SplitMix64.
fn random(name: &str, seed: u64) -> impl Iterator<Item = u64> + use<> {
    let start = name.bytes().fold(mix(seed), |state, byte| mix(state ^ u64::from(byte)));
    (1u64..).map(move |step| mix(start.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15))))
}

pub fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
