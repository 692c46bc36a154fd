
// Seats a workgroup's threads in their own order, for the teams that are not parts of a subgroup.

struct Invocation { @builtin(local_invocation_index) index: u32 }

fn seat_of(invocation: Invocation) -> u32 {
    return invocation.index;
}
