// Counts the values of each colour channel of a picture.

@group(0) @binding(0) var<storage, read_write> histogram: array<array<atomic<u32>, 3>, 256>;
@group(0) @binding(1) var photo: texture_2d<f32>;

var<workgroup> bins: array<array<atomic<u32>, 3>, 256>;

@compute @workgroup_size(16, 16)
fn count(@builtin(global_invocation_id) position: vec3u, @builtin(local_invocation_index) bin: u32) {
    if all(position.xy < textureDimensions(photo)) {
        let levels = vec3u(round(textureLoad(photo, position.xy, 0).rgb * 255.0));
        for (var channel = 0; channel < 3; channel++) {
            atomicAdd(&bins[levels[channel]][channel], 1u);
        }
    }
    workgroupBarrier();
    for (var channel = 0; channel < 3; channel++) {
        atomicAdd(&histogram[bin][channel], atomicLoad(&bins[bin][channel]));
    }
}
