// Golub and Kahan's step on a bidiagonal block. One member does it all. Side 0 has the left vectors.
//
// Prelude: iterate.wgsl, bands.wgsl

// With no shift, Demmel and Kahan's form has no cancellation, and passes a zero on.
fn plain_sweep(which: u32, low: u32, high: u32) {
    var right = Turn(T(1), T(0), T(0));
    var left = right;
    for (var i = low; i < high; i++) {
        right = givens(d_at(which, i) * right.x, e_at(which, i));
        if i > low {
            e_put(which, i - 1u, left.y * right.z);
        }
        left = givens(left.x * right.z, d_at(which, i + 1u) * right.y);
        d_put(which, i, left.z);
        note_turn(which, 0u, i, Turn(left.xy, T(0)));
        note_turn(which, 1u, i, Turn(right.xy, T(0)));
    }
    let last = d_at(which, high) * right.x;
    d_put(which, high, last * left.x);
    e_put(which, high - 1u, last * left.y);
}

fn sweep(which: u32, low: u32, high: u32, member: u32) {
    if member != 0u {
        return;
    }
    let a = abs(d_at(which, high - 1u));
    let b = abs(d_at(which, high));
    let corner = e_at(which, high - 1u);
    let shift = divide(T(2) * a * b, givens(a + b, corner).z + givens(a - b, corner).z);
    var d = d_at(which, low);
    var least = b;
    for (var i = low; i < high; i++) {
        least = min(least, abs(d_at(which, i)));
    }
    if shift * shift <= eps() * d * d || least <= eps() * eps() {
        plain_sweep(which, low, high);
        return;
    }
    var e = e_at(which, low);
    var bulge = Entry((abs(d) - shift) * (select(T(1), T(-1), d < T(0)) + divide(shift, d)), e);
    for (var i = low; i < high; i++) {
        let next = Entry(d_at(which, i + 1u), e_at(which, i + 1u));
        let right = givens(bulge.x, bulge.y);
        if i > low {
            e_put(which, i - 1u, right.z);
        }
        let beside = right.x * e - right.y * d;
        let below = right.x * next.x;
        let left = givens(right.x * d + right.y * e, right.y * next.x);
        note_turn(which, 0u, i, Turn(left.xy, T(0)));
        note_turn(which, 1u, i, Turn(right.xy, T(0)));
        d_put(which, i, left.z);
        d = left.x * below - left.y * beside;
        bulge = Entry(left.x * beside + left.y * below, left.y * next.y);
        e = left.x * next.y;
    }
    d_put(which, high, d);
    e_put(which, high - 1u, bulge.x);
}
