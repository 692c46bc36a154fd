// Teams of one thread, which wait for no one.
//
// Prelude: THREADS

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id) * THREADS + thread;
}

fn team_wait() {}

fn team_agree(own: vec2<u32>, member: u32) -> vec2<u32> {
    return own;
}
