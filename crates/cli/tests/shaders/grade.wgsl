// Grades a picture's colours through a 3D table.

@group(0) @binding(0) var frame: texture_2d<f32>;
@group(0) @binding(1) var graded: texture_storage_2d<rgba8unorm, write>;
@group(2) @binding(0) var lut: texture_3d<f32>;
@group(2) @binding(1) var trilinear: sampler;

@compute @workgroup_size(16, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(graded)) {
        return;
    }
    let colour = textureLoad(frame, id.xy, 0);
    let size = vec3f(textureDimensions(lut));
    let uvw = (colour.rgb * (size - 1.0) + 0.5) / size;
    textureStore(graded, id.xy, vec4(textureSampleLevel(lut, trilinear, uvw, 0).rgb, colour.a));
}
