// One step of a bitonic sort, in place.

struct Step { size: u32, stride: u32 }

@group(0) @binding(0) var<storage, read_write> data: array<f32>;
@group(0) @binding(1) var<uniform> current: Step;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let partner = id.x ^ current.stride;
    if partner <= id.x || partner >= arrayLength(&data) {
        return;
    }
    let ascending = (id.x & current.size) == 0u;
    let a = data[id.x];
    let b = data[partner];
    if (a > b) == ascending {
        data[id.x] = b;
        data[partner] = a;
    }
}
