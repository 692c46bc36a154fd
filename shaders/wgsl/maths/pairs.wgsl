// An i64 as a pair of words, (low, high), for devices that lack the type.

fn is_zero_pair(x: vec2<u32>) -> bool {
    return (x.x | x.y) == 0u;
}

fn is_negative_pair(x: vec2<u32>) -> bool {
    return i32(x.y) < 0;
}

fn pair_from_i32(x: i32) -> vec2<u32> {
    return vec2(u32(x), u32(x >> 31u));
}

fn add_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let sum = a + b;
    return vec2(sum.x, sum.y + u32(sum.x < a.x));
}

fn sub_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn neg_pair(x: vec2<u32>) -> vec2<u32> {
    return sub_pair(vec2(0u), x);
}

fn negate_pair_if(condition: bool, x: vec2<u32>) -> vec2<u32> {
    return select(x, neg_pair(x), condition);
}

fn abs_pair(x: vec2<u32>) -> vec2<u32> {
    return negate_pair_if(is_negative_pair(x), x);
}

// The whole product of two words.
fn mul_wide(a: u32, b: u32) -> vec2<u32> {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn mul_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return mul_wide(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

fn eq_pair(a: vec2<u32>, b: vec2<u32>) -> bool {
    return is_zero_pair(a ^ b);
}

fn ne_pair(a: vec2<u32>, b: vec2<u32>) -> bool {
    return !eq_pair(a, b);
}

// `a < b`, without signs.
fn below_pair(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn lt_pair(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}

fn le_pair(a: vec2<u32>, b: vec2<u32>) -> bool {
    return !lt_pair(b, a);
}

fn max_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, lt_pair(a, b));
}

fn min_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, lt_pair(a, b));
}

fn shl_pair(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let n = count.x & 31u;
    let near = vec2(x.x << n, (x.y << n) | ((x.x >> 1u) >> (31u - n)));
    let shifted = select(near, vec2(0u, near.x), count.x >= 32u);
    return select(shifted, vec2(0u), (count.y != 0u) | (count.x > 63u));
}

fn shr_pair(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let total = select(min(count.x, 63u), 63u, count.y != 0u);
    let n = total & 31u;
    let near = vec2((x.x >> n) | ((x.y << 1u) << (31u - n)), u32(i32(x.y) >> n));
    return select(near, pair_from_i32(i32(near.y)), total >= 32u);
}

// `a / b` without signs, for `b` from 1 to 2^63.
fn quotient_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if (a.y | b.y) == 0u {
        return vec2(a.x / b.x, 0u);
    }
    // The dividend's bits move out at the top as the quotient's come in at the bottom.
    var bits = a;
    var rest = vec2(0u);
    for (var i = 0u; i < 64u; i++) {
        rest = add_pair(rest, rest) | vec2(bits.y >> 31u, 0u);
        let fits = !below_pair(rest, b);
        rest = select(rest, sub_pair(rest, b), fits);
        bits = add_pair(bits, bits) | vec2(u32(fits), 0u);
    }
    return bits;
}

fn floor_div_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let divisor = abs_pair(b) | vec2(u32(is_zero_pair(b)), 0u);
    let size = quotient_pair(abs_pair(a), divisor);
    let negative = is_negative_pair(a ^ b);
    let inexact = ne_pair(mul_pair(size, divisor), abs_pair(a));
    return select(select(negate_pair_if(negative, size), ~size, negative & inexact), b, is_zero_pair(b));
}

fn rem_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(sub_pair(a, mul_pair(floor_div_pair(a, b), b)), b, is_zero_pair(b));
}

fn pow_pair(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    let one = vec2(1u, 0u);
    var power = one;
    var square = base;
    var left = select(exponent, exponent & one, is_negative_pair(exponent));
    while !is_zero_pair(left) {
        power = mul_pair(power, select(one, square, (left.x & 1u) != 0u));
        square = mul_pair(square, square);
        left = shr_pair(left, one);
    }
    return select(power, vec2(0u), is_negative_pair(exponent) & ne_pair(abs_pair(base), one));
}
