
// Q8_0: signed bytes, and a scale.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    return scaled(operand_word(at, quad) ^ vec4(0x80808080u), 128.0, operand_half(at, 0u));
}
