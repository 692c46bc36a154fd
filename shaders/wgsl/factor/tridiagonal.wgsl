// Chases the bulge of Wilkinson's shift down a symmetric block. One member does it all.
//
// Prelude: iterate.wgsl, bands.wgsl

fn sweep(which: u32, low: u32, high: u32, member: u32) {
    if member != 0u {
        return;
    }
    let corner = e_at(which, high - 1u);
    let half_gap = T(0.5) * (d_at(which, high - 1u) - d_at(which, high));
    let reach = half_gap + givens(half_gap, corner).z * select(T(1), T(-1), half_gap < T(0));
    var d = d_at(which, low);
    var e = e_at(which, low);
    var bulge = Entry(d - d_at(which, high) + corner * divide(corner, reach), e);
    for (var i = low; i < high; i++) {
        let next = Entry(d_at(which, i + 1u), e_at(which, i + 1u));
        let turn = givens(bulge.x, bulge.y);
        note_turn(which, 0u, i, Turn(turn.xy, T(0)));
        if i > low {
            e_put(which, i - 1u, turn.z);
        }
        let q = (next.x - d) * turn.y + T(2) * turn.x * e;
        d_put(which, i, d + turn.y * q);
        d = next.x - turn.y * q;
        bulge = Entry(turn.x * q - e, turn.y * next.y);
        e = turn.x * next.y;
    }
    d_put(which, high, d);
    e_put(which, high - 1u, bulge.x);
}
