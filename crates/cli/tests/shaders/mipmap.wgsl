// Makes the next level of a mip chain.

@group(0) @binding(0) var finer: texture_2d<f32>;
@group(0) @binding(1) var coarser: texture_storage_2d<rgba16float, write>;

@compute @workgroup_size(8, 8)
fn downsample(@builtin(global_invocation_id) id: vec3<u32>) {
    if any(id.xy >= textureDimensions(coarser)) {
        return;
    }
    let corner = 2 * id.xy;
    let top = textureLoad(finer, corner, 0) + textureLoad(finer, corner + vec2(1, 0), 0);
    let bottom = textureLoad(finer, corner + vec2(0, 1), 0) + textureLoad(finer, corner + 1, 0);
    textureStore(coarser, id.xy, 0.25 * (top + bottom));
}
