// A few rows of x, its *lines*, times up to three quantised matrices. It is bound by memory.
//
// Work:    a workgroup takes LINES lines and QUADS quads of rows of one matrix, or if GATED of the
//          first two. SPLITS threads share the runs of each quad.
// Prelude: LINES, QUADS, SPLITS, NORM, GATED, SILU, activation4, epsilon, square_root, x_at4,
//          norm_at4, store4, and quant_sums.wgsl or quant_absent.wgsl as first, second and third

const THREADS = QUADS * SPLITS;

struct Sums { products: array<vec4<f32>, LINES>, squares: array<f32, LINES> }
struct Partial { product: vec4<f32>, other: vec4<f32>, squares: f32 }

var<workgroup> partials: array<Partial, select(1u, THREADS, SPLITS > 1u)>;

// The total of the threads that share a quad, for the first of them.
fn total(own: Partial, thread: u32) -> Partial {
    var sum = own;
    if SPLITS > 1u {
        workgroupBarrier();
        partials[thread] = own;
        workgroupBarrier();
        for (var other = thread + QUADS; thread < QUADS && other < THREADS; other += QUADS) {
            sum.product += partials[other].product;
            sum.other += partials[other].other;
            sum.squares += partials[other].squares;
        }
    }
    return sum;
}

fn result(sum: Partial) -> vec4<f32> {
    var scale = 1.0;
    if NORM {
        scale = 1.0 / square_root(sum.squares / f32(32u * params.runs) + epsilon());
    }
    let product = sum.product * scale;
    if GATED {
        return activation4(product) * select(vec4(1.0), product, SILU) * (sum.other * scale);
    }
    return product;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first_line = quotient(group_index(id), params.strips) * LINES;
    if first_line >= params.lines {
        return;
    }
    let strip = remainder(group_index(id), params.strips);
    let split = select(0u, thread / QUADS, SPLITS > 1u);
    var row = 4u * (strip * QUADS + thread % QUADS);
    var columns = vec2(0u, params.second_column);
    var sums: Sums;
    var others: Sums;
    if GATED || strip < params.second_strip {
        sums = first_sums(first_line, row, split);
        if GATED {
            others = second_sums(first_line, row, split);
        }
    } else if strip < params.third_strip {
        row -= 4u * QUADS * params.second_strip;
        columns = vec2(params.second_column, params.third_column);
        sums = second_sums(first_line, row, split);
    } else {
        row -= 4u * QUADS * params.third_strip;
        columns = vec2(params.third_column, params.width);
        sums = third_sums(first_line, row, split);
    }

    let column = columns.x + row;
    for (var t = 0u; t < LINES; t++) { // unrolled
        let sum = total(Partial(sums.products[t], others.products[t], sums.squares[t]), thread);
        if split == 0u && first_line + t < params.lines && column < columns.y {
            store4((first_line + t) * params.width + column, min(columns.y - column, 4u), result(sum));
        }
    }
}
