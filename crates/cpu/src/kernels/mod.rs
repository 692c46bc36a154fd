//! The primitives. Each cuts its output into tasks by shape alone, and no sum crosses a cut that
//! depends on the threads, so results are the same with any number of them.

mod attention;
mod attention_slope;
mod bags;
mod bins;
mod bytes;
mod channels_last;
mod channelwise;
mod conv;
mod conv_weights;
mod decode;
mod direct;
mod factor;
mod fourier;
mod index;
mod map;
mod matmul;
mod matvec;
mod norm_slope;
mod order;
mod pool;
mod project;
mod reduce;
mod rows;
mod scan;
mod small_products;

use situ_core::{Along, DType, Instruction, Kernel, LEAN, Primitive, Program};
use situ_core::{ReduceOp, Result, Rows, UnaryOp};
use smallvec::SmallVec;

use crate::interpreter::Interpreter;
use crate::matrix::{Matrix, Target};
use crate::memory::Memory;
use crate::view::{Source, Span};

/// About this many elements make a task: enough to hide its cost, and few enough to share evenly.
const TASK: usize = 8192;

/// # Safety
///
/// No other work may write what the kernel reads, or touch its output, until this returns.
pub unsafe fn run(kernel: &Kernel) -> Result<()> {
    // SAFETY: the caller's promise, and a kernel's output is not among what it reads.
    let source = |view| unsafe { Source::new(view) };
    let inputs: SmallVec<[Source<'_>; 8]> = kernel.inputs.iter().map(source).collect();
    let operands: SmallVec<[Source<'_>; 4]> = kernel.operands.iter().map(source).collect();
    let launch = Launch { kernel, inputs: &inputs, operands: &operands };
    match kernel.op {
        situ_core::optional!() if LEAN => unreachable!(),
        Primitive::Map => map::map(launch),
        Primitive::Write => map::write(launch),
        Primitive::Reduce(ReduceOp::ArgMax, along) => order::extremes(launch, along, true),
        Primitive::Reduce(ReduceOp::ArgMin, along) => order::extremes(launch, along, false),
        Primitive::Reduce(op, along) => reduce::reduce(launch, op, along),
        Primitive::Scan(op, along) => scan::scan(launch, op, along),
        Primitive::Softmax { rows, log } => rows::softmax(launch, rows, log),
        Primitive::Normalize { rows, center, eps } => rows::normalize(launch, rows, center, eps),
        Primitive::NormSlope { rows, center, eps } => {
            norm_slope::norm_slope(launch, rows, center, eps)
        }
        Primitive::Argsort { rows, descending, keep } => {
            order::argsort(launch, rows, descending, keep)
        }
        Primitive::Matmul => matmul::matmul(launch),
        Primitive::Conv(geometry) => conv::conv(launch, geometry),
        Primitive::ConvWeights(geometry) => conv_weights::conv_weights(launch, geometry),
        Primitive::Pool(op, pooling) => pool::pool(launch, op, pooling),
        Primitive::Unpool(pooling) => pool::unpool(launch, pooling),
        Primitive::Attention(attending) if !LEAN && decode::suits(launch, attending) => {
            decode::attend(launch, attending.scale as f32)
        }
        Primitive::Attention(attending) => attention::attention(launch, attending),
        Primitive::AttentionSlope(attending) => attention_slope::attention_slope(launch, attending),
        Primitive::Project(projection) => project::project(launch, projection),
        Primitive::Unpack(format, indexed) => project::unpack(launch, format, indexed),
        Primitive::GatherSum(indexed) => bags::gather_sum(launch, indexed),
        Primitive::Gather(indexed) => index::gather(launch, indexed),
        Primitive::Fourier(transform, along) => fourier::fourier(launch, transform, along),
        Primitive::Factor(factoring) => factor::factor(launch, factoring),
        Primitive::Scatter { axis, indexed, combine: Some(ReduceOp::Sum) }
            if !LEAN && bins::suits(launch, axis, indexed) =>
        {
            bins::add(launch, axis, indexed)
        }
        Primitive::Scatter { axis, indexed, combine } => {
            index::scatter(launch, axis, indexed, combine)
        }
    }
}

/// A rough count of the cycles that one thread needs, for deciding how many to use.
pub fn cycles(kernel: &Kernel) -> usize {
    let per_element = |program: &Program| {
        let eighths = program.steps.iter().map(|step| match step.instruction {
            Instruction::Constant(_) => 0,
            Instruction::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) => 1,
            Instruction::Unary(..) | Instruction::Random(_) | Instruction::Remapped { .. } => 8,
            _ => 2,
        });
        eighths.sum::<usize>() as f64 / 8.0
    };
    let size = |operand: usize, from_end: usize| {
        let shape = kernel.operands.get(operand).map_or(&[][..], |view| &view.layout.shape);
        shape.iter().rev().nth(from_end).map_or(1.0, |&size| size as f64)
    };
    let stored = kernel.output.layout.numel() as f64;
    let loading = |count: usize, cycles: f64| count as f64 * (cycles + per_element(&kernel.load));
    // A multiply-add is cheap, unless there are so few rows that fetching an operand dominates.
    let products = |count: f64, rows: f64| count * (1.0 / 16.0 + 0.4 / rows);
    let own = match kernel.op {
        situ_core::optional!() if LEAN => 0.0,
        Primitive::Map => 0.0,
        Primitive::Write => loading(stored as usize, 0.25),
        Primitive::Reduce(_, Along { outer, len, inner }) => loading(outer * len * inner, 0.1),
        Primitive::Scan(..) => loading(stored as usize, 3.0),
        Primitive::Softmax { .. } | Primitive::Normalize { .. } => loading(stored as usize, 1.0),
        Primitive::Argsort { rows: Rows { rows, cols }, .. } => loading(rows * cols, 20.0),
        Primitive::Matmul => products(stored * size(0, 0), size(0, 1).min(size(1, 0))),
        Primitive::Conv(_) => products(stored * size(1, 0) * size(1, 1) * size(1, 2), 8.0),
        Primitive::ConvWeights(_) => products(stored * size(1, 0) * size(1, 1) * size(1, 3), 8.0),
        Primitive::Pool(_, pooling) => stored * (pooling.taps[0] * pooling.taps[1]) as f64,
        Primitive::NormSlope { .. } | Primitive::Unpool(_) => stored * 2.0,
        Primitive::Attention(_) => products(2.5 * stored * size(1, 1), size(0, 1)),
        Primitive::AttentionSlope(_) => products(6.0 * stored * size(1, 1), size(0, 1)),
        Primitive::Project(_) => products(stored * size(0, 0), 4.0 * size(0, 1)),
        Primitive::Unpack(..) => stored * 2.0,
        Primitive::GatherSum(_) => stored * size(0, 1) * 0.25,
        Primitive::Fourier(..) => stored * 3.0,
        Primitive::Factor(factoring) => stored * 4.0 + factoring.work() / 8.0,
        Primitive::Gather(_) => stored * 0.5,
        Primitive::Scatter { .. } => stored * 2.0,
    };
    (own + stored * (0.125 + per_element(&kernel.store))) as usize
}

/// A running kernel, with its views open for reading.
#[derive(Clone, Copy)]
struct Launch<'a> {
    kernel: &'a Kernel,
    inputs: &'a [Source<'a>],
    operands: &'a [Source<'a>],
}

