//! Sums of looked-up rows, sums into rows, and the best few of long rows, against plain loops.

use situ::prelude::*;
use situ_tests::*;

fn places(count: usize, bound: usize, seed: u64) -> Vec<i64> {
    seeded(count, seed).iter().map(|x| ((x + 1.0) / 2.0 * bound as f32) as i64).collect()
}

fn finds_the_best(device: &Device) -> Result<()> {
    for (rows, len, keep) in [(1, 50_257, 40), (3, 9001, 1), (2, 20_000, 7)] {
        // Few distinct values, so that ties must keep their order.
        let mut x: Vec<f32> = seeded(rows * len, 3).iter().map(|x| (x * 3000.0).round()).collect();
        x[len - 1] = 4000.0;
        x[len / 2] = f32::NAN;
        for largest in [true, false] {
            let best = |row: &[f32]| {
                let mut order: Vec<i64> = (0..len as i64).collect();
                order.sort_by(|&a, &b| {
                    let (a, b) = if largest { (b, a) } else { (a, b) };
                    (row[a as usize] + 0.0).total_cmp(&(row[b as usize] + 0.0))
                });
                order[..keep].to_vec()
            };
            let got =
                Tensor::from_vec(x.clone(), [rows, len])?.to(device)?.topk(keep, 1, largest)?.1;
            assert_eq!(got.to_vec::<i64>()?, x.chunks(len).flat_map(best).collect::<Vec<_>>());
        }
    }
    Ok(())
}

on_every_device! {
    fn bags_of_rows_are_summed_with_or_without_weights(device) {
        for (bags, len, width) in [(1, 1, 4), (7, 13, 20), (40, 5, 67)] {
            let (rows, ids, weights) = (seeded(50 * width, 1), places(bags * len, 50, 2), seeded(bags * len, 3));
            let table = Tensor::from_vec(rows.clone(), [50, width])?.to(device)?;
            let found = || Tensor::from_vec(ids.clone(), [bags, len])?.embedding(&table);
            let want = |weight: &dyn Fn(usize) -> f32| -> Vec<f64> {
                let term = |i: usize, column| f64::from(weight(i) * rows[ids[i] as usize * width + column]);
                (0..bags * width).map(|at| (0..len).map(|i| term(at / width * len + i, at % width)).sum()).collect()
            };
            assert_close(&found()?.sum(1)?, &want(&|_| 1.0), 2e-6);
            assert_close(&found()?.mean(1)?, &want(&|_| 1.0 / len as f32), 2e-6);
            let scaled = (found()? * Tensor::from_vec(weights.clone(), [bags, len, 1])?)?;
            assert_close(&scaled.sum(1)?, &want(&|i| weights[i]), 2e-6);
            let stray = Tensor::new([[3, 50]])?.embedding(&table)?.sum(1)?.to_vec::<f32>();
            assert_fails(stray, ErrorKind::Index, &["embedding", "50"]);
        }
    }

    fn rows_are_added_where_an_index_says(device) {
        for (count, width) in [(3, 4), (900, 70), (5000, 16)] {
            let (terms, ids, mut want) = (seeded(count * width, 1), places(count, 60, 2), vec![1.0; 60 * width]);
            for (at, term) in terms.iter().enumerate() {
                want[ids[at / width] as usize * width + at % width] += f64::from(*term);
            }
            let (terms, ids) = (Tensor::from_vec(terms, [count, width])?, Tensor::from_vec(ids, [count])?);
            assert_close(&Tensor::ones([60, width], device)?.index_add(0, &ids, &terms)?, &want, 2e-5);
        }
    }

    fn the_best_few_of_a_long_row_come_in_stable_order(device) {
        finds_the_best(device)?;
    }
}

#[test]
fn a_hardware_gpu_finds_the_best_few_too() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        finds_the_best(&gpu())
    });
}

#[test]
fn a_bag_stores_none_of_its_rows() {
    alone(&[], || {
        for device in test_devices() {
            let table = Tensor::from_vec(seeded(100 * 256, 1), [100, 256])?.to(&device)?;
            let ids = Tensor::from_vec(places(200 * 50, 100, 2), [200, 50])?.to(&device)?;
            let spent = cost(&device, || ids.embedding(&table)?.sum(1)?.block_until_ready())?;
            assert!(spent.dispatches == 1 && spent.peak_bytes < 2 << 20, "{spent:?}");
        }
        Ok(())
    });
}
