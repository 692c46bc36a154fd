// Reads and writes types whose layouts C++ would get wrong by itself.
enable f16;
enable wgpu_f64;

struct Tight { direction: vec3<f32>, id: u32, half: vec3<f16>, last: f16 }
struct Loose { first: u32, @align(32) @size(24) pair: vec2<u32>, wide: vec4<f64>, small: u32 }
struct Item { tight: Tight, loose: Loose, turn: mat3x3<f32>, flat: mat4x2<f32>, points: array<vec3<u32>, 2> }
struct Items { count: u32, items: array<Item> }
struct Settings { scale: f32, table: array<vec4<u32>, 3>, turn: mat2x3<f32>, pick: u32 }

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(3) var<storage, read> points: array<vec3<u32>>;
@group(1) @binding(0) var<storage, read> source: Items;
@group(1) @binding(2) var<storage, read_write> result: Items;

@compute @workgroup_size(1)
fn main() {
    result.count = arrayLength(&result.items) * 100u + arrayLength(&points);
    result.items[0] = source.items[1];

    var item = source.items[0];
    item.tight = Tight(settings.turn[1] * settings.scale, points[1].z, item.tight.half.zxy, 2h);
    item.loose = Loose(1u, item.loose.pair.yx, vec4<f64>(1, 2, 3, 4), item.loose.small);
    item.points = array(points[2], settings.table[settings.pick % 3u].wzy);
    item.turn[1] = item.turn[settings.pick % 3u];
    result.items[1] = item;

    // A vec3 must leave the member after it alone, and a component its neighbours.
    result.items[2].tight.direction = vec3(1.0, 2.0, 3.0);
    result.items[2].tight.half = vec3(1h, 2h, 3h);
    result.items[2].turn = mat3x3<f32>();
    result.items[2].flat[2][settings.pick % 2u] = 5.0;
    result.items[2].points[1][settings.pick % 3u] = source.items[2].points[0][settings.pick % 3u];
}
