// Factors a complex block less a shift as Q R, and leaves R Q plus the shift. Nothing outside the
// block is kept up to date.
//
// Prelude: iterate.wgsl

// After this many sweeps that split nothing off, one takes an unrelated shift to break a cycle.
const PATIENCE = 10u;

fn place_of(which: u32, row: u32, column: u32) -> u32 {
    return (which * params.cols + row) * params.cols + column;
}

fn h_at(which: u32, row: u32, column: u32) -> Entry {
    return a_get(place_of(which, row, column));
}

fn is_coupled(which: u32, i: u32) -> bool {
    let beside = size_of(h_at(which, i, i)) + size_of(h_at(which, i + 1u, i + 1u));
    return size_of(h_at(which, i + 1u, i)) > eps() * max(beside, T(0.0625));
}

fn uncouple(which: u32, i: u32) {
    a_set(place_of(which, i + 1u, i), Entry());
}

// Either square root.
fn complex_root(z: Entry) -> Entry {
    let size = size_of(z);
    if size < tiny() {
        return Entry();
    }
    let larger = root(T(0.5) * (size * root(square_of(shrunk(z, size))) + abs(z.x)));
    let smaller = divide(z.y, T(2) * larger);
    return select(Entry(larger, smaller), Entry(smaller, larger), z.x < T(0));
}

// The eigenvalue of the last 2 × 2 block that is nearer to its corner.
fn shift_of(which: u32, high: u32) -> Entry {
    let corner = h_at(which, high, high);
    let coupling = h_at(which, high, high - 1u);
    if stalled(which) % PATIENCE == 0u {
        return corner + from_real(T(0.75) * size_of(coupling));
    }
    let product = times(coupling, h_at(which, high - 1u, high));
    let half_gap = T(0.5) * (h_at(which, high - 1u, high - 1u) - corner);
    let spread = complex_root(times(half_gap, half_gap) + product);
    let reach = half_gap + select(spread, -spread, times(conjugate(half_gap), spread).x < T(0));
    if size_of(reach) < tiny() {
        return corner;
    }
    return corner - over(product, reach);
}

fn add_to_diagonal(which: u32, low: u32, high: u32, member: u32, addend: Entry) {
    for (var i = low + member; i <= high; i += TEAM) {
        a_set(place_of(which, i, i), h_at(which, i, i) + addend);
    }
}

fn sweep(which: u32, low: u32, high: u32, member: u32) {
    let shift = shift_of(which, high);
    team_wait();
    add_to_diagonal(which, low, high, member, -shift);
    for (var i = low; i < high; i++) {
        team_wait();
        let f = h_at(which, i, i);
        let g = h_at(which, i + 1u, i);
        let polar = givens(f.x, f.y);
        let other = givens(g.x, g.y);
        let angle = givens(polar.z, other.z);
        let sine = angle.y * times(polar.xy, conjugate(other.xy));
        team_wait();
        if member == 0u {
            note_turn(which, 0u, i, Turn(angle.x, sine));
        }
        for (var column = i + member; column <= high; column += TEAM) {
            let upper = h_at(which, i, column);
            let lower = h_at(which, i + 1u, column);
            a_set(place_of(which, i, column), angle.x * upper + times(sine, lower));
            a_set(place_of(which, i + 1u, column), select(angle.x * lower - times(conjugate(sine), upper), Entry(), column == i));
        }
    }
    team_wait();
    for (var row = low + member; row <= high; row += TEAM) {
        let first = max(row, low + 1u) - 1u;
        var held = h_at(which, row, first);
        for (var i = first; i < high; i++) {
            let turn = turn_at(which * params.cols + i);
            let next = h_at(which, row, i + 1u);
            a_set(place_of(which, row, i), turn.x * held + times(conjugate(turn.yz), next));
            held = turn.x * next - times(turn.yz, held);
        }
        a_set(place_of(which, row, high), held);
    }
    add_to_diagonal(which, low, high, member, shift);
}
