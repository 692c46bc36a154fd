
// Q5_1: a word of fifth bits, nibbles, a scale and an offset.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let codes = operand_nibbles(at, 1u, quad) | (operand_bits(at, 0u, quad, 1u) << vec4(4u));
    return shifted(codes, operand_half(at, 0u), operand_half(at, 1u));
}
