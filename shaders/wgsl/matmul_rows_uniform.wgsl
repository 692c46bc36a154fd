
// The rows of a register tile, which every thread reads from the same addresses.
//
// Prelude: BLOCKS, matmul.wgsl

alias Rows = array<a_Cursor, BLOCKS>;

fn open_rows(tile: Tile) -> Rows {
    var rows: Rows;
    for (var i = 0u; i < BLOCKS; i++) { // unrolled
        rows[i] = a_open(tile.batch, tile.m + 4u * i);
    }
    return rows;
}

fn row_blocks(rows: Rows, k: u32) -> array<Block, BLOCKS> {
    var blocks: array<Block, BLOCKS>;
    for (var i = 0u; i < BLOCKS; i++) { // unrolled
        blocks[i] = trimmed(a_block(rows[i], k), k);
    }
    return blocks;
}
