//! Operators, conversions and built-in functions, on edge values.

use std::fmt::Debug;

use bytemuck::Pod;
use half::f16;

use crate::rig::Job;

const ENABLE: &str = "enable f16; enable wgpu_f64;";

/// Evaluates each of `expressions`, which are separated by `;`, on wgpu and as C++.
///
/// `a` and `b` take every pair of `values`, and `c` a third. They have type `T`, which is first
/// `ty` and then a vector of it. `B`, `I`, `U`, `L`, `W`, `H`, `F` and `D` are the bool, i32, u32,
/// i64, u64, f16, f32 and f64 of that shape.
fn compare<T: Pod + Debug>(
    ty: &str,
    values: &[T],
    expressions: &str,
    agree: impl Fn(T, T) -> bool,
) {
    let expressions: Vec<_> = expressions.split(';').map(str::trim).collect();
    let scalars = [ty, "bool", "i32", "u32", "i64", "u64", "f16", "f32", "f64"];
    let mut statements = [String::new(), String::new()];
    for (number, expression) in expressions.iter().enumerate() {
        let (mut scalar, mut vector) = (format!("T({expression})"), format!("T({expression})"));
        for (letter, name) in "TBIULWHFD".chars().zip(scalars) {
            for (open, close) in [("", "("), ("<", ">")] {
                let mark = format!("{open}{letter}{close}");
                scalar = scalar.replace(&mark, &format!("{open}{name}{close}"));
                vector = vector.replace(&mark, &format!("{open}vec3<{name}> {close}"));
            }
        }
        statements[0] += &format!("output[at + {}u] = {scalar};\n", 2 * number);
        statements[1] += &format!("output[at + {}u] = {vector}[at % 3u];\n", 2 * number + 1);
    }
    let ([scalars, vectors], n, width) = (statements, values.len(), 2 * expressions.len() + 1);
    let wgsl = format!(
        "{ENABLE}
        @group(0) @binding(0) var<storage, read> input: array<{ty}>;
        @group(0) @binding(1) var<storage, read_write> output: array<{ty}>;
        fn scalars(at: u32, a: {ty}, b: {ty}, c: {ty}) {{ {scalars} }}
        fn vectors(at: u32, a: vec3<{ty}>, b: vec3<{ty}>, c: vec3<{ty}>) {{ {vectors} }}
        @compute @workgroup_size({n})
        fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let v = vec3(input[id.x], input[id.y], input[(id.x * 5u + id.y * 3u) % {n}u]);
            let at = (id.y * {n}u + id.x) * {width}u;
            scalars(at, v.x, v.y, v.z);
            vectors(at, v, v.yzx, v.zxy);
        }}"
    );
    let zeros = vec![T::zeroed(); n * n * width + n % 2];
    let job = Job::new(&wgsl, [1, n as u32, 1]).bind(values).bind(&zeros);
    let (host, gpu) = (job.on_host::<T>(), job.on_wgpu::<T>());
    let mut failures = std::collections::BTreeMap::new();
    for (i, (&host, &gpu)) in host.iter().zip(&gpu).enumerate() {
        if !agree(host, gpu) {
            let (x, y) = (i / width % n, i / width / n);
            let v = [x, y, (x * 5 + y * 3) % n].map(|it| values[it]);
            let failure = format!("of {v:?} is {host:?} as C++, but {gpu:?} on wgpu");
            failures.entry((expressions[i % width / 2], i % width % 2)).or_insert(failure);
        }
    }
    assert!(failures.is_empty(), "{ty}: {failures:#?}");
}

const INTEGERS: &str = "a + b; a - b; a * b; a / b; a % b; a / T(7); a % T(7); a & b; a | b; a ^ b;
    ~a; a < b; a <= b; a > b; a >= b; a == b; a != b; (a < b) & (b < c); (a < b) | !(b < c); B(a);
    abs(a); min(a, b); max(a, b); clamp(a, min(b, c), max(b, c)); select(a, b, c > a);
    a << (U(b) & U(31)); a >> (U(b) & U(31)); a << U(5); a >> U(31); W(U(a));
    W(bitcast<U>(F(a))); bitcast<W>(D(a)) >> U(32)";
