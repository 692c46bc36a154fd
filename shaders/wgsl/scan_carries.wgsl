// One level of a scan's carries. Within each group of FAN parts, it replaces a part's total by that
// of the parts before it. The group's own total becomes a part of the next level.
//
// Work:    a thread per group and column of the level, which lies in [outer, levels' parts, inner]
// Prelude: THREADS, FAN, T, identity, combine, carries_read, carries_write

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let place = quotient(number, params.inner);
    let group = remainder(place, params.groups);
    let top = quotient(place, params.groups) * params.all_parts + params.first;
    let column = remainder(number, params.inner);

    var total = identity();
    for (var part = group * FAN; part < min(group * FAN + FAN, params.parts); part++) {
        let p = (top + part) * params.inner.size + column;
        let own = carries_read(p);
        carries_write(p, total);
        total = combine(total, own);
    }
    carries_write((top + params.parts + group) * params.inner.size + column, total);
}
