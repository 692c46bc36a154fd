//! A spread of kernels that reaches every shader variant, for checking other compilers.

mod algebra;
mod all;
mod language;

use std::collections::HashSet;
use std::sync::Arc;

use situ_core::{
    Along, Attending, AxisMap, Beyond, BinaryOp, Convolution, DTYPES, DType, IndexMap, IndexedAxis,
    Instruction, Kernel, LEAN, Lane, Layout, PoolOp, Pooling, Primitive, Program, ReduceOp, Result,
    Rows, UnaryOp, View,
};

pub use self::all::all_samples;
use crate::{Choice, Shader, Target, plan};

/// The distinct shaders of a spread of kernels: every variant that the planner gives `target`, each
/// in f32 and most in every other kind of dtype.
pub fn samples(target: &Target) -> Result<Vec<Shader>> {
    Ok(Samples::spread(target)?.shaders)
}

struct Samples<'a> {
    target: &'a Target,
    shaders: Vec<Shader>,
    seen: HashSet<Shader>,
}

impl Samples<'_> {
    fn spread(target: &Target) -> Result<Samples<'_>> {
        let mut samples = Samples { target, shaders: Vec::new(), seen: HashSet::new() };
        for dtype in DTYPES.into_iter().filter(|&dtype| dtype != DType::F64 || target.f64) {
            samples.add(&elementwise(dtype, target), Choice::PLANNER)?;
            // These differ from another dtype only in how they are read and written.
            if !matches!(dtype, DType::U8 | DType::I8 | DType::BF16 | DType::U32) {
                samples.add(&primitives(dtype), Choice::PLANNER)?;
            }
        }
        if !LEAN {
            samples.add(&language::kernels(), Choice::PLANNER)?;
            for dtype in [DType::F32].into_iter().chain(target.f64.then_some(DType::F64)) {
                samples.add(&algebra::kernels(dtype), Choice::PLANNER)?;
            }
        }
        Ok(samples)
    }

    fn add<'k>(
        &mut self,
        kernels: impl IntoIterator<Item = &'k Kernel>,
        choice: Choice,
    ) -> Result<()> {
        let target = Target { choice, ..self.target.clone() };
        let is_extra = |kernel: &&Kernel| {
            !kernel.maps.is_empty() || matches!(kernel.op, situ_core::optional!())
        };
        for kernel in kernels.into_iter().filter(|kernel| !(LEAN && is_extra(kernel))) {
            let planned = plan(kernel, &target)?.dispatches.into_iter().map(|d| d.shader);
            self.shaders.extend(planned.filter(|shader| self.seen.insert(shader.clone())));
        }
        Ok(())
    }
}

/// Kernels of the primitives that are not elementwise.
fn primitives(dtype: DType) -> Vec<Kernel> {
    let every_variant = dtype == DType::F32;
    let mut kernels = reductions(dtype, every_variant);
    kernels.extend(orderings(dtype, every_variant));
    if dtype != DType::Bool {
        kernels.extend(products(dtype, every_variant));
    }
    if dtype.is_float() {
        kernels.extend(row_ops(dtype, every_variant));
        kernels.extend(attentions(dtype, every_variant));
        kernels.extend(convolutions(dtype));
    }
    kernels
}

fn elementwise(dtype: DType, target: &Target) -> Vec<Kernel> {
    let indexed = IndexedAxis { op: "gather", size: 5, stride: 6, refusal: None };
    let index = view(if dtype.is_float() { DType::I64 } else { DType::I32 }, &[6]);
    let write = |output| Kernel { output, ..loading(Primitive::Write, dtype, 24, dtype, 24) };
    let two_windows = target.binding_bytes.min(1 << 30) / dtype.size() + 1;
    let mut chain = loading(Primitive::Map, dtype, 24, dtype, 24);
    chain.store = chain_of_every_step(dtype);
    chain.inputs[0] = transposed(view(dtype, &[2, 3, 4]));
    let mut twice = loading(Primitive::Map, dtype, 24, dtype, 24);
    twice.store = twice.load.clone();
    twice.extras.push((twice.load.clone(), twice.output.clone()));
    vec![
        chain,
        remapped(dtype, 2),
        remapped(dtype, 4),
        twice,
        write(view(dtype, &[24])),
        write(transposed(view(dtype, &[4, 6]))),
        loading(Primitive::Write, dtype, two_windows, dtype, two_windows),
        taking(Primitive::Gather(indexed), vec![view(dtype, &[6]), index], dtype, 6),
    ]
}

