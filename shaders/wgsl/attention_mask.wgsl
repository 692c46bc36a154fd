// How attention masks its scores. Without a causal mask, the first query's position is the last key's.
//
// Prelude: T, MASK, SHARED_MASK (all queries have the same), mask_read, mask_number, scale,
//          minus_infinity, pinned

const KEEP_WHERE_TRUE = 1u;
const ADDED = 2u;

// The score of a query and a key whose dot product is `product`. `mask` is the position of their head.
fn masked(mask: u32, query: u32, key: u32, exists: bool, product: T) -> T {
    var p = mask + key * params.mask_column_stride;
    if !SHARED_MASK {
        p += query * params.mask_row_stride;
    }
    var score = product * scale();
    var kept = exists & (key <= params.position + query);
    if MASK == KEEP_WHERE_TRUE {
        kept &= mask_number(mask_read(p)) != T();
    } else if MASK == ADDED {
        score += mask_number(mask_read(p));
    }
    // The largest score must cancel exactly, however large the product or the mask.
    return select(minus_infinity(), pinned(score), kept);
}
