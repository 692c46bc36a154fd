// c = a * b for square f32 matrices, shaped for a GPU that is really a CPU.
//
// Work: a workgroup of 8 x 1 threads computes 16 x 32 of c, and each thread 16 x 4 of that. The
//       rows come from `workgroup_id`, so the compiler knows that all threads load the same a.
//
// situ bench: --length SIZE * SIZE --threads SIZE / 4, SIZE / 16 --flops 2 * SIZE * SIZE * SIZE

const SIZE = 1024u;
const ROW = SIZE / 4u;

@group(0) @binding(0) var<storage, read> a: array<vec4f>;
@group(0) @binding(1) var<storage, read> b: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> c: array<vec4f>;

// Four rows of c gain this. A block's columns are rows of the matrix, hence the order.
fn product(at: u32, block: mat4x4f) -> mat4x4f {
    return block * mat4x4f(a[at], a[at + ROW], a[at + 2u * ROW], a[at + 3u * ROW]);
}

fn store(at: u32, block: mat4x4f) {
    for (var row = 0u; row < 4u; row++) {
        c[at + row * ROW] = block[row];
    }
}

@compute @workgroup_size(8, 1)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(global_invocation_id) id: vec3u) {
    let top = group.y * 16u * ROW;
    var sum0 = mat4x4f();
    var sum1 = mat4x4f();
    var sum2 = mat4x4f();
    var sum3 = mat4x4f();
    for (var k = 0u; k < ROW; k++) {
        let at = k * 4u * ROW + id.x;
        let block = mat4x4f(b[at], b[at + ROW], b[at + 2u * ROW], b[at + 3u * ROW]);
        sum0 += product(top + k, block);
        sum1 += product(top + 4u * ROW + k, block);
        sum2 += product(top + 8u * ROW + k, block);
        sum3 += product(top + 12u * ROW + k, block);
    }
    store(top + id.x, sum0);
    store(top + 4u * ROW + id.x, sum1);
    store(top + 8u * ROW + id.x, sum2);
    store(top + 12u * ROW + id.x, sum3);
}
