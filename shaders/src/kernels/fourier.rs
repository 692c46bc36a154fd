//! Fourier transforms, as a stage for each small factor of the length. A length with a larger prime
//! factor becomes Bluestein's convolution, at a length that has none.

use situ_core::{Along, DType, Kernel, Lane, Number, Result, Transform, View, ensure};

use crate::planner::{Planner, count, traffic, writing};
use crate::shader::wgsl;

/// In the order that they are tried.
const RADICES: [usize; 8] = [8, 4, 2, 3, 5, 7, 11, 13];
const LONGEST: usize = 1 << 28;

// The flags of `fourier.wgsl`.
const MIRRORED: usize = 1;
const CONJUGATES_SOURCE: usize = 2;
const WEIGHS_SOURCE: usize = 4;
const WEIGHS_RESULT: usize = 8;
const CONJUGATES_FACTOR: usize = 16;
const CONJUGATES_RESULT: usize = 32;

/// The kinds of `fourier_table.wgsl`.
#[derive(Clone, Copy)]
enum Table {
    Roots,
    Chirp,
    Filter,
}

/// What the first stage reads, or the last one writes.
#[derive(Clone, Copy)]
struct End<'a> {
    view: &'a View,
    /// How many numbers along the axis, and of how many floats.
    numbers: (usize, usize),
    flags: usize,
    factors: &'a View,
}

/// What the transforms of one kernel share.
struct Stages<'a> {
    kernel: &'a Kernel,
    radices: Vec<usize>,
    roots: View,
    /// The stages write these in turn.
    spares: Vec<View>,
    turn: usize,
}

fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in RADICES {
        while len.is_multiple_of(radix) {
            radices.push(radix);
            len /= radix;
        }
    }
    (len == 1).then_some(if radices.is_empty() { vec![1] } else { radices })
}

impl Planner<'_> {
    pub(crate) fn fourier(
        &mut self,
        kernel: &Kernel,
        transform: Transform,
        along: Along,
    ) -> Result<()> {
        let (signal, dtype) = (along.len, kernel.operands[0].dtype);
        ensure!(
            signal <= LONGEST,
            Unsupported,
            "a GPU transforms up to {LONGEST} numbers at once, not {signal}; use the CPU"
        );
        let padded = |odd: usize| odd * (2 * signal - 1).div_ceil(odd).next_power_of_two();
        let len = radices(signal).map_or(padded(1).min(padded(3)).min(padded(5)), |_| signal);
        let (radices, floats) =
            (radices(len).unwrap_or_default(), count(&[along.outer, len, along.inner, 2])?);
        let spares = if len == signal { (radices.len() - 1).min(2) } else { 2 };
        let spares = (0..spares).map(|_| self.scratch(dtype, &[floats])).collect();
        let roots = self.table(dtype, Table::Roots, len, signal)?;
        let mut stages = Stages { kernel, radices, roots: roots.clone(), spares, turn: 0 };

        // The backward transform is the forward one, between conjugates.
        let (before, after) = match transform {
            Transform::Forward | Transform::FromReal => (0, 0),
            Transform::Backward => (CONJUGATES_SOURCE, CONJUGATES_RESULT),
            Transform::ToReal => (CONJUGATES_SOURCE | MIRRORED, CONJUGATES_RESULT),
        };
        let [read, written] = transform.sides(signal);
        let source =
            End { view: &kernel.operands[0], numbers: read, flags: before, factors: &roots };
        let result = End { view: &kernel.output, numbers: written, flags: after, factors: &roots };
        if len == signal {
            return self.stages(&mut stages, along, source, result);
        }

        let chirp = self.table(dtype, Table::Chirp, signal, signal)?;
        let filter = self.table(dtype, Table::Filter, len, signal)?;
        let (response, whole) =
            (self.scratch(dtype, &[len, 2]), End { numbers: (len, 2), flags: 0, ..source });
        let alone = Along { outer: 1, len, inner: 1 };
        self.stages(
            &mut stages,
            alone,
            End { view: &filter, ..whole },
            End { view: &response, ..whole },
        )?;

        let spectrum = stages.spares[(stages.turn + stages.radices.len() - 1) % 2].clone();
        let source = End { flags: before | WEIGHS_SOURCE, factors: &chirp, ..source };
        let filtered = End { view: &spectrum, flags: WEIGHS_RESULT, factors: &response, ..whole };
        self.stages(&mut stages, along, source, filtered)?;
        let flags = (after ^ CONJUGATES_RESULT) | WEIGHS_RESULT | CONJUGATES_FACTOR;
        let source = End { view: &spectrum, flags: CONJUGATES_SOURCE, ..whole };
        self.stages(
            &mut stages,
            Along { len, ..along },
            source,
            End { flags, factors: &chirp, ..result },
        )
    }

    /// One forward transform of a signal of `along.len`, padded to the stages' length. Only where
    /// there are several stages may both ends have factors.
    fn stages(
        &mut self,
        stages: &mut Stages<'_>,
        along: Along,
        source: End<'_>,
        result: End<'_>,
    ) -> Result<()> {
        let Stages { kernel, radices, roots, spares, turn } = stages;
        let (len, threads) = (radices.iter().product::<usize>(), self.threads(64));
        let (mut from, mut signal, mut merged) = (source, along.len, 1);
        for (stage, &radix) in radices.iter().enumerate() {
            let is_last = stage + 1 == radices.len();
            let to = match is_last {
                true => result,
                false => {
                    End { view: &spares[*turn % 2], numbers: (len, 2), flags: 0, factors: roots }
                }
            };
            let butterflies = along.outer * (len / radix) * along.inner;
            let mut pass = self.entries(wgsl!("fourier"), Lane::of(roots.dtype), 2);
            pass.constant("THREADS", threads).constant("RADIX", radix).param("count", butterflies);
            pass.axis("inner", along.inner, 0).axis("butterflies", len / radix, 0);
            pass.axis("merged", merged, len / (merged * radix)).param("signal", signal);
            pass.param("source_len", from.numbers.0).param("source_parts", from.numbers.1);
            pass.param("result_len", to.numbers.0).param("result_parts", to.numbers.1);
            pass.param("flags", from.flags | to.flags).read("source", from.view, false);
            pass.read("roots", roots, false).read(
                "factors",
                if is_last { to } else { from }.factors,
                false,
            );
            match std::ptr::eq(to.view, &kernel.output) {
                true => pass.store(kernel, false),
                false => pass.store(&writing(kernel, to.view), false),
            };
            self.run(
                pass,
                butterflies.div_ceil(threads),
                traffic(kernel, 4 * butterflies * radix),
            )?;
            (from, signal, merged) = (to, len, merged * radix);
            *turn += 1;
        }
        Ok(())
    }

    fn table(&mut self, dtype: DType, kind: Table, len: usize, signal: usize) -> Result<View> {
        let (table, lane, threads) =
            (self.scratch(dtype, &[len, 2]), Lane::of(dtype), self.threads(64));
        let mut pass = self.entries(wgsl!("fourier_table"), lane, 2);
        pass.constant("THREADS", threads).param("count", len).param("kind", kind as usize);
        pass.param("signal", signal).entries("table", &table);
        pass.number(
            "quarter_turn",
            lane,
            Number::Float(std::f64::consts::FRAC_PI_2).lane_bits(dtype),
        );
        self.run(pass, len.div_ceil(threads), 256 * len as u64)?;
        Ok(table)
    }
}
