// The queries, keys or values of attention: a strided [batch, heads, rows, width].
//
// Prelude: T, operand_ALIGNED, operand_read, operand_read4

fn operand_head(batch: u32, head: u32) -> u32 {
    return batch * params.operand_batch_stride + head * params.operand_head_stride;
}

// A quad of a row, with zeros past the width.
fn operand_quad(head: u32, row: u32, quad: u32) -> T4 {
    let start = head + row * params.operand_row_stride;
    if operand_ALIGNED {
        return operand_read4(start + 4u * quad);
    }
    let columns = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let p = start + min(columns, vec4(params.operand_width - 1u)) * params.operand_column_stride;
    let values = T4(operand_read(p.x), operand_read(p.y), operand_read(p.z), operand_read(p.w));
    return select(T4(), values, columns < vec4(params.operand_width));
}
