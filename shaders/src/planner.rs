//! Chooses the shaders for a kernel. The choices for each primitive are in `kernels`.

use std::sync::Arc;

use situ_core::{
    BinaryOp, Buffer, DType, IndexedAxis, Instruction, Kernel, LEAN, Lane, Layout, Primitive,
    Program, Result, ShaderInfo, View, ensure,
};

use crate::cost::turns;
use crate::pass::Pass;
use crate::shader::{File, wgsl};
use crate::{Choice, Plan, Resource, Target};

/// The most elements that a shader indexes. It leaves room to step past the end in a `u32`.
pub(crate) const MAX_ELEMENTS: usize = 4_000_000_000;

/// Turns a kernel into the dispatches that carry it out on `target`.
///
/// # Errors
///
/// `Unsupported`, naming the limit, if the target cannot run it.
pub fn plan(kernel: &Kernel, target: &Target) -> Result<Plan> {
    let views = kernel.operands.iter().chain(&kernel.inputs).chain([&kernel.output]);
    let steps = kernel.load.steps.iter().chain(&kernel.store.steps);
    let mut lanes = views.map(|view| Lane::of(view.dtype)).chain(steps.map(|step| step.lane));
    ensure!(
        target.f64 || lanes.all(|lane| lane != Lane::F64),
        Unsupported,
        "this GPU has no f64; use f32, or the CPU"
    );
    let mut planner = Planner { target, plan: Plan::default() };
    planner.kernel(kernel)?;
    Ok(planner.plan)
}

/// What each dispatch of `kernel` would run, or nothing if `target` cannot run it.
pub fn describe(kernel: &Kernel, target: &Target, with_source: bool) -> Vec<ShaderInfo> {
    let dispatches = plan(kernel, target).unwrap_or_default().dispatches;
    let info = |shader: &crate::Shader| ShaderInfo {
        variant: shader.variant(),
        source: with_source.then(|| shader.source(target)),
    };
    dispatches.iter().map(|dispatch| info(&dispatch.shader)).collect()
}

/// A plan under construction.
pub(crate) struct Planner<'a> {
    pub target: &'a Target,
    plan: Plan,
}

/// Stands for a scratch buffer in a [`View`], so that a step of a plan is a kernel like any other.
struct Scratch(usize);

/// What `buffer` is to a back end.
pub(crate) fn resource(buffer: &Buffer) -> Resource {
    match buffer.downcast_ref() {
        Some(&Scratch(index)) => Resource::Scratch(index),
        None => Resource::Buffer(buffer.clone()),
    }
}

impl<'a> Planner<'a> {
    /// Appends the dispatches of `kernel`.
    pub fn kernel(&mut self, kernel: &Kernel) -> Result<()> {
        match kernel.op {
            situ_core::optional!() if LEAN => unreachable!(),
            Primitive::Map => self.map(kernel, &kernel.store),
            Primitive::Write => self.map(kernel, &kernel.load),
            Primitive::Gather(axis) => self.gather(kernel, axis),
            Primitive::Reduce(op, along) => self.reduce(kernel, op, along),
            Primitive::Softmax { rows, log } => self.softmax(kernel, rows, log),
            Primitive::Normalize { rows, center, eps } => self.normalize(kernel, rows, center, eps),
            Primitive::Matmul => self.matmul(kernel),
            Primitive::Conv(conv) => self.conv(kernel, conv),
            Primitive::ConvWeights(conv) => self.conv_weights(kernel, conv),
            Primitive::Pool(op, pooling) => self.pool(kernel, op, pooling),
            Primitive::NormSlope { rows, center, eps } => {
                self.norm_slope(kernel, rows, center, eps)
            }
            Primitive::Unpool(pooling) => self.unpool(kernel, pooling),
            Primitive::Attention(attending) => self.attention(kernel, attending),
            Primitive::AttentionSlope(attending) => self.attention_slope(kernel, attending),
            Primitive::Project(projection) => self.project(kernel, projection),
            Primitive::Unpack(format, axis) => self.unpack(kernel, format, axis),
            Primitive::GatherSum(axis) => self.gather_sum(kernel, axis),
            Primitive::Scan(op, along) => self.scan(kernel, op, along),
            Primitive::Argsort { rows, descending, keep } => {
                self.argsort(kernel, rows, descending, keep)
            }
            Primitive::Fourier(transform, along) => self.fourier(kernel, transform, along),
            Primitive::Factor(factoring) => self.factor(kernel, factoring),
            Primitive::Scatter { axis, indexed, combine } => {
                self.scatter(kernel, axis, indexed, combine)
            }
        }
    }

