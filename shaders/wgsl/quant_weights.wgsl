// A quantised matrix.
//
// Prelude: operand_RUNS (of a block), operand_STRIDE (of a tile's blocks), quant.wgsl, and a file of
//          formats/, whose operand_unpack takes a run of a block

// A quad of a run of four rows, from a multiple of four. Rows past the end repeat others.
fn operand_weights(row: u32, run: u32, quad: u32) -> Weights {
    let block = (min(row, params.operand_rows - 1u) / 16u * params.runs + run) / operand_RUNS;
    return operand_unpack(Place(block * operand_STRIDE, row % 16u), run % operand_RUNS, quad);
}
