// Which queries and keys a workgroup of attention takes.
//
// Prelude: T, attention_mask.wgsl, and the operands q, k and v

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
    let seen = min(params.keys, params.position + query + tile_queries);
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
    return masked(work.mask, query, readable(work, key), key < work.end_key, product);
}

fn result_row(work: Work, query: u32) -> u32 {
    let first = work.batch * params.queries * params.heads.size;
    return first + query * params.query_step + work.head * params.head_step;
}
