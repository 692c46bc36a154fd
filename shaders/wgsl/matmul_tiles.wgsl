// A matrix product for GPUs, through tiles in workgroup memory.
//
// Work:    DOWN x ACROSS threads each keep TALL x WIDE blocks of results in registers. While they
//          multiply one pair of tiles, the next is on its way from memory into registers.
// Prelude: DOWN, ACROSS (both at least 8), TALL, WIDE, DEPTH (of a tile), UNROLL (divides it),
//          Staged4 (holds an operand exactly), a_LAYOUT, b_LAYOUT, matmul.wgsl, matmul_staging.wgsl

const THREADS = DOWN * ACROSS;
// The quads across each tile, and the blocks in it. A thread brings in one of each at most.
const A_QUADS = DOWN * TALL;
const B_QUADS = ACROSS * WIDE;
const A_BLOCKS = A_QUADS * DEPTH / 4u;
const B_BLOCKS = B_QUADS * DEPTH / 4u;

var<workgroup> a_tile: array<Staged4, DEPTH * A_QUADS>;
var<workgroup> b_tile: array<Staged4, DEPTH * B_QUADS>;

// A thread's (column, row) among the threads. Four neighbours form a square, and so read only two
// quads of either tile.
fn seat(thread: u32) -> vec2<u32> {
    let run = thread / 32u;
    return vec2(
        run % (ACROSS / 8u) * 8u + thread / 2u % 8u,
        run / (ACROSS / 8u) * 4u + thread / 16u % 2u * 2u + thread % 2u,
    );
}

// Neighbours that bring in different depths would write to one bank, so the quads of each eight
// change places by this much.
fn twist(depth: u32, lie: u32) -> u32 {
    return select(depth / 4u % 4u * 2u, 0u, lie == QUADS_ALONG_SIDE);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= params.groups {
        return;
    }
    let tile = tile_of(group, 4u * A_QUADS, 4u * B_QUADS);
    let own = seat(thread);
    let brings_a = A_BLOCKS == THREADS || thread < A_BLOCKS;
    let brings_b = B_BLOCKS == THREADS || thread >= THREADS - B_BLOCKS;
    let a_place = staged(thread % A_BLOCKS, A_QUADS, a_LAYOUT);
    let b_place = staged(thread % B_BLOCKS, B_QUADS, b_LAYOUT);
    let rows = a_open(tile.batch, tile.m + 4u * a_place.x);
    let columns = b_open(tile.batch, tile.n + 4u * b_place.x);

    var a_next: Block;
    var b_next: Block;
    if brings_a { a_next = a_block(rows, within(tile, tile.first_k + a_place.y)); }
    if brings_b { b_next = b_block(columns, within(tile, tile.first_k + b_place.y)); }
    var sums: array<array<Block, WIDE>, TALL>;
    for (var k = tile.first_k; k < tile.end_k; k += DEPTH) {
        if brings_a {
            let block = before(tile.end_k, a_next, k + a_place.y);
            for (var d = 0u; d < 4u; d++) { // unrolled
                a_tile[(a_place.y + d) * A_QUADS + (a_place.x ^ twist(a_place.y, a_LAYOUT))] = Staged4(block[d]);
            }
        }
        if brings_b {
            let block = before(tile.end_k, b_next, k + b_place.y);
            for (var d = 0u; d < 4u; d++) { // unrolled
                b_tile[(b_place.y + d) * B_QUADS + (b_place.x ^ twist(b_place.y, b_LAYOUT))] = Staged4(block[d]);
            }
        }
        workgroupBarrier();
        if brings_a { a_next = a_block(rows, within(tile, k + DEPTH + a_place.y)); }
        if brings_b { b_next = b_block(columns, within(tile, k + DEPTH + b_place.y)); }
        for (var top = 0u; top < DEPTH; top += UNROLL) {
            for (var d = 0u; d < UNROLL; d++) { // unrolled
                for (var i = 0u; i < TALL; i++) { // unrolled
                    let a = T4(a_tile[(top + d) * A_QUADS + i * DOWN + (own.y ^ twist(top + d, a_LAYOUT))]);
                    for (var j = 0u; j < WIDE; j++) { // unrolled
                        let b = T4(b_tile[(top + d) * B_QUADS + j * ACROSS + (own.x ^ twist(top + d, b_LAYOUT))]);
                        for (var r = 0u; r < 4u; r++) { // unrolled
                            sums[i][j][r] = multiply_add(a[r], b, sums[i][j][r]);
                        }
                    }
                }
            }
        }
        workgroupBarrier();
    }

    // Blocks queue up in registers, so that the store program is compiled only once.
    for (var number = 0u; number < TALL * WIDE; number++) {
        let m = tile.m + 4u * (number / WIDE * DOWN + own.y);
        let n = tile.n + 4u * (number % WIDE * ACROSS + own.x);
        var quads = arranged(sums[0][0]);
        for (var q = 0u; q < 4u; q++) {
            emit(tile, m, n, q, quads[0]);
            quads = Block(quads[1], quads[2], quads[3], quads[3]);
        }
        for (var i = 0u; i < TALL; i++) { // unrolled
            for (var j = 0u; j < WIDE; j++) { // unrolled
                sums[i][j] = sums[(i + (j + 1u) / WIDE) % TALL][(j + 1u) % WIDE];
            }
        }
    }
}
