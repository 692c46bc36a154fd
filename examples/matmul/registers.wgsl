// c = a * b for square f32 matrices, with no workgroup memory and no barrier.
//
// Work: each thread computes 8 x 8 of c in four 4 x 4 blocks. A block's columns are rows of the
//       matrix, so blocks multiply in the opposite order.
//
// situ bench: --length SIZE * SIZE --threads SIZE / 8, SIZE / 8 --flops 2 * SIZE * SIZE * SIZE

const SIZE = 1024u;
const ROW = SIZE / 4u;

override WIDTH = 8u;
override HEIGHT = 8u;

@group(0) @binding(0) var<storage, read> a: array<vec4f>;
@group(0) @binding(1) var<storage, read> b: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> c: array<vec4f>;

fn load_a(at: u32) -> mat4x4f {
    return mat4x4f(a[at], a[at + ROW], a[at + 2u * ROW], a[at + 3u * ROW]);
}

fn load_b(at: u32) -> mat4x4f {
    return mat4x4f(b[at], b[at + ROW], b[at + 2u * ROW], b[at + 3u * ROW]);
}

fn store(at: u32, block: mat4x4f) {
    c[at] = block[0];
    c[at + ROW] = block[1];
    c[at + 2u * ROW] = block[2];
    c[at + 3u * ROW] = block[3];
}

@compute @workgroup_size(WIDTH, HEIGHT)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= vec2(SIZE / 8u)) {
        return;
    }
    let top = id.y * 8u * ROW;
    let bottom = top + 4u * ROW;
    let left = id.x * 2u;
    var top_left = mat4x4f();
    var top_right = mat4x4f();
    var bottom_left = mat4x4f();
    var bottom_right = mat4x4f();
    for (var k = 0u; k < ROW; k++) {
        let a_top = load_a(top + k);
        let a_bottom = load_a(bottom + k);
        let b_left = load_b(k * 4u * ROW + left);
        let b_right = load_b(k * 4u * ROW + left + 1u);
        top_left += b_left * a_top;
        top_right += b_right * a_top;
        bottom_left += b_left * a_bottom;
        bottom_right += b_right * a_bottom;
    }
    store(top + left, top_left);
    store(top + left + 1u, top_right);
    store(bottom + left, bottom_left);
    store(bottom + left + 1u, bottom_right);
}
