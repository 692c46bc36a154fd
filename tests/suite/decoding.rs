//! The parts of a decoder: rotary embedding, the key-value cache and the sampler.

use situ::nn::{KvCache, Rotary, Sampler};
use situ::prelude::*;
use situ_tests::*;

const ODDS: [f64; 4] = [0.15, 0.5, 0.05, 0.3];
const DRAWS: usize = 4000;

fn noise(shape: [usize; 4], seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), seed), shape)?.to(device)
}

on_every_device! {
    fn a_rotation_turns_each_pair_by_its_angle(device) {
        let x = noise([2, 3, 5, 8], 1, device)?;
        for interleaved in [false, true] {
            let mut want = values(&x)?;
            for (row, head) in want.chunks_mut(8).enumerate() {
                for pair in 0..4 {
                    let angle = (7 + row % 5) as f64 * 100f64.powf(pair as f64 / -4.0) / 2.0;
                    let [i, j] = if interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pair + 4] };
                    let (sin, cos) = angle.sin_cos();
                    [head[i], head[j]] = [head[i] * cos - head[j] * sin, head[i] * sin + head[j] * cos];
                }
            }
            let rotary = Rotary::new(8, 100.0)?.scaled(|_, x| x / 2.0).interleaved(interleaved);
            assert_close(&rotary.at(7, 5, device)?.forward(&x)?, &want, 2e-6);
            assert_fails(rotary.at(0, 4, device)?.forward(&x), ErrorKind::Shape, &["[4, 8]"]);
        }
        assert_fails(Rotary::new(7, 100.0), ErrorKind::Argument, &["even"]);
    }

    fn a_cache_gives_causal_attention_in_any_steps_read_in_any_order(device) {
        let (q, [k, v]) = (noise([2, 4, 30, 8], 1, device)?, [2, 3].map(|seed| noise([2, 2, 30, 8], seed, device).unwrap()));
        let whole = q.attention(&k, &v, situ::AttentionOptions::new().causal(true))?;
        let (mut cache, mut results) = (KvCache::new([2, 2, 30, 8], device)?, Vec::new());
        // It goes back twice, over positions that unread results still need.
        for (first, count) in [(0, 20), (20, 1), (21, 9), (5, 1), (6, 3), (0, 30)] {
            cache.truncate(first);
            let [q, k, v] = [&q, &k, &v].map(|x| x.narrow(2, first, count).unwrap());
            results.push((cache.attend(&q, &k, &v, ())?, whole.narrow(2, first, count)?));
        }
        let (copy, [keys, _]) = (cache.clone(), cache.contents());
        assert_fails(cache.append(&k, &v), ErrorKind::Argument, &["after 30 of 30"]);
        cache.truncate(0);
        cache.append(&v, &k)?;
        results.extend([(keys, k.clone()), (copy.contents()[1].clone(), v.clone()), (cache.contents()[0].clone(), v)]);
        for (got, want) in results.iter().rev() {
            assert_close(got, &values(want)?, 2e-6);
        }
    }

    fn a_cache_takes_the_last_queries_sheds_a_fault_and_is_not_loaded_by_halves(device) {
        let (x, mut cache) = (noise([1, 1, 4, 8], 1, device)?, KvCache::new([1, 1, 9, 8], device)?);
        let bad = x.index_select(2, &Tensor::new([0, 77])?.to(device)?)?;
        assert_fails(cache.attend(&bad, &bad, &bad, ())?.to_vec::<f32>(), ErrorKind::Index, &[]);
        cache.truncate(0);
        let last = x.narrow(2, 3, 1)?;
        assert_close(&cache.attend(&last, &x, &x, ())?, &values(&last.attention(&x, &x, ())?)?, 2e-6);
        assert_fails(cache.attend(&x, &last, &last, ()), ErrorKind::Shape, &["4 queries"]);
        let loaded = KvCache::new([1, 1, 9, 8], device)?.load_tensors(cache.named_tensors());
        assert!(loaded.unwrap_err().to_string().contains("holding_4"));
    }

    fn each_cutoff_leaves_the_likeliest_tokens_their_odds(device) {
        let logits = Tensor::new(ODDS.map(|x| x.ln() as f32))?.to(device)?.expand([DRAWS, 4])?;
        for (temperature, top_k, top_p, min_p, lowest) in [
            (1.0, 0, 1.0, 0.0, 0.05),
            (2.0, 3, 1.0, 0.0, 0.15),
            (1.0, 9, 1.0, 0.0, 0.05),
            (1.0, 0, 0.0, 0.0, 0.5),
            (1.0, 0, 0.6, 0.0, 0.3),
            (1.0, 0, 0.85, 0.0, 0.15),
            (1.0, 0, 1.0, 0.2, 0.15),
            (1e-300, 0, 0.9, 0.0, 0.5),
            (1e300, 0, 1.0, 0.0, 0.05),
            // Of the top two the first has 0.625, and at half the temperature it has 0.685 of all.
            (1.0, 2, 0.6, 0.0, 0.5),
            (0.5, 0, 0.6, 0.0, 0.5),
        ] {
            let sampler = Sampler::new().temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p);
            let tokens = sampler.sample(&logits, None)?.to_vec::<i64>()?;
            let odds = ODDS.map(|x| if x < lowest { 0.0 } else { (x / 0.5).powf(1.0 / temperature) });
            for (token, own) in odds.iter().enumerate() {
                let (count, share) = (tokens.iter().filter(|&&x| x == token as i64).count(), own / odds.iter().sum::<f64>());
                let deviation = (DRAWS as f64 * share * (1.0 - share)).sqrt();
                let is_likely = (count as f64 - DRAWS as f64 * share).abs() <= 5.5 * deviation;
                assert!(is_likely, "{sampler:?} drew token {token} {count} times");
            }
        }
    }

    fn a_penalty_lowers_seen_tokens_of_either_sign(device) {
        let logits = Tensor::new([[3.0, 2.0], [-1.0, -1.5], [3.0, 1.0]])?.to(device)?;
        let (sampler, seen) = (Sampler::new().repetition_penalty(2.0), Tensor::new([true, false])?);
        assert_eq!(sampler.sample(&logits, Some(&seen))?.to_vec::<i64>()?, [1, 1, 0]);
        assert_fails(sampler.top_p(1.5).sample(&logits, None), ErrorKind::Argument, &["top_p"]);
    }
}

#[test]
fn a_cache_is_written_in_place_though_no_result_is_read() {
    alone(&[], || {
        for device in test_devices() {
            let (x, mut cache) =
                (noise([1, 4, 1, 64], 1, &device)?, KvCache::new([1, 4, 4096, 64], &device)?);
            let (size, before) = (2 * 4 * 4096 * 64 * 4, cost(&device, || x.block_until_ready())?);
            let results: Vec<_> =
                (0..40).map(|_| cache.attend(&x, &x, &x, ())).collect::<Result<_>>()?;
            assert_close(&results[39], &values(&x)?, 1e-6);
            assert!(
                device.stats().peak_bytes < before.live_bytes + size / 2,
                "{:?}",
                device.stats()
            );
        }
        Ok(())
    });
}
