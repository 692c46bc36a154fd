// A matrix product for software adapters, with no workgroup memory and no barrier.
//
// Work:    a thread keeps 4 * BLOCKS rows of four results in registers. The threads of a workgroup
//          share their rows, so a CPU reads each element of `a` once for all its SIMD lanes.
// Prelude: THREADS, BLOCKS, matmul.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= params.groups {
        return;
    }
    let tile = tile_of(group, 4u * BLOCKS, 4u * THREADS);
    let n = tile.n + 4u * thread;
    let columns = b_open(tile.batch, n);
    var rows: array<a_Cursor, BLOCKS>;
    for (var i = 0u; i < BLOCKS; i++) { // unrolled
        rows[i] = a_open(tile.batch, tile.m + 4u * i);
    }

    var sums: array<Block, BLOCKS>;
    for (var k = tile.first_k; k < tile.end_k; k += 4u) {
        let b = trimmed(b_block(columns, k), k);
        for (var i = 0u; i < BLOCKS; i++) { // unrolled
            let a = trimmed(a_block(rows[i], k), k);
            for (var r = 0u; r < 4u; r++) { // unrolled
                sums[i][r] = sums[i][r] + a[0][r] * b[0] + a[1][r] * b[1] + a[2][r] * b[2] + a[3][r] * b[3];
            }
        }
    }

    // A copy takes the run-time index, so that the store program is compiled only once.
    var results: array<Block, BLOCKS>;
    for (var i = 0u; i < BLOCKS; i++) { // unrolled
        results[i] = arranged(sums[i]);
    }
    for (var q = 0u; q < 4u * BLOCKS; q++) {
        emit(tile, tile.m + q / 4u * 4u, n, q % 4u, results[q / 4u][q % 4u]);
    }
}
