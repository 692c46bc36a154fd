// What the scatters share. A line is the elements that differ along the scattered axis alone, so
// different lines never meet in the output.
//
// Prelude: T, plus (the reduction), identity, checked_index,
//          and a walk over lines with `read` for values, index and output
// Faults:  a bad index sets the flag and acts as index 0.

fn value_at(line: u32, along: u32) -> T {
    return values_read(values_position(line) + along * params.values_stride);
}

fn index_at(line: u32, along: u32) -> u32 {
    return checked_index(index_read(index_position(line) + along * params.index_stride));
}

fn deposit(line: u32, index: u32, value: T) {
    let p = output_position(line) + index * params.output_stride;
    if ADD {
        output_write(p, plus(output_read(p), value));
    } else {
        output_write(p, value);
    }
}
