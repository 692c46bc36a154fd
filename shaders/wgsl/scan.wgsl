// Running reductions along the middle axis of [outer, len, inner], which is cut into parts.
// With `totals` it gives each part's total instead, from which scan_carries.wgsl makes the carries.
//
// Work:     a thread per part. Its quads lie along the axis (ALONG), or across four columns.
// Prelude:  THREADS, FAN, LEVELS, T, ALONG, identity, combine, pinned, load4, store4,
//           carries_read, carries_write
// Numerics: parts are short, so rounding errors do not pile up. A result takes one carry from each
//           level, lowest first, which repeats the very steps that made the next part's carries.
//           So a sum never falls back between parts. Both passes are one shader, to round alike.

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
    var carries: array<T4, LEVELS>;
    var first = top;
    var parts = params.parts.size;
    var own = part;
    for (var level = 0u; level < LEVELS; level++) { // unrolled
        carries[level] = running;
        if parts > 1u && params.totals == 0u {
            let p = (first + own) * params.inner + select(column + lanes(columns), vec4(0u), ALONG);
            carries[level] = T4(carries_read(p.x), carries_read(p.y), carries_read(p.z), carries_read(p.w));
        }
        first += parts;
        parts = (parts + FAN - 1u) / FAN;
        own /= FAN;
    }
    for (var along = part * params.part_len; along < end; along += select(1u, 4u, ALONG)) {
        let i = (row + along) * params.inner + column;
        let n = select(columns, min(end - along, 4u), ALONG);
        let quad = load4(i, n);
        if ALONG {
            var total = running[3];
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                total = select(total, pinned(combine(total, quad[lane])), lane < n);
                running[lane] = total;
            }
        } else {
            running = combine4(running, quad);
        }
        if params.totals == 0u {
            var results = running;
            for (var level = 0u; level < LEVELS; level++) { // unrolled
                results = combine4(carries[level], pinned4(results));
            }
            store4(i, n, results);
        }
    }
    for (var lane = 0u; lane < 4u; lane++) { // unrolled
        if params.totals != 0u && lane < columns {
            carries_write((top + part) * params.inner + column + lane, running[select(lane, 3u, ALONG)]);
        }
    }
}
