//! Every variant of attention against the textbook formula.

use situ_core::{Backend, DType, Layout, Primitive};
use situ_shaders::{Compiler, Target};
use situ_wgpu::Gpu;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Mask {
    None,
    Causal,
    /// A bool for each query and key. The first query keeps nothing.
    Kept,
    /// A number for each key, which may be minus infinity or the lowest float.
    Added,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    dtype: DType,
    /// Batches, heads and KV heads.
    heads: [usize; 3],
    queries: usize,
    keys: usize,
    /// Of the keys, and of the values.
    widths: [usize; 2],
    mask: Mask,
    /// Whether the operands are column-major, from an odd offset.
    strided: bool,
}

const PLAIN: Case = Case {
    dtype: DType::F32,
    heads: [2, 4, 2],
    queries: 1,
    keys: 1,
    widths: [8, 12],
    mask: Mask::None,
    strided: false,
};

/// Runs `case`, checks it, and gives the shaders that it took.
fn check(gpu: &Gpu, case: Case) -> Vec<String> {
    let Case {
        dtype,
        heads: [batches, heads, kv_heads],
        queries,
        keys,
        widths: [depth, width],
        ..
    } = case;
    let mut random = Random((queries * keys) as u64);
    let mut operand = |[heads, rows, width]: [usize; 3]| {
        let layout = match case.strided {
            true => Layout {
                offset: 3,
                ..Layout::contiguous(&[width, rows, heads, batches]).permuted(&[3, 2, 1, 0])
            },
            false => Layout::contiguous(&[batches, rows, heads, width]).permuted(&[0, 2, 1, 3]),
        };
        Mirrored::new(gpu, dtype, layout, || random.between(-2.0, 2.0))
    };
    let [q, k, v] = [[heads, queries, depth], [kv_heads, keys, depth], [kv_heads, keys, width]]
        .map(&mut operand);
    let spread = |shape: [usize; 4]| {
        Layout::contiguous(&shape).broadcast(&[batches, heads, queries, keys]).unwrap()
    };
    let (lowest, mut made) = (if dtype == DType::F16 { -65504.0 } else { -3e38 }, 0);
    let mask = match case.mask {
        Mask::None | Mask::Causal => None,
        Mask::Kept => {
            Some(Mirrored::new(gpu, DType::Bool, spread([1, heads, queries, keys]), || {
                made += 1;
                f64::from(made > keys && random.below(3) > 0)
            }))
        }
        Mask::Added => Some(Mirrored::new(gpu, dtype, spread([batches, 1, 1, keys]), || {
            [f64::NEG_INFINITY, lowest, 0.0, 1.5][random.below(4)]
        })),
    };

    let scale = 1.0 / (depth as f64).sqrt();
    let mut want = Vec::new();
    for row in 0..batches * queries * heads {
        let (b, i, h) = (row / (queries * heads), row / heads % queries, row % heads);
        let shared = h / (heads / kv_heads);
        let score = |j: usize| {
            let product: f64 =
                (0..depth).map(|c| q.at(&[b, h, i, c]) * k.at(&[b, shared, j, c])).sum();
            product * scale
                + match (case.mask, &mask) {
                    (Mask::Causal, _) if j > i => f64::NEG_INFINITY,
                    (Mask::Kept, Some(mask)) => mask.at(&[b, h, i, j]).ln(),
                    (_, Some(mask)) => mask.at(&[b, h, i, j]),
                    _ => 0.0,
                }
        };
        let scores: Vec<f64> = (0..keys).map(score).collect();
        let peak = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> = scores.iter().map(|score| (score - peak).exp()).collect();
        let total = weights.iter().sum::<f64>().max(1.0);
        want.extend((0..width).map(|c| {
            (0..keys).map(|j| weights[j] * v.at(&[b, shared, j, c])).sum::<f64>() / total
        }));
    }

    let output = empty(gpu, dtype, &[want.len()]);
    let operands = [q, k, v].into_iter().chain(mask).map(|operand| operand.view).collect();
    let op = Primitive::Attention(situ_core::Attending {
        scale,
        causal: matches!(case.mask, Mask::Causal).then_some(0),
    });
    let kernel = kernel(op, operands, &output);
    launch(gpu, kernel.clone()).unwrap();
    let budget = (precision(dtype), precision(dtype).min(1e-5));
    assert_close(&get(gpu, &output), &want, budget, &format!("{case:?} on {:?}", gpu.target()));
    shaders(gpu, &kernel)
}

#[test]
fn prefill_is_right_at_tile_edges_under_every_mask() {
    for gpu in both_kinds() {
        for mask in [Mask::None, Mask::Causal, Mask::Kept, Mask::Added] {
            for (queries, keys) in [(16, 1), (17, 15), (63, 17), (65, 64), (33, 70)] {
                assert_eq!(
                    check(&gpu, Case { queries, keys, mask, ..PLAIN }),
                    ["attention_prefill"]
                );
            }
        }
    }
}

#[test]
fn decode_is_right_at_block_edges_under_every_mask() {
    for gpu in both_kinds() {
        for mask in [Mask::None, Mask::Causal, Mask::Kept, Mask::Added] {
            for (queries, keys) in [(1, 1), (1, 7), (3, 9), (2, 64), (3, 65), (1, 129), (2, 300)] {
                assert_eq!(
                    check(&gpu, Case { queries, keys, mask, ..PLAIN })[0],
                    "attention_decode"
                );
            }
        }
    }
}

#[test]
fn attention_takes_any_width_layout_and_float() {
    for gpu in both_kinds() {
        for queries in [1, 19] {
            let case = Case { queries, keys: 21, mask: Mask::Added, ..PLAIN };
            check(&gpu, Case { widths: [5, 3], strided: true, dtype: DType::F16, ..case });
            check(&gpu, Case { widths: [4, 1], dtype: DType::BF16, ..case });
            check(&gpu, Case { widths: [130, 261], heads: [1, 2, 1], ..case });
            if gpu.target().f64 {
                check(&gpu, Case { widths: [4, 6], dtype: DType::F64, ..case });
            }
        }
    }
}

#[test]
fn long_contexts_are_merged_from_slices() {
    for gpu in both_kinds() {
        let case = Case { heads: [1, 1, 1], widths: [1, 5], mask: Mask::Kept, ..PLAIN };
        let prefill = check(&gpu, Case { queries: 16, keys: 16_390, ..case });
        assert_eq!(prefill, ["attention_prefill", "attention_merge"]);
        let decode = check(&gpu, Case { queries: 2, keys: 70_001, ..case });
        assert_eq!(decode[..2], ["attention_decode", "attention_merge"]);
        assert!(gpu.target().software || decode.len() == 3);
    }
}

#[test]
fn a_new_length_compiles_no_attention() {
    let gpu = open();
    for queries in [1, 20] {
        check(&gpu, Case { queries, keys: 20, ..PLAIN });
    }
    for (queries, keys) in [(1, 21), (1, 1), (2, 99), (21, 21), (100, 7)] {
        check(&gpu, Case { queries, keys, ..PLAIN });
    }
    assert_eq!(gpu.counters().pipelines.get(), 2);
}

#[test]
fn prefill_is_right_with_the_loops_that_fxc_keeps() {
    for gpu in both_kinds() {
        gpu.set_target(Target { compiler: Compiler::Fxc, ..gpu.target() });
        let case = Case { queries: 33, keys: 18, widths: [36, 39], mask: Mask::Causal, ..PLAIN };
        assert_eq!(check(&gpu, case), ["attention_prefill"]);
    }
}
