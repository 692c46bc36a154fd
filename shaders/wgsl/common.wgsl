
// What every kernel gets: its workgroup's number, and division by a size.

// A size and a stride. `magic` and `bits` turn division by the size into a multiplication.
struct Axis { size: u32, stride: u32, magic: u32, bits: u32 }

// How a view's aligned quads lie in memory, if they are not scattered.
const REPEATED = 1u;
const WHOLE = 2u;
const DENSE = 3u;

// Counts workgroups across a folded grid and across the dispatches of one pass.
// It can run past the last one that is needed.
fn group_index(id: vec3<u32>) -> u32 {
    return params.first_group + id.y * params.grid_width + id.x;
}

fn quotient(i: u32, axis: Axis) -> u32 {
    let high = mul_wide(i, axis.magic).y;
    let first = min(axis.bits, 1u);
    return (high + ((i - high) >> first)) >> (axis.bits - first);
}

fn remainder(i: u32, axis: Axis) -> u32 {
    return i - quotient(i, axis) * axis.size;
}

// The steps to the lanes of a quad of `n` elements. The spare lanes repeat the last.
fn lanes(n: u32) -> vec4<u32> {
    return min(vec4(0u, 1u, 2u, 3u), vec4(n - 1u));
}
