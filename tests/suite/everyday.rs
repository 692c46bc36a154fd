//! What ordinary jobs cost, and the values of those that take a path of their own when they are large.

use situ::prelude::*;
use situ::{AttentionOptions, Interpolation, PadMode, PoolOptions};
use situ_tests::*;

const MIB: u64 = 1 << 20;

fn stored(shape: &[usize], device: &Device) -> Result<Tensor> {
    let x = Tensor::rand(shape, device)?;
    x.block_until_ready().map(|()| x)
}

fn given(shape: &[usize], seed: u64, device: &Device) -> Result<(Tensor, Vec<f64>)> {
    let numbers = seeded(shape.iter().product(), seed);
    Ok((
        Tensor::from_vec(numbers.clone(), shape)?.to(device)?,
        numbers.into_iter().map(f64::from).collect(),
    ))
}

/// Runs `check` on each device. It gets the device's peak.
fn with_peak(check: impl Fn(&Device, &dyn Fn() -> u64) -> Result<()>) -> Result<()> {
    test_devices().iter().try_for_each(|device| check(device, &|| device.stats().peak_bytes))
}

#[test]
fn index_maps_and_pooling_take_one_dispatch() {
    alone(WEBGPU_LIMITS, || {
        let (device, options) = (gpu(), PoolOptions::new().stride(2).padding(1));
        let x = stored(&[2, 3, 16, 32], &device)?;
        let bytes = x.to("u8")?;
        let jobs: [&dyn Fn() -> Result<Tensor>; 10] = [
            &|| (((x.roll(1, 2)? + x.roll(-1, 2))? + x.roll(1, 3))? + x.roll(-1, 3))? - &x * 4.0,
            &|| Tensor::cat([x.slice(-1, 16..)?.neg()?, x.slice(-1, ..16)?], -1)? * &x,
            &|| x.max_pool2d(3, options.clone()),
            &|| x.interpolate([11, 45], Interpolation::Bilinear),
            &|| x.interpolate([32, 64], Interpolation::Nearest),
            &|| x.pad([2, 2, 2, 2], PadMode::Reflect),
            &|| x.flip([1, 3])?.sum(-1),
            &|| Tensor::cat([&x; 4], 1)?.relu(),
            &|| Tensor::stack([&x; 3], -1),
            &|| (bytes.permute([0, 3, 1, 2])?.to("f32")? / 255.0)?.contiguous(),
        ];
        for (number, job) in jobs.iter().enumerate() {
            assert_eq!(cost(&device, || job()?.block_until_ready())?.dispatches, 1, "job {number}");
        }
        Ok(())
    });
}

#[test]
fn forces_between_all_pairs_store_no_pair_and_give_the_same_bits_as_if_they_did() {
    const N: usize = 600;
    alone(&[], || {
        with_peak(|device, peak| {
            let (places, numbers) = given(&[N, 3], 1, device)?;
            let forces = |stores: bool| {
                let gaps = (places.unsqueeze(0)? - places.unsqueeze(1))?;
                stores.then(|| gaps.block_until_ready()).transpose()?;
                (&gaps * ((&gaps * &gaps)?.sum_keepdim(-1)? + 1.0)?.rsqrt())?.sum(1)
            };
            let force = |at: usize| {
                let gap = |other: usize, k: usize| numbers[3 * other + k] - numbers[at / 3 * 3 + k];
                let length = |other| (0..3).fold(1.0, |sum, k| sum + gap(other, k).powi(2)).sqrt();
                (0..N).map(|other| gap(other, at % 3) / length(other)).sum()
            };
            let lazily = forces(false)?;
            assert_close(&lazily, &(0..3 * N).map(force).collect::<Vec<_>>(), 1e-4);
            assert!(peak() < (N * N) as u64, "{device}: {}", peak());
            assert_eq!(values(&lazily)?, values(&forces(true)?)?);
            Ok(())
        })
    });
}

#[test]
fn a_long_backlog_does_not_store_a_broadcast() {
    alone(&[], || {
        with_peak(|device, peak| {
            let difference = (stored(&[512, 1, 16], device)? - stored(&[1, 512, 16], device)?)?;
            (0..3000).try_fold(stored(&[4], device)?, |other, _| other + 1.0)?;
            difference.abs()?.sum(-1)?.block_until_ready()?;
            assert!(peak() < 4 * MIB, "{device}: {}", peak());
            Ok(())
        })
    });
}

#[test]
fn small_results_do_not_hold_large_inputs_whether_or_not_they_were_read() {
    alone(&[], || {
        with_peak(|device, peak| {
            let mut kept = Vec::new();
            for turn in 0..60 {
                let x = stored(&[512, 1024], device)?;
                let small = if turn % 3 == 0 { (x.i(0)? * 2.0)? } else { x.mean(-1)? };
                if turn % 2 == 0 {
                    (&small * 2.0)?.block_until_ready()?;
                }
                kept.push(small);
            }
            assert!(peak() < 48 * MIB, "{device}: {}", peak());
            Ok(())
        })
    });
}

