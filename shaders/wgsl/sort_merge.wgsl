// Merges each pair of sorted runs into one.
//
// Work:    a thread finds by bisection how much of each run lies before its STEPS entries of the
//          result, and merges from there (Green, McColl and Bader's merge path, 2012).
// Prelude: THREADS, STEPS, sort.wgsl, earlier_read

fn entry_at(place: u32) -> Entry {
    var entry = Entry(vec2(earlier_read(WORDS * place + 1u), 0u), earlier_read(WORDS * place));
    if WORDS == 3u {
        entry.key.y = earlier_read(WORDS * place + 2u);
    }
    return entry;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    let first = remainder(number, params.pieces) * STEPS;
    let run = remainder(quotient(number, params.pieces), params.runs);
    let row = quotient(quotient(number, params.pieces), params.runs);
    let left = params.earlier_entries - 2u * run * params.earlier_width;
    let a_count = min(left, params.earlier_width);
    let b_count = min(left - a_count, params.earlier_width);
    let end = min(first + STEPS, min(a_count + b_count, params.width));
    if row >= params.rows || first >= end {
        return;
    }
    let a_start = (row + 1u) * params.earlier_entries - left;
    let b_start = a_start + a_count;

    var a = first - min(first, b_count);
    var most = min(first, a_count);
    while a < most {
        let middle = a + (most - a) / 2u;
        let taken = precedes(entry_at(a_start + middle), entry_at(b_start + first - 1u - middle));
        a = select(a, middle + 1u, taken);
        most = select(middle, most, taken);
    }

    // A run that has ended shows some other entry, which is never taken.
    let last = b_start + b_count - 1u;
    var b = first - a;
    var a_entry = entry_at(min(a_start + a, last));
    var b_entry = entry_at(min(b_start + b, last));
    for (var rank = first; rank < end; rank++) {
        let from_a = (b == b_count) | ((a < a_count) & precedes(a_entry, b_entry));
        a += u32(from_a);
        b += u32(!from_a);
        let next = entry_at(min(select(b_start + b, a_start + a, from_a), last));
        var entry = b_entry;
        if from_a {
            entry = a_entry;
            a_entry = next;
        } else {
            b_entry = next;
        }
        emit(row, run, rank, entry);
    }
}
