// A user's kernel that calls each type by two names, and has naga write a helper for both.

alias Number = f32;
alias Pair = array<Number, 2>;
alias Quad = vec4<Number>;
alias Count = u32;

@group(0) @binding(1) var<storage, read_write> results: array<Number>;

fn first(pair: array<f32, 2>) -> f32 {
    return pair[0];
}

fn halve(count: Count, two: Count) -> Count {
    return count / two;
}

@compute @workgroup_size(1)
fn main(@builtin(local_invocation_index) i: u32) {
    let zeros = Quad() + vec4<f32>() + Number() + f32();
    results[i / (i + 1u)] = first(Pair(zeros.x, 1.0)) + first(array<f32, 2>(zeros.y, 2.0));
    results[halve(i, 2u)] = Number(i32(zeros.z));
}