#[test]
fn a_table_is_written_in_place_while_results_that_read_it_are_unread() {
    alone(&[], || {
        with_peak(|device, peak| {
            let (mut table, mut sums) = (Tensor::ones([64, 4096], device)?, Vec::new());
            table.block_until_ready()?;
            for row in 1..64 {
                let above = table.i(row - 1..row)?;
                let next =
                    if row % 2 == 0 { above } else { (&above + 1.0).inspect(|_| drop(above))? };
                table = table.slice_assign(0, row..row + 1, &next)?;
                sums.push(table.i((.., 0))?.sum(..)?);
            }
            let want =
                |rows: usize| (64 + (1..=rows).map(|row| row.div_ceil(2)).sum::<usize>()) as f64;
            assert_close(&Tensor::stack(&sums, 0)?, &(1..64).map(want).collect::<Vec<_>>(), 0.0);
            assert!(peak() < 3 * MIB / 2, "{device}: {}", peak());
            Ok(())
        })
    });
}

#[test]
fn a_slice_of_host_data_goes_to_the_gpu_alone_until_the_whole_is_cheaper() {
    alone(&[("SITU_DEVICE", "cpu")], || {
        let (data, one) =
            (Tensor::from_vec(vec![1f32; 1 << 20], [16, 1 << 16])?, stored(&[1], &gpu())?);
        let send = |row: usize| cost(&gpu(), || (data.i(row % 16)? + &one)?.block_until_ready());
        assert_eq!(send(0)?.bytes_in, MIB / 4);
        let sent = (1..64).map(|row| Ok(send(row)?.bytes_in)).sum::<Result<u64>>()?;
        assert!(sent <= 8 * MIB, "{sent}");

        let too_large = Tensor::from_vec(vec![1f32; 1 << 22], [64, 1 << 16])?;
        gpu().set_memory_budget(8 * MIB);
        (0..130).try_for_each(|row| (too_large.i(row % 64)? + &one)?.block_until_ready())?;
        Ok(())
    });
}

#[test]
fn cross_entropy_holds_one_array_beside_its_logits() {
    alone(&[], || {
        with_peak(|device, peak| {
            let (logits, labels) =
                (stored(&[256, 4096], device)?.to("grad")?, Tensor::arange(256, device)?);
            logits.cross_entropy(&labels, ())?.backward()?.get(&logits)?.block_until_ready()?;
            assert!(peak() < 9 * MIB, "{device}: {}", peak());
            Ok(())
        })
    });
}

/// With keys of zero, query `i` takes the mean of values `0..=i`, so the gradients have a formula.
#[test]
fn the_gradient_of_long_attention_takes_memory_linear_in_the_length() {
    const TOKENS: usize = 8192;
    alone(WEBGPU_LIMITS, || {
        with_peak(|device, peak| {
            let [q, v] =
                [(); 2].map(|()| stored(&[1, 1, TOKENS, 4], device).unwrap().to("grad").unwrap());
            let y = q.attention(
                &Tensor::zeros(q.shape(), device)?,
                &v,
                AttentionOptions::new().causal(true),
            )?;
            let mut want = vec![0.0; TOKENS + 1];
            (0..TOKENS).rev().for_each(|i| want[i] = want[i + 1] + 1.0 / (i + 1) as f64);
            assert_close(&y.sum(..)?.backward()?.get(&v)?.i((0, 0, .., 3))?, &want[..TOKENS], 1e-5);
            assert!(peak() < 20 * MIB, "{device}: the scores are 256 MiB, and the peak {}", peak());
            Ok(())
        })
    });
}

