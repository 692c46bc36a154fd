// A scatter of long lines, in the stable order of their indices, where equal indices form runs.
//
// Work:     in the LAST pass, a thread per value: the last of a run replaces, or the first adds the
//           run's total. So that no thread walks far, earlier passes total the run at the head of
//           each block of 2^BITS values, then of 2^BITS blocks, and so on, each in the same place.
// Prelude:  THREADS, BITS, ADD, LAST, scatter.wgsl, order_read, order_position, heads_read, heads_write
// Numerics: a run is summed as a tree, and rounded to the dtype once.

fn sorted(line: u32, rank: u32) -> u32 {
    return order_read(order_position(line) + rank);
}

fn head_of(line: u32, rank: u32) -> u32 {
    return (rank >> BITS) * params.lines + line;
}

// The total of the run with `index` from `first` on, as far as `end`.
fn run_total(line: u32, index: u32, first: u32, end: u32) -> T {
    var total = identity();
    // Blocks of one size are added up apart, so that small ones are not lost beside the total.
    var alike = identity();
    var last_level = 0u;
    var rank = first;
    while rank < end && index_at(line, sorted(line, rank)) == index {
        let level = min(countTrailingZeros(rank) / BITS, params.levels);
        if level != last_level {
            total = plus(total, alike);
            alike = identity();
            last_level = level;
        }
        if level == 0u {
            alike = plus(alike, value_at(line, sorted(line, rank)));
        } else {
            alike = plus(alike, heads_read(head_of(line, rank)));
        }
        rank += 1u << (level * BITS);
    }
    return plus(total, alike);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let row = quotient(number, params.inner);
    let line = quotient(row, params.blocks) * params.inner.size + remainder(number, params.inner);
    let rank = remainder(row, params.blocks) * params.block_len;
    let index = index_at(line, sorted(line, rank));
    if !LAST {
        let end = min(rank + params.block_len, params.len);
        heads_write(head_of(line, rank), run_total(line, index, rank, end));
    } else if ADD {
        if rank == 0u || index_at(line, sorted(line, rank - 1u)) != index {
            deposit(line, index, run_total(line, index, rank, params.len));
        }
    } else if rank + 1u == params.len || index_at(line, sorted(line, rank + 1u)) != index {
        deposit(line, index, value_at(line, sorted(line, rank)));
    }
}
