// The entries of a contiguous view that is bound for writing.
//
// Prelude: PARTS, entry.wgsl, operand_read, operand_write

fn operand_get(i: u32) -> Entry {
    if PARTS == 1u {
        return from_real(operand_read(i));
    }
    return Entry(operand_read(2u * i), operand_read(2u * i + 1u));
}

fn operand_set(i: u32, value: Entry) {
    operand_write(PARTS * i, value.x);
    if PARTS == 2u {
        operand_write(2u * i + 1u, value.y);
    }
}
