// A real matrix as two rows: its diagonal d, and the line e beside that.
//
// Prelude: iterate.wgsl, T, eps, a_read, a_write

fn d_at(which: u32, i: u32) -> T {
    return a_read(2u * which * params.cols + i);
}

fn e_at(which: u32, i: u32) -> T {
    return d_at(which, params.cols + i);
}

fn d_put(which: u32, i: u32, value: T) {
    a_write(2u * which * params.cols + i, value);
}

fn e_put(which: u32, i: u32, value: T) {
    d_put(which, params.cols + i, value);
}

// No shift can part values that differ only by rounding, so sweeps that split nothing off relax this.
fn is_coupled(which: u32, i: u32) -> bool {
    let slack = T(1u << (clamp(stalled(which), 4u, 30u) - 4u));
    let beside = T(0.25) * (abs(d_at(which, i)) + abs(d_at(which, i + 1u)));
    return abs(e_at(which, i)) > eps() * (min(slack, T(16)) * beside + min(eps() * slack * slack, T(0.25)));
}

fn uncouple(which: u32, i: u32) {
    e_put(which, i, T(0));
}
