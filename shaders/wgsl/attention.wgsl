// What the attention kernels share: softmax-weighted sums that can be merged in any grouping.
//
// Prelude:  T, LAST, exponential, divide, equal, lowest, stats_write, store4
// Numerics: weights are relative to the largest score so far. That starts at the lowest finite
//           number, so masked keys weigh exactly zero and no infinity is ever subtracted from itself.

// For some keys: the largest score, the sum of the weights, and one quad of the weighted values.
struct Partial { peak: T, total: T, sum: T4 }

fn no_keys() -> Partial {
    return Partial(lowest(), T(), T4());
}

fn merged(a: Partial, b: Partial) -> Partial {
    let peak = max(a.peak, b.peak);
    let scales = vec2(exponential(a.peak - peak), exponential(b.peak - peak));
    return Partial(peak, a.total * scales.x + b.total * scales.y, a.sum * scales.x + b.sum * scales.y);
}

// Stores a quad of a row of the result, or of what one slice of the keys adds to it, and any stats.
fn finish(slice: u32, row: u32, quad: u32, partial: Partial) {
    let place = slice * params.rows + row;
    var values = partial.sum;
    if LAST {
        values = select(divide4(values, T4(partial.total)), T4(), equal(partial.total, T()));
    }
    if quad == 0u {
        stats_write(2u * place, partial.peak);
        stats_write(2u * place + 1u, partial.total);
    }
    store4(place * params.width + 4u * quad, min(params.width - 4u * quad, 4u), values);
}
