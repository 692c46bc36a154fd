
// What the products share that bring tiles into workgroup memory, a block for each thread.
//
// Prelude: DEPTH (of a tile), matmul.wgsl

// The (quad, depth) of block `number` of a tile. Neighbours are neighbours in memory.
fn staged(number: u32, quads: u32, lie: u32) -> vec2<u32> {
    if lie == QUADS_ALONG_SIDE {
        return vec2(number % quads, number / quads * 4u);
    }
    return vec2(number / (DEPTH / 4u), number % (DEPTH / 4u) * 4u);
}

// Blocks past the slice repeat its last, so that no test stands between the loads.
fn within(tile: Tile, k: u32) -> u32 {
    return min(k, (tile.end_k - 1u) & ~3u);
}

// The block at depth `k`, with zeros from depth `end` on.
fn before(end: u32, block: Block, k: u32) -> Block {
    var kept: Block;
    for (var d = 0u; d < 4u; d++) { // unrolled
        kept[d] = select(T4(), block[d], k + select(0u, d, RAGGED) < end);
    }
    return kept;
}
