// The matmul that tutorials teach: c = a * b for square f32 matrices.
//
// Work: a workgroup of 8 x 8 threads computes a 32 x 32 tile of c, and each thread 4 x 4 of that.
//       Tiles of a and b, 32 deep, pass through workgroup memory.
//
// situ bench: --length SIZE * SIZE --threads SIZE / 4, SIZE / 4 --flops 2 * SIZE * SIZE * SIZE

const SIZE = 1024u;
const ROW = SIZE / 4u;

@group(0) @binding(0) var<storage, read> a: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> b: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> c: array<vec4<f32>>;

var<workgroup> tile_a: array<array<vec4<f32>, 8>, 32>;
var<workgroup> tile_b: array<array<vec4<f32>, 8>, 32>;

@compute @workgroup_size(8, 8)
fn main(
    @builtin(local_invocation_id) local: vec3<u32>,
    @builtin(global_invocation_id) global: vec3<u32>,
) {
    let row = global.y * 4u;
    let tile_row = local.y * 4u;
    var sum0 = vec4<f32>();
    var sum1 = vec4<f32>();
    var sum2 = vec4<f32>();
    var sum3 = vec4<f32>();
    for (var tile = 0u; tile < SIZE / 32u; tile++) {
        for (var i = 0u; i < 4u; i++) {
            tile_a[tile_row + i][local.x] = a[(row + i) * ROW + tile * 8u + local.x];
            tile_b[tile_row + i][local.x] = b[(tile * 32u + tile_row + i) * ROW + global.x];
        }
        workgroupBarrier();
        for (var k = 0u; k < 8u; k++) {
            let block = mat4x4<f32>(
                tile_b[k * 4u][local.x],
                tile_b[k * 4u + 1u][local.x],
                tile_b[k * 4u + 2u][local.x],
                tile_b[k * 4u + 3u][local.x],
            );
            sum0 += block * tile_a[tile_row][k];
            sum1 += block * tile_a[tile_row + 1u][k];
            sum2 += block * tile_a[tile_row + 2u][k];
            sum3 += block * tile_a[tile_row + 3u][k];
        }
        workgroupBarrier();
    }
    c[row * ROW + global.x] = sum0;
    c[(row + 1u) * ROW + global.x] = sum1;
    c[(row + 2u) * ROW + global.x] = sum2;
    c[(row + 3u) * ROW + global.x] = sum3;
}
