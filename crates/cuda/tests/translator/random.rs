//! Seeded programs that tangle reads, writes, calls and jumps, run on wgpu and as C++.

use crate::rig::Job;

/// In a rule, `E` stands for an expression, `P` for a place and `S` for a statement. The first
/// `LEAVES` rules of each kind end the recursion.
const LEAVES: usize = 4;
const EXPRESSIONS: &[&str] = &[
    "x",
    "kept",
    "bump(&x)",
    "v.y",
    "P",
    "(E + E)",
    "(E * 31u ^ E)",
    "(E / (E % 3u))",
    "u32(i32(E) % (i32(E) - 5))",
    "select(E, E, E < E)",
    "u32(E > E && E != E)",
    "(v.wzyx + vec4(v.xy, E, E))[E % 4u]",
    "array(E, E)[E % 2u]",
];
const PLACES: &[&str] =
    &["x", "hidden", "v.z", "list[x % 3u]", "v[E % 4u]", "list[E % 3u]", "output[thread][E % 4u]"];
const STATEMENTS: &[&str] = &[
    "P = E;",
    "P += E;",
    "v = v.yzwx + E;",
    "if E % 8u == 0u { continue; }",
    "{ let kept = E; S S x ^= kept; }",
    "{ let p = &list[E % 3u]; S *p += E; }",
    "{ var fresh: u32; fresh += E; S x += fresh; }",
    "if E % 2u == 0u { S S } else if E > E { S } else { S }",
    "switch E % 4u { case 0u, 2u: { S if E > E { break; } S } default: { S } }",
    "for (var i = 0u; i < 2u; i += 1u + E % 2u) { S if E % 4u == 0u { break; } S }",
    "{ var i = 0; loop { let kept = E; S continuing { i++; P += kept; break if i > 1 || E > E; } } }",
];

fn expand(text: &str, depth: u32, seed: &mut u64) -> String {
    let expand_one = |letter: char| {
        let rules = match letter {
            'E' => EXPRESSIONS,
            'P' => PLACES,
            'S' => STATEMENTS,
            _ => return letter.to_string(),
        };
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let choices = if depth == 0 { LEAVES } else { rules.len() };
        expand(rules[(*seed >> 33) as usize % choices], depth.saturating_sub(1), seed)
    };
    text.chars().map(expand_one).collect()
}

#[test]
fn random_programs_agree_with_wgpu() {
    // Lavapipe gets the program of seed 3 wrong, where SwiftShader agrees with the C++.
    for mut seed in [0, 1, 2, 4] {
        let turn = "for (var turn = 0; turn < 2; turn++) { S S }\n";
        let body = expand(&turn.repeat(5), 3, &mut seed);
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> output: array<array<u32, 8>>;
            var<private> hidden: u32;
            fn bump(x: ptr<function, u32>) -> u32 {{
                *x = *x * 5u + 1u;
                hidden += *x >> 3u;
                return hidden;
            }}
            @compute @workgroup_size(32)
            fn main(@builtin(local_invocation_index) thread: u32) {{
                let kept = thread * 77u;
                var x = thread;
                var v = vec4(1u, thread, 3u, kept);
                var list = array(kept, 5u, 6u);
                {body}
                output[thread][4] = x;
                output[thread][5] = hidden;
                output[thread][6] = dot(v, vec4(1u, 3u, 5u, 7u));
                output[thread][7] = list[0] + 3u * list[1] + 5u * list[2];
            }}"
        );
        let output = Job::new(&wgsl, [1; 3]).bind(&[0u32; 32 * 8]).on_both();
        assert_ne!(output[..8], output[8..16], "{body}");
    }
}
