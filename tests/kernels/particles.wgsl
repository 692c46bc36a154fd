// An application's shader, with several entry points, bind groups and uniforms.

struct Particle { position: vec2f, velocity: vec2f }
struct Wall { normal: vec2f, distance: f32, bounce: f32 }
struct World { gravity: vec3f, dt: f32, turn: mat3x3f, walls: array<Wall, 2>, _pad: vec4u }
struct Tally { hits: atomic<u32>, time: f32 }

override THREADS: u32;
@id(7) override DRAG = 0.0;
override COUNTS: bool = false;
override EXPOSURE: f32;

@group(1) @binding(4) var<storage, read_write> tally: Tally;
@binding(2) @group(1)
var<storage, read_write> particles: array<Particle>;
@group(0) @binding(9) var<storage, read> masses: array<f32>;
@group(0) @binding(0) var<uniform> world: World;
@group(2) @binding(0) var<uniform> count: u32;
@group(0) @binding(1) var sprite: texture_2d<f32>;
@group(0) @binding(2) var smoothly: sampler;

fn pull(count: f32) -> vec2f {
    return (world.turn * world.gravity).xy * count;
}

@compute @workgroup_size(THREADS)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= count { return; }
    var p = particles[id.x];
    p.velocity = (p.velocity + pull(masses[id.x]) * world.dt) * (1.0 - DRAG);
    p.position += p.velocity * world.dt;
    for (var i = 0; i < 2; i++) {
        let wall = world.walls[i];
        if dot(p.position, wall.normal) > wall.distance {
            p.velocity *= -wall.bounce;
            if COUNTS { atomicAdd(&tally.hits, 1u); }
        }
    }
    particles[id.x] = p;
    if id.x == 0u { tally.time += world.dt; }
}

@compute @workgroup_size(1)
fn main() {
    particles[0] = Particle(vec2(f32(count)), vec2(0.0));
}

@fragment
fn shade(@location(0) at: vec2f) -> @location(0) vec4f {
    return textureSample(sprite, smoothly, at) * EXPOSURE * world.dt;
}
