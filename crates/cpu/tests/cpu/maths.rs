use situ_core::{BinaryOp::*, Instruction::*, UnaryOp::*, *};

use crate::support::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn apply(instruction: Instruction, from: DType, operands: &[&[f64]], to: DType) -> Case {
    let mut case = Case::new(Primitive::Map, &[], to, operands[0].len());
    for values in operands {
        let input = case.input(&Array::new(from, &[values.len()], values.to_vec()));
        case.kernel.store.push(input, Lane::of(from));
    }
    case.kernel.store.push(instruction, Lane::of(to));
    case
}

/// Floats of every exponent, a dense sweep of the usual range, and the edges.
fn arguments() -> Vec<f64> {
    let spread = (0..30_000).map(|i| f32::from_bits(random_bits(1, i)));
    let usual = (0..30_000).map(|i| (i as f32 - 15_000.0) * 0.000_731);
    let wide = (0..10_000).map(|i| (i as f32 - 5_000.0) * 0.031_25);
    let turns = (0..6_000).map(|i| (f64::from(i) * std::f64::consts::FRAC_PI_2) as f32);
    let edges = [0.0, -0.0, 1.0, -1.0, 88.72, 88.73, 1e-45, f32::MAX, f32::MIN, f32::NAN];
    let edges = edges.into_iter().chain([f32::INFINITY, f32::NEG_INFINITY]);
    spread.chain(usual).chain(wide).chain(turns).chain(edges).map(f64::from).collect()
}

#[test]
fn functions_of_floats_are_within_four_ulp() {
    type Reference = fn(f64) -> f64;
    let functions: [(UnaryOp, Reference); 20] = [
        (Neg, |x| -x),
        (Abs, f64::abs),
        (Floor, f64::floor),
        (Ceil, f64::ceil),
        (Round, f64::round_ties_even),
        (Trunc, f64::trunc),
        (Sqrt, f64::sqrt),
        (Exp, f64::exp),
        (Exp2, f64::exp2),
        (Expm1, f64::exp_m1),
        (Log, f64::ln),
        (Log2, f64::log2),
        (Log1p, f64::ln_1p),
        (Sin, f64::sin),
        (Cos, f64::cos),
        (Tanh, f64::tanh),
        (Sigmoid, |x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }),
        (Erf, libm::erf),
        (Gelu, |x| x / 2.0 * (1.0 + libm::erf(x / 2f64.sqrt()))),
        (GeluTanh, |x| {
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
            x / 2.0 * (1.0 + inner.tanh())
        }),
    ];
    let x = arguments();
    for (op, function) in functions {
        let want: Vec<f64> = x.iter().map(|&x| function(x)).collect();
        for (dtype, ulp) in [(DType::F32, 2f64.powi(-23)), (DType::F64, 2f64.powi(-51))] {
            // GELU's own formula cancels for negative arguments.
            let floor = if matches!(op, Gelu | GeluTanh) { ulp } else { 3e-45 };
            let case = apply(Unary(op, 0), dtype, &[&x], dtype);
            case.expect_within(&want, |size| 2.0 * ulp * size + floor);
        }
    }
}

#[test]
fn powers_of_two_are_exact() {
    let exponents: Vec<f64> = (-149..128).map(f64::from).collect();
    let powers: Vec<f64> = (-149..128).map(|n| 2f64.powi(n)).collect();
    for dtype in [DType::F32, DType::F64] {
        apply(Unary(Exp2, 0), dtype, &[&exponents], dtype).expect(&powers);
        apply(Unary(Log2, 0), dtype, &[&powers], dtype).expect(&exponents);
    }
}

#[test]
fn odd_functions_keep_the_sign_of_zero() {
    for op in [Floor, Ceil, Round, Trunc, Sqrt, Expm1, Log1p, Sin, Tanh, Erf, Gelu, GeluTanh] {
        for (level, bits) in apply(Unary(op, 0), DType::F32, &[&[0.0, -0.0]], DType::F32).bits() {
            assert_eq!(bits, [0, 1 << 31], "{op:?} on {level}");
        }
    }
}