on_every_device! {
    fn attention_in_blocks_has_the_gradients_of_its_formula(device) {
        let (queries, keys) = (300, 1100);
        let [q, k, v] = [(4, queries), (2, keys), (2, keys)].map(|(heads, length)| {
            given(&[1, heads, length, 8], length as u64, device).unwrap().0.to("grad").unwrap()
        });
        let bias = given(&[queries, keys], 3, device)?.0.to("grad")?;
        let hidden = Tensor::ones([queries, keys], (device, DType::Bool))?.triu(1)?;
        let shared = |x: &Tensor| x.index_select(1, &Tensor::new([0, 0, 1, 1])?);
        let scores = ((q.matmul(&shared(&k)?.t()?)? * 0.5)? + &bias)?.masked_fill(&hidden, f64::NEG_INFINITY)?;
        let want = scores.softmax(-1)?.matmul(&shared(&v)?)?.sin()?.sum(..)?.backward()?;
        let options = AttentionOptions::new().causal(true).mask(&bias).scale(0.5);
        let got = q.attention(&k, &v, options)?.sin()?.sum(..)?.backward()?;
        for x in [&q, &k, &v, &bias] {
            assert_close(&got.get(x)?, &values(&want.get(x)?)?, 1e-4);
        }
    }

    fn batches_of_tiny_matrices_are_right(device) {
        for [m, k, n] in [[4, 4, 1], [3, 3, 3], [1, 7, 2], [8, 8, 8]] {
            let ((a, left), (b, right)) = (given(&[131, m, k], 1, device)?, given(&[131, n, k], 2, device)?);
            let term = |i: usize, d: usize| left[i / n * k + d] * right[(i / n / m * n + i % n) * k + d];
            let want: Vec<f64> = (0..131 * m * n).map(|i| (0..k).map(|d| term(i, d)).sum()).collect();
            assert_close(&a.matmul(&b.t()?)?, &want, 1e-5);
        }
    }

    fn a_histogram_is_right_and_finds_a_bad_index(device) {
        let ((values, numbers), len) = (given(&[2, 70_001], 1, device)?, 70_001);
        let bins: Vec<i32> = (0..2 * len).map(|i| (i * 7 % 37) as i32).collect();
        let mut want = vec![1.0; 2 * 37];
        (0..2 * len).for_each(|i| want[i / len * 37 + bins[i] as usize] += numbers[i]);
        let (ones, bins) = (Tensor::ones([2, 37], device)?, Tensor::from_vec(bins, [2, len])?);
        assert_close(&ones.scatter_add(1, &bins, &values)?, &want, 1e-5);
        assert_fails(ones.scatter_add(1, &(bins + 1)?, &values)?.to_vec::<f32>(), ErrorKind::Index, &["0..37"]);
    }

    fn the_top_of_a_long_row_is_stable(device) {
        let numbers: Vec<i32> = (0..30_000).map(|i| i * 7919 % 500 + i / 10_000).collect();
        let mut order: Vec<usize> = (0..numbers.len()).collect();
        order.sort_by_key(|&i| -numbers[i]);
        let (_, places) = Tensor::from_vec(numbers, -1)?.to(device)?.topk(70, 0, true)?;
        assert_close(&places, &order[..70].iter().map(|&i| i as f64).collect::<Vec<_>>(), 0.0);
    }
}

#[test]
fn a_widened_copy_is_not_stored_for_two_readers() {
    alone(&[], || {
        with_peak(|device, peak| {
            let halves = Tensor::full([4096, 256], 3.0, (device, "f16"))?;
            halves.block_until_ready()?;
            let wide = halves.to("f32")?;
            assert_close(&(&wide / wide.max_keepdim(1))?.sum(..)?, &[f64::from(1 << 20)], 0.0);
            assert!(peak() < 3 * MIB, "{device}: {}", peak());
            Ok(())
        })
    });
}

#[test]
fn a_backward_pass_lets_go_of_each_layer_as_it_passes() {
    alone(&[], || {
        with_peak(|device, peak| {
            let weights = (0..16).map(|_| stored(&[64, 64], device)?.to("grad"));
            let weights: Vec<Tensor> = weights.collect::<Result<_>>()?;
            let layer = |x: Tensor, weight| x.matmul(weight)?.tanh();
            let y = weights.iter().try_fold(stored(&[4096, 64], device)?, layer)?;
            y.sum(..)?.backward()?.get(&weights[0])?.block_until_ready()?;
            // Each layer keeps 1 MiB.
            assert!(peak() < 22 * MIB, "{device}: {}", peak());
            Ok(())
        })
    });
}

on_every_device! {
    // Arithmetic takes a short cut unless an operand needs a gradient.
    fn the_short_cut_of_arithmetic_changes_nothing(device) {
        type Formula = fn(&Tensor, &Tensor) -> Result<Tensor>;
        let formulas: [Formula; 4] = [|a, b| a - b, |a, b| a / b, |a, _| 0.1 - a, |_, b| b * 70_000];
        for (dtype, formula) in ["f32", "f16", "bf16"].into_iter().flat_map(|x| formulas.map(|f| (x, f))) {
            let rows = given(&[4, 1, 3], 1, device)?.0.to(dtype)?;
            let [a, b] = [rows.i(1..3)?, rows.i(2..4)?];
            let (short, long) = (formula(&a, &b)?, formula(&a.to("grad")?, &b.to("grad")?)?);
            assert_eq!(short.to_bytes()?, long.to_bytes()?);
            assert_eq!((short.shape(), short.dtype()), (long.shape(), long.dtype()));
        }
    }
}
