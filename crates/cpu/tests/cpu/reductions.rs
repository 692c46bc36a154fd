use std::cmp::Ordering;

use situ_core::{ReduceOp::*, *};

use crate::support::*;

const SIZES: [usize; 14] = [1, 1, 1, 2, 3, 9, 16, 31, 32, 33, 129, 1000, 4097, 20_000];

/// The values along the middle axis, for each outer and inner index.
fn lines(x: &Array, [outer, len, inner]: [usize; 3]) -> Vec<Vec<f64>> {
    let x = x.values();
    let line = |[o, i]: [usize; 2]| (0..len).map(|j| x[(o * len + j) * inner + i]).collect();
    indices([outer, inner]).map(line).collect()
}

/// NaN is the largest.
fn order(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn first_largest(line: &[f64], sign: f64) -> usize {
    (0..line.len()).rev().max_by(|&a, &b| order(sign * line[a], sign * line[b])).unwrap()
}

fn operand(rng: &mut Rng, op: ReduceOp, dtype: DType, shape: &[usize]) -> Array {
    let mut x = rng.array(dtype, shape);
    let len = x.memory.len();
    if op == Prod {
        // Products of these are exact in any order.
        let sign = if stored(dtype, -1.0) < 0.0 { -1.0 } else { 1.0 };
        x.memory.iter_mut().for_each(|x| *x = if *x < 0.0 { sign } else { 1.0 });
    }
    if dtype.is_float() && rng.flip() {
        (0..3).for_each(|_| x.memory[rng.below(len)] = rng.pick(&[f64::NAN, f64::INFINITY, -0.0]));
    }
    x
}

#[test]
fn reductions_are_right_along_any_axis() {
    let mut rng = Rng(4 << 32);
    for _ in 0..share_of(500) {
        let op = rng.pick(&[Sum, Sum, Prod, Max, Min, ArgMax, ArgMin]);
        let dtype = rng.pick(if matches!(op, Max | Min) { &DTYPES } else { &NUMBERS[..] });
        let shape @ [outer, len, inner] = rng.sizes(&SIZES, 150_000);
        let x = operand(&mut rng, op, dtype, &shape);
        let reduce = |line: &Vec<f64>| match op {
            Sum => line.iter().sum(),
            Prod => line.iter().product(),
            Max => line[first_largest(line, 1.0)],
            Min => line[first_largest(line, -1.0)],
            ArgMax => first_largest(line, 1.0) as f64,
            ArgMin => first_largest(line, -1.0) as f64,
        };
        let mut want: Vec<f64> = lines(&x, shape).iter().map(reduce).collect();
        let to = if matches!(op, ArgMax | ArgMin) { DType::I64 } else { dtype };
        let case =
            Case::new(Primitive::Reduce(op, Along { outer, len, inner }), &[], to, want.len());
        case.loading(&x).perhaps_biased(&mut rng, &[outer, inner], &mut want).expect(&want);
    }
}

#[test]
fn long_sums_stay_accurate() {
    for (value, slack) in [(1.0, 0.0), (f64::from(0.1f32), 3e-6)] {
        for [outer, len, inner] in [[1, 1 << 25, 2], [1, 1 << 25, 1], [1, 1 << 17, 130]] {
            let layout = Layout::contiguous(&[]).broadcast(&[outer, len, inner]).unwrap();
            let x = Array { dtype: DType::F32, layout, memory: vec![value] };
            let op = Primitive::Reduce(Sum, Along { outer, len, inner });
            let case = Case::new(op, &[], DType::F32, inner).loading(&x);
            case.expect_within(&vec![value * len as f64; inner], |size| slack * size);
        }
    }
}

#[test]
fn scans_are_right_along_any_axis() {
    let mut rng = Rng(5 << 32);
    for _ in 0..share_of(150) {
        let (op, dtype) = (rng.pick(&[Sum, Prod]), rng.pick(&NUMBERS));
        let shape @ [outer, len, inner] = rng.sizes(&SIZES, 70_000);
        let x = operand(&mut rng, op, dtype, &shape);
        let mut want = x.values();
        for i in (0..want.len()).filter(|i| i / inner % len > 0) {
            want[i] = if op == Sum { want[i - inner] + want[i] } else { want[i - inner] * want[i] };
        }
        let case =
            Case::new(Primitive::Scan(op, Along { outer, len, inner }), &[], dtype, want.len());
        case.loading(&x).perhaps_biased(&mut rng, &shape, &mut want).expect(&want);
    }
}

#[test]
fn argsort_is_stable_and_puts_nan_highest() {
    let mut rng = Rng(6 << 32);
    for _ in 0..share_of(120) {
        let (dtype, descending, [rows, cols]) =
            (rng.pick(&NUMBERS), rng.flip(), rng.sizes(&SIZES, 40_000));
        let keep = if rng.flip() { cols } else { 1 + rng.below(cols) };
        let x = operand(&mut rng, Max, dtype, &[rows, cols]);
        let mut want = Vec::new();
        for row in x.values().chunks(cols) {
            let mut columns: Vec<usize> = (0..cols).collect();
            columns.sort_by(
                |&a, &b| if descending { order(row[b], row[a]) } else { order(row[a], row[b]) },
            );
            want.extend(columns[..keep].iter().map(|&col| col as f64));
        }
        let op = Primitive::Argsort { rows: Rows { rows, cols }, descending, keep };
        Case::new(op, &[], DType::I64, want.len()).loading(&x).expect(&want);
    }
}

#[test]
fn softmax_is_right_with_infinities_and_nan() {
    let mut rng = Rng(7 << 32);
    for _ in 0..share_of(150) {
        let (dtype, log, shape @ [rows, cols]) =
            (rng.pick(&FLOATS), rng.flip(), rng.sizes(&SIZES, 70_000));
        let mut x = operand(&mut rng, Max, dtype, &shape);
        let (low, gain) = (rng.pick(&[-2.0, 0.0, f64::NEG_INFINITY]), rng.pick(&[1.0, 8.0, 512.0]));
        x.memory.iter_mut().for_each(|x| *x = if *x < -1.0 { low } else { *x * gain });
        let mut want = Vec::new();
        for row in x.values().chunks(cols) {
            let max = row[first_largest(row, 1.0)];
            let log_sum = row.iter().map(|x| (x - max).exp()).sum::<f64>().ln();
            want.extend(
                row.iter().map(|x| x - max - log_sum).map(|y| if log { y } else { y.exp() }),
            );
        }
        let case = Case::new(
            Primitive::Softmax { rows: Rows { rows, cols }, log },
            &[],
            dtype,
            want.len(),
        );
        case.loading(&x).perhaps_biased(&mut rng, &shape, &mut want).expect_close(&want);
    }
}

#[test]
fn normalising_survives_a_large_mean() {
    let mut rng = Rng(8 << 32);
    for _ in 0..share_of(150) {
        let (dtype, center, shape @ [rows, cols]) =
            (rng.pick(&FLOATS), rng.flip(), rng.sizes(&SIZES, 70_000));
        let mut x = rng.array(dtype, &shape);
        let shift = if dtype == DType::F32 { rng.pick(&[0.0, 10_000.1]) } else { 0.0 };
        x.memory.iter_mut().for_each(|x| *x = stored(dtype, *x + shift));
        let mut want = Vec::new();
        for row in x.values().chunks(cols) {
            let mean = if center { row.iter().sum::<f64>() / cols as f64 } else { 0.0 };
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / cols as f64;
            want.extend(row.iter().map(|x| (x - mean) / (variance + 1e-5).sqrt()));
        }
        let op = Primitive::Normalize { rows: Rows { rows, cols }, center, eps: 1e-5 };
        let case = Case::new(op, &[], dtype, want.len()).loading(&x);
        case.perhaps_biased(&mut rng, &shape, &mut want).expect_close(&want);
    }
}
