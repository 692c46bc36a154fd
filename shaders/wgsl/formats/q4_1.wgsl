
// Q4_1: nibbles, a scale and an offset.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    return shifted(operand_nibbles(at, 0u, quad), operand_half(at, 0u), operand_half(at, 1u));
}
