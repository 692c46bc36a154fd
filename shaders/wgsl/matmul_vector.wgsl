// A vector times a matrix, for each row of `a`. It is bound by memory, and takes any lane.
//
// Work:    a workgroup gives QUADS quads of one row. SPLITS threads share the depth of each quad,
//          and neighbouring threads read neighbouring memory, whichever way `b` lies.
// Prelude: QUADS, SPLITS (a power of two), b_LAYOUT, plus4, matmul.wgsl

const THREADS = QUADS * SPLITS;

var<workgroup> partials: array<T4, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= params.groups {
        return;
    }
    let tile = tile_of(group, 1u, 4u * QUADS);
    let along_side = b_LAYOUT == QUADS_ALONG_SIDE;
    let n = tile.n + 4u * select(thread / SPLITS, thread % QUADS, along_side);
    let split = select(thread % SPLITS, thread / QUADS, along_side);
    let row = a_open(tile.batch, tile.m);
    let columns = b_open(tile.batch, n);

    var sums = T4();
    for (var k = tile.first_k + 4u * split; k < tile.end_k; k += 4u * SPLITS) {
        let a = trimmed(a_block(row, k), k);
        let b = trimmed(b_block(columns, k), k);
        for (var d = 0u; d < 4u; d++) { // unrolled
            sums = multiply_add(a[d][0], b[d], sums);
        }
    }
    for (var reach = SPLITS / 2u; reach > 0u; reach /= 2u) {
        if split >= reach && split < 2u * reach {
            partials[thread] = sums;
        }
        workgroupBarrier();
        if split < reach {
            sums = plus4(sums, partials[thread + reach * select(1u, QUADS, along_side)]);
        }
    }
    if split == 0u {
        emit(tile, tile.m, n, 0u, sums);
    }
}
