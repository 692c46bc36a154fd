// One digit of a stable radix sort: count, turn the counts into offsets, and scatter.

const BLOCK = 64u;
const DIGITS = 16u;

struct Round { shift: u32 }

@group(0) @binding(0) var<uniform> round: Round;
@group(0) @binding(1) var<storage, read> keys: array<u32>;
@group(0) @binding(2) var<storage, read_write> sorted: array<u32>;
@group(1) @binding(0) var<storage, read_write> counts: array<atomic<u32>>;
@group(1) @binding(1) var<storage, read_write> offsets: array<u32>;

fn digit(i: u32) -> u32 {
    return (keys[i] >> round.shift) & (DIGITS - 1u);
}

@compute @workgroup_size(BLOCK)
fn count(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) blocks: vec3u) {
    if id.x < arrayLength(&keys) {
        atomicAdd(&counts[digit(id.x) * blocks.x + id.x / BLOCK], 1u);
    }
}

@compute @workgroup_size(1)
fn prefix() {
    var sum = 0u;
    for (var i = 0u; i < arrayLength(&counts); i++) {
        offsets[i] = sum;
        sum += atomicLoad(&counts[i]);
    }
}

@compute @workgroup_size(BLOCK)
fn scatter(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) blocks: vec3u) {
    if id.x >= arrayLength(&keys) {
        return;
    }
    var place = offsets[digit(id.x) * blocks.x + id.x / BLOCK];
    for (var i = id.x / BLOCK * BLOCK; i < id.x; i++) {
        place += u32(digit(i) == digit(id.x));
    }
    sorted[place] = keys[id.x];
}
