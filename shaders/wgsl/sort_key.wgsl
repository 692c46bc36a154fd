// The key that a sort orders a value by. The operand is the lane, as `maths/keys.wgsl` names it.

const LARGEST_KEY = vec2(0xffffffffu, select(0u, 0xffffffffu, WORDS == 3u));

fn order_key(x: T) -> vec2<u32> {
    return operand_order_key(x) ^ (LARGEST_KEY * params.descending);
}
