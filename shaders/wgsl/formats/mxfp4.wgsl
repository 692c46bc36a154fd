
// MXFP4: 4-bit floats, and a byte of exponent. The table has twice their values, plus 12.
fn operand_unpack(at: Place, run: u32, quad: u32) -> Weights {
    let exponent = (vec4(operand_read(at.block + 64u + at.row / 4u)) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
    let scale = select((exponent - 1u) << vec4(23u), (exponent + 1u) << vec4(21u), exponent < vec4(2u));
    let table = vec4(0x0f0e0d0cu, 0x18141210u, 0x090a0b0cu, 0x00040608u);
    return scaled(looked_up(operand_nibbles(at, 0u, quad), table), 12.0, bitcast<vec4<f32>>(scale));
}
