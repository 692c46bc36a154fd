use situ_core::{
    Along, BinaryOp, DType, ErrorKind, Instruction, Lane, Layout, Primitive, ReduceOp, Rows,
};
use situ_shaders::{Choice, Target};

use super::rig::{Data, Rig, strided};

/// The place of the first NaN, else of the first largest.
fn argmax(values: impl Iterator<Item = f64>) -> usize {
    let better = |best: f64, value: f64| !best.is_nan() && (value > best || value.is_nan());
    values.enumerate().reduce(|a, b| if better(a.1, b.1) { b } else { a }).unwrap().0
}

fn reduce(rig: &Rig, op: ReduceOp, data: &Data, [outer, len, inner]: [usize; 3]) {
    let one = |i: usize| {
        let first = i / inner * len * inner + i % inner;
        let run = || data.buffer[first..].iter().copied().step_by(inner).take(len);
        let at = |place| data.buffer[first + place * inner];
        match op {
            ReduceOp::Sum => run().sum(),
            ReduceOp::Prod => run().product(),
            ReduceOp::Max => at(argmax(run())),
            ReduceOp::Min => at(argmax(run().map(|value| -value))),
            ReduceOp::ArgMax => argmax(run()) as f64,
            ReduceOp::ArgMin => argmax(run().map(|value| -value)) as f64,
        }
    };
    let want: Vec<f64> = (0..outer * inner).map(one).collect();
    let is_arg = matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin);
    let dtype = if is_arg { DType::I64 } else { data.view.dtype };
    let op = Primitive::Reduce(op, Along { outer, len, inner });
    rig.check(rig.kernel(op, &[&data.view], dtype, want.len()), &want, 0.0);
}

fn seeded(rig: &Rig, dtype: DType, shape: &[usize]) -> Data {
    rig.seeded(dtype, Layout::contiguous(&[shape.iter().product()]), 1)
}

#[test]
fn sums_and_arg_reductions_are_right_in_one_pass_and_in_several() {
    let rows = [
        [1, 1, 1],
        [70, 9, 1],
        [3, 32, 1],
        [3, 33, 1],
        [2, 1025, 1],
        [2, 4100, 1],
        [2, 300_001, 1],
    ];
    let columns =
        [[1, 1, 2], [3, 257, 7], [2, 33, 260], [1, 70_000, 2], [1, 1100, 17], [1, 4099, 65]];
    for rig in Rig::all() {
        for shape in rows.into_iter().chain(columns) {
            let mut data = seeded(&rig, DType::F32, &shape);
            // Late ties for the largest, so that the winner comes from a later part.
            let len = data.buffer.len();
            data.buffer.iter_mut().skip(len * 5 / 7).step_by(len / 9 + 1).for_each(|x| *x = 8.0);
            let data = rig.upload(DType::F32, data.view.layout, data.buffer);
            reduce(&rig, ReduceOp::Sum, &data, shape);
            reduce(&rig, ReduceOp::ArgMax, &data, shape);
        }
    }
}

#[test]
fn every_reduction_takes_every_lane() {
    use {DType::*, ReduceOp::*};
    let cases = [
        (Max, Bool),
        (Min, Bool),
        (Min, U32),
        (Max, I8),
        (Sum, I32),
        (Sum, I64),
        (Min, I64),
        (ArgMin, I64),
        (Sum, F16),
        (Max, F64),
        (Prod, F32),
    ];
    for rig in [Rig::hardware(), Rig::plain()] {
        for (op, dtype) in cases.into_iter().filter(|case| rig.has(case.1)) {
            for shape in [[5, 37, 1], [2, 3, 7]] {
                reduce(&rig, op, &seeded(&rig, dtype, &shape), shape);
            }
        }
    }
}

#[test]
fn the_first_nan_wins_and_infinities_count() {
    for rig in Rig::all() {
        let mut values = vec![f64::NEG_INFINITY; 3 * 1501];
        (values[1400], values[1499], values[7], values[2000]) =
            (f64::NAN, f64::NAN, 5.0, f64::INFINITY);
        let data = rig.upload(DType::F32, Layout::contiguous(&[values.len()]), values);
        reduce(&rig, ReduceOp::Max, &data, [3, 1501, 1]);
        reduce(&rig, ReduceOp::ArgMax, &data, [3, 1501, 1]);
    }
}

#[test]
fn a_column_of_ones_sums_exactly_past_the_precision_of_f32() {
    for rig in [Rig::software(), Rig::hardware()] {
        let ones = rig.upload(DType::F32, strided(&[1 << 26], &[0], 0), vec![1.0]);
        let op = Primitive::Reduce(ReduceOp::Sum, Along { outer: 1, len: 1 << 25, inner: 2 });
        rig.check(rig.kernel(op, &[&ones.view], DType::F32, 2), &[33554432.0; 2], 0.0);
    }
}

#[test]
fn a_fused_division_with_a_long_loop_is_summed_in_full() {
    let rig = Rig::new("no i64", |_| Target { software: true, ..Target::WEBGPU });
    let values: Vec<f64> = (0..3000).map(|i| 1e12 + f64::from(i * i)).collect();
    let want = values.iter().map(|value| value % 1009.0).sum();
    let data = rig.upload(DType::I64, Layout::contiguous(&[3000]), values);
    let op = Primitive::Reduce(ReduceOp::Sum, Along { outer: 1, len: 3000, inner: 1 });
    let mut kernel = rig.kernel(op, &[&data.view], DType::I64, 1);
    kernel.constants.push(1009);
    let divisor = kernel.load.push(Instruction::Constant(0), Lane::I64);
    kernel.load.push(Instruction::Binary(BinaryOp::Rem, 0, divisor), Lane::I64);
    rig.check(kernel, &[want], 0.0);
}

