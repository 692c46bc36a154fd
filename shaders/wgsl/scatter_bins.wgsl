// A scatter that adds long lines into few places, as a histogram does. It needs no sort.
//
// Work:    first a thread per part of a line adds that part into bins of its own. A reduction totals
//          each place's bins, and in the LAST pass a thread per place deposits its total.
// Prelude: THREADS, LAST, scatter.wgsl, bins_read, bins_write

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let number = group_index(id) * THREADS + thread;
    if number >= params.count {
        return;
    }
    let line = quotient(number, params.each_line);
    let own = remainder(number, params.each_line);
    if LAST {
        deposit(line, own, bins_read(number));
        return;
    }
    let bins = number * params.index_limit;
    for (var bin = 0u; bin < params.index_limit; bin++) {
        bins_write(bins + bin, T());
    }
    let first = own * params.part_len;
    for (var along = first; along < min(first + params.part_len, params.len); along++) {
        let bin = bins + index_at(line, along);
        bins_write(bin, plus(bins_read(bin), value_at(line, along)));
    }
}
