// The runs that top-k sorts: some whole ones that were picked, and then the short last one.

fn run_at(row: u32, place: u32) -> u32 {
    let picked = picks_read(row * params.picks + min(place, params.picks - 1u));
    return select(params.last_run, picked, place < params.picks);
}
