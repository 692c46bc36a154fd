// The key that a sort orders a value by. The operand is the lane, as `maths/keys.wgsl` names it.

fn order_key(x: T) -> vec2<u32> {
    return operand_order_key(x);
}
