// A step of the heat equation in a box whose walls let nothing through.

requires readonly_and_readwrite_storage_textures;

@id(0) override RATE = 0.1;

@group(0) @binding(0) var now: texture_storage_3d<r32float, read>;
@group(0) @binding(1) var then: texture_storage_3d<r32float, write>;

fn at(p: vec3i) -> f32 {
    return textureLoad(now, clamp(p, vec3i(), vec3i(textureDimensions(now)) - 1)).x;
}

@compute @workgroup_size(4, 4, 4)
fn diffuse(@builtin(global_invocation_id) id: vec3u) {
    if any(id >= textureDimensions(then)) {
        return;
    }
    let p = vec3i(id);
    var flow = -6.0 * at(p);
    for (var axis = 0; axis < 3; axis++) {
        let d = vec3i(vec3(0, 1, 2) == vec3(axis));
        flow += at(p + d) + at(p - d);
    }
    textureStore(then, p, vec4(at(p) + RATE * flow));
}
