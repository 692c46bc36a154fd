// A quantised matrix `b` as the second operand of a matrix product.
//
// Prelude: b_weights, matmul.wgsl

fn b_open(batch: u32, first: u32) -> u32 {
    return first;
}

fn b_block(row: u32, k: u32) -> Block {
    return b_weights(row, k / 32u, k / 4u % 8u);
}
