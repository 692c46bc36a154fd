//! Each step of a program against Rust's own arithmetic, on special values and seeded ranges.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use half::{bf16, f16};
use situ_core::{BinaryOp, DType, Instruction, Kernel, Lane, UnaryOp};
use situ_wgpu::Gpu;

use crate::support::*;

fn apply(gpu: &Gpu, step: Instruction, from: DType, inputs: &[&[u64]], to: DType) -> Vec<u64> {
    let views: Vec<_> = inputs.iter().map(|bits| put_bits(gpu, from, bits)).collect();
    let output = empty(gpu, to, &[inputs[0].len()]);
    launch(gpu, map(step, &views.iter().collect::<Vec<_>>(), &output)).unwrap();
    get_bits(gpu, &output)
}

fn float_dtypes(gpu: &Gpu) -> Vec<DType> {
    [DType::F32].into_iter().chain(gpu.target().f64.then_some(DType::F64)).collect()
}

/// The largest number and the smallest normal one. Below that, devices may flush to zero.
fn extremes(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::MAX, f64::MIN_POSITIVE),
    }
}

fn special_floats(dtype: DType) -> Vec<f64> {
    let (largest, smallest) = extremes(dtype);
    let small =
        [0.0, smallest, 1e-30, 1e-10, 0.1, 0.3, 0.5, 1.0, 1.5, FRAC_PI_2, 2.0, 2.5, 3.0, PI];
    let large = [7.0, 10.0, 21.0, 44.0, 88.5, 127.5, 709.5, 1e5, 16_777_215.0, 1e20, largest];
    let sizes = small.into_iter().chain(large).chain([f64::INFINITY, f64::NAN]);
    sizes.flat_map(|size| [size, -size]).collect()
}

fn random_float(dtype: DType, random: &mut Random) -> f64 {
    let (largest, smallest) = extremes(dtype);
    let size = match random.below(4) {
        0 => random.between(0.0, 2.0),
        1 => random.between(0.0, 12.0),
        2 => random.between(-10.0, 10.0).exp2(),
        _ => random.between(smallest.log2() + 1.0, largest.log2() - 1.0).exp2(),
    };
    [size, -size][random.below(2)]
}

/// From a series of positive terms, so nothing cancels.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms = std::iter::successors(Some((x, 3.0)), |(term, odd)| {
        Some((term * 2.0 * x * x / odd, odd + 2.0))
    });
    terms.take(200).map(|(term, _)| term).sum::<f64>() * (-x * x).exp() * 2.0 / PI.sqrt()
}

fn gelu_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x * x * x)).tanh())
}

/// Compares with `want`. The budgets are for f32; f64 gets a hundred-millionth of them.
fn check(name: &str, dtype: DType, got: u64, want: f64, (rtol, atol): (f64, f64), at: &[u64]) {
    let scale = if dtype == DType::F64 { 1e-8 } else { 1.0 };
    let (got, want) = (decode(dtype, got), decode(dtype, encode(dtype, want)));
    let at: Vec<f64> = at.iter().map(|&bits| decode(dtype, bits)).collect();
    let close = is_close(got, want, rtol * scale, (atol * scale).max(extremes(dtype).1));
    assert!(close, "{dtype} {name}{at:?} gave {got:e}, not {want:e}");
}

