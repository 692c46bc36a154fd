// A separable box blur. Run it once along the rows, and once with `flip` along the columns.

struct Params { radius: i32 }
struct Flip { value: u32 }

@group(0) @binding(0) var samp: sampler;
@group(0) @binding(1) var<uniform> params: Params;
@group(1) @binding(1) var inputTex: texture_2d<f32>;
@group(1) @binding(2) var outputTex: texture_storage_2d<rgba8unorm, write>;
@group(1) @binding(3) var<uniform> flip: Flip;

const SPAN = 64;
const APRON = 8;
var<workgroup> strip: array<vec4f, SPAN + 2 * APRON>;

fn oriented(p: vec2i) -> vec2i {
    return select(p, p.yx, flip.value != 0u);
}

@compute @workgroup_size(SPAN, 1, 1)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let dims = vec2i(textureDimensions(inputTex, 0));
    let origin = vec2i(group.xy) * vec2i(SPAN, 1);
    for (var i = i32(local.x); i < SPAN + 2 * APRON; i += SPAN) {
        let uv = (vec2f(oriented(origin + vec2i(i - APRON, 0))) + 0.5) / vec2f(dims);
        strip[i] = textureSampleLevel(inputTex, samp, uv, 0.0);
    }
    workgroupBarrier();

    let pixel = oriented(origin + vec2i(i32(local.x), 0));
    if all(pixel < dims) {
        var sum = vec4f();
        for (var d = -params.radius; d <= params.radius; d++) {
            sum += strip[i32(local.x) + APRON + d];
        }
        textureStore(outputTex, pixel, sum / f32(2 * params.radius + 1));
    }
}
