// Attention for many queries.
//
// Work:    a thread keeps ROWS queries and their sums in registers, and meets four keys at a time.
//          All threads of a workgroup meet the same keys: a CPU reads each once for all its SIMD
//          lanes, and a GPU (STAGED) first copies KEYS of them to workgroup memory.
// Prelude: THREADS, ROWS, KEYS, KEY_QUADS, VALUE_QUADS, STAGED, the other attention files

var<workgroup> staged_keys: array<T4, select(1u, KEYS * KEY_QUADS, STAGED)>;
var<workgroup> staged_values: array<T4, select(1u, KEYS * VALUE_QUADS, STAGED)>;

fn stage(work: Work, first: u32, thread: u32) {
    workgroupBarrier();
    for (var i = thread; i < KEYS * KEY_QUADS; i += THREADS) {
        staged_keys[i] = k_quad(work.k, readable(work, first + i / KEY_QUADS), i % KEY_QUADS);
    }
    for (var i = thread; i < KEYS * VALUE_QUADS; i += THREADS) {
        staged_values[i] = v_quad(work.v, readable(work, first + i / VALUE_QUADS), i % VALUE_QUADS);
    }
    workgroupBarrier();
}

fn key_quad(work: Work, key: u32, quad: u32) -> T4 {
    if STAGED {
        return staged_keys[key % KEYS * KEY_QUADS + quad];
    }
    return k_quad(work.k, readable(work, key), quad);
}

fn value_quad(work: Work, key: u32, quad: u32) -> T4 {
    if STAGED {
        return staged_values[key % KEYS * VALUE_QUADS + quad];
    }
    return v_quad(work.v, readable(work, key), quad);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if group_index(id) >= params.groups {
        return;
    }
    let work = work_of(group_index(id), THREADS * ROWS);
    var rows: array<u32, ROWS>;
    var queries: array<array<T4, KEY_QUADS>, ROWS>;
    var peaks: array<T, ROWS>;
    var totals: array<T4, ROWS>;
    var sums: array<array<T4, VALUE_QUADS>, ROWS>;
    for (var r = 0u; r < ROWS; r++) { // unrolled
        rows[r] = min(work.query + r * THREADS + thread, params.queries - 1u);
        peaks[r] = lowest();
        for (var c = 0u; c < KEY_QUADS; c++) { // unrolled
            queries[r][c] = q_quad(work.q, rows[r], c);
        }
    }

    for (var first = work.first_key; first < work.end_key; first += 4u) {
        if STAGED && first % KEYS == 0u {
            stage(work, first, thread);
        }
        var weights = array<T4, ROWS>();
        for (var c = 0u; c < KEY_QUADS; c++) { // unrolled
            var k: array<T4, 4>;
            for (var j = 0u; j < 4u; j++) { // unrolled
                k[j] = key_quad(work, first + j, c);
            }
            for (var r = 0u; r < ROWS; r++) { // unrolled
                for (var d = 0u; d < 4u; d++) { // unrolled
                    weights[r] = fma(T4(queries[r][c][d]), T4(k[0][d], k[1][d], k[2][d], k[3][d]), weights[r]);
                }
            }
        }
        var fades: array<T, ROWS>;
        for (var r = 0u; r < ROWS; r++) { // unrolled
            var scores: T4;
            for (var j = 0u; j < 4u; j++) { // unrolled
                scores[j] = score(work, rows[r], first + j, weights[r][j]);
            }
            let peak = max(max(max(scores.x, scores.y), max(scores.z, scores.w)), peaks[r]);
            fades[r] = exponential(peaks[r] - peak);
            peaks[r] = peak;
            weights[r] = exponential4(scores - peak);
            totals[r] = totals[r] * fades[r] + weights[r];
        }
        for (var c = 0u; c < VALUE_QUADS; c++) { // unrolled
            var v: array<T4, 4>;
            for (var j = 0u; j < 4u; j++) { // unrolled
                v[j] = value_quad(work, first + j, c);
            }
            for (var r = 0u; r < ROWS; r++) { // unrolled
                let w = weights[r];
                let half = fma(T4(w.y), v[1], fma(T4(w.x), v[0], sums[r][c] * fades[r]));
                sums[r][c] = fma(T4(w.w), v[3], fma(T4(w.z), v[2], half));
            }
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unrolled
        let query = work.query + r * THREADS + thread;
        let total = (totals[r].x + totals[r].y) + (totals[r].z + totals[r].w);
        // A copy takes the run-time index, so that the store program is not compiled for each quad.
        var results = sums[r];
        for (var c = 0u; c < VALUE_QUADS && query < params.queries; c++) {
            finish(work.slice, result_row(work, query), c, Partial(peaks[r], total, results[c]));
        }
    }
}