#[test]
fn float_functions_match_rusts_everywhere() {
    use UnaryOp::*;
    type Case = (UnaryOp, fn(f64) -> f64, (f64, f64));
    let cases: [Case; 20] = [
        (Neg, |x| -x, (0.0, 0.0)),
        (Abs, f64::abs, (0.0, 0.0)),
        (Floor, f64::floor, (0.0, 0.0)),
        (Ceil, f64::ceil, (0.0, 0.0)),
        (Round, f64::round_ties_even, (0.0, 0.0)),
        (Trunc, f64::trunc, (0.0, 0.0)),
        (Sqrt, f64::sqrt, (1e-6, 0.0)),
        (Exp, f64::exp, (2.5e-5, 0.0)),
        (Exp2, f64::exp2, (1e-6, 0.0)),
        (Expm1, f64::exp_m1, (2.5e-5, 0.0)),
        (Log, f64::ln, (1e-6, 0.0)),
        (Log2, f64::log2, (1e-6, 0.0)),
        (Log1p, f64::ln_1p, (1e-6, 0.0)),
        (Sin, f64::sin, (1e-6, 1e-19)),
        (Cos, f64::cos, (1e-6, 1e-19)),
        (Tanh, f64::tanh, (1e-6, 0.0)),
        (Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), (2.5e-5, 1e-37)),
        (Erf, erf, (1e-6, 0.0)),
        (Gelu, |x| 0.5 * x * (1.0 + erf(x / SQRT_2)), (1e-6, 2e-6)),
        (GeluTanh, gelu_tanh, (1e-6, 2e-6)),
    ];
    let (gpu, mut random) = (open(), Random(1));
    for dtype in float_dtypes(&gpu) {
        let mut x = special_floats(dtype);
        x.extend((0..4000).map(|_| random_float(dtype, &mut random)));
        let x: Vec<u64> = x.into_iter().map(|x| encode(dtype, x)).collect();
        for (op, reference, budget) in cases {
            let got = apply(&gpu, Instruction::Unary(op, 0), dtype, &[&x], dtype);
            for (got, &x) in got.into_iter().zip(&x) {
                check(&format!("{op:?}"), dtype, got, reference(decode(dtype, x)), budget, &[x]);
            }
        }
    }
}

#[test]
fn powers_of_two_and_small_whole_powers_are_exact() {
    let gpu = open();
    for dtype in float_dtypes(&gpu) {
        let bits =
            |values: Vec<f64>| values.into_iter().map(|x| encode(dtype, x)).collect::<Vec<_>>();
        let exponents = bits((-126..128).map(f64::from).collect());
        let powers = bits((-126..128).map(|n| 2f64.powi(n)).collect());
        assert_eq!(
            apply(&gpu, Instruction::Unary(UnaryOp::Exp2, 0), dtype, &[&exponents], dtype),
            powers
        );
        assert_eq!(
            apply(&gpu, Instruction::Unary(UnaryOp::Log2, 0), dtype, &[&powers], dtype),
            exponents
        );
        let (x, y) = (bits(vec![-3.0, 10.0, -2.0, 3.0]), bits(vec![2.0, 7.0, 31.0, 15.0]));
        let got = apply(&gpu, Instruction::Binary(BinaryOp::Pow, 0, 1), dtype, &[&x, &y], dtype);
        assert_eq!(got, bits(vec![9.0, 1e7, -2147483648.0, 14348907.0]));
    }
}

/// Every power of a small root that the dtype holds, raised to each exponent that gives another.
#[test]
fn exact_powers_are_exact() {
    let gpu = open();
    for dtype in float_dtypes(&gpu) {
        let largest = 2f64.powi(if dtype == DType::F32 { 24 } else { 53 });
        let mut cases = vec![[16_777_215.0, 1.0, 16_777_215.0], [1.0, 1e30, 1.0], [0.1, 0.0, 1.0]];
        for root in (2..4096).map(f64::from) {
            let powers = || (1..).map(|n| (n, root.powi(n))).take_while(|&(_, x)| x <= largest);
            for (degree, base) in powers().filter(|&(n, _)| n & (n - 1) == 0) {
                let signed = |(n, power): (i32, f64)| {
                    [
                        base / 2f64.powi(degree),
                        f64::from(n) / f64::from(degree),
                        power / 2f64.powi(n),
                    ]
                };
                cases.extend(powers().map(signed));
            }
        }
        cases.extend((-126..128).map(|n| [0.5, f64::from(-n), 2f64.powi(n)]));
        // The nearest number to these is what a user would type.
        cases.extend((-22..=22).map(|n| [10.0, f64::from(n), format!("1e{n}").parse().unwrap()]));
        let [x, y, want] =
            [0, 1, 2].map(|i| Vec::from_iter(cases.iter().map(|case| encode(dtype, case[i]))));
        let got = apply(&gpu, Instruction::Binary(BinaryOp::Pow, 0, 1), dtype, &[&x, &y], dtype);
        for ((got, want), case) in got.into_iter().zip(want).zip(cases) {
            assert_eq!(decode(dtype, got), decode(dtype, want), "{dtype} {case:?}");
        }
    }
}

