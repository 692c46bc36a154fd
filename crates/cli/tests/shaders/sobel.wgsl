// The strength of the edges in a picture's brightness.

@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var edges: texture_storage_2d<r32float, write>;

const DOWN = mat3x3f(-1, 0, 1, -2, 0, 2, -1, 0, 1);

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let last = vec2i(textureDimensions(source)) - 1;
    if any(vec2i(id.xy) > last) {
        return;
    }
    var slope = vec2f();
    for (var x = 0; x < 3; x++) {
        for (var y = 0; y < 3; y++) {
            let texel = textureLoad(source, clamp(vec2i(id.xy) + vec2(x, y) - 1, vec2(0), last), 0);
            slope += vec2(DOWN[y][x], DOWN[x][y]) * dot(texel.rgb, vec3(0.25, 0.5, 0.25));
        }
    }
    textureStore(edges, id.xy, vec4(length(slope)));
}
