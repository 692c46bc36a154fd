// Elementwise code and copies: element i of the output is load(i).
//
// Work:    the quads form a matrix, `width` wide, and a workgroup takes a tile of it, in `steps`.
//          A tile as wide as the matrix is a plain run; a tall one keeps a transpose in cache.
// Prelude: THREADS, hold_params, load4, store4

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    hold_params();
    let tile = group_index(id);
    let tile_width = 1u << params.tile_bits;
    let rows_a_step = THREADS >> params.tile_bits;
    let column = remainder(tile, params.tiles_across) * tile_width + (thread & (tile_width - 1u));
    let first_row = quotient(tile, params.tiles_across) * rows_a_step * params.steps;
    if column >= params.width {
        return;
    }
    let end = min(first_row + rows_a_step * params.steps, params.height);
    for (var row = first_row + (thread >> params.tile_bits); row < end; row += rows_a_step) {
        let i = (row * params.width + column) * 4u;
        if i >= params.count {
            break;
        }
        let n = min(params.count - i, 4u);
        store4(i, n, load4(i, n));
    }
}
