
// An operand of a matrix product: a strided [batch, side, depth], where the side is m or n.
//
// Prelude: T, Block, operand_LAYOUT, operand_read, operand_read4, operand_position (of a batch)

struct operand_Cursor { lines: vec4<u32> }

// Prepares to read lines `first..first + 4`. Those past the side repeat earlier ones.
fn operand_open(batch: u32, first: u32) -> operand_Cursor {
    var lines = min(first + vec4(0u, 1u, 2u, 3u), vec4(params.operand_side - 1u));
    if operand_LAYOUT == QUADS_ALONG_SIDE {
        lines = vec4(min(first, params.operand_side - 4u));
    }
    return operand_Cursor(operand_position(batch) + lines * params.operand_side_stride);
}

// The cursor's lines at depths `k..k + 4`. Depths past the last repeat it.
fn operand_block(cursor: operand_Cursor, k: u32) -> Block {
    let lines = cursor.lines;
    var block: Block;
    if operand_LAYOUT == QUADS_ALONG_DEPTH {
        for (var line = 0u; line < 4u; line++) { // unrolled
            block[line] = operand_read4(lines[line] + k);
        }
        return transposed(block);
    }
    let steps = depths(k) * params.operand_depth_stride;
    for (var depth = 0u; depth < 4u; depth++) { // unrolled
        let p = lines + steps[depth];
        if operand_LAYOUT == QUADS_ALONG_SIDE {
            block[depth] = operand_read4(p.x);
        } else {
            block[depth] = T4(operand_read(p.x), operand_read(p.y), operand_read(p.z), operand_read(p.w));
        }
    }
    return block;
}
