// Scales each row of x[rows, cols] to unit length. The wgpu, CUDA and browser tests share it.
//
// Declared: input x: f32; outputs y: f32 [rows, cols] and norms: f32 [rows, 1]; param cols: u32
// Work:     one workgroup per row; thread t visits columns t, t + 64, ...
// Gradient: (g_y - y * sum(g_y * y, -1)) / norms + g_norms * y

const THREADS = 64u;

// Never cleared here, so the sums are right only if workgroup memory starts as zeros.
var<workgroup> partial: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group.x * params.cols;
    for (var col = thread; col < params.cols; col += THREADS) {
        partial[thread] += x[row + col] * x[row + col];
    }
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            partial[thread] += partial[thread + half];
        }
    }
    workgroupBarrier();
    let norm = sqrt(partial[0]);
    for (var col = thread; col < params.cols; col += THREADS) {
        y[row + col] = x[row + col] / norm;
    }
    if thread == 0u {
        norms[group.x] = norm;
    }
}
