// Some sweeps of the QR iteration. The form's file has `is_coupled`, `uncouple` and `sweep`, which
// notes its rotations. The team then applies them to the vectors. A finished matrix costs nothing.
//
// Work:    a team per matrix, with a member for each column of the vectors
// Prelude: THREADS, TEAM, SIDES, T, entry.wgsl, a team that waits, root, tiny, eps, `entries` for a
//          and vectors, and `write` for turns and state

// Rows that are fetched before they are needed, since each rotation waits for the one before.
const AHEAD = 4u;

// The cosine, and the sine's two parts.
alias Turn = vec3<T>;

fn note_turn(which: u32, side: u32, row: u32, turn: Turn) {
    let p = 3u * ((which * SIDES + side) * params.cols + row);
    turns_write(p, turn.x);
    turns_write(p + 1u, turn.y);
    turns_write(p + 2u, turn.z);
}

fn turn_at(place: u32) -> Turn {
    return Turn(turns_read(3u * place), turns_read(3u * place + 1u), turns_read(3u * place + 2u));
}

// A root that is good to the last digit, since a bias in the rotations would add up.
fn polished_root(square: T) -> T {
    let rough = root(square);
    return rough + divide(fma(-rough, rough, square), T(2) * rough);
}

// The cosine and sine that turn (f, g) into (r, 0), and r.
fn givens(f: T, g: T) -> Turn {
    let square = f * f + g * g;
    if square < tiny() {
        return Turn(T(1), T(0), f);
    }
    let r = polished_root(square);
    let rough = Entry(divide(f, r), divide(g, r));
    let excess = fma(rough.x, rough.x, T(-1)) + rough.y * rough.y;
    return Turn(rough - rough * (T(0.5) * excess), r);
}

// The sweeps since a value last split off.
fn stalled(which: u32) -> u32 {
    return u32(state_read(2u * which + 1u));
}

// The first and the last row of the lowest block that has yet to split. The last is 0 at the end.
fn next_block(which: u32) -> vec2<u32> {
    var high = u32(state_read(2u * which));
    var low = high;
    while low > 0u {
        if is_coupled(which, low - 1u) {
            low--;
            continue;
        }
        uncouple(which, low - 1u);
        if low < high {
            break;
        }
        high--;
        low = high;
        state_write(2u * which + 1u, 0);
    }
    state_write(2u * which, i32(high));
    state_write(2u * which + 1u, i32(stalled(which) + 1u));
    return vec2(low, high);
}

fn rotate_column(top: u32, column: u32, low: u32, high: u32) {
    let n = params.cols;
    var held = vectors_get((top + low) * n + column);
    for (var first = low; first < high; first += AHEAD) {
        var below: array<Entry, AHEAD>;
        var turns: array<Turn, AHEAD>;
        for (var k = 0u; k < 4u; k++) { // unrolled
            let row = top + min(first + k, high - 1u);
            below[k] = vectors_get((row + 1u) * n + column);
            turns[k] = turn_at(row);
        }
        for (var k = 0u; k < 4u; k++) { // unrolled
            if first + k < high {
                vectors_set((top + first + k) * n + column, turns[k].x * held + times(turns[k].yz, below[k]));
                held = turns[k].x * below[k] - times(conjugate(turns[k].yz), held);
            }
        }
    }
    vectors_set((top + high) * n + column, held);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = team_index(id, thread);
    if number >= params.count {
        return;
    }
    let member = thread % TEAM;
    let n = params.cols;
    if params.step == 0u {
        for (var line = member; line < params.lines; line += TEAM) {
            for (var row = 0u; row < n; row++) {
                let one = select(T(0), T(1), row == line % n);
                vectors_set(((number * SIDES + line / n) * n + row) * n + line % n, from_real(one));
            }
        }
        if member == 0u {
            state_write(2u * number, i32(n - 1u));
            state_write(2u * number + 1u, 0);
        }
    }
    for (var spent = 0u; spent < params.rotations;) {
        var own = vec2(0u);
        team_wait();
        if member == 0u {
            own = next_block(number);
        }
        let block = team_agree(own, member);
        if block.y == 0u {
            break;
        }
        sweep(number, block.x, block.y, member);
        team_wait();
        for (var line = member; line < params.lines; line += TEAM) {
            rotate_column((number * SIDES + line / n) * n, line % n, block.x, block.y);
        }
        spent += block.y - block.x;
    }
}
