// For devices with i64. Their rarer operations go through `pairs.wgsl`, and a function here takes
// the place of its namesake there.

fn pair_from_i64(x: i64) -> vec2<u32> {
    return vec2(u32(x), u32(x >> 32u));
}

fn i64_from_pair(x: vec2<u32>) -> i64 {
    return i64(u64_from_pair(x));
}

fn u64_from_pair(x: vec2<u32>) -> u64 {
    return u64(x.x) | (u64(x.y) << 32u);
}

fn quotient_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return pair_from_i64(i64(u64_from_pair(a) / u64_from_pair(b)));
}

fn mul_wide(a: u32, b: u32) -> vec2<u32> {
    let product = u64(a) * u64(b);
    return vec2(u32(product), u32(product >> 32u));
}
