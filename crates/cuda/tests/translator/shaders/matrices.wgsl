// Matrices and geometry.

@group(0) @binding(0) var<storage, read> input: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> output: array<vec4<f32>>;

@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) i: u32) {
    let m = mat4x4(input[i], input[i + 1u], input[i + 2u], input[i + 3u]);
    let wide = mat4x3(m[0].xyz, m[1].yzw, m[2].zwx, m[3].wxy);
    let tall = mat2x4(m[2], m[i]);
    let square = mat3x3(wide[0], wide[1], wide[3]);
    let v = input[i + 4u];
    let a = v.xyz;
    let n = normalize(wide[2]);
    var results = array(
        m * v,
        v * m,
        vec4(wide * v, dot(v, m[1])),
        a * wide,
        vec4((wide * tall)[0], (wide * tall)[1].z),
        transpose(wide)[i % 3u],
        (2.0 * m - m * m + m * 0.5)[i],
        vec4(determinant(m), determinant(square), determinant(mat2x2(v.x, v.y, v.z, v.w)), length(v)),
        vec4(cross(a, wide[1]), distance(v, m[0])),
        vec4(reflect(a, n), faceForward(a, n, wide[0]).x),
        vec4(refract(normalize(a), n, 0.5), refract(normalize(a), n, 9.0).y),
        mix(v, m[0], 0.25) + select(v, -v, i > 1u) + 2.0 / (abs(v) + 1.0),
    );
    for (var j = 0u; j < 12u; j++) {
        output[i * 12u + j] = results[j];
    }
}