#[cfg(target_pointer_width = "64")]
#[test]
fn more_elements_than_a_shader_can_count_are_refused() {
    let rig = Rig::plain();
    let ones = rig.upload(DType::F32, strided(&[1 << 33], &[0], 0), vec![1.0]);
    let op = Primitive::Reduce(ReduceOp::Sum, Along { outer: 1, len: 1 << 33, inner: 1 });
    let error = rig.run(rig.kernel(op, &[&ones.view], DType::F32, 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("4000000000"), "{error}");
}

fn softmax(rig: &Rig, data: &Data, cols: usize, log: bool, tolerance: f64) {
    let one = |row: &[f64]| -> Vec<f64> {
        let largest = row[argmax(row.iter().copied())];
        let sum: f64 = row.iter().map(|x| (x - largest).exp()).sum();
        let value = |x: &f64| if log { x - largest - sum.ln() } else { (x - largest).exp() / sum };
        row.iter().map(value).collect()
    };
    let want: Vec<f64> = data.buffer.chunks(cols).flat_map(one).collect();
    let op = Primitive::Softmax { rows: Rows { rows: want.len() / cols, cols }, log };
    rig.check(rig.kernel(op, &[&data.view], data.view.dtype, want.len()), &want, tolerance);
}

fn normalize(rig: &Rig, data: &Data, cols: usize, center: bool, tolerance: f64) {
    let one = |row: &[f64]| -> Vec<f64> {
        let mean = if center { row.iter().sum::<f64>() / cols as f64 } else { 0.0 };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / cols as f64;
        row.iter().map(|x| (x - mean) / (variance + 1e-5).sqrt()).collect()
    };
    let mut want: Vec<f64> = data.buffer.chunks(cols).flat_map(one).collect();
    let op =
        Primitive::Normalize { rows: Rows { rows: want.len() / cols, cols }, center, eps: 1e-5 };
    let mut kernel = rig.kernel(op, &[&data.view], data.view.dtype, want.len());
    // A shift keeps the results away from zero, where a relative error means nothing.
    let shift = rig.upload(data.view.dtype, strided(&[want.len()], &[0], 0), vec![4.0]);
    rig.add(&mut kernel, &mut want, shift);
    rig.check(kernel, &want, tolerance);
}

#[test]
fn softmax_and_norms_are_right_on_short_and_long_rows() {
    // The first two of the longest rows take two passes.
    for (rig, longest) in Rig::all().into_iter().zip([[2, 262_147], [1, 1_048_580], [3, 9001]]) {
        for [rows, cols] in [
            [1, 1],
            [67, 7],
            [9, 32],
            [19, 127],
            [3, 260],
            [17, 1021],
            [2, 4096],
            [2, 4097],
            longest,
        ] {
            let data = seeded(&rig, DType::F32, &[rows, cols]);
            softmax(&rig, &data, cols, cols == 260, 2e-5);
            normalize(&rig, &data, cols, cols != 32, 2e-5);
        }
    }
}

/// A sum and a softmax of rows that leave some members of any team with less to do.
pub fn sum_and_softmax(rig: &Rig, [rows, cols]: [usize; 2]) {
    let data = seeded(rig, DType::F32, &[rows, cols]);
    reduce(rig, ReduceOp::Sum, &data, [rows, cols, 1]);
    softmax(rig, &data, cols, false, 2e-5);
}

#[test]
fn every_team_that_tuning_can_choose_is_right() {
    let rig = Rig::hardware();
    for (team, cols) in [(1, 301), (8, 301), (32, 7), (256, 7)] {
        rig.force(Choice { team, ..Choice::PLANNER });
        sum_and_softmax(&rig, [19, cols]);
    }
}

#[test]
fn softmax_and_norms_take_other_floats() {
    let rig = Rig::hardware();
    for (dtype, tolerance) in [(DType::F16, 1e-3), (DType::F64, 1e-13)] {
        if rig.has(dtype) {
            let data = seeded(&rig, dtype, &[3, 37]);
            softmax(&rig, &data, 37, true, tolerance);
            normalize(&rig, &data, 37, true, tolerance);
        }
    }
}

#[test]
fn softmax_survives_masks_and_a_norm_survives_a_large_mean() {
    for rig in Rig::all() {
        let mut values = vec![f64::NEG_INFINITY; 5 * 41];
        (values[40], values[39], values[41 + 3], values[82]) =
            (1000.0, 999.0, f64::NAN, f64::INFINITY);
        values[164..].fill(f32::MIN.into());
        softmax(&rig, &rig.upload(DType::F32, Layout::contiguous(&[205]), values), 41, false, 1e-6);
        let far = (0..41).map(|i| 1e4 + f64::from(i)).collect();
        normalize(&rig, &rig.upload(DType::F32, Layout::contiguous(&[41]), far), 41, true, 1e-4);
        let constant = rig.upload(DType::F32, Layout::contiguous(&[43]), vec![1000.0625; 43]);
        normalize(&rig, &constant, 43, true, 0.0);
    }
}