const WORDS: &str = "countOneBits(a); countLeadingZeros(a); countTrailingZeros(a); reverseBits(a);
    firstLeadingBit(a); firstTrailingBit(a); extractBits(a, at % 37u, at % 41u);
    insertBits(a, b, at % 37u, at % 41u)";
const SIGNED: &str = "-a; sign(a); L(I(a)); L(a) >> U(9)";

#[test]
fn words_agree_with_wgpu() {
    let values = [0, 1, -1, 2, -7, 31, 32, 768, 0x0123_4567, -0x0100_0001, i32::MAX, i32::MIN];
    compare("i32", &values, &[INTEGERS, WORDS, SIGNED].join(";"), |a, b| a == b);
    compare("u32", &values.map(|it| it as u32), &[INTEGERS, WORDS].join(";"), |a, b| a == b);
}

#[test]
fn wide_integers_agree_with_wgpu() {
    let values = [0, 1, -1, -7, 63, 1 << 32, 0x0123_4567_89ab_cdef, i64::MAX, i64::MIN];
    let shifts = "a << (U(b) & U(63)); a >> (U(b) & U(63))";
    compare("i64", &values, &[INTEGERS, shifts, SIGNED].join(";"), |a, b| a == b);
    compare("u64", &values.map(|it| it as u64), &[INTEGERS, shifts].join(";"), |a, b| a == b);
}

/// These are exact or correctly rounded, where no operand overflows.
const EXACT: &str = "a + b; a - b; a * b; -a; a < b; a <= b; a == b; a != b; B(a); abs(a); sign(a);
    min(a, b); max(a, b); clamp(a, min(b, c), max(b, c)); saturate(a); floor(a); ceil(a); trunc(a);
    fract(a * T(4)); step(a, b); select(a, b, c > a); modf(a).whole; modf(a).fract;
    ldexp(a, I(-3)); I(a); U(a); D(a)";
/// Lavapipe rounds 1.5 to 1 in f64, and skips a conversion to f32 and back.
const NARROW: &str = "round(a); F(a)";
/// wgpu cannot do all of these in f16.
const WIDE: &str = "frexp(a).fract; frexp(a).exp; L(a); W(a)";

#[test]
fn exact_float_operations_agree_with_wgpu() {
    let values = [0.0, -0.0, 0.5, -0.5, 1.0, 1.5, 2.5, -2.5, 0.3, -3.75, 200.0, -129.5];
    compare("f16", &values.map(f16::from_f64), &[EXACT, NARROW].join(";"), |a, b| a == b);
    let large = [2147483520.0, 2147483648.0, -2147483904.0, 4294967296.0, 1e19, -1e19, 16777217.0];
    let values = [&values[..], &large].concat();
    compare("f64", &values, &[EXACT, WIDE].join(";"), |a, b| a == b);
    let halves = "quantizeToF16(clamp(floor(a), T(-2000), T(2000)))";
    let values: Vec<_> = values.iter().map(|&it| it as f32).collect();
    compare("f32", &values, &[EXACT, NARROW, WIDE, halves].join(";"), |a, b| a == b);
}

const INEXACT: &str = "a / b; fma(a, b, c); mix(a, b, c); sqrt(abs(a)); inverseSqrt(abs(a));
    (abs(a) + T(9)) % T(4); -(abs(a) + T(9)) % T(4); smoothstep(T(-1), T(2), a);
    length(a); distance(a, b)";
const TRANSCENDENTAL: &str = "sin(a); cos(a); tan(a / T(3)); sinh(a); cosh(a); tanh(a); exp(a);
    exp2(a); log(abs(a)); log2(abs(a)); pow(abs(a), b); asin(a / T(4)); acos(a / T(4)); atan(a);
    atan2(a, b); asinh(a); acosh(abs(a) + T(1)); atanh(a / T(4)); radians(a); degrees(a)";

