
// Teams of one thread, which need no barrier.
//
// Prelude: THREADS, TEAM (1), Partial

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id) * THREADS + thread;
}

fn team_combine(own: Partial, member: u32) -> Partial {
    return own;
}
