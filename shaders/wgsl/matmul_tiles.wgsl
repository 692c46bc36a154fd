// A matrix product for GPUs, through tiles in workgroup memory.
//
// Work:    SIDE x SIDE threads each keep BLOCKS x BLOCKS blocks of results in registers. The blocks
//          lie SIDE quads apart, so neighbouring threads read neighbouring quads of a tile.
// Prelude: SIDE, BLOCKS, DEPTH (of a tile), a_LAYOUT, b_LAYOUT, matmul.wgsl

const THREADS = SIDE * SIDE;
// The quads across a tile, and the blocks in one.
const QUADS = SIDE * BLOCKS;
const STAGED = QUADS * DEPTH / 4u;

var<workgroup> a_tile: array<T4, DEPTH * QUADS>;
var<workgroup> b_tile: array<T4, DEPTH * QUADS>;

// The (quad, depth) of block `number` of a tile. Neighbours are neighbours in memory.
fn staged(number: u32, quads: u32) -> vec2<u32> {
    if quads == QUADS_ALONG_SIDE {
        return vec2(number % QUADS, number / QUADS * 4u);
    }
    return vec2(number / (DEPTH / 4u), number % (DEPTH / 4u) * 4u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= params.groups {
        return;
    }
    let tile = tile_of(group, 4u * QUADS, 4u * QUADS);
    let x = thread % SIDE;
    let y = thread / SIDE;
    // The first STAGED threads bring in a block of `a`, and the last STAGED one of `b`.
    let a_place = staged(thread % STAGED, a_LAYOUT);
    let b_place = staged(thread % STAGED, b_LAYOUT);
    let rows = a_open(tile.batch, tile.m + 4u * a_place.x);
    let columns = b_open(tile.batch, tile.n + 4u * b_place.x);

    var sums: array<array<Block, BLOCKS>, BLOCKS>;
    for (var k = tile.first_k; k < tile.end_k; k += DEPTH) {
        if thread < STAGED {
            var block = Block();
            if k + a_place.y < tile.end_k {
                block = trimmed(a_block(rows, k + a_place.y), k + a_place.y);
            }
            for (var d = 0u; d < 4u; d++) { // unrolled
                a_tile[(a_place.y + d) * QUADS + a_place.x] = block[d];
            }
        }
        if thread >= THREADS - STAGED {
            var block = Block();
            if k + b_place.y < tile.end_k {
                block = trimmed(b_block(columns, k + b_place.y), k + b_place.y);
            }
            for (var d = 0u; d < 4u; d++) { // unrolled
                b_tile[(b_place.y + d) * QUADS + b_place.x] = block[d];
            }
        }
        workgroupBarrier();
        for (var d = 0u; d < DEPTH; d++) {
            for (var i = 0u; i < BLOCKS; i++) { // unrolled
                let a = a_tile[d * QUADS + i * SIDE + y];
                for (var j = 0u; j < BLOCKS; j++) { // unrolled
                    let b = b_tile[d * QUADS + j * SIDE + x];
                    for (var r = 0u; r < 4u; r++) { // unrolled
                        sums[i][j][r] = multiply_add(a[r], b, sums[i][j][r]);
                    }
                }
            }
        }
        workgroupBarrier();
    }

    // Blocks queue up in registers, so that the store program is compiled only once.
    for (var number = 0u; number < BLOCKS * BLOCKS; number++) {
        let m = tile.m + 4u * (number / BLOCKS * SIDE + y);
        let n = tile.n + 4u * (number % BLOCKS * SIDE + x);
        var quads = arranged(sums[0][0]);
        for (var q = 0u; q < 4u; q++) {
            emit(tile, m, n, q, quads[0]);
            quads = Block(quads[1], quads[2], quads[3], quads[3]);
        }
        for (var i = 0u; i < BLOCKS; i++) { // unrolled
            for (var j = 0u; j < BLOCKS; j++) { // unrolled
                sums[i][j] = sums[(i + (j + 1u) / BLOCKS) % BLOCKS][(j + 1u) % BLOCKS];
            }
        }
    }
}