#[test]
fn quotients_and_roots_round_to_nearest_and_powers_nearly() {
    let (gpu, mut random) = (open(), Random(5));
    for dtype in float_dtypes(&gpu) {
        let mut draw = |low, high| {
            Vec::from_iter((0..20_000).map(|_| encode(dtype, random.between(low, high))))
        };
        let (mut x, y) = (draw(0.01, 100.0), draw(-15.0, 15.0));
        // Their roots are as near to a tie as any.
        x[..2].copy_from_slice(&[encode(dtype, 1.0) - 1, encode(dtype, 1.0) + 1]);
        type Case = (Instruction, fn(f64, f64) -> f64, f64);
        let cases: [Case; 3] = [
            (Instruction::Binary(BinaryOp::Div, 0, 1), |x, y| x / y, 0.0),
            (Instruction::Unary(UnaryOp::Sqrt, 0), |x, _| x.sqrt(), 0.0),
            (
                Instruction::Binary(BinaryOp::Pow, 0, 1),
                f64::powf,
                if dtype == DType::F32 { 1.2e-7 } else { 5e-6 },
            ),
        ];
        for (step, reference, rtol) in cases {
            for (got, (&x, &y)) in
                apply(&gpu, step, dtype, &[&x, &y], dtype).into_iter().zip(x.iter().zip(&y))
            {
                let want = reference(decode(dtype, x), decode(dtype, y));
                check(&format!("{step:?}"), dtype, got, want, (rtol, 0.0), &[x, y]);
            }
        }
    }
}

fn python_rem(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

fn python_floor_div(a: f64, b: f64) -> f64 {
    let crosses = a % b != 0.0 && (a < 0.0) != (b < 0.0);
    if b == 0.0 { a / b } else { ((a - a % b) / b).round() - f64::from(crosses) }
}

#[test]
fn float_pairs_match_rusts_everywhere() {
    use BinaryOp::*;
    type Case = (BinaryOp, fn(f64, f64) -> f64, f64);
    let cases: [Case; 14] = [
        (Add, |a, b| a + b, 2e-7),
        (Sub, |a, b| a - b, 2e-7),
        (Mul, |a, b| a * b, 2e-7),
        (Div, |a, b| a / b, 5e-7),
        (FloorDiv, python_floor_div, 5e-7),
        (Rem, python_rem, 2e-7),
        (Pow, f64::powf, 5e-5),
        (Atan2, f64::atan2, 1e-6),
        (Max, |a, b| if a.is_nan() || a > b { a } else { b }, 0.0),
        (Min, |a, b| if a.is_nan() || a < b { a } else { b }, 0.0),
        (Eq, |a, b| f64::from(a == b), 0.0),
        (Ne, |a, b| f64::from(a != b), 0.0),
        (Lt, |a, b| f64::from(a < b), 0.0),
        (Le, |a, b| f64::from(a <= b), 0.0),
    ];
    let (gpu, mut random) = (open(), Random(2));
    for dtype in float_dtypes(&gpu) {
        let special = special_floats(dtype);
        let mut pairs: Vec<_> =
            special.iter().flat_map(|&a| special.iter().map(move |&b| (a, b))).collect();
        pairs.extend(
            (0..3000).map(|_| (random_float(dtype, &mut random), random_float(dtype, &mut random))),
        );
        pairs.extend((-300..300).flat_map(|n| [0.1, 7.0, -49.0].map(|b| (f64::from(n) * b, b))));
        let (a, b): (Vec<_>, Vec<_>) =
            pairs.iter().map(|&(a, b)| (encode(dtype, a), encode(dtype, b))).unzip();
        for (op, reference, rtol) in cases {
            let to = if op.is_comparison() { DType::Bool } else { dtype };
            let got = apply(&gpu, Instruction::Binary(op, 0, 1), dtype, &[&a, &b], to);
            for (got, (&a, &b)) in got.into_iter().zip(a.iter().zip(&b)) {
                let (got, want) =
                    (encode(dtype, decode(to, got)), reference(decode(dtype, a), decode(dtype, b)));
                check(&format!("{op:?}"), dtype, got, want, (rtol, 0.0), &[a, b]);
            }
        }
    }
}

fn integers(random: &mut Random, count: usize) -> Vec<i64> {
    let edges = [0, 1, 2, 3, 31, 32, 33, 63, 64, 768, (1 << 31) - 1, 1 << 31, 1 << 32, i64::MAX];
    // Just above halfway between two f32s, where rounding twice goes wrong.
    let edges = edges.into_iter().chain([(1 << 60) + (1 << 36) + 1]);
    let mut values: Vec<i64> = edges.flat_map(|edge| [edge, -edge]).chain([i64::MIN]).collect();
    values.extend((0..count).map(|_| random.bits() as i64 >> random.below(64)));
    values
}

/// The number that `dtype` makes of the low bits of `value`.
fn wrapped(dtype: DType, value: i128) -> i128 {
    match dtype {
        DType::Bool => value & 1,
        DType::I32 => (value as i32).into(),
        DType::U32 => (value as u32).into(),
        _ => (value as i64).into(),
    }
}

fn integer_reference(op: BinaryOp, a: i128, b: i128) -> i128 {
    use BinaryOp::*;
    let floor_div = || (a * b.signum()).div_euclid(b.abs());
    let count = if (0..64).contains(&b) { b } else { 64 };
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        FloorDiv | Rem if b == 0 => 0,
        FloorDiv => floor_div(),
        Rem => a - floor_div() * b,
        Pow if b < 0 && a.abs() != 1 => 0,
        Pow => {
            let (high, low) = ((b.abs() >> 32) as u32, b.unsigned_abs() as u32);
            let squared = a.wrapping_pow(1 << 16).wrapping_pow(1 << 16);
            squared.wrapping_pow(high).wrapping_mul(a.wrapping_pow(low))
        }
        Max => a.max(b),
        Min => a.min(b),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        Shr => a >> count,
        Div | Atan2 => unreachable!("floats only"),
    }
}

