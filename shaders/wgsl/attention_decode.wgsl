// Attention for few queries, or for heads too wide for registers.
//
// Work:    a workgroup takes one query, a slice of the keys and LANES quads of the values. For each
//          block of keys, a thread scores one key; then each run of LANES threads weighs the values
//          of LANES keys, a quad each. The runs are merged at the end.
// Prelude: THREADS, LANES (powers of two), the other attention files

var<workgroup> scores: array<T, THREADS>;
var<workgroup> partials: array<Partial, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if group_index(id) >= params.groups {
        return;
    }
    let work = work_of(quotient(group_index(id), params.strips), 1u);
    let quad = remainder(group_index(id), params.strips) * LANES + thread % LANES;
    let last_quad = (params.width - 1u) / 4u;
    let run = thread - thread % LANES;

    var own = no_keys();
    for (var first = work.first_key; first < work.end_key; first += THREADS) {
        var products = T4();
        for (var c = 0u; 4u * c < params.q_width; c++) {
            products += q_quad(work.q, work.query, c) * k_quad(work.k, readable(work, first + thread), c);
        }
        let product = (products.x + products.y) + (products.z + products.w);
        scores[thread] = score(work, work.query, first + thread, product);
        workgroupBarrier();

        let end = min(run + LANES, work.end_key - first);
        var block = no_keys();
        for (var j = run; j < end; j++) {
            block.peak = max(block.peak, scores[j]);
        }
        for (var j = run; j < end; j++) {
            let weight = exponential(scores[j] - block.peak);
            block.total += weight;
            block.sum += weight * v_quad(work.v, first + j, min(quad, last_quad));
        }
        own = merged(own, block);
        workgroupBarrier();
    }

    partials[thread] = own;
    workgroupBarrier();
    if thread < LANES && quad <= last_quad {
        for (var other = thread + LANES; other < THREADS; other += LANES) {
            own = merged(own, partials[other]);
        }
        finish(work.slice, result_row(work, work.query), quad, own);
    }
}
