// The place that element i of an axis reads through an index map.
//
// A line is (scale, shift, the first element inside, the first after those). A fold is (the factor
// of a place outside, what is added to one before the source, and to one after it).

const NOWHERE = 0xffffffffu;

fn is_within(i: u32, line: vec4<u32>) -> bool {
    return (i >= line.z) & (i < line.w);
}

fn mapped(i: u32, line: vec4<u32>, fold: vec4<u32>) -> u32 {
    let place = i * line.x + line.y;
    return select(place * fold.x + select(fold.z, fold.y, i < line.z), place, is_within(i, line));
}

fn divided(i: u32, line: vec4<u32>, divisor: Axis, fold: vec4<u32>) -> u32 {
    let place = mapped(i, line, fold);
    return select(place, quotient(place, divisor), is_within(i, line));
}
