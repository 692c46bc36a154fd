//! Searches, counts, scans and scatters against plain loops, at lengths that reach each kernel.

use std::collections::BTreeMap;

use situ::prelude::*;
use situ::{QuantileMode, ScatterReduce};
use situ_tests::*;

type Combine = fn(f64, f64) -> f64;

/// Whole numbers in `0..bound`.
fn places(count: usize, bound: usize, seed: u64) -> Vec<i64> {
    seeded(count, seed).iter().map(|x| ((x + 1.0) / 2.0 * bound as f32) as i64).collect()
}

fn vector<T: situ::Element>(values: &[T], device: &Device) -> Result<Tensor> {
    Tensor::from_vec(values.to_vec(), values.len())?.to(device)
}

fn scatters_and_scans(device: &Device) -> Result<()> {
    // A thread for each line, a sort, and a sort whose runs span two levels of blocks.
    for (len, groups) in [(50, 7), (700, 300), (9000, 2)] {
        let (ids, mut terms) = (places(len, groups, 1), seeded(len, 2));
        terms.iter_mut().for_each(|x| *x = 1.0 + *x / 64.0);
        terms[len / 2] = if groups == 300 { f32::NAN } else { 1.0 };
        let rules: [(_, Combine); 3] = [
            (ScatterReduce::Max, f64::max),
            (ScatterReduce::Min, f64::min),
            (ScatterReduce::Prod, |a, b| a * b),
        ];
        for (reduce, combine) in rules {
            let mut want = vec![None; groups + 1];
            for (&id, term) in ids.iter().zip(terms.iter().map(|&x| f64::from(x))) {
                let with = |x: f64| if (x + term).is_nan() { f64::NAN } else { combine(x, term) };
                want[id as usize] = Some(want[id as usize].map_or(term, with));
            }
            let (ids, terms) = (vector(&ids, device)?, vector(&terms, device)?);
            let got = Tensor::full(groups + 1, 9.0, ())?
                .scatter_reduce(0, &ids, &terms, reduce, false)?;
            assert_close(&got, &want.iter().map(|x| x.unwrap_or(9.0)).collect::<Vec<_>>(), 2e-5);
        }
    }
    for (len, inner) in [(70_001, 1), (300, 5)] {
        // All lie below zero, which a scan that started from zero would show.
        let rise = |(at, noise): (usize, i64)| at as i64 / 50 + noise - (1 << 40);
        let x: Vec<i64> = places(len * inner, 99, 3).into_iter().enumerate().map(rise).collect();
        let mut want: Vec<(i64, i64)> = Vec::new();
        for (at, &value) in x.iter().enumerate() {
            let own = (value, (at / inner) as i64);
            want.push(at.checked_sub(inner).map_or(own, |before| own.max(want[before])));
        }
        let (best, positions): (Vec<_>, Vec<_>) = want.into_iter().unzip();
        let x = vector(&x, device)?.reshape([len, inner])?;
        let (highest, lowest) = (x.cummax(0)?, x.neg()?.cummin(0)?);
        assert!(highest.0.to_vec::<i64>()? == best && lowest.0.neg()?.to_vec::<i64>()? == best);
        assert!(highest.1.to_vec::<i64>()? == positions && lowest.1.to_vec::<i64>()? == positions);
    }
    Ok(())
}

