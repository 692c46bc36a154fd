
// Q6_K: nibbles, pairs of high bits, then a signed byte of scale for each 16 weights.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let low = operand_bits(at, run / 4u * 16u + run % 2u * 8u + quad, run % 4u / 2u * 4u, 15u);
    let high = operand_bits(at, 32u + run / 4u * 8u + quad, run % 4u * 2u, 3u) << vec4(4u);
    let scale = floats(operand_byte(at, 48u, 2u * run + quad / 4u) ^ vec4(128u)) - 128.0;
    return scaled(low | high, 32.0, operand_half(at, 0u) * scale);
}
