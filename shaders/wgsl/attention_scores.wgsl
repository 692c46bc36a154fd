// Which queries and keys a workgroup of attention takes, and how it masks their scores.
//
// Prelude: T, MASK, SHARED_MASK (all queries have the same), mask_read, mask_number, scale,
//          minus_infinity, pinned, and the operands q, k and v

const KEEP_WHERE_TRUE = 1u;
const ADDED = 2u;

// A tile of one head's queries, and a slice of its keys. `q`, `k`, `v` and `mask` are positions.
struct Work {
    batch: u32, head: u32, query: u32, slice: u32, first_key: u32, end_key: u32,
    q: u32, k: u32, v: u32, mask: u32,
}

fn work_of(number: u32, tile_queries: u32) -> Work {
    let query = remainder(number, params.tiles) * tile_queries;
    let heads = quotient(number, params.tiles);
    let head = remainder(heads, params.heads);
    let batch = remainder(quotient(heads, params.heads), params.batches);
    let slice = quotient(quotient(heads, params.heads), params.batches);
    let first_key = slice * params.slice_keys;
    let seen = select(params.keys, min(params.keys, query + tile_queries), params.causal != 0u);
    let kv_head = quotient(head, params.sharing);
    return Work(
        batch, head, query, slice, first_key, min(first_key + params.slice_keys, seen),
        q_head(batch, head), k_head(batch, kv_head), v_head(batch, kv_head),
        batch * params.mask_batch_stride + head * params.mask_head_stride,
    );
}

// The key to read for `key`, which may be past the end.
fn readable(work: Work, key: u32) -> u32 {
    return min(key, work.end_key - 1u);
}

// The score of a query and a key whose dot product is `product`.
fn score(work: Work, query: u32, key: u32, product: T) -> T {
    var p = work.mask + readable(work, key) * params.mask_column_stride;
    if !SHARED_MASK {
        p += query * params.mask_row_stride;
    }
    var score = product * scale();
    var kept = (key < work.end_key) & ((key <= query) | (params.causal == 0u));
    if MASK == KEEP_WHERE_TRUE {
        kept &= mask_number(mask_read(p)) != T();
    } else if MASK == ADDED {
        score += mask_number(mask_read(p));
    }
    // The largest score must cancel exactly, however large the product or the mask.
    return select(minus_infinity(), pinned(score), kept);
}

fn result_row(work: Work, query: u32) -> u32 {
    let first = work.batch * params.queries * params.heads.size;
    return first + query * params.query_step + work.head * params.head_step;
}
