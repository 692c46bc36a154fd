// Running sums or products along the middle axis of [outer, len, inner], which is cut into parts.
// With TOTALS it gives each part's total instead. The scan of those is the next part's carry.
//
// Work:     a thread per part. Its quads lie along the axis (ALONG), or across four columns.
// Prelude:  THREADS, T, ALONG, TOTALS, CARRIED, identity, combine, load4, carries_read, store4
// Numerics: parts are short, and the carry is added last, so rounding errors do not pile up.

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
    let end = min((part + 1u) * params.part_len, params.len);

    var running = T4(identity(), identity(), identity(), identity());
    var carry = running;
    if CARRIED && part > 0u {
        let p = (place - 1u) * params.inner + column + lanes(columns);
        carry = T4(carries_read(p.x), carries_read(p.y), carries_read(p.z), carries_read(p.w));
    }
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
        if !TOTALS {
            store4(i, n, combine4(carry, running));
        }
    }
    if TOTALS {
        running[0] = running[select(0u, 3u, ALONG)];
        store4(place * params.inner + column, columns, running);
    }
}
