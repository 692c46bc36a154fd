
// F16, BF16 and F32, which are bound as what they are.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let p = at.block + 64u * quad + at.row;
    return Weights(operand_read4(p), operand_read4(p + 16u), operand_read4(p + 32u), operand_read4(p + 48u));
}
