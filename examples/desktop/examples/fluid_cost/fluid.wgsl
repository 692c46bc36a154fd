// The solver of src/fluid.rs as one would write it by hand: a thread for each cell.

struct Step { size: vec2i, place: vec2f, push: vec2f }

const JET_RADIUS = 6.0;
const FADING = 0.997;

@group(0) @binding(0) var<uniform> step: Step;
@group(0) @binding(1) var<storage> flow: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> next_flow: array<vec2f>;
@group(0) @binding(3) var<storage> smoke: array<f32>;
@group(0) @binding(4) var<storage, read_write> next_smoke: array<f32>;
@group(0) @binding(5) var<storage> pressure: array<f32>;
@group(0) @binding(6) var<storage, read_write> next_pressure: array<f32>;
@group(0) @binding(7) var<storage, read_write> outflow: array<f32>;

const ACROSS = vec2(1, 0);
const DOWN = vec2(0, 1);

fn at(cell: vec2i) -> i32 {
    let inside = clamp(cell, vec2(0), step.size - 1);
    return inside.y * step.size.x + inside.x;
}

fn state(cell: vec2i) -> vec3f {
    return vec3(flow[at(cell)], smoke[at(cell)]);
}

@compute @workgroup_size(16, 16)
fn carry(@builtin(global_invocation_id) id: vec3u) {
    let cell = vec2i(id.xy);
    if any(cell >= step.size) { return; }
    let upstream = clamp(vec2f(cell) - flow[at(cell)], vec2(0.0), vec2f(step.size - 1));
    let corner = vec2i(upstream);
    let share = fract(upstream);
    let upper = mix(state(corner), state(corner + ACROSS), share.x);
    let lower = mix(state(corner + DOWN), state(corner + ACROSS + DOWN), share.x);
    let found = mix(upper, lower, share.y);

    let offset = vec2f(cell) - step.place;
    let jet = exp(-dot(offset, offset) / (JET_RADIUS * JET_RADIUS));
    next_flow[at(cell)] = found.xy + jet * step.push;
    next_smoke[at(cell)] = min(found.z * FADING + jet, 1.0);
}

@compute @workgroup_size(16, 16)
fn diverge(@builtin(global_invocation_id) id: vec3u) {
    let cell = vec2i(id.xy);
    if any(cell >= step.size) { return; }
    let across = flow[at(cell + ACROSS)].x - flow[at(cell - ACROSS)].x;
    let down = flow[at(cell + DOWN)].y - flow[at(cell - DOWN)].y;
    outflow[at(cell)] = 0.5 * (across + down);
}

@compute @workgroup_size(16, 16)
fn relax(@builtin(global_invocation_id) id: vec3u) {
    let cell = vec2i(id.xy);
    if any(cell >= step.size) { return; }
    let around = pressure[at(cell - ACROSS)] + pressure[at(cell + ACROSS)]
        + pressure[at(cell - DOWN)] + pressure[at(cell + DOWN)];
    next_pressure[at(cell)] = 0.25 * (around - outflow[at(cell)]);
}

@compute @workgroup_size(16, 16)
fn project(@builtin(global_invocation_id) id: vec3u) {
    let cell = vec2i(id.xy);
    if any(cell >= step.size) { return; }
    let across = pressure[at(cell + ACROSS)] - pressure[at(cell - ACROSS)];
    let down = pressure[at(cell + DOWN)] - pressure[at(cell - DOWN)];
    next_flow[at(cell)] = flow[at(cell)] - 0.5 * vec2(across, down);
}
