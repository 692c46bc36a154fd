// Finds the pivot of column `step`, and swaps its row into place.
//
// Work:    a team per matrix
// Prelude: THREADS, TEAM, T, entry.wgsl, a team, a_get, a_set, and `write` for order and swaps

struct Partial { size: T, row: u32 }

fn combine(a: Partial, b: Partial) -> Partial {
    if b.size > a.size || (b.size == a.size && b.row < a.row) {
        return b;
    }
    return a;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = team_index(id, thread);
    if number >= params.count {
        return;
    }
    let member = thread % TEAM;
    let rows = params.rows.size;
    let top = number * rows;
    var best = Partial(T(-1), params.step);
    for (var row = params.step + member; row < rows; row += TEAM) {
        best = combine(best, Partial(size_of(a_get((top + row) * params.cols + params.step)), row));
    }
    let chosen = team_combine(best, member).row;
    for (var column = member; column < params.cols; column += TEAM) {
        let upper = (top + params.step) * params.cols + column;
        let lower = (top + chosen) * params.cols + column;
        let displaced = a_get(upper);
        a_set(upper, a_get(lower));
        a_set(lower, displaced);
    }
    let swaps = i32(chosen != params.step);
    if params.step == 0u {
        for (var row = member; row < rows; row += TEAM) {
            order_write(top + row, i32(select(select(row, 0u, row == chosen), chosen, row == 0u)));
        }
        if member == 0u {
            swaps_write(number, swaps);
        }
    } else if member == 0u {
        let displaced = order_read(top + params.step);
        order_write(top + params.step, order_read(top + chosen));
        order_write(top + chosen, displaced);
        swaps_write(number, swaps_read(number) + swaps);
    }
}
