// An inclusive prefix sum of up to BLOCK * BLOCK numbers, in three dispatches.

override BLOCK: u32 = 64;

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(2) var<storage, read_write> sums: array<u32>;

var<workgroup> partial: array<u32, BLOCK>;

fn scan_workgroup(lid: u32, value: u32) -> u32 {
    var sum = value;
    for (var offset = 1u; offset < BLOCK; offset <<= 1u) {
        partial[lid] = sum;
        workgroupBarrier();
        if lid >= offset {
            sum += partial[lid - offset];
        }
        workgroupBarrier();
    }
    return sum;
}

@compute @workgroup_size(BLOCK)
fn scan_blocks(@builtin(global_invocation_id) gid: vec3u, @builtin(local_invocation_index) lid: u32) {
    let inside = gid.x < arrayLength(&input);
    let sum = scan_workgroup(lid, select(0u, input[gid.x], inside));
    if inside {
        output[gid.x] = sum;
    }
    if lid == BLOCK - 1u {
        sums[gid.x / BLOCK] = sum;
    }
}

@compute @workgroup_size(BLOCK)
fn scan_sums(@builtin(local_invocation_index) lid: u32) {
    let inside = lid < arrayLength(&sums);
    let sum = scan_workgroup(lid, select(0u, sums[lid], inside));
    if inside {
        sums[lid] = sum;
    }
}

@compute @workgroup_size(BLOCK)
fn add_sums(@builtin(global_invocation_id) gid: vec3u, @builtin(workgroup_id) wid: vec3u) {
    if wid.x > 0u && gid.x < arrayLength(&output) {
        output[gid.x] += sums[wid.x - 1u];
    }
}
