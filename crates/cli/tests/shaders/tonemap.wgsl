// Maps each layer of an HDR array into [0, 1), with an exposure of its own.

struct Camera { exposure: f32, stops: f32, _padding: vec2f }

@group(0) @binding(0) var hdr: texture_2d_array<f32>;
@group(0) @binding(1) var ldr: texture_storage_2d_array<rgba16float, write>;
@group(1) @binding(0) var<uniform> camera: Camera;

@compute @workgroup_size(8, 8, 1)
fn tonemap(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(hdr)) || id.z >= textureNumLayers(hdr) {
        return;
    }
    let light = textureLoad(hdr, id.xy, id.z, 0).rgb * camera.exposure * exp2(camera.stops * f32(id.z));
    textureStore(ldr, id.xy, id.z, vec4(light / (1.0 + light), 1.0));
}
