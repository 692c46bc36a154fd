// What the passes of a sort share. Each leaves every row as sorted runs, cut to `width` entries.
//
// Prelude: WORDS (of a stored entry), LAST, to_result, store

// Keys order as unsigned numbers, high word first. The column breaks ties, so the sort is stable.
struct Entry { key: vec2<u32>, column: u32 }

fn precedes(a: Entry, b: Entry) -> bool {
    let by_low_word = select(a.key.x < b.key.x, a.column < b.column, a.key.x == b.key.x);
    return select(a.key.y < b.key.y, by_low_word, a.key.y == b.key.y);
}

// Puts `entry` at `rank` in a run of a row. The last pass has one run, and stores only the column.
fn emit(row: u32, run: u32, rank: u32, entry: Entry) {
    let place = row * params.row_entries + run * params.width + rank;
    if LAST {
        store(place, to_result(entry.column));
        return;
    }
    store(WORDS * place, to_result(entry.column));
    store(WORDS * place + 1u, to_result(entry.key.x));
    if WORDS == 3u {
        store(WORDS * place + 2u, to_result(entry.key.y));
    }
}
