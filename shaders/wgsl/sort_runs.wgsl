// The first pass of a sort: orders runs of up to THREADS columns.
//
// Work:    a thread per column counts the columns of its run that come before it, which takes one
//          barrier and no exchange. A workgroup takes one run, or several short rows (PACKED).
// Prelude: THREADS, PACKED, sort.wgsl, load, order_key

var<workgroup> low_words: array<u32, THREADS>;
var<workgroup> high_words: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var number = group_index(id);
    var first = 0u;
    if PACKED {
        number = (number * THREADS + thread) >> params.span_bits;
        first = (thread >> params.span_bits) << params.span_bits;
    }
    let row = quotient(number, params.runs);
    let run = remainder(number, params.runs);
    let count = min(params.len - run * THREADS, THREADS);
    let own = thread - first;
    let present = row < params.rows && own < count;

    var key = vec2(0u);
    if present {
        key = order_key(load(row * params.len + run * THREADS + own));
    }
    key ^= vec2(0u - params.descending, select(0u, 0u - params.descending, WORDS == 3u));
    low_words[thread] = key.x;
    if WORDS == 3u {
        high_words[thread] = key.y;
    }
    workgroupBarrier();

    var rank = 0u;
    for (var other = 0u; other < count; other++) {
        var rival = vec2(low_words[first + other], 0u);
        if WORDS == 3u {
            rival.y = high_words[first + other];
        }
        rank += u32(precedes(Entry(rival, other), Entry(key, own)));
    }
    if present && rank < params.width {
        emit(row, run, rank, Entry(key, run * THREADS + own));
    }
}
