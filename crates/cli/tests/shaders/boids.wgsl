// Each boid steers towards its neighbours, away from the nearest, and along with them.

struct Boid { pos: vec2<f32>, vel: vec2<f32> }
struct Flock { boids: array<Boid> }
struct Rules { dt: f32, sight: f32, crowding: f32, weights: vec3<f32> }

@binding(0) @group(0) var<uniform> rules: Rules;
@binding(1) @group(0) var<storage, read> before: Flock;
@binding(2) @group(0) var<storage, read_write> after: Flock;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let total = arrayLength(&before.boids);
    if (id.x >= total) { return; }
    var me = before.boids[id.x];
    var centre = vec2(0.0);
    var heading = vec2(0.0);
    var push = vec2(0.0);
    var seen = 0.0;
    for (var i = 0u; i < total; i++) {
        if (i == id.x) { continue; }
        let other = before.boids[i];
        let gap = distance(other.pos, me.pos);
        if (gap < rules.sight) {
            centre += other.pos - me.pos;
            heading += other.vel;
            seen += 1.0;
        }
        if (gap < rules.crowding) { push -= other.pos - me.pos; }
    }
    me.vel += (centre * rules.weights.x + heading * rules.weights.y) / max(seen, 1.0) + push * rules.weights.z;
    me.pos += me.vel * rules.dt;
    after.boids[id.x] = me;
}