#[test]
fn integers_match_wide_arithmetic_with_and_without_int64() {
    use {BinaryOp::*, DType::*};
    let (native, emulated) = (open(), open_as(|target| target.int64 = false));
    let values = integers(&mut Random(3), 30);
    let ops = [Max, Min, Eq, Ne, Lt, Le, And, Or, Xor, Add, Sub, Mul, FloorDiv, Rem, Pow, Shl, Shr];
    for (gpu, dtype) in
        [(&native, Bool), (&native, I32), (&native, U32), (&native, I64), (&emulated, I64)]
    {
        let values: Vec<u64> =
            values.iter().map(|&value| wrapped(dtype, value.into()) as u64).collect();
        let (a, b): (Vec<_>, Vec<_>) =
            values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip();
        let number = |bits: u64| wrapped(dtype, bits.into());
        for &op in &ops[..if dtype == Bool { 9 } else { ops.len() }] {
            let to = if op.is_comparison() { Bool } else { dtype };
            let got = apply(gpu, Instruction::Binary(op, 0, 1), dtype, &[&a, &b], to);
            for (got, (&a, &b)) in got.into_iter().zip(a.iter().zip(&b)) {
                let (a, b) = (number(a), number(b));
                assert_eq!(
                    number(got),
                    wrapped(to, integer_reference(op, a, b)),
                    "{dtype} {op:?}({a}, {b})"
                );
            }
        }
        type Case = (UnaryOp, fn(i128) -> i128);
        let unary: [Case; 3] =
            [(UnaryOp::Not, |x| !x), (UnaryOp::Neg, |x| -x), (UnaryOp::Abs, i128::abs)];
        for &(op, reference) in &unary[..if dtype == Bool { 1 } else { 3 }] {
            let got = apply(gpu, Instruction::Unary(op, 0), dtype, &[&values], dtype);
            for (got, &x) in got.into_iter().zip(&values) {
                assert_eq!(
                    number(got),
                    wrapped(dtype, reference(number(x))),
                    "{dtype} {op:?}({x})"
                );
            }
        }
    }
}

