// The fields of a block of integer codes.
//
// Prelude: operand_WORDS (of a block), operand_read4, quant.wgsl

fn operand_word(at: Place, i: u32) -> vec4<u32> {
    return operand_read4(at.block + 16u * i + at.row);
}

// The same bits of each byte of a word.
fn operand_bits(at: Place, i: u32, shift: u32, mask: u32) -> vec4<u32> {
    return field(operand_word(at, i), shift, mask * 0x01010101u);
}

// The low nibbles of four words from `first` are quads 0 to 3, and the high ones the rest.
fn operand_nibbles(at: Place, first: u32, quad: u32) -> vec4<u32> {
    return operand_bits(at, first + quad % 4u, quad / 4u * 4u, 15u);
}

// Byte `i` from the start of word `first`.
fn operand_byte(at: Place, first: u32, i: u32) -> vec4<u32> {
    return field(operand_word(at, first + i / 4u), i % 4u * 8u, 255u);
}

// 16-bit field `i` of those that follow the words.
fn operand_short(at: Place, i: u32) -> vec4<u32> {
    let eight = operand_read4(at.block + 16u * operand_WORDS + 8u * i + at.row / 8u * 4u);
    return (select(eight.xxyy, eight.zzww, at.row % 8u != 0u) >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
}

fn operand_half(at: Place, i: u32) -> vec4<f32> {
    let bits = operand_short(at, i);
    return vec4(widen_f16(bits.x), widen_f16(bits.y), widen_f16(bits.z), widen_f16(bits.w));
}