fn check_binary(dtypes: &[DType], op: BinaryOp, rows: &[[f64; 3]]) {
    let [a, b, want] = [0, 1, 2].map(|i| rows.iter().map(|row| row[i]).collect::<Vec<_>>());
    for &dtype in dtypes {
        let to = if op.is_comparison() { DType::Bool } else { dtype };
        apply(Binary(op, 0, 1), dtype, &[&a, &b], to).expect(&want);
    }
}

#[test]
fn float_arithmetic_follows_c_and_python() {
    let check = |op, rows: &[[f64; 3]]| check_binary(&[DType::F32, DType::F64], op, rows);
    check(Mul, &[[1.5, -2.0, -3.0], [INF, 0.0, NAN]]);
    check(Div, &[[1.0, 4.0, 0.25], [-1.0, 0.0, -INF], [0.0, 0.0, NAN]]);
    check(FloorDiv, &[[7.0, 2.0, 3.0], [-7.0, 2.0, -4.0], [1.0, 0.1, 9.0], [1.0, 0.0, INF]]);
    check(FloorDiv, &[[-1.0, INF, -1.0], [1.0, INF, 0.0], [INF, 2.0, NAN]]);
    check(Rem, &[[-7.0, 2.0, 1.0], [7.5, -2.0, -0.5], [1.0, 0.0, NAN], [-1.0, INF, INF]]);
    check(Pow, &[[0.0, 0.0, 1.0], [-2.0, 3.0, -8.0], [-3.0, 2.0, 9.0], [-4.0, 1.5, NAN]]);
    check(Pow, &[[NAN, 0.0, 1.0], [1.0, NAN, 1.0], [4.0, -0.5, 0.5], [0.0, -1.0, INF]]);
    check(Atan2, &[[0.0, -1.0, std::f64::consts::PI], [0.0, 1.0, 0.0]]);
    check(Max, &[[1.0, NAN, NAN], [NAN, 1.0, NAN], [-INF, 2.0, 2.0]]);
    check(Min, &[[1.0, NAN, NAN], [NAN, 1.0, NAN], [3.0, 2.0, 2.0]]);
    check(Eq, &[[NAN, NAN, 0.0], [0.0, -0.0, 1.0]]);
    check(Ne, &[[NAN, NAN, 1.0], [2.0, 2.0, 0.0]]);
    check(Le, &[[NAN, 1.0, 0.0], [1.0, 1.0, 1.0], [2.0, 1.0, 0.0]]);
}

#[test]
fn integer_arithmetic_wraps_and_never_traps() {
    let signed = |op, rows: &[[f64; 3]]| check_binary(&[DType::I32, DType::I64], op, rows);
    signed(FloorDiv, &[[7.0, 2.0, 3.0], [-7.0, 2.0, -4.0], [7.0, -2.0, -4.0], [5.0, 0.0, 0.0]]);
    signed(Rem, &[[-1.0, 768.0, 767.0], [7.0, -2.0, -1.0], [5.0, 0.0, 0.0]]);
    signed(
        Pow,
        &[
            [3.0, 4.0, 81.0],
            [0.0, 0.0, 1.0],
            [2.0, -1.0, 0.0],
            [-1.0, -3.0, -1.0],
            [1.0, -2.0, 1.0],
        ],
    );
    signed(Shl, &[[1.0, 4.0, 16.0], [1.0, 64.0, 0.0], [1.0, -1.0, 0.0]]);
    signed(Shr, &[[-16.0, 2.0, -4.0], [-16.0, 64.0, -1.0], [16.0, -1.0, 0.0]]);
    signed(And, &[[12.0, -2.0, 12.0]]);
    signed(Or, &[[12.0, 5.0, 13.0]]);
    signed(Xor, &[[12.0, -1.0, -13.0]]);
    signed(Min, &[[-3.0, 2.0, -3.0]]);
    for (dtype, least) in [(DType::I32, -(2f64.powi(31))), (DType::I64, -(2f64.powi(63)))] {
        check_binary(&[dtype], FloorDiv, &[[least, -1.0, least]]);
        check_binary(&[dtype], Rem, &[[least, -1.0, 0.0]]);
        check_binary(&[dtype], Mul, &[[least, 2.0, 0.0], [-3.0, 5.0, -15.0]]);
        apply(Unary(Abs, 0), dtype, &[&[least, -2.0]], dtype).expect(&[least, 2.0]);
        apply(Unary(Neg, 0), dtype, &[&[least, 2.0]], dtype).expect(&[least, -2.0]);
        apply(Unary(Not, 0), dtype, &[&[0.0, 2.0]], dtype).expect(&[-1.0, -3.0]);
    }
    let top = f64::from(u32::MAX);
    for (op, want) in
        [(Max, top), (FloorDiv, 2147483647.0), (Shr, 1073741823.0), (Lt, 0.0), (Add, 1.0)]
    {
        check_binary(&[DType::U32], op, &[[top, 2.0, want]]);
    }
    for (op, want) in [(And, 0.0), (Or, 1.0), (Xor, 1.0), (Max, 1.0), (Lt, 1.0)] {
        check_binary(&[DType::Bool], op, &[[0.0, 1.0, want]]);
    }
    apply(Unary(Not, 0), DType::Bool, &[&[0.0, 1.0]], DType::Bool).expect(&[1.0, 0.0]);
}

