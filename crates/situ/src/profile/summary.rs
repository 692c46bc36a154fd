//! Says what a kernel is, and counts its bytes and its arithmetic.

use situ_core::{Along, Backend, CustomKernel, Instruction, Kernel, Primitive, Program, ReduceOp};
use situ_core::{FactorStep, PoolOp, Pooling, Rows, ShaderInfo, View, Work};

/// A fused kernel's name lists this many steps at most.
const MOST_STEPS: usize = 8;

/// One launch. Launches with equal summaries share a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Summary {
    pub name: String,
    pub shapes: String,
    /// Of each dispatch.
    pub variants: Vec<String>,
    /// Each element that it reads or writes, counted once.
    pub bytes: u64,
    pub flops: u64,
}

impl Summary {
    /// The summary of `work`, and the WGSL of each of its dispatches if that is asked for.
    pub fn of(backend: &dyn Backend, work: Work<'_>, with_source: bool) -> (Summary, Vec<String>) {
        match work {
            Work::Fused(kernel) => {
                let shaders = backend.describe(kernel, with_source).into_iter();
                let (variants, sources): (_, Vec<_>) =
                    shaders.map(|ShaderInfo { variant, source }| (variant, source)).unzip();
                (fused(kernel, variants), sources.into_iter().flatten().collect())
            }
            Work::Custom(kernel) => {
                let text = || format!("{}\n{}", kernel.shader.source, kernel.shader.declarations);
                (custom(kernel), with_source.then(text).into_iter().collect())
            }
        }
    }

    /// The variants in one line, where a repeated one stands once with its count.
    pub fn variant(&self) -> String {
        let run = |run: &[String]| match run.len() {
            1 => run[0].clone(),
            count => format!("{} (x{count})", run[0]),
        };
        self.variants.chunk_by(|a, b| a == b).map(run).collect::<Vec<_>>().join("; ")
    }
}

fn custom(kernel: &CustomKernel) -> Summary {
    let CustomKernel { shader, groups, flops, inputs, outputs, .. } = kernel;
    Summary {
        name: shader.name.clone(),
        shapes: format!("{} -> {}", list(inputs), list(outputs)).trim_start().to_owned(),
        variants: vec![format!("custom, {groups:?} workgroups")],
        bytes: inputs.iter().chain(outputs).map(bytes).sum(),
        flops: *flops,
    }
}

fn fused(kernel: &Kernel, variants: Vec<String>) -> Summary {
    use Primitive::*;
    let Kernel { op, operands, load, store, inputs, output, extras, .. } = kernel;
    let results = output.layout.numel();
    // Sizes from the end of an operand's shape.
    let size = |operand: usize, axis: usize| {
        let shape = &operands[operand].layout.shape;
        shape[shape.len() - axis] as u64
    };
    let along = |Along { outer, len, inner }| vec![outer, len, inner];
    let flat = |Rows { rows, cols }| vec![rows, cols];
    // The name, the shape that is loaded, and the operations for each element loaded or else given.
    let (name, loaded, each) = match *op {
        situ_core::optional!() if situ_core::LEAN => ("", vec![], 0),
        Map => ("", vec![], 0),
        Reduce(op, axis) => (reduction(op), along(axis), 1),
        Scan(ReduceOp::Sum, axis) => ("cumsum", along(axis), 1),
        Scan(ReduceOp::Max | ReduceOp::Min, axis) if !situ_core::LEAN => ("cummax", along(axis), 1),
        Scan(_, axis) => ("cumprod", along(axis), 1),
        Softmax { rows, log } => (if log { "log_softmax" } else { "softmax" }, flat(rows), 5),
        Normalize { rows, center: true, .. } => ("layer_norm", flat(rows), 5),
        Normalize { rows, .. } => ("rms_norm", flat(rows), 3),
        Argsort { rows, .. } => ("argsort", flat(rows), 0),
        Matmul => ("matmul", vec![], 2 * size(0, 1)),
        Conv(_) => ("conv", vec![], 2 * size(1, 1) * size(1, 2) * size(1, 3)),
        ConvWeights(_) => ("conv weights", vec![], 2 * size(1, 1) * size(1, 2) * size(1, 4)),
        Pool(PoolOp::Sum, Pooling { taps, .. }) => ("sum_pool", vec![], (taps[0] * taps[1]) as u64),
        Pool(_, Pooling { taps, .. }) => ("max_pool", vec![], (taps[0] * taps[1]) as u64),
        NormSlope { .. } => ("norm_slope", vec![], 12),
        Unpool(_) => ("unpool", vec![], 1),
        Attention(it) => (it.causal.map_or("attention", |_| "causal attention"), vec![], 0),
        AttentionSlope(_) => ("attention_slope", vec![], 0),
        Project(it) => ("quantised linear", vec![], size(0, 1) * it.gate.map_or(2, |_| 4)),
        Unpack(..) => ("dequantise", vec![], 2),
        GatherSum(_) => ("embedding sum", vec![], size(0, 2)),
        Gather(axis) => (axis.op, vec![], 0),
        Write => ("write", vec![results], 0),
        Scatter { indexed, combine, .. } => (indexed.op, vec![], u64::from(combine.is_some())),
        Fourier(_, axis) => ("fft", vec![], u64::from(5 * axis.len.ilog2() / 2)),
        Factor(it) => (factor_step(it.step), vec![], (2.0 * it.work()) as u64 / results as u64),
    };
    let loads = if loaded.is_empty() { 0 } else { loaded.iter().product::<usize>() as u64 };
    let own = match *op {
        Attention(it) | AttentionSlope(it) => {
            let seen = |query: u64| it.seen_by(query as usize, size(1, 2) as usize) as u64;
            let pairs = size(0, 4) * size(0, 3) * (0..size(0, 2)).map(seen).sum::<u64>();
            let [scoring, weighing] = if matches!(op, Attention(_)) { [2, 2] } else { [6, 4] };
            pairs * (scoring * size(0, 1) + weighing * size(2, 1))
        }
        _ => each * if op.has_load() { loads } else { results as u64 },
    };

    // An extra output's steps are among those of the main one.
    let (before, after) = (steps(load), steps(store));
    let is_arithmetic =
        |name: &&String| !matches!(name.as_str(), "cast" | "random" | "index" | "remap");
    let count = |names: &[String]| names.iter().filter(is_arithmetic).count() as u64;
    let flops = own + count(&before) * loads + count(&after) * results as u64;
    let parts = [abridged(&before), name.to_owned(), abridged(&after)];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let plain = if inputs.is_empty() { "fill" } else { "copy" };

    let written = || [output].into_iter().chain(extras.iter().map(|(_, view)| view));
    let read = match (load.lane(), op) {
        (Some(lane), _) => format!("{}{loaded:?}", lane.dtype()),
        (_, Map) => list(inputs),
        _ => list(operands),
    };
    Summary {
        name: if parts.is_empty() { plain.to_owned() } else { parts.join(" | ") },
        shapes: format!("{read} -> {}", list(written())).trim_start().to_owned(),
        variants,
        bytes: traffic(kernel, written().map(bytes).sum()),
        flops,
    }
}

