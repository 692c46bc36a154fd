
// IQ4_NL: nibbles that index a table, and a scale.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    return scaled(looked_up(operand_nibbles(at, 0u, quad), IQ4_CODES), 128.0, operand_half(at, 0u));
}