#[test]
fn inexact_float_operations_are_close_to_wgpus() {
    let close = |a: f64, b: f64, error: f64| (a - b).abs() <= error * b.abs().max(1.0);
    let values = [0.125, -0.3, 0.7, 1.0, -1.5, 2.25, -2.9, 3.0];
    let all = [INEXACT, TRANSCENDENTAL].join(";");
    // WGSL allows sin and cos an error of 2^-11 in f32, and of 2^-7 in f16.
    let (single, half) = (2f64.powi(-11), 2f64.powi(-7));
    compare("f32", &values.map(|it| it as f32), &all, |a, b| close(a.into(), b.into(), single));
    compare("f16", &values.map(f16::from_f64), &all, |a, b| close(a.into(), b.into(), half));
    compare("f64", &values, INEXACT, |a, b| close(a, b, 1e-7));
}

/// Expressions and their values by the WGSL specification. `i`, `u`, `l`, `f` and `h` hide a value
/// from constant evaluation.
const SPECIFIED: &[(&str, u32)] = &[
    ("u32(i(2147483647) + 1)", 0x8000_0000),
    ("u32(-i(-2147483648))", 0x8000_0000),
    ("u32(abs(i(-2147483648)))", 0x8000_0000),
    ("u32(i(65536) * 65536)", 0),
    ("u(7) / u(0)", 7),
    ("u(7) % u(0)", 0),
    ("u32(i(-2147483648) / i(-1))", 0x8000_0000),
    ("u32(i(-2147483648) % i(-1))", 0),
    ("u32(i(-1) % 768)", u32::MAX),
    ("u32(i(-7) / 2)", -3i32 as u32),
    ("u(0x80000000) / u(0xffffffff)", 0),
    ("u32(dot(vec2(i(2147483647), 2), vec2(2, 2)))", 2),
    // wgpu leaves large shift counts to the driver.
    ("u(1) << u(33)", 2),
    ("u(8) >> u(32)", 8),
    ("u32(i(-8) >> u(34))", -2i32 as u32),
    ("u32(i(-1) << u(31))", 0x8000_0000),
    ("u32(l(1) << u(65))", 2),
    ("u32((l(1) << u(33)) >> 32u)", 2),
    ("(vec2(u(1)) << vec2(u(32), 4u)).x", 1),
    ("u32(i32(f(1e20)))", 2147483520),
    ("u32(i32(f(-1e20)))", 0x8000_0000),
    ("u32(f(1e20))", 4294967040),
    ("u32(f(-1.5))", 0),
    ("u32(i32(f(-1.9)))", u32::MAX),
    ("u32(clamp(i(5), i(9), i(2)))", 2),
    ("bitcast<u32>(round(f(2.5)))", 2f32.to_bits()),
    ("u32(round(f64(f(1.5))) * 10 + round(f64(f(2.5))))", 22),
    ("bitcast<u32>(f32(f64(f(3)) / 10))", 0.3f32.to_bits()),
    ("u32(i32(h(-65504)) + i32(i64(h(65504))) + 4)", 4),
    ("bitcast<u32>(f(-5.5) % 2.0)", (-1.5f32).to_bits()),
    // 4097² is odd and has 25 bits, so an unfused product would lose the 1.
    ("u32(fma(f(4097), 4097, -16785408))", 1),
    ("u32(firstLeadingBit(i(-1)))", u32::MAX),
    ("u32(firstLeadingBit(i(-5)))", 2),
    ("u32(countOneBits(l(-1)))", 64),
    ("u32(countTrailingZeros(l(0)))", 64),
    ("u32(firstLeadingBit(l(1) << 40u))", 40),
    ("u32(extractBits(i(0xf0), 4, 4))", u32::MAX),
    ("extractBits(u(0xf0000000), u(28), u(9))", 15),
    ("insertBits(u(1), 0xffffffff, u(32), u(4))", 1),
    ("insertBits(u(1), 6, u(0), u(32))", 6),
    ("pack4x8unorm(vec4(f(-1), 0.5, 1, 2))", 0xffff_8000),
    ("pack4x8snorm(vec4(f(-2), -0.5, 0.5, 2))", 0x7f40_c181),
    ("pack2x16unorm(vec2(f(0.5), 2))", 0xffff_8000),
    ("pack2x16snorm(vec2(f(-1), 0.5))", 0x4000_8001),
    ("pack2x16float(vec2(f(1), -65504))", 0xfbff_3c00),
    ("pack4xI8(vec4(i(-1), 256, 2, -128))", 0x8002_00ff),
    ("pack4xU8(vec4(u(257), 2, 3, 511))", 0xff03_0201),
    ("pack4xI8Clamp(vec4(i(-200), 200, -1, 1))", 0x01ff_7f80),
    ("pack4xU8Clamp(vec4(u(256), 1, 2, 3))", 0x0302_01ff),
    ("u32(unpack4xI8(u(0x0000ff00)).y)", u32::MAX),
    ("unpack4xU8(u(0xfe000000)).w", 254),
    ("bitcast<u32>(unpack4x8snorm(u(0x80)).x)", (-1f32).to_bits()),
    ("bitcast<u32>(unpack4x8unorm(u(0x330000)).z)", 0.2f32.to_bits()),
    ("bitcast<u32>(unpack2x16snorm(u(0x80000000)).y)", (-1f32).to_bits()),
    ("bitcast<u32>(unpack2x16unorm(u(0xffff)).x)", 1f32.to_bits()),
    ("bitcast<u32>(unpack2x16float(u(0x00010000)).y)", (1.0f32 / 16777216.0).to_bits()),
    ("u32(dot4I8Packed(u(0x80ff0201), 0x80020304))", 16384 - 2 + 6 + 4),
    ("dot4U8Packed(u(0xff000001), 0xff000002)", 255 * 255 + 2),
    ("bitcast<u32>(vec2(h(2048) + 1, h(2048) + 3))", 0x6802_6800),
    ("bitcast<u32>(vec2(f16(f(0.1)), -h(0)))", 0x8000_2e66),
    ("bitcast<u32>(vec2(f16(f(6e-8)), f16(f(65519))))", 0x7bff_0001),
    ("u32(bitcast<vec2<f16>>(u(0x42003c00)).y)", 3),
    // naga's SPIR-V extends by the sign of the result's type. Its constants, like these, do not.
    ("u32(i64(u(0xffffffff)) >> 32u)", 0),
    ("u32(u64(i(-1)) >> 32u)", u32::MAX),
    ("u32(all(vec2(u(1), 0) > vec2(0))) + 2 * u32(any(vec2(u(1), 0) > vec2(0)))", 2),
];

#[test]
fn edge_cases_have_the_specified_values() {
    let statements =
        SPECIFIED.iter().enumerate().map(|(i, it)| format!("output[{i}] = {};\n", it.0));
    let wgsl = format!(
        "{ENABLE}
        @group(0) @binding(0) var<storage, read_write> output: array<u32>;
        fn i(x: i32) -> i32 {{ return x; }}
        fn u(x: u32) -> u32 {{ return x; }}
        fn l(x: i64) -> i64 {{ return x; }}
        fn f(x: f32) -> f32 {{ return x; }}
        fn h(x: f16) -> f16 {{ return x; }}
        @compute @workgroup_size(1) fn main() {{ {} }}",
        statements.collect::<String>()
    );
    let output = Job::new(&wgsl, [1; 3]).bind(&[77u32; SPECIFIED.len()]).on_host::<u32>();
    for ((expression, expected), got) in SPECIFIED.iter().zip(output) {
        assert_eq!(got, *expected, "{expression}");
    }
}
