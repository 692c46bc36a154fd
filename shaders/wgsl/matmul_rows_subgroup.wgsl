
// The rows of a register tile, of which each lane of a subgroup reads a block and shares it.
//
// Prelude: BLOCKS (at most the lanes of a subgroup), T (of 32 bits), matmul.wgsl

fn open_rows(tile: Tile) -> a_Cursor {
    return a_open(tile.batch, tile.m + 4u * (subgroupExclusiveAdd(1u) % BLOCKS));
}

fn row_blocks(rows: a_Cursor, k: u32) -> array<Block, BLOCKS> {
    let own = trimmed(a_block(rows, k), k);
    var blocks: array<Block, BLOCKS>;
    for (var i = 0u; i < BLOCKS; i++) { // unrolled
        for (var d = 0u; d < 4u; d++) { // unrolled
            blocks[i][d] = subgroupBroadcast(own[d], i);
        }
    }
    return blocks;
}
