
// Q3_K: third bits, 2-bit codes, then a 6-bit scale for each 16 weights.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let low = field(operand_byte(at, 24u, run % 4u * 2u + quad / 4u), run / 4u * 4u, 15u);
    let high = field(operand_byte(at, 26u, run % 2u * 2u + quad / 4u), run / 2u * 2u, 3u);
    let codes = operand_bits(at, 8u + run / 4u * 8u + quad, run % 4u * 2u, 3u);
    let thirds = operand_bits(at, quad, run, 1u) << vec4(2u);
    return scaled(codes | thirds, 4.0, operand_half(at, 0u) * (floats(low + 16u * high) - 32.0));
}
