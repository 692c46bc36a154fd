// A convolution whose groups have too few filters to fill the tiles of a matrix product.
//
// Work:    a thread per quad of the result, in either memory format
// Prelude: THREADS, patches.wgsl, weight_read, store4, and for each element of the result:
//          image_positions, weight_positions, row_positions, column_positions

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let i = (group_index(id) * THREADS + thread) * 4u;
    if i >= params.count {
        return;
    }
    let n = min(params.count - i, 4u);
    let patches = patches_at(image_positions(i, n), row_positions(i, n), column_positions(i, n));
    let filters = weight_positions(i, n);

    var sums = T4();
    for (var k = 0u; k < params.depth; k++) {
        let p = filters + k * params.weight_stride;
        let weights = T4(weight_read(p.x), weight_read(p.y), weight_read(p.z), weight_read(p.w));
        sums += tap(patches, k) * weights;
    }
    store4(i, n, sums);
}