fn traffic(kernel: &Kernel, written: u64) -> u64 {
    let read: u64 = kernel.operands.iter().chain(&kernel.inputs).map(bytes).sum();
    let whole = |view: &View| (view.layout.numel() * view.dtype.size()) as u64;
    // An indexed view repeats along the axis that the indices move it on.
    match kernel.op {
        Primitive::Unpack(..) => read - bytes(&kernel.operands[0]) + written,
        Primitive::Gather(_) | Primitive::GatherSum(_) => {
            read - bytes(&kernel.operands[0]) + whole(&kernel.operands[0]) + written
        }
        Primitive::Scatter { .. } => read + whole(&kernel.output),
        _ => read + written,
    }
}

fn factor_step(step: FactorStep) -> &'static str {
    match step {
        FactorStep::Cholesky => "cholesky",
        FactorStep::Lu => "lu",
        FactorStep::Substitute { .. } => "solve_triangular",
        FactorStep::Reflect(_) => "householder",
        FactorStep::Iterate { .. } => "qr iteration",
        FactorStep::Eigenvectors => "eigenvectors",
    }
}

fn reduction(op: ReduceOp) -> &'static str {
    match op {
        ReduceOp::Sum => "sum",
        ReduceOp::Prod => "prod",
        ReduceOp::Max => "max",
        ReduceOp::Min => "min",
        ReduceOp::ArgMax => "argmax",
        ReduceOp::ArgMin => "argmin",
    }
}

/// The names of the steps that compute something.
fn steps(program: &Program) -> Vec<String> {
    let name = |instruction| match instruction {
        Instruction::Unary(op, _) => Some(format!("{op:?}").to_ascii_lowercase()),
        Instruction::Binary(op, ..) => Some(format!("{op:?}").to_ascii_lowercase()),
        Instruction::Select(..) => Some("where".to_owned()),
        Instruction::Cast(_) => Some("cast".to_owned()),
        Instruction::Random(_) => Some("random".to_owned()),
        Instruction::Remapped { .. } => Some("remap".to_owned()),
        Instruction::Index => Some("index".to_owned()),
        #[cfg(not(target_family = "wasm"))]
        Instruction::Function(id) => Some(id.function().name.clone()),
        _ => None,
    };
    program.steps.iter().filter_map(|step| name(step.instruction)).collect()
}

fn abridged(names: &[String]) -> String {
    match names.split_at_checked(MOST_STEPS) {
        Some((first, rest)) if !rest.is_empty() => format!("{} +{}", first.join(" "), rest.len()),
        _ => names.join(" "),
    }
}

/// Such as `f32[2, 3], f32[3, 4]T`, where the second is transposed.
fn list<'a>(views: impl IntoIterator<Item = &'a View>) -> String {
    let one = |View { dtype, layout, .. }: &View| {
        let is_transposed = matches!(layout.strides[..], [.., 1, last] if last > 1);
        format!("{dtype}{:?}{}", layout.shape, if is_transposed { "T" } else { "" })
    };
    views.into_iter().map(one).collect::<Vec<_>>().join(", ")
}

/// The bytes of the distinct elements.
fn bytes(view: &View) -> u64 {
    let distinct = view.layout.axes().filter(|&(_, stride)| stride > 0).map(|(size, _)| size);
    (distinct.product::<usize>() * view.dtype.size()) as u64
}
