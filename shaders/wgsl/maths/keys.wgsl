// Keys for sorting, as (low, high) words that order as unsigned numbers. A 32-bit lane leaves the
// high word zero. NaN is the largest, and -0 ties with 0.

fn bool_order_key(x: bool) -> vec2<u32> {
    return vec2(u32(x), 0u);
}

fn u32_order_key(x: u32) -> vec2<u32> {
    return vec2(x, 0u);
}

fn i32_order_key(x: i32) -> vec2<u32> {
    return vec2(u32(x) ^ 0x80000000u, 0u);
}

fn pair_order_key(x: vec2<u32>) -> vec2<u32> {
    return x ^ vec2(0u, 0x80000000u);
}

fn i64_order_key(x: i64) -> vec2<u32> {
    return pair_order_key(pair_from_i64(x));
}

fn f32_order_key(x: f32) -> vec2<u32> {
    let size = i32(magnitude_f32(x));
    return i32_order_key(select(select(size, -size, is_negative_f32(x)), 0x7fffffff, is_nan_f32(x)));
}

fn f64_order_key(x: f64) -> vec2<u32> {
    let key = pair_order_key(negate_pair_if(is_negative_f64(x), magnitude_f64(x)));
    return select(key, vec2(0xffffffffu), is_nan_f64(x));
}
