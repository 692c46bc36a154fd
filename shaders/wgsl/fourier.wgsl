// One stage of Stockham's transform along the middle axis of [outer, len, inner]. It merges each
// RADIX transforms of length `merged` into one, and needs no reordering afterwards.
//
// Work:     a thread per butterfly
// Prelude:  THREADS, RADIX, T, entry.wgsl, source_read, roots_read, factors_read, store
// Numerics: every root of unity comes from a table.

// The bits of `params.flags`, by which the first and the last stage do a little more.
const MIRRORED = 1u;
const CONJUGATES_SOURCE = 2u;
const WEIGHS_SOURCE = 4u;
const WEIGHS_RESULT = 8u;
const CONJUGATES_FACTOR = 16u;
const CONJUGATES_RESULT = 32u;

fn has(flag: u32) -> bool {
    return (params.flags & flag) != 0u;
}

fn conjugate_if(value: Entry, condition: bool) -> Entry {
    return select(value, conjugate(value), condition);
}

fn root_at(i: u32) -> Entry {
    return Entry(roots_read(2u * i), roots_read(2u * i + 1u));
}

fn factor_at(i: u32) -> Entry {
    return conjugate_if(Entry(factors_read(2u * i), factors_read(2u * i + 1u)), has(CONJUGATES_FACTOR));
}

// Past the signal's end it is zero.
fn fetch(outer: u32, i: u32, column: u32) -> Entry {
    if i >= params.signal {
        return Entry();
    }
    let is_mirrored = has(MIRRORED) && i >= params.source_len;
    let place = (outer * params.source_len + select(i, params.signal - i, is_mirrored)) * params.inner.size + column;
    var value = from_real(source_read(place * params.source_parts));
    // A number that mirrors itself is real.
    if params.source_parts == 2u && !(has(MIRRORED) && (i == 0u || 2u * i == params.signal)) {
        value.y = source_read(2u * place + 1u);
    }
    value = conjugate_if(value, is_mirrored != has(CONJUGATES_SOURCE));
    if has(WEIGHS_SOURCE) {
        return times(value, factor_at(i));
    }
    return value;
}

fn deliver(outer: u32, i: u32, column: u32, sum: Entry) {
    if i >= params.result_len {
        return;
    }
    var value = sum;
    if has(WEIGHS_RESULT) {
        value = times(value, factor_at(i));
    }
    let place = (outer * params.result_len + i) * params.inner.size + column;
    store(place * params.result_parts, value.x);
    if params.result_parts == 2u {
        store(2u * place + 1u, select(value.y, -value.y, has(CONJUGATES_RESULT)));
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let column = remainder(number, params.inner);
    let outer = quotient(quotient(number, params.inner), params.butterflies);
    let butterfly = remainder(quotient(number, params.inner), params.butterflies);
    let phase = remainder(butterfly, params.merged);

    var terms: array<Entry, RADIX>;
    var turns: array<Entry, RADIX>;
    for (var term = 0u; term < RADIX; term++) { // unrolled
        terms[term] = fetch(outer, butterfly + term * params.butterflies.size, column);
        turns[term] = root_at(term * params.butterflies.size);
        if term > 0u && phase > 0u {
            terms[term] = times(terms[term], root_at(term * phase * params.merged.stride));
        }
    }
    let first = (butterfly - phase) * RADIX + phase;
    for (var result = 0u; result < RADIX; result++) { // unrolled
        var sum = terms[0];
        for (var term = 0u; term < RADIX; term++) { // unrolled
            if term > 0u {
                sum += select(times(terms[term], turns[(term * result) % RADIX]), terms[term], (term * result) % RADIX == 0u);
            }
        }
        deliver(outer, first + result * params.merged.size, column, sum);
    }
}
