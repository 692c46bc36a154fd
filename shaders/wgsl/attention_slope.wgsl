// The gradients of attention, from weights that are worked out again.
//
// Work:    a thread owns ROWS queries, or if OF_KEYS keys, and meets each row of the other side,
//          which all threads read together. So no two threads add to one place.
// Prelude: THREADS, ROWS, OF_KEYS, FIRST and SECOND (the gradients to give), SCORE_QUADS,
//          VALUE_QUADS, T, exponential, stats_read4, first_write4, second_write4, attention_mask.wgsl,
//          and the operands: own and met are q and k, or k and q; own_pair and met_pair are g and v,
//          or v and g

fn sum_of(quad: T4) -> T {
    return (quad.x + quad.y) + (quad.z + quad.w);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if group_index(id) >= params.groups {
        return;
    }
    let start = remainder(group_index(id), params.tiles) * THREADS * ROWS;
    let head = remainder(quotient(group_index(id), params.tiles), params.own_heads);
    let batch = quotient(quotient(group_index(id), params.tiles), params.own_heads);
    var rows: array<u32, ROWS>;
    var own: array<array<T4, SCORE_QUADS>, ROWS>;
    var own_pair: array<array<T4, VALUE_QUADS>, ROWS>;
    for (var r = 0u; r < ROWS; r++) { // unrolled
        rows[r] = min(start + r * THREADS + thread, params.own_rows - 1u);
        for (var c = 0u; c < SCORE_QUADS; c++) { // unrolled
            own[r][c] = own_quad(own_head(batch, head), rows[r], c);
        }
        for (var c = 0u; c < VALUE_QUADS; c++) { // unrolled
            own_pair[r][c] = own_pair_quad(own_pair_head(batch, head), rows[r], c);
        }
    }

    var first: array<array<T4, SCORE_QUADS>, ROWS>;
    var second: array<array<T4, VALUE_QUADS>, ROWS>;
    let first_met = select(0u, start - min(start, params.position), OF_KEYS);
    let end_met = select(min(params.keys, params.position + start + THREADS * ROWS), params.queries, OF_KEYS);
    for (var turn = 0u; turn < select(1u, params.sharing.size, OF_KEYS); turn++) {
        let other = select(quotient(head, params.sharing), head * params.sharing.size + turn, OF_KEYS);
        let query_head = select(head, other, OF_KEYS);
        let mask = batch * params.mask_batch_stride + query_head * params.mask_head_stride;
        for (var met = first_met; met < end_met; met++) {
            var products = array<T4, ROWS>();
            var slopes = array<T4, ROWS>();
            for (var c = 0u; c < SCORE_QUADS; c++) { // unrolled
                let quad = met_quad(met_head(batch, other), met, c);
                for (var r = 0u; r < ROWS; r++) { // unrolled
                    products[r] = fma(own[r][c], quad, products[r]);
                }
            }
            for (var c = 0u; c < VALUE_QUADS; c++) { // unrolled
                let quad = met_pair_quad(met_pair_head(batch, other), met, c);
                for (var r = 0u; r < ROWS; r++) { // unrolled
                    slopes[r] = fma(own_pair[r][c], quad, slopes[r]);
                }
            }
            for (var r = 0u; r < ROWS; r++) { // unrolled
                let query = select(rows[r], met, OF_KEYS);
                let stats = stats_read4(4u * ((batch * params.queries + query) * params.heads + query_head));
                let score = masked(mask, query, select(met, rows[r], OF_KEYS), true, sum_of(products[r]));
                products[r] = T4(exponential(min(score - stats.x, T())) * stats.y);
                slopes[r] = products[r] * ((sum_of(slopes[r]) - stats.z) * scale());
            }
            for (var c = 0u; c < SCORE_QUADS; c++) { // unrolled
                let quad = met_quad(met_head(batch, other), met, c);
                for (var r = 0u; r < ROWS; r++) { // unrolled
                    first[r][c] = fma(slopes[r], quad, first[r][c]);
                }
            }
            for (var c = 0u; c < VALUE_QUADS; c++) { // unrolled
                let quad = met_pair_quad(met_pair_head(batch, other), met, c);
                for (var r = 0u; r < ROWS; r++) { // unrolled
                    second[r][c] = fma(products[r], quad, second[r][c]);
                }
            }
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unrolled
        let is_real = start + r * THREADS + thread < params.own_rows;
        let place = (batch * params.own_rows + rows[r]) * params.own_heads.size + head;
        if FIRST && is_real {
            for (var c = 0u; c < SCORE_QUADS; c++) { // unrolled
                first_write4(4u * (place * SCORE_QUADS + c), first[r][c]);
            }
        }
        if SECOND && is_real {
            for (var c = 0u; c < VALUE_QUADS; c++) { // unrolled
                second_write4(4u * (place * VALUE_QUADS + c), second[r][c]);
            }
        }
    }
}
