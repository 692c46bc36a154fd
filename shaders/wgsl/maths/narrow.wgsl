// The dtypes that exist only in memory. `widen` reads the low bits of a word and ignores the rest;
// `bits` leaves the rest zero. WGSL's own f16 conversions may round either way and need not keep
// subnormals or infinities, so these work on the bits.

fn widen_i8(bits: u32) -> i32 {
    return i32(bits << 24u) >> 24u;
}

fn widen_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let wide = select(normal, bitcast<u32>(f32(i32(size)) * 0x1p-24), size < 0x400u);
    return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));
}

fn bits_f16(x: f32) -> u32 {
    let size = magnitude_f32(x);
    let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(i32(round(min(abs(x), 1.0) * 0x1p24)));
    let rounded = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, is_nan_f32(x));
    return rounded | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

// `widen_f16(bits_f16(x))`, without packing.
fn narrow_f16(x: f32) -> f32 {
    let size = magnitude_f32(x);
    let normal = (size + 0xfffu + ((size >> 13u) & 1u)) & 0xffffe000u;
    let finite = select(normal, bitcast<u32>(round(abs(x) * 0x1p24) * 0x1p-24), size < 0x38800000u);
    return bitcast<f32>(select(finite, max(size, 0x7f800000u), size >= 0x477ff000u) | (bitcast<u32>(x) ^ size));
}

fn widen_bf16(bits: u32) -> f32 {
    return bitcast<f32>(bits << 16u);
}

fn bits_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, is_nan_f32(x)) >> 16u;
}
