
// Q5_K: a 6-bit scale and minimum for each run, fifth bits, then nibbles.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let pair = six_bit_pair(array(operand_word(at, 0u), operand_word(at, 1u), operand_word(at, 2u)), run);
    let codes = operand_bits(at, 11u + run / 2u * 8u + quad, run % 2u * 4u, 15u);
    let fifths = operand_bits(at, 3u + quad, run, 1u) << vec4(4u);
    return shifted(codes | fifths, operand_half(at, 0u) * pair[0], -operand_half(at, 1u) * pair[1]);
}