    /// What overrules the planner. A browser does not tune.
    #[inline(always)]
    pub fn choice(&self) -> Choice {
        if crate::WASM { Choice::PLANNER } else { self.target.choice }
    }

    /// Starts a dispatch of the `main` in `file`.
    pub fn pass(&self, file: File) -> Pass<'a> {
        Pass::new(file, self.target)
    }

    /// As `pass`, with `T` and the arithmetic of entries that have this many `parts`.
    pub fn entries(&self, file: File, lane: Lane, parts: usize) -> Pass<'a> {
        let mut pass = self.pass(file);
        pass.include(wgsl!("entry")).alias("T", lane).constant("PARTS", parts);
        pass.binary("divide", BinaryOp::Div, lane);
        pass
    }

    /// Appends `pass`, with `group_index` running over `0..groups` and perhaps a little further.
    /// `cost` is in multiply-adds of any type. A costly pass becomes several dispatches.
    pub fn run(&mut self, pass: Pass<'_>, groups: usize, cost: u64) -> Result<()> {
        self.plan.dispatches.extend(pass.finish(groups, cost)?);
        Ok(())
    }

    /// A contiguous view of a new scratch buffer.
    pub fn scratch(&mut self, dtype: DType, shape: &[usize]) -> View {
        let layout = Layout::contiguous(shape);
        let buffer = Arc::new(Scratch(self.plan.scratch.len()));
        self.plan.scratch.push(layout.numel().saturating_mul(dtype.size()).next_multiple_of(16));
        View { buffer, dtype, layout }
    }

    /// The quads that one thread may put through the programs of `kernel`: `wanted`, unless their
    /// steps have loops of their own. Older lavapipe ends all loops after 65,535 turns a thread.
    pub fn affordable(&self, kernel: &Kernel, wanted: usize) -> usize {
        let turns = turns(kernel, self.target.int64);
        wanted.min((4096 / turns.max(1)).max(2))
    }

    /// The threads of a workgroup: `wanted`, a power of two, or as many as the target has.
    pub fn threads(&self, wanted: usize) -> usize {
        wanted.min(1 << self.target.workgroup_threads.ilog2())
    }
}

/// `kernel` with its result written plainly to `output`: the first of two steps.
pub(crate) fn writing(kernel: &Kernel, output: &View) -> Kernel {
    Kernel { store: Program::default(), output: output.clone(), ..kernel.clone() }
}

/// `op` on the elements of `input`, with the store program and output of `kernel`: the last step.
pub(crate) fn reading(kernel: &Kernel, op: Primitive, input: &View) -> Kernel {
    let mut last = Kernel { op, load: Program::default(), operands: Vec::new(), ..kernel.clone() };
    last.load.push(Instruction::Input(last.inputs.len() as u16), Lane::of(input.dtype));
    last.inputs.push(input.clone());
    last
}

/// All that `view` can reach when indices move it along `axis`, as one run.
pub(crate) fn reach(view: &View, axis: IndexedAxis) -> View {
    let span = view.layout.span() + axis.size.saturating_sub(1) * axis.stride;
    let layout = Layout { offset: view.layout.offset, ..Layout::contiguous(&[span]) };
    View { layout, ..view.clone() }
}

/// The lane of what `kernel` loads.
pub(crate) fn loaded_lane(kernel: &Kernel) -> Lane {
    kernel.load.lane().unwrap_or(Lane::of(kernel.output.dtype))
}

/// The cost of running the programs of `kernel` on `elements`, which is mostly memory traffic.
pub(crate) fn traffic(kernel: &Kernel, elements: usize) -> u64 {
    let steps = kernel.load.steps.len() + kernel.store.steps.len() + 4 * turns(kernel, false);
    (elements as u64)
        .saturating_mul((8 * (kernel.inputs.len() + 2 * kernel.maps.len() + 1) + steps) as u64)
}

/// The product of `sizes`, if a shader can count that far.
pub(crate) fn count(sizes: &[usize]) -> Result<usize> {
    let count = sizes.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
    ensure!(
        count <= MAX_ELEMENTS,
        Unsupported,
        "{count} elements are more than the {MAX_ELEMENTS} that a GPU kernel can index; \
         work on parts, or on the CPU"
    );
    Ok(count)
}