on_every_device! {
    fn scatters_and_scans_find_extremes_and_products_at_any_length(device) {
        scatters_and_scans(device)?;
    }

    fn searches_are_right_at_every_length(device) {
        let wanted: Vec<i64> = (-1..42).collect();
        for len in (0..10).chain([31, 32, 33, 1000]) {
            let mut sorted = places(len, 40, 1);
            let (x, mixed) = (vector(&wanted, device)?, vector(&sorted, device)?);
            sorted.sort();
            for right in [false, true] {
                let place = |&x: &i64| sorted.partition_point(|&y| y < x + i64::from(right)) as i64;
                let got = vector(&sorted, device)?.searchsorted(&x, right)?.to_vec::<i64>()?;
                assert_eq!(got, wanted.iter().map(place).collect::<Vec<_>>(), "{len} {right}");
            }
            let is_in: Vec<bool> = wanted.iter().map(|x| sorted.contains(x)).collect();
            assert_eq!(x.isin(mixed)?.to_vec::<bool>()?, is_in);
        }
        let gappy = vector(&[1.0, f32::INFINITY, f32::NAN, f32::NAN], device)?;
        assert_eq!(gappy.searchsorted(&gappy, false)?.to_vec::<i64>()?, [0, 1, 2, 2]);
        assert_eq!(gappy.searchsorted(&gappy, true)?.to_vec::<i64>()?, [1, 2, 4, 4]);
        assert_eq!(vector(&[3u8, 200], device)?.searchsorted(256, false)?.item::<i64>()?, 2);
    }

    fn long_vectors_are_counted_and_ranked(device) {
        let mut x = places(20_011, 5000, 4);
        let (on_device, mut seen) = (vector(&x, device)?, BTreeMap::new());
        x.iter().zip(0..).for_each(|(&value, at)| seen.entry(value).or_insert((at, 0)).1 += 1);
        let found = on_device.unique()?;
        let (firsts, counts): (Vec<i64>, Vec<i64>) = seen.values().copied().unzip();
        assert!(found.values.to_vec::<i64>()?.iter().eq(seen.keys()));
        assert!(found.indices.to_vec::<i64>()? == firsts && found.counts.to_vec::<i64>()? == counts);
        assert!(found.values.i(&found.inverse)?.to_vec::<i64>()? == x);
        assert!(on_device.bincount(None, 0)?.i(&found.values)?.to_vec::<i64>()? == counts);
        x.sort();
        assert!(found.values.repeat_interleave_by(&found.counts, 0)?.to_vec::<i64>()? == x);
        assert_eq!(on_device.median(..)?.item::<i64>()?, x[10_005]);
        let high = on_device.to("f32")?.quantile(0.875, .., QuantileMode::Higher)?;
        assert_eq!(high.item::<f32>()?, x[17_509] as f32);
    }

    fn a_bitcast_keeps_every_bit_and_never_sees_a_later_write(device) {
        // As halves, these hold signalling NaNs and subnormals.
        let words = [0x7c01_fd55_u32, 0x0001_8001, 0x7f80_0001, 0xffc1_2345];
        let square = vector(&words, device)?.reshape([2, 2])?;
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::C64] {
            let there = square.bitcast(dtype)?;
            assert_eq!(there.bitcast(DType::U32)?.to_vec::<u32>()?, words, "{dtype}");
            assert_eq!(there.i(1)?.bitcast(DType::I64)?.item::<i64>()?, 0xffc1_2345_7f80_0001_u64 as i64);
        }
        let truth = vector(&[0u8, 1, 2], device)?.bitcast(DType::Bool)?;
        assert_eq!(truth.to_bytes()?, [0, 1, 1]);

        let ones = Tensor::ones([1 << 14], device)?;
        let bits = ones.bitcast(DType::I32)?;
        bits.block_until_ready()?;
        let changed = ones.index_put(0, 2.0, false)?;
        drop(ones);
        assert_eq!((changed.i(0)?.item::<f32>()?, bits.i(0)?.item::<i32>()?), (2.0, 0x3f80_0000));
    }

    fn log10_is_exact_on_powers_of_ten(device) {
        for (dtype, reach) in [(DType::F32, 37), (DType::F64, 307)] {
            if device.supports(dtype) {
                let power = |n: i32| format!("1e{n}").parse::<f64>().unwrap();
                let powers: Vec<f64> = (-reach..=reach).map(power).collect();
                let got = vector(&powers, &Device::cpu())?.to((device, dtype))?.log10()?;
                assert_close(&got, &(-reach..=reach).map(f64::from).collect::<Vec<_>>(), 0.0);
            }
        }
    }

    fn bad_values_fail_at_the_read(device) {
        let x = vector(&[1.0, f32::INFINITY], device)?;
        let short = x.masked_scatter(&x.gt(0)?, &x.i(..1)?)?.to_vec::<f32>();
        assert_fails(short, ErrorKind::Numerical, &["masked_scatter", "fewer"]);
        let (inside, outside) = (Tensor::new([0, 1])?, Tensor::new([0, 3])?);
        let stray = Tensor::ones([2, 3], device)?.i((inside, outside))?.to_vec::<f32>();
        assert_fails(stray, ErrorKind::Index, &["i:", "0..3"]);
        let beyond = x.quantile(Tensor::new([0.5, 1.5])?, 0, ())?.to_vec::<f32>();
        assert_fails(beyond, ErrorKind::Numerical, &["quantile", "from 0 to 1"]);
        assert_fails(x.histc(4, 0.0, 0.0)?.to_vec::<f32>(), ErrorKind::Numerical, &["histc", "range"]);
    }
}

#[test]
fn running_log_sums_are_right_at_every_length() -> Result<()> {
    for len in (1..20).chain([1000]) {
        let x: Vec<f32> = seeded(len, 5).iter().map(|x| x * 30.0).collect();
        let add = |sum: &mut f64, &x: &f32| {
            *sum += f64::from(x).exp();
            Some(sum.ln())
        };
        let want: Vec<f64> = x.iter().scan(0.0, add).collect();
        assert_close(&vector(&x, &Device::cpu())?.logcumsumexp(0)?, &want, 1e-6);
    }
    Ok(())
}

#[test]
fn a_hardware_gpu_scatters_and_scans_alike() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        scatters_and_scans(&gpu())
    });
}

#[test]
fn wide_slices_are_ordered_in_few_passes() {
    situ_tests::alone(&[], || {
        let (width, cpu) = (1001, Device::cpu());
        let row = |seed: u64| {
            let mut row = vec![1; width];
            seeded(2, seed % 7)
                .iter()
                .for_each(|x| row[(x.abs() * 1000.0) as usize] = x.signum() as i32 * 2);
            row[width - 1] = (seed % 2) as i32;
            row
        };
        let mut rows: Vec<Vec<i32>> = (0..30).map(row).collect();
        let (x, mut found) = (Tensor::from_vec(rows.concat(), [30, width])?.to(&cpu)?, Vec::new());
        let spent = situ_tests::cost(&cpu, || {
            x.unique_along(0)?.values.to_vec::<i32>().map(|all| found = all)
        })?;
        rows.sort();
        rows.dedup();
        assert_eq!(found, rows.concat());
        assert!(spent.dispatches < 300, "{spent:?}");
        Ok(())
    });
}
