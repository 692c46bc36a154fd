// A sort that leaves no run out.

fn run_at(row: u32, place: u32) -> u32 {
    return place;
}
