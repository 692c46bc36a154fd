// Running sums or products along the middle axis of [outer, len, inner], which is cut into parts.
// With `totals` it gives each part's total instead, from which scan_carries.wgsl makes the carries.
//
// Work:     a thread per part. Its quads lie along the axis (ALONG), or across four columns.
// Prelude:  THREADS, FAN, T, ALONG, identity, combine, load4, carries_read, carries_write, store4
// Numerics: parts are short, so rounding errors do not pile up. A result takes one carry from each
//           level, lowest first, which repeats the very steps that made the next part's carries.
//           So a sum never falls back between parts. Both passes are one shader, to round alike.

// The loop's length is not known, so a compiler cannot regroup the carries.
fn carried(running: T4, top: u32, part: u32, columns: vec4<u32>) -> T4 {
    var total = running;
    var first = top;
    var place = part;
    for (var parts = params.parts.size; parts > 1u; parts = (parts + FAN - 1u) / FAN) {
        let p = (first + place) * params.inner + columns;
        total = combine4(T4(carries_read(p.x), carries_read(p.y), carries_read(p.z), carries_read(p.w)), total);
        first += parts;
        place /= FAN;
    }
    return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let column = 4u * remainder(number, params.quads_across);
    let columns = min(params.inner - column, 4u);
    let place = quotient(number, params.quads_across);
    let part = remainder(place, params.parts);
    let row = quotient(place, params.parts) * params.len;
    let top = quotient(place, params.parts) * params.all_parts;
    let end = min((part + 1u) * params.part_len, params.len);

    var running = T4(identity(), identity(), identity(), identity());
    for (var along = part * params.part_len; along < end; along += select(1u, 4u, ALONG)) {
        let i = (row + along) * params.inner + column;
        let n = select(columns, min(end - along, 4u), ALONG);
        let quad = load4(i, n);
        if ALONG {
            var total = running[3];
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                total = select(total, combine(total, quad[lane]), lane < n);
                running[lane] = total;
            }
        } else {
            running = combine4(running, quad);
        }
        if params.totals == 0u {
            store4(i, n, carried(running, top, part, select(column + lanes(columns), vec4(0u), ALONG)));
        }
    }
    for (var lane = 0u; lane < 4u; lane++) { // unrolled
        if params.totals != 0u && lane < columns {
            carries_write((top + part) * params.inner + column + lane, running[select(lane, 3u, ALONG)]);
        }
    }
}