#[test]
fn casts_saturate_floats_and_wrap_integers() {
    use DType::*;
    let cast =
        |from, values: &[f64], to, want: &[f64]| apply(Cast(0), from, &[values], to).expect(want);
    for float in [F32, F64] {
        let x = [-1.9, 1e20, -INF, NAN, -0.0];
        cast(float, &x, I32, &[-1.0, 2147483647.0, -2147483648.0, 0.0, 0.0]);
        cast(float, &x, U32, &[0.0, 4294967295.0, 0.0, 0.0, 0.0]);
        cast(float, &x, Bool, &[1.0, 1.0, 1.0, 1.0, 0.0]);
        cast(U32, &[4294967040.0], float, &[4294967040.0]);
        cast(Bool, &[0.0, 1.0], float, &[0.0, 1.0]);
    }
    cast(I64, &[4294967297.0, -1.0], U32, &[1.0, 4294967295.0]);
    cast(I32, &[-1.0], I64, &[-1.0]);
    cast(U32, &[4294967295.0], I64, &[4294967295.0]);
    apply(Narrow(F16, 0), F32, &[&[2049.0, 2051.0, 65520.0]], F32).expect(&[2048.0, 2052.0, INF]);
    apply(Narrow(BF16, 0), F32, &[&[257.0, 259.0, NAN]], F32).expect(&[256.0, 260.0, NAN]);
}

#[test]
fn the_neighbours_of_every_half_round_to_nearest_even() {
    for (dtype, halfway) in [(DType::F16, 1 << 12), (DType::BF16, 1 << 15)] {
        let nearest = |x: f32| match dtype {
            DType::F16 => half::f16::from_f32(x).to_f64(),
            _ => half::bf16::from_f32(x).to_f64(),
        };
        let steps = |n: u32| {
            [0, halfway - 1, halfway, halfway + 1]
                .map(|step| f32::from_bits(n * 2 * halfway + step))
        };
        let between_subnormals = (0..4096u16).map(|n| f32::from(n) * 2f32.powi(-26));
        // Every bf16, and a seventh of the numbers with an f16's digits.
        let halves = (0..=u32::MAX / 2 / halfway).step_by(if dtype == DType::F16 { 7 } else { 1 });
        let x = Vec::from_iter(halves.flat_map(steps).chain(between_subnormals));
        let (values, want): (Vec<_>, Vec<_>) =
            x.iter().map(|&x| (f64::from(x), nearest(x))).unzip();
        apply(Instruction::Narrow(dtype, 0), DType::F32, &[&values], DType::F32).expect(&want);
    }
}
