
// Q2_K: a 4-bit scale and minimum for each 16 weights, then 2-bit codes.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let both = operand_byte(at, 0u, 2u * run + quad / 4u);
    let codes = operand_bits(at, 4u + run / 4u * 8u + quad, run % 4u * 2u, 3u);
    return shifted(codes, operand_half(at, 0u) * floats(both & vec4(15u)), -operand_half(at, 1u) * floats(both >> vec4(4u)));
}
