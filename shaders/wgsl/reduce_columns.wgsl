// Reduces [outer, len, inner] along its middle axis to [outer, parts, inner].
//
// Work:     a thread per quad of the result, so neighbours read neighbouring columns. Part p takes
//           up to `part_len` rows, `row_step` apart, from row p * `part_step`.
// Prelude:  THREADS, T, identity, combine, to_total, from_total, load4, store4
// Numerics: parts are short, so passes and runs make the sum a tree.

const RUN = 32u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let quad = group_index(id) * THREADS + thread;
    if quad >= params.quads {
        return;
    }
    let column = remainder(quad, params.quads_across) * 4u;
    let n = min(params.inner - column, 4u);
    let part = quotient(quad, params.quads_across);
    let top = quotient(part, params.parts) * params.len * params.inner + column;
    let first = remainder(part, params.parts) * params.part_step;
    let end = min(first + params.part_len * params.row_step, params.len);

    var totals = T4(identity(), identity(), identity(), identity());
    for (var start = first; start < end; start += RUN * params.row_step) {
        var run = T4(identity(), identity(), identity(), identity());
        let stop = min(start + RUN * params.row_step, end);
        for (var row = start; row < stop; row += params.row_step) {
            run = combine4(run, to_total4(load4(top + row * params.inner, n)));
        }
        totals = combine4(totals, run);
    }
    store4(part * params.inner + column, n, from_total4(totals));
}
