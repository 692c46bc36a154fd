// A generation of the Game of Life, on a torus.

@group(0) @binding(0) var cells: texture_2d<u32>;
@group(0) @binding(1) var next: texture_storage_2d<r32uint, write>;

@compute @workgroup_size(8, 8)
fn update(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(cells);
    if any(id.xy >= size) {
        return;
    }
    var around = 0u;
    for (var i = 0u; i < 9u; i++) {
        around += textureLoad(cells, (id.xy + size + vec2(i % 3u, i / 3u) - 1u) % size, 0).r;
    }
    let alive = textureLoad(cells, id.xy, 0).r;
    textureStore(next, id.xy, vec4(u32(around == 3u || (around == 4u && alive == 1u))));
}
