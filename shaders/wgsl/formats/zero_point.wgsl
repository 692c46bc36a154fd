// Q4_Z and Q8_Z: codes in order, an f32 scale and a zero.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    // The codes fill as many words as each has bits.
    let bits = operand_WORDS - 1u;
    let codes = operand_word(at, quad * bits / 8u) >> vec4(quad * 4u * bits % 32u);
    let scale = bitcast<vec4<f32>>(operand_word(at, bits));
    let zero = operand_half(at, 0u);
    var weights: Weights;
    for (var d = 0u; d < 4u; d++) { // unrolled
        weights[d] = (floats(field(codes, bits * d, (1u << bits) - 1u)) - zero) * scale;
    }
    return weights;
}
