// A table for fourier.wgsl: roots of unity, Bluestein's chirp, or the filter that undoes the chirp.
//
// Work:     a thread per number
// Prelude:  THREADS, T, entry.wgsl, table_set, quarter_turn
// Numerics: angles are reduced as integers, so quarter turns are exact.

const CHIRP = 1u;
const FILTER = 2u;

// exp(-i angle) by its series, which is good to the last digit of f64 up to an eighth of a turn.
fn small_turn(angle: T) -> Entry {
    var sums = Entry(T(1));
    for (var power = 18u; power > 0u; power -= 2u) {
        let terms = angle * angle * sums;
        sums = T(1) - Entry(divide(terms.x, T(power * (power - 1u))), divide(terms.y, T(power * (power + 1u))));
    }
    return Entry(sums.x, -angle * sums.y);
}

// exp(-2πi k / n), where k < n <= 2^29.
fn unit_root(k: u32, n: u32) -> Entry {
    let quarters = (4u * k + n / 2u) / n;
    let angle = quarter_turn() * divide(T(bitcast<i32>(4u * k - quarters * n)), T(n));
    var value = small_turn(angle);
    if (quarters & 1u) != 0u {
        value = Entry(value.y, -value.x);
    }
    return select(value, -value, (quarters & 2u) != 0u);
}

// exp(-πi k² / signal). The square may not fit a word, so it is reduced bit by bit.
fn chirp(k: u32) -> Entry {
    let period = 2u * params.signal;
    var square = 0u;
    for (var bit = 1u << 28u; bit > 0u; bit /= 2u) {
        square = (2u * square + select(0u, k, (k & bit) != 0u)) % period;
    }
    return unit_root(square, period);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let nearest = min(number, params.count - number);
    if params.kind == CHIRP {
        table_set(number, chirp(number));
    } else if params.kind != FILTER {
        table_set(number, unit_root(number, params.count));
    } else if nearest < params.signal {
        table_set(number, shrunk(conjugate(chirp(nearest)), T(params.count)));
    } else {
        table_set(number, Entry());
    }
}
