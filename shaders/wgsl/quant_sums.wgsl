// The products of four rows of one matrix of project.wgsl, over every SPLITS-th step.
//
// Prelude: STEP (the quads of a step, at most a run's 8), operand_weights, project.wgsl

fn operand_sums(first_line: u32, row: u32, split: u32) -> Sums {
    var sums: Sums;
    const STEPS = 8u / STEP;
    for (var at = split; at < params.runs * STEPS; at += SPLITS) {
        let run = at / STEPS;
        for (var i = 0u; i < STEP; i++) { // unrolled
            let quad = at % STEPS * STEP + i;
            let w = operand_weights(row, run, quad);
            let k = 32u * run + 4u * quad;
            for (var t = 0u; t < LINES; t++) { // unrolled
                var x = x_at4(min(first_line + t, params.lines - 1u) * 32u * params.runs + k, 4u);
                if NORM {
                    sums.squares[t] += dot(x, x);
                    x *= norm_at4(k, 4u);
                }
                let half = fma(vec4(x.y), w[1], fma(vec4(x.x), w[0], sums.products[t]));
                sums.products[t] = fma(vec4(x.w), w[3], fma(vec4(x.z), w[2], half));
            }
        }
    }
    return sums;
}
