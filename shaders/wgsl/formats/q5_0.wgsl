
// Q5_0: a word of fifth bits, nibbles, and a scale.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let codes = operand_nibbles(at, 1u, quad) | (operand_bits(at, 0u, quad, 1u) << vec4(4u));
    return scaled(codes, 16.0, operand_half(at, 0u));
}
