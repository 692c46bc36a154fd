
// IQ4_XS: as IQ4_NL, with a 6-bit scale for each run.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let scale = field(operand_word(at, 0u), 4u * run, 15u) + 16u * field(operand_short(at, 1u), 2u * run, 3u);
    let codes = looked_up(operand_nibbles(at, 1u + 4u * run, quad), IQ4_CODES);
    return scaled(codes, 128.0, operand_half(at, 0u) * (floats(scale) - 32.0));
}
