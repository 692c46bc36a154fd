
// Reads the patches of a convolution straight from its image.
//
// Prelude: T, image_read

// Four patches: the position of each one's first channel, and its top left corner.
// A corner in the padding wraps around, so one comparison tests both edges.
struct Patches { first: vec4<u32>, y: vec4<u32>, x: vec4<u32> }

// The patches that give the output at (row, column).
fn patches_at(first: vec4<u32>, row: vec4<u32>, column: vec4<u32>) -> Patches {
    let y = row * params.stride_y - params.padding_y;
    let x = column * params.stride_x - params.padding_x;
    return Patches(first + y * params.height.stride + x * params.width.stride, y, x);
}

fn is_inside(patches: Patches, step: vec2<u32>) -> vec4<bool> {
    return (patches.y + step.x < vec4(params.height.size)) & (patches.x + step.y < vec4(params.width.size));
}

// Each patch's pixel of one channel, a step (down, across) from its corner, or else `padding`.
fn pixels_at(patches: Patches, channel: u32, step: vec2<u32>, padding: T) -> T4 {
    let inside = is_inside(patches, step);
    let offset = channel * params.channel_stride + step.x * params.height.stride + step.y * params.width.stride;
    let p = select(vec4(0u), patches.first + offset, inside);
    return select(T4(padding), T4(image_read(p.x), image_read(p.y), image_read(p.z), image_read(p.w)), inside);
}

// Element `k` of each patch, counted through [channels, kernel height, kernel width].
fn tap(patches: Patches, k: u32) -> T4 {
    let line = quotient(k, params.taps_x);
    let dy = remainder(line, params.taps_y) * params.taps_y.stride;
    let dx = remainder(k, params.taps_x) * params.taps_x.stride;
    return pixels_at(patches, quotient(line, params.taps_y), vec2(dy, dx), T());
}