impl<'a> Launch<'a> {
    fn loader(self) -> Result<Interpreter<'a>> {
        Interpreter::new(self.kernel, &self.kernel.load.steps, self.inputs)
    }

    fn store(self) -> Result<Store<'a>> {
        let program = Interpreter::new(self.kernel, &self.kernel.store.steps, self.inputs)?;
        Ok(Store { launch: self, program })
    }

    /// The output's whole buffer.
    ///
    /// # Safety
    ///
    /// No other thread may touch the elements that are used through it.
    unsafe fn output(self) -> Target<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.result(0) }
    }

    /// As `output`, for any result of the primitive.
    ///
    /// # Safety
    ///
    /// As for `output`.
    unsafe fn result(self, number: usize) -> Target<'a> {
        let output =
            number.checked_sub(1).map_or(&self.kernel.output, |i| &self.kernel.extras[i].1);
        // SAFETY: the caller's promise, with that made to `run`.
        unsafe { Target::shared(Memory::of(&output.buffer).raw(), output.dtype, 0) }
    }
}

/// One thread's way to the output, through the store program.
struct Store<'a> {
    launch: Launch<'a>,
    program: Interpreter<'a>,
}

impl Store<'_> {
    /// Where an element of the output is, for prefetching.
    fn address(&self, index: usize) -> *const u8 {
        let output = &self.launch.kernel.output;
        Memory::of(&output.buffer).raw().cast::<u8>().wrapping_add(index * output.dtype.size())
    }

    /// Whether results of this dtype go to the output unchanged, so that they can be made there.
    fn is_plain(&self, dtype: DType) -> bool {
        let Kernel { store, output, .. } = self.launch.kernel;
        output.dtype == dtype
            && store.steps.last().is_some_and(|step| step.instruction == Instruction::Result)
    }

    /// # Safety
    ///
    /// No other thread may store any index of the span.
    unsafe fn put<'r>(&mut self, span: Span, results: impl Into<Option<Matrix<'r>>>) {
        // SAFETY: the caller's promise.
        let to = unsafe { self.launch.output() }.skip(span.start).with_pitch(span.pitch);
        self.program.write(span, results.into(), to);
    }
}

/// `0..len` cut into pieces of one size, and a last one that may be shorter.
#[derive(Clone, Copy)]
struct Cuts {
    len: usize,
    size: usize,
}

impl Cuts {
    fn new(len: usize, size: usize) -> Cuts {
        Cuts { len, size: size.min(len).max(1) }
    }

    /// The fewest pieces of about `most` or less, as equal as multiples of `unit` can be.
    fn even(len: usize, most: usize, unit: usize) -> Cuts {
        Cuts::new(len, len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit))
    }

    fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    /// The start and length of a piece.
    fn piece(self, index: usize) -> (usize, usize) {
        (index * self.size, self.size.min(self.len - index * self.size))
    }

    fn pieces(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.count()).map(move |index| self.piece(index))
    }
}
