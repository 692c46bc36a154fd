// Gravity between all pairs of bodies, a tile at a time. A body's `w` is its mass.

override TILE = 32u;
override SOFTENING: f32;

@group(0) @binding(0) var<storage> bodies: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> accelerations: array<vec3f>;

var<workgroup> tile: array<vec4f, TILE>;

struct Thread {
    @builtin(global_invocation_id) global: vec3u,
    @builtin(local_invocation_index) local: u32,
}

@compute @workgroup_size(TILE)
fn gravity(thread: Thread) {
    let me = bodies[thread.global.x].xyz;
    var pull = vec3f();
    for (var first = 0u; first < arrayLength(&bodies); first += TILE) {
        tile[thread.local] = bodies[first + thread.local];
        workgroupBarrier();
        for (var i = 0u; i < TILE; i++) {
            let to = tile[i].xyz - me;
            let inverse = inverseSqrt(dot(to, to) + SOFTENING);
            pull += to * tile[i].w * inverse * inverse * inverse;
        }
        workgroupBarrier();
    }
    accelerations[thread.global.x] = pull;
}
