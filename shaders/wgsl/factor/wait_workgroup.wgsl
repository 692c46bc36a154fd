// A workgroup as one team, whose members read what the others have stored.

var<workgroup> team_word: vec2<u32>;

fn team_index(id: vec3<u32>, thread: u32) -> u32 {
    return group_index(id);
}

fn team_wait() {
    storageBarrier();
}

// The first member's `own`, once all its stores can be seen.
fn team_agree(own: vec2<u32>, member: u32) -> vec2<u32> {
    if member == 0u {
        team_word = own;
    }
    storageBarrier();
    return workgroupUniformLoad(&team_word);
}
