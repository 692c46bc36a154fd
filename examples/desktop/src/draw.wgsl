// Shows a grid of concentrations as a glossy relief, lit from the top left.

@group(0) @binding(0) var<storage, read> cells: array<f32>;
@group(0) @binding(1) var<uniform> size: vec2<i32>;

struct Point {
    @builtin(position) position: vec4<f32>,
    // From (0, 0) at the top left to (1, 1).
    @location(0) place: vec2<f32>,
}

// One triangle that covers the target.
@vertex
fn corner(@builtin(vertex_index) index: u32) -> Point {
    let place = vec2(f32(index & 1u), f32(index >> 1u)) * 2.0;
    return Point(vec4(2.0 * place.x - 1.0, 1.0 - 2.0 * place.y, 0.0, 1.0), place);
}

fn cell(at: vec2<i32>) -> f32 {
    let inside = clamp(at, vec2(0), size - 1);
    return cells[inside.y * size.x + inside.x];
}

// The concentration between cells.
fn height(at: vec2<f32>) -> f32 {
    let first = vec2<i32>(floor(at));
    let upper = mix(cell(first), cell(first + vec2(1, 0)), fract(at.x));
    let lower = mix(cell(first + vec2(0, 1)), cell(first + vec2(1, 1)), fract(at.x));
    return mix(upper, lower, fract(at.y));
}

@fragment
fn shade(point: Point) -> @location(0) vec4<f32> {
    let at = point.place * vec2<f32>(size) - 0.5;
    let level = height(at);
    let slope = vec2(height(at + vec2(1.0, 0.0)), height(at + vec2(0.0, 1.0))) - level;
    let light = max(dot(normalize(vec3(-9.0 * slope, 1.0)), vec3(-0.48, -0.6, 0.64)), 0.0);

    let hue = mix(vec3(1.0, 0.2, 0.08), vec3(0.02, 0.62, 0.66), smoothstep(0.1, 0.9, point.place.x));
    let body = hue * (0.15 + light) + 0.4 * pow(light, 24.0);
    return vec4(mix(vec3(0.004, 0.007, 0.02), body, smoothstep(0.11, 0.22, level)), 1.0);
}
