// A matrix product for software adapters, with no workgroup memory and no barrier.
//
// Work:    a thread keeps 4 * BLOCKS rows of four results in registers. The threads of a workgroup
//          are a CPU's SIMD lanes. They share their rows, so each element of `a` is read once.
// Prelude: THREADS, BLOCKS, matmul.wgsl, and matmul_rows_uniform.wgsl or matmul_rows_subgroup.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= params.groups {
        return;
    }
    let tile = tile_of(group, 4u * BLOCKS, 4u * THREADS);
    let n = tile.n + 4u * thread;
    let rows = open_rows(tile);
    let columns = b_open(tile.batch, n);

    var sums: array<Block, BLOCKS>;
    for (var k = tile.first_k; k < tile.end_k; k += 4u) {
        let a = row_blocks(rows, k);
        let b = trimmed(b_block(columns, k), k);
        for (var i = 0u; i < BLOCKS; i++) { // unrolled
            for (var r = 0u; r < 4u; r++) { // unrolled
                let half = multiply_add(a[i][1][r], b[1], multiply_add(a[i][0][r], b[0], sums[i][r]));
                sums[i][r] = multiply_add(a[i][3][r], b[3], multiply_add(a[i][2][r], b[2], half));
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
