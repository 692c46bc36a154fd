//! Attention from a position, over half keys, and its gradient's kernel, against plain f64 loops.

use situ::AttentionOptions;
use situ::prelude::*;
use situ_tests::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    /// Batches, heads and KV heads.
    heads: [usize; 3],
    queries: usize,
    keys: usize,
    /// Of the keys, and of the values.
    widths: [usize; 2],
    position: Option<usize>,
    is_masked: bool,
}

const PLAIN: Case = Case {
    heads: [2, 4, 2],
    queries: 1,
    keys: 1,
    widths: [8, 12],
    position: None,
    is_masked: false,
};

impl Case {
    /// The first query keeps nothing.
    fn keeps(self, query: usize, key: usize) -> bool {
        !self.is_masked || query > 0 && (query * 3 + key * 7) % 5 > 1
    }

    /// `q`, `k`, `v` and the result's gradient, in values that bf16 holds.
    fn operands(self, device: &Device) -> [Tensor; 4] {
        let Case { heads: [batch, heads, shared], queries, keys, widths: [d, dv], .. } = self;
        let mut seed = (queries * keys) as u64;
        [[heads, queries, d], [shared, keys, d], [shared, keys, dv], [heads, queries, dv]].map(
            |[heads, rows, width]| {
                seed += 1;
                let noise = seeded(batch * heads * rows * width, seed);
                let noise: Vec<f32> = noise.iter().map(|x| (x * 64.0).round() / 32.0).collect();
                let x = Tensor::from_vec(noise, [batch, rows, heads, width]).unwrap();
                x.to(device).unwrap().transpose(1, 2).unwrap()
            },
        )
    }

    fn options(self) -> Result<AttentionOptions> {
        let mut options = AttentionOptions::new().scale(0.3);
        if let Some(position) = self.position {
            options = options.causal(true).position(position);
        }
        let kept = (0..self.queries * self.keys).map(|i| self.keeps(i / self.keys, i % self.keys));
        let mask = Tensor::from_vec(kept.collect(), [self.queries, self.keys])?;
        Ok(if self.is_masked { options.mask(&mask) } else { options })
    }

    /// The gradients of `q`, `k` and `v`, and the result.
    fn expected(self, operands: &[Tensor; 4]) -> [Vec<f64>; 4] {
        let Case { heads: [batch, heads, shared], queries, keys, widths: [d, dv], .. } = self;
        let [q, k, v, g] = operands.each_ref().map(|x| values(x).unwrap());
        let [mut of_q, mut of_k, mut of_v, mut y] = [&q, &k, &v, &g].map(|x| vec![0.0; x.len()]);
        let dot =
            |a: &[f64], b: &[f64], len| a[..len].iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let add = |to: &mut [f64], factor: f64, x: &[f64], len| {
            to[..len].iter_mut().zip(x).for_each(|(to, x)| *to += factor * x);
        };
        for row in 0..batch * heads * queries {
            let (i, first) = (row % queries, row / queries / (heads / shared) * keys);
            let is_seen =
                |&j: &usize| self.keeps(i, j) && self.position.is_none_or(|at| j <= at + i);
            let odds =
                |j: usize| (first + j, (0.3 * dot(&q[row * d..], &k[(first + j) * d..], d)).exp());
            let odds: Vec<_> = (0..keys).filter(is_seen).map(odds).collect();
            let total: f64 = odds.iter().map(|x| x.1).sum();
            odds.iter()
                .for_each(|&(j, odds)| add(&mut y[row * dv..], odds / total, &v[j * dv..], dv));
            let (g, y) = (&g[row * dv..], &y[row * dv..]);
            for (j, odds) in odds {
                let slope = 0.3 * odds / total * (dot(g, &v[j * dv..], dv) - dot(g, y, dv));
                add(&mut of_v[j * dv..], odds / total, g, dv);
                add(&mut of_q[row * d..], slope, &k[j * d..], d);
                add(&mut of_k[j * d..], slope, &q[row * d..], d);
            }
        }
        [of_q, of_k, of_v, y]
    }
}

fn attends_to_halves(device: &Device) -> Result<()> {
    for (queries, keys, dtype) in [(1, 1, "f16"), (1, 700, "f16"), (3, 70, "bf16"), (37, 90, "f16")]
    {
        for (heads, widths) in [([2, 6, 2], [64, 64]), ([1, 5, 1], [20, 7])] {
            let case =
                Case { heads, queries, keys, widths, position: Some(keys - queries), ..PLAIN };
            let operands @ [q, k, v, _] = &case.operands(device);
            let y = q.attention(
                &k.to(dtype)?.contiguous()?,
                &v.to(dtype)?.contiguous()?,
                case.options()?,
            )?;
            assert_eq!(y.dtype(), DType::F32);
            assert_close(&y, &case.expected(operands)[3], 1e-5);
        }
    }
    Ok(())
}

fn has_the_gradients(device: &Device) -> Result<()> {
    for case in [
        PLAIN,
        Case { queries: 33, keys: 17, ..PLAIN },
        Case { queries: 70, keys: 70, position: Some(0), ..PLAIN },
        Case { queries: 9, keys: 300, position: Some(200), is_masked: true, ..PLAIN },
        Case {
            heads: [1, 1, 1],
            queries: 270,
            keys: 130,
            widths: [64, 32],
            is_masked: true,
            ..PLAIN
        },
        Case { queries: 5, keys: 7, widths: [70, 3], position: Some(2), ..PLAIN },
    ] {
        let operands @ [.., g] = &case.operands(device);
        let [q, k, v] = [0, 1, 2].map(|i| operands[i].to("grad").unwrap());
        let y = q.attention(&k, &v, case.options()?)?;
        let (gradients, want) = ((&y * g)?.sum(..)?.backward()?, case.expected(operands));
        assert_close(&y, &want[3], 1e-5);
        for (x, want) in [q, k, v].iter().zip(&want) {
            assert_close(&gradients.get(x)?, want, 3e-5);
        }
    }
    Ok(())
}

on_every_device! {
    fn f32_queries_attend_to_half_keys_from_a_position(device) {
        attends_to_halves(device)?;
    }

    fn the_gradients_are_right_under_masks_with_shared_heads(device) {
        has_the_gradients(device)?;
    }
}

#[test]
fn the_kernels_of_a_hardware_gpu_are_right() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        attends_to_halves(&gpu()).and_then(|()| has_the_gradients(&gpu()))
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_kernels_are_right_on_cuda() {
    cuda::on_cuda(|| {
        attends_to_halves(&Device::cuda(0)?).and_then(|()| has_the_gradients(&Device::cuda(0)?))
    });
}
