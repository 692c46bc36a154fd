// 32-bit integers. No divisor here is zero, no shift reaches the width and no remainder is signed,
// because drivers disagree about those.

fn floor_div_u32(a: u32, b: u32) -> u32 {
    return select(a / max(b, 1u), 0u, b == 0u);
}

fn rem_u32(a: u32, b: u32) -> u32 {
    return a % max(b, 1u);
}

fn magnitude_i32(x: i32) -> u32 {
    return select(u32(x), 0u - u32(x), x < 0);
}

fn abs_i32(x: i32) -> i32 {
    return i32(magnitude_i32(x));
}

fn floor_div_i32(a: i32, b: i32) -> i32 {
    let size = floor_div_u32(magnitude_i32(a), magnitude_i32(b));
    let inexact = (size * magnitude_i32(b) != magnitude_i32(a)) & (b != 0);
    return i32(select(size, 0u - size - u32(inexact), (a ^ b) < 0));
}

fn rem_i32(a: i32, b: i32) -> i32 {
    return select(a - floor_div_i32(a, b) * b, 0, b == 0);
}

fn pow_u32(base: u32, exponent: u32) -> u32 {
    var power = 1u;
    var square = base;
    for (var left = exponent; left != 0u; left >>= 1u) {
        power *= select(1u, square, (left & 1u) != 0u);
        square *= square;
    }
    return power;
}

fn pow_i32(base: i32, exponent: i32) -> i32 {
    let power = i32(pow_u32(u32(base), u32(select(exponent, exponent & 1, exponent < 0))));
    return select(power, 0, (exponent < 0) & (magnitude_i32(base) != 1u));
}

fn shl_u32(x: u32, count: u32) -> u32 {
    return select(0u, x << (count & 31u), count < 32u);
}

fn shr_u32(x: u32, count: u32) -> u32 {
    return select(0u, x >> (count & 31u), count < 32u);
}

fn shl_i32(x: i32, count: i32) -> i32 {
    return i32(shl_u32(u32(x), u32(count)));
}

fn shr_i32(x: i32, count: i32) -> i32 {
    return x >> min(u32(count), 31u);
}

fn mix_round(state: vec2<u32>, rotation: u32) -> vec2<u32> {
    let sum = state.x + state.y;
    return vec2(sum, ((state.y << rotation) | (state.y >> (32u - rotation))) ^ sum);
}

fn mix_rounds(state: vec2<u32>, r: vec4<u32>) -> vec2<u32> {
    return mix_round(mix_round(mix_round(mix_round(state, r.x), r.y), r.z), r.w);
}

// Threefry-2x32 with 20 rounds, folded to one word, as on the host.
fn random_bits(key: vec2<u32>, index: u32) -> u32 {
    let parity = key.x ^ key.y ^ 0x1bd11bdau;
    let odd = vec4(13u, 15u, 26u, 6u);
    let even = vec4(17u, 29u, 16u, 24u);
    var state = vec2(index, 0u) + key;
    state = mix_rounds(state, odd) + vec2(key.y, parity + 1u);
    state = mix_rounds(state, even) + vec2(parity, key.x + 2u);
    state = mix_rounds(state, odd) + vec2(key.x, key.y + 3u);
    state = mix_rounds(state, even) + vec2(key.y, parity + 4u);
    state = mix_rounds(state, odd) + vec2(parity, key.x + 5u);
    return state.x ^ state.y;
}
