// Lists the spheres that are in front of a plane, and then works on those alone.

struct Queue { count: atomic<u32>, items: array<u32> }
struct DispatchArgs { x: u32, y: u32, z: u32 }

@group(0) @binding(0) var<uniform> plane: vec4f;
@group(0) @binding(1) var<storage> spheres: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> queue: Queue;
@group(0) @binding(3) var<storage, read_write> depths: array<f32>;
@group(1) @binding(0) var<storage, read_write> args: DispatchArgs;

fn depth(i: u32) -> f32 {
    return dot(vec4(spheres[i].xyz, 1.0), plane) + spheres[i].w;
}

@compute @workgroup_size(32)
fn cull(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&spheres) {
        return;
    }
    depths[id.x] = -1.0;
    if depth(id.x) > 0.0 {
        queue.items[atomicAdd(&queue.count, 1u)] = id.x;
    }
}

@compute @workgroup_size(1)
fn prepare() {
    args = DispatchArgs((atomicLoad(&queue.count) + 31u) / 32u, 1u, 1u);
}

@compute @workgroup_size(32)
fn shade(@builtin(global_invocation_id) id: vec3u) {
    if id.x < atomicLoad(&queue.count) {
        depths[queue.items[id.x]] = sqrt(depth(queue.items[id.x]));
    }
}
