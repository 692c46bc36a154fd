// What the readers of quantised weights share. `situ_core::Format` says how a tile lies in memory.
// Each vector here has one value for each of four neighbouring rows.

// Element [d][r] is weight d of a quad of row r.
alias Weights = array<vec4<f32>, 4>;

// The start of a tile's blocks, and the first of the four rows within the tile.
struct Place { block: u32, row: u32 }

fn floats(small: vec4<u32>) -> vec4<f32> {
    return vec4<f32>(vec4<i32>(small));
}

fn field(words: vec4<u32>, shift: u32, mask: u32) -> vec4<u32> {
    return (words >> vec4(shift)) & vec4(mask);
}

// `scale * (code - zero)`, for four codes in each word.
fn scaled(codes: vec4<u32>, zero: f32, scale: vec4<f32>) -> Weights {
    var weights: Weights;
    for (var d = 0u; d < 4u; d++) { // unrolled
        weights[d] = (floats(field(codes, 8u * d, 255u)) - zero) * scale;
    }
    return weights;
}

// `scale * code + offset`.
fn shifted(codes: vec4<u32>, scale: vec4<f32>, offset: vec4<f32>) -> Weights {
    var weights: Weights;
    for (var d = 0u; d < 4u; d++) { // unrolled
        weights[d] = fma(floats(field(codes, 8u * d, 255u)), scale, offset);
    }
    return weights;
}

// The 16 values of IQ4_NL and IQ4_XS, plus 128.
const IQ4_CODES = vec4(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u);

// Replaces each code with that byte of `table`.
fn looked_up(codes: vec4<u32>, table: vec4<u32>) -> vec4<u32> {
    var found = vec4(0u);
    for (var d = 0u; d < 4u; d++) { // unrolled
        let code = field(codes, 8u * d, 15u);
        let is_odd = (code & vec4(4u)) != vec4(0u);
        let word = select(select(table.xxxx, table.yyyy, is_odd), select(table.zzzz, table.wwww, is_odd), code > vec4(7u));
        found |= ((word >> ((code & vec4(3u)) * 8u)) & vec4(255u)) << vec4(8u * d);
    }
    return found;
}

// The scale and the minimum of a run of Q4_K or Q5_K, from the first three words.
fn six_bit_pair(words: array<vec4<u32>, 3>, run: u32) -> array<vec4<f32>, 2> {
    let shift = run % 4u * 8u;
    var pair: array<vec4<f32>, 2>;
    for (var i = 0u; i < 2u; i++) { // unrolled
        let late = field(words[2], shift + 4u * i, 15u) | field(words[i], shift + 2u, 48u);
        pair[i] = floats(select(late, field(words[i], shift, 63u), run < 4u));
    }
    return pair;
}