/// A choice by the mask of one map, between reads through two more. A `run` of 4 keeps quads whole.
fn remapped(dtype: DType, run: usize) -> Kernel {
    let (mut kernel, lane) = (loading(Primitive::Map, dtype, 24, dtype, 24), Lane::of(dtype));
    let open = [
        AxisMap::reversed(4 / run),
        AxisMap::shifted(4, 6, 1, Beyond::Nothing),
        AxisMap::identity(run),
    ];
    let stretched = AxisMap::scaled(5, 24, [5, 0, 24]).into_iter().collect::<Vec<_>>();
    let open = Arc::new(IndexMap::new(&Layout::contiguous(&[4 / run, 4, run]), &open));
    kernel.maps =
        vec![open.clone(), open, IndexMap::new(&Layout::contiguous(&[5]), &stretched).into()];
    kernel.store = Program::default();
    let mask = kernel.store.push(Instruction::Mask(0), Lane::Bool);
    let [a, b] = [1, 2].map(|map| kernel.store.push(Instruction::Remapped { input: 0, map }, lane));
    kernel.store.push(Instruction::Select(mask, a, b), lane);
    kernel
}

fn reductions(dtype: DType, every_variant: bool) -> Vec<Kernel> {
    let mut shapes = vec![(3, 1000, 1), (3, 5, 7)];
    if every_variant {
        shapes.extend([(3, 5, 1), (3, 100, 1), (1, 1 << 20, 1), (2, 1000, 8), (2, 5, 16)]);
    }
    let mut kernels = Vec::new();
    for (outer, len, inner) in shapes {
        let reduce = |op, result| {
            let op = Primitive::Reduce(op, Along { outer, len, inner });
            loading(op, dtype, outer * len * inner, result, outer * inner)
        };
        kernels.push(reduce(ReduceOp::Max, dtype));
        if dtype != DType::Bool {
            let arg = if inner == 1 { ReduceOp::ArgMax } else { ReduceOp::ArgMin };
            kernels.extend([reduce(ReduceOp::Sum, dtype), reduce(arg, DType::I64)]);
        }
    }
    kernels
}

fn row_ops(dtype: DType, every_variant: bool) -> Vec<Kernel> {
    let widths: &[usize] = if every_variant { &[7, 100, 301, 768, 5001, 1 << 21] } else { &[768] };
    let mut kernels = Vec::new();
    for &cols in widths {
        let (rows, odd) = (Rows { rows: 2, cols }, cols % 2 == 1);
        let softmax = Primitive::Softmax { rows, log: odd };
        let normalize = Primitive::Normalize { rows, center: !odd, eps: 1e-5 };
        kernels
            .extend([softmax, normalize].map(|op| loading(op, dtype, 2 * cols, dtype, 2 * cols)));
        let mut operands = vec![view(dtype, &[2, cols]); 2];
        if !odd {
            operands.extend([view(Lane::of(dtype).dtype(), &[2]), view(dtype, &[2, cols])]);
        }
        let slope = Primitive::NormSlope { rows, center: !odd, eps: 1e-5 };
        kernels.extend((cols < 1 << 18).then(|| taking(slope, operands, dtype, 2 * cols)));
    }
    kernels
}

fn products(dtype: DType, every_variant: bool) -> Vec<Kernel> {
    let mut sizes = vec![(1, 64, 64), (33, 33, 33)];
    if every_variant {
        sizes.extend([(8, 64, 64), (64, 64, 64), (1, 40_001, 1)]);
        sizes.extend([768, 1024, 2048].map(|side| (side, 64, side)));
    }
    let mut kernels = Vec::new();
    for (m, k, n) in sizes {
        let plain = vec![view(dtype, &[m, k]), view(dtype, &[k, n])];
        let turned = [[k, m], [n, k]].map(|shape| transposed(view(dtype, &shape))).to_vec();
        kernels.extend([plain, turned].map(|both| taking(Primitive::Matmul, both, dtype, m * n)));
    }
    kernels.push(taking(Primitive::Matmul, vec![view(dtype, &[20, 3, 3]); 2], dtype, 180));
    kernels
}

fn convolutions(dtype: DType) -> Vec<Kernel> {
    let (stride, padding, dilation, output) = ([1; 2], [1; 2], [1; 2], [6; 2]);
    let windows =
        Convolution { stride, padding, dilation, output, groups: 1, channels_last: false };
    let (image, mut kernels) = (view(dtype, &[1, 8, 6, 6]), Vec::new());
    for (groups, channels_last) in [(1, false), (1, true), (8, false), (8, true)] {
        let operands = vec![image.clone(), view(dtype, &[8, 8 / groups, 3, 3])];
        let conv = Convolution { groups, channels_last, ..windows };
        kernels.push(taking(Primitive::Conv(conv), operands, dtype, 8 * 6 * 6));
    }
    let weights = Primitive::ConvWeights(Convolution { output: [3; 2], ..windows });
    kernels.push(taking(weights, vec![image.clone(); 2], dtype, 8 * 8 * 9));
    let pooling = Pooling { taps: [3; 2], input: [6; 2], windows };
    for (op, result) in [(PoolOp::Sum, dtype), (PoolOp::Max, dtype), (PoolOp::ArgMax, DType::I32)] {
        kernels.push(taking(Primitive::Pool(op, pooling), vec![image.clone()], result, 8 * 6 * 6));
    }
    for operands in [vec![image.clone()], vec![image, view(DType::I32, &[1, 8, 6, 6])]] {
        kernels.push(taking(Primitive::Unpool(pooling), operands, dtype, 8 * 6 * 6));
    }
    kernels
}

