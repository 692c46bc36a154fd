
// A convolution's patches as operand `b` of a matrix product: a line for each output pixel.
// A batch is one group of one image. For a weight's gradient its lines span several planes.
//
// Prelude: matmul.wgsl, patches.wgsl, image_position (of a batch)

fn b_open(batch: u32, first: u32) -> Patches {
    let pixels = min(first + vec4(0u, 1u, 2u, 3u), vec4(params.pixels - 1u));
    var rows: vec4<u32>;
    var planes: vec4<u32>;
    for (var line = 0u; line < 4u; line++) { // unrolled
        rows[line] = quotient(pixels[line], params.columns);
        planes[line] = quotient(rows[line], params.rows);
    }
    let starts = image_position(batch) + planes * params.plane_stride;
    return patches_at(starts, rows - planes * params.rows.size, pixels - rows * params.columns.size);
}

fn b_block(patches: Patches, k: u32) -> Block {
    let ks = depths(k);
    return Block(tap(patches, ks.x), tap(patches, ks.y), tap(patches, ks.z), tap(patches, ks.w));
}
