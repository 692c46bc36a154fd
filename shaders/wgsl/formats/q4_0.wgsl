
// Q4_0: nibbles about 8, and a scale.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    return scaled(operand_nibbles(at, 0u, quad), 8.0, operand_half(at, 0u));
}
