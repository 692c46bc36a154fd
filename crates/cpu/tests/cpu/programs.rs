use situ_core::{Instruction::*, *};

use crate::support::*;

const SIZES: [usize; 13] = [1, 1, 2, 3, 7, 12, 16, 17, 33, 64, 130, 1025, 9000];

#[test]
fn copies_are_exact_for_any_dtype_and_layout() {
    let mut rng = Rng(1 << 32);
    for _ in 0..share_of(300) {
        let (dtype, shape) = (rng.pick(&DTYPES), rng.sizes::<3>(&SIZES, 150_000));
        let x = rng.array(dtype, &shape);
        let same_lane: Vec<_> =
            DTYPES.into_iter().filter(|&to| Lane::of(to) == Lane::of(dtype)).collect();
        let mut case = Case::new(Primitive::Map, &[], rng.pick(&same_lane), x.layout.numel());
        let input = case.input(&x);
        case.kernel.store.push(input, Lane::of(dtype));
        case.expect(&x.values());
    }
}

#[test]
fn random_programs_match_a_scalar_walk() {
    let mut rng = Rng(2 << 32);
    for _ in 0..share_of(200) {
        let (dtype, shape) = (rng.pick(&NUMBERS), rng.sizes::<3>(&SIZES, 30_000));
        let (lane, count) = (Lane::of(dtype), shape.iter().product());
        let mut case = Case::new(Primitive::Map, &[], dtype, count);
        let mut program = Program::default();
        let mut values: Vec<(Register, Vec<f64>)> = Vec::new();
        for step in 0..2 + rng.below(20) {
            let zip = |a: usize, b: usize, f: fn(f64, f64) -> f64| {
                let pairs = values[a].1.iter().zip(&values[b].1);
                pairs.map(|(&a, &b)| stored(lane.dtype(), f(a, b))).collect()
            };
            let (a, b) = (rng.below(step.max(1)), rng.below(step.max(1)));
            let (instruction, value) = match rng.below(if step == 0 { 3 } else { 8 }) {
                0 => (case.constant(Number::Int(3).lane_bits(dtype)), vec![3.0; count]),
                1 | 2 => {
                    let x = rng.array(dtype, &shape);
                    (case.input(&x), x.values())
                }
                3 => (Cast(program.push(Index, Lane::I64)), (0..count).map(|i| i as f64).collect()),
                4 => (Binary(BinaryOp::Add, values[a].0, values[b].0), zip(a, b, |a, b| a + b)),
                5 => (Binary(BinaryOp::Sub, values[a].0, values[b].0), zip(a, b, |a, b| a - b)),
                6 => (
                    Narrow(dtype, values[a].0),
                    values[a].1.iter().map(|&x| stored(dtype, x)).collect(),
                ),
                _ => {
                    let less =
                        program.push(Binary(BinaryOp::Lt, values[a].0, values[b].0), Lane::Bool);
                    (
                        Select(less, values[b].0, values[a].0),
                        zip(a, b, |a, b| if a < b { b } else { a }),
                    )
                }
            };
            values.push((program.push(instruction, lane), value));
        }
        case.kernel.store = program;
        case.expect(&values[values.len() - 1].1);
    }
}

#[test]
fn random_bits_follow_the_flat_index() {
    let mut case = Case::new(Primitive::Map, &[], DType::U32, 20_001);
    case.kernel.constants.push(0xfeed_f00d_1234);
    case.kernel.store.push(Random(0), Lane::U32);
    case.expect(&(0..20_001).map(|i| random_bits(0xfeed_f00d_1234, i).into()).collect::<Vec<_>>());
}

#[test]
fn a_write_changes_only_its_view() {
    let mut rng = Rng(3 << 32);
    for _ in 0..share_of(200) {
        let (dtype, shape) = (rng.pick(&DTYPES), rng.sizes::<3>(&SIZES, 100_000));
        let layout = rng.layout(&shape, false);
        let (output, x) = (rng.filled(dtype, layout), rng.array(dtype, &shape));
        let mut want = output.memory.clone();
        for (i, value) in x.values().into_iter().enumerate() {
            want[output.layout.position(i)] = value;
        }
        Case::in_place(Primitive::Write, &[], &output).loading(&x).expect(&want);
    }
}