fn attentions(dtype: DType, every_variant: bool) -> Vec<Kernel> {
    let mut cases = vec![(40, 40, 8, Some(dtype)), (1, 1 << 20, 7, Some(DType::Bool))];
    if every_variant {
        cases.extend([(40, 1 << 15, 7, None), (40, 40, 128, None), (1, 40, 300, None)]);
    }
    cases.into_iter().map(|case| attention(dtype, case)).collect()
}

fn attention(
    dtype: DType,
    (queries, keys, width, mask): (usize, usize, usize, Option<DType>),
) -> Kernel {
    let mut operands = [queries, keys, keys].map(|rows| view(dtype, &[1, 1, rows, width])).to_vec();
    operands.extend(mask.map(|mask| view(mask, &[1, 1, queries, keys])));
    taking(
        Primitive::Attention(Attending { scale: 1.0, causal: None }),
        operands,
        dtype,
        queries * width,
    )
}

/// Scans, sorts and scatters.
fn orderings(dtype: DType, every_variant: bool) -> Vec<Kernel> {
    let mut kernels = Vec::new();
    for (len, inner) in [(5000, 1), (5, 3)].into_iter().take(1 + usize::from(every_variant)) {
        let count = len * inner;
        let scan = Primitive::Scan(ReduceOp::Sum, Along { outer: 1, len, inner });
        let sort =
            Primitive::Argsort { rows: Rows { rows: inner, cols: len }, descending: true, keep: 2 };
        if dtype != DType::Bool {
            kernels.push(loading(scan, dtype, count, dtype, count));
        }
        kernels.push(loading(sort, dtype, count, DType::I64, 2 * inner));
        for (add, size) in [(false, 9), (true, 9), (true, 9000)] {
            let indexed = IndexedAxis { op: "scatter", size, stride: inner, refusal: None };
            let operands = vec![view(dtype, &[len, inner]), view(DType::I64, &[len, inner])];
            let mut kernel = taking(
                Primitive::Scatter { axis: 0, indexed, combine: add.then_some(ReduceOp::Sum) },
                operands,
                dtype,
                inner,
            );
            kernel.output.layout =
                Layout { shape: [len, inner][..].into(), strides: [0, 1][..].into(), offset: 0 };
            kernels.push(kernel);
        }
    }
    kernels
}

/// A program with each kind of instruction that a `Map` can hold.
fn chain_of_every_step(dtype: DType) -> Program {
    let (mut program, lane) = (Program::default(), Lane::of(dtype));
    let input = program.push(Instruction::Input(0), lane);
    let constant = program.push(Instruction::Constant(0), lane);
    let index = program.push(Instruction::Index, Lane::I64);
    let index = program.push(Instruction::Cast(index), Lane::F32);
    let index = program.push(Instruction::Unary(UnaryOp::Gelu, index), Lane::F32);
    let random = program.push(Instruction::Random(0), Lane::U32);
    let random = program.push(Instruction::Cast(random), Lane::F32);
    let less = program.push(Instruction::Binary(BinaryOp::Lt, index, random), Lane::Bool);
    let chosen = program.push(Instruction::Select(less, input, constant), lane);
    program.push(Instruction::Narrow(dtype, chosen), lane);
    program
}

fn view(dtype: DType, shape: &[usize]) -> View {
    View { buffer: Arc::new(()), dtype, layout: Layout::contiguous(shape) }
}

fn transposed(view: View) -> View {
    let order: Vec<usize> = (0..view.layout.rank()).rev().collect();
    View { layout: view.layout.permuted(&order), ..view }
}

/// `op` of its operands, giving `results` elements.
fn taking(op: Primitive, operands: Vec<View>, result: DType, results: usize) -> Kernel {
    let mut store = Program::default();
    if !op.is_in_place() {
        store.push(Instruction::Result, Lane::of(result));
    }
    let (load, output) = (Program::default(), view(result, &[results]));
    Kernel {
        op,
        operands,
        load,
        store,
        inputs: Vec::new(),
        maps: Vec::new(),
        constants: vec![0],
        extras: Vec::new(),
        output,
    }
}

/// `op` of `count` loaded elements.
fn loading(op: Primitive, dtype: DType, count: usize, result: DType, results: usize) -> Kernel {
    let mut kernel = taking(op, Vec::new(), result, results);
    kernel.inputs.push(view(dtype, &[count]));
    kernel.load.push(Instruction::Input(0), Lane::of(dtype));
    kernel
}