#[test]
fn casts_are_rusts_with_and_without_int64() {
    use DType::*;
    macro_rules! cast {
        ($value:expr, $to:expr) => {
            match $to {
                Bool => u64::from($value as f64 != 0.0),
                I32 => u64::from($value as i32 as u32),
                U32 => u64::from($value as u32),
                I64 => $value as i64 as u64,
                F32 => u64::from(($value as f32).to_bits()),
                _ => ($value as f64).to_bits(),
            }
        };
    }
    let whole = integers(&mut Random(4), 500);
    for int64 in [true, false] {
        let gpu = open_as(|target| target.int64 &= int64);
        let dtypes = [vec![Bool, I32, U32, I64], float_dtypes(&gpu)].concat();
        let pairs = dtypes.iter().flat_map(|&from| dtypes.iter().map(move |&to| (from, to)));
        for (from, to) in
            pairs.filter(|&(from, to)| from != to && (int64 || from == I64 || to == I64))
        {
            let floats =
                whole.iter().flat_map(|&n| [n as f64, n as f64 + 0.75]).chain(special_floats(from));
            let x: Vec<u64> = match from.is_float() {
                true => floats.map(|x| encode(from, x)).collect(),
                false => whole.iter().map(|&n| wrapped(from, n.into()) as u64).collect(),
            };
            for (got, &x) in apply(&gpu, Instruction::Cast(0), from, &[&x], to).into_iter().zip(&x)
            {
                let (float, integer) = (decode(from, x), wrapped(from, x.into()));
                let want = if from.is_float() { cast!(float, to) } else { cast!(integer, to) };
                let both_nan = float.is_nan() && decode(to, got).is_nan();
                assert!(
                    got == want || both_nan,
                    "{from} {float} to {to} gave {got:#x}, not {want:#x}"
                );
            }
        }
    }
}

#[test]
fn every_half_widens_exactly_and_its_neighbours_round_to_nearest_even() {
    let gpu = open();
    let every: Vec<u64> = (0..1 << 16).collect();
    for (dtype, halfway) in [(DType::F16, 1 << 12), (DType::BF16, 1 << 15)] {
        let wide = apply(&gpu, Instruction::Input(0), dtype, &[&every], DType::F32);
        for (&got, &bits) in wide.iter().zip(&every) {
            assert!(
                is_close(decode(DType::F32, got), decode(dtype, bits), 0.0, 0.0),
                "{dtype} {bits:#x}"
            );
        }
        let near = wide
            .iter()
            .flat_map(|bits| [0, halfway - 1, halfway, halfway + 1].map(|step| bits + step));
        let between_subnormals =
            (0..4096).map(|n| encode(DType::F32, f64::from(n) * 2f64.powi(-26)));
        let special = special_floats(DType::F32).into_iter().map(|x| encode(DType::F32, x));
        let x: Vec<u64> = near.chain(between_subnormals).chain(special).collect();
        for (got, &x) in apply(&gpu, Instruction::Narrow(dtype, 0), DType::F32, &[&x], DType::F32)
            .into_iter()
            .zip(&x)
        {
            let x = f32::from_bits(x as u32);
            let want = if dtype == DType::F16 {
                f16::from_f32(x).into()
            } else {
                bf16::from_f32(x).into()
            };
            assert!(is_close(decode(DType::F32, got), want, 0.0, 0.0), "{dtype} of {x:e}");
        }
    }
}

#[test]
fn random_bits_are_the_hosts() {
    let (gpu, key) = (open(), 0x0123_4567_89ab_cdef);
    let output = empty(&gpu, Lane::U32.dtype(), &[1001]);
    launch(&gpu, Kernel { constants: vec![key], ..map(Instruction::Random(0), &[], &output) })
        .unwrap();
    let want: Vec<u64> = (0..1001).map(|i| situ_core::random_bits(key, i).into()).collect();
    assert_eq!(get_bits(&gpu, &output), want);
}
