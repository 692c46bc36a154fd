//! A fused unit of work: one primitive, with elementwise code before and after it.

use std::any::Any;
use std::sync::Arc;

use crate::kernel::{BinaryOp, DType, Factoring, Format, IndexMap, LEAN, Lane, Layout, Number};
use crate::kernel::{Program, Projection};
use crate::{Error, error};

/// Device memory. Only its back end knows the type, and dropping the last clone frees it.
pub type Buffer = Arc<dyn Any + Send + Sync>;

/// Elements in a device buffer.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct View {
    pub buffer: Buffer,
    pub dtype: DType,
    pub layout: Layout,
}

/// What a back end runs: `output[i] = store(op(load, operands)[i])`.
///
/// Nothing in a kernel is empty, and the output's buffer is not among the buffers it reads.
/// The output holds stale data unless the op works [in place](Primitive::is_in_place).
#[derive(Clone)]
pub struct Kernel {
    /// The primitive.
    pub op: Primitive,
    /// The strided views that the primitive reads by itself, in their stored dtypes.
    pub operands: Vec<View>,
    /// Gives the primitive's main input by flat index. Empty unless the op
    /// [has one](Primitive::has_load).
    pub load: Program,
    /// Gives each output element by flat index, in the lane of the output's dtype.
    /// Empty if the op works in place.
    pub store: Program,
    /// The views that the programs read. Unless it is read through a map, each has one element
    /// per flat index of its program, in a coalesced shape of its own.
    pub inputs: Vec<View>,
    /// The index maps that the programs read through.
    pub maps: Vec<Arc<IndexMap>>,
    /// The scalars that the programs read, as the zero-extended bits of their lanes.
    pub constants: Vec<u64>,
    /// The result: contiguous from the start of its buffer, unless the op works in place.
    pub output: View,
    /// More outputs. Those of a `Map` have its length, and a store program each. Another primitive's
    /// are its further results, which have no program, and its own store then changes nothing.
    pub extras: Vec<(Program, View)>,
}

impl Kernel {
    /// Every view, in a fixed order.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let extras = self.extras.iter().map(|(_, view)| view);
        self.operands.iter().chain(&self.inputs).chain([&self.output]).chain(extras)
    }

    /// As [`views`](Kernel::views).
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let extras = self.extras.iter_mut().map(|(_, view)| view);
        self.operands.iter_mut().chain(&mut self.inputs).chain([&mut self.output]).chain(extras)
    }

    /// Every program, in a fixed order.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        [&self.load, &self.store].into_iter().chain(self.extras.iter().map(|extra| &extra.0))
    }

    /// Whether the two differ in their buffers and constants alone.
    pub fn is_like(&self, other: &Kernel) -> bool {
        // Naming every field makes a new one an error here.
        let Kernel {
            op,
            operands,
            inputs,
            maps,
            load: _,
            store: _,
            constants: _,
            output: _,
            extras: _,
        } = self;
        (*op, operands.len(), inputs.len()) == (other.op, other.operands.len(), other.inputs.len())
            && *maps == other.maps
            && self.programs().eq(other.programs())
            && self
                .views()
                .map(|x| (x.dtype, &x.layout))
                .eq(other.views().map(|x| (x.dtype, &x.layout)))
    }

    /// A kernel that is only a store program, with no constants.
    pub(crate) fn map(store: Program, inputs: Vec<View>, output: View) -> Kernel {
        let (operands, load, maps, constants, extras) = Default::default();
        Kernel {
            op: Primitive::Map,
            operands,
            load,
            store,
            inputs,
            maps,
            constants,
            output,
            extras,
        }
    }
}

/// Flat indices seen as `[outer, len, inner]`, for work along the middle axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Along {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

/// Flat indices seen as `[rows, cols]`, for work on each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rows {
    pub rows: usize,
    pub cols: usize,
}

/// The axis of a view that an index tensor addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexedAxis {
    /// The op that the user called.
    pub op: &'static str,
    /// Valid indices are `0..size`.
    pub size: usize,
    /// The step in the buffer for each unit of the index.
    pub stride: usize,
    /// If the lookup only stands for a check of some values: what a bad index says about them.
    pub refusal: Option<&'static str>,
}

impl IndexedAxis {
    /// The error for an index outside the axis.
    pub fn out_of_range(&self) -> Error {
        let IndexedAxis { op, size, refusal, .. } = self;
        match refusal {
            Some(refusal) if !LEAN => error!(Numerical, "{op}: {refusal}"),
            _ => error!(Index, "{op}: an index is out of range; valid ones are 0..{size}"),
        }
    }
}

/// How a reduction combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    /// Numbers. Floats are summed as a tree, so the error stays small at any length.
    Sum,
    /// Numbers.
    Prod,
    /// Any lane. NaN wins.
    Max,
    /// Any lane. NaN wins.
    Min,
    /// Numbers, to I64: the first NaN, else the first largest.
    ArgMax,
    /// Numbers, to I64: the first NaN, else the first smallest.
    ArgMin,
}

impl ReduceOp {
    /// What it does to two elements.
    pub const fn binary(self) -> BinaryOp {
        match self {
            ReduceOp::Sum => BinaryOp::Add,
            ReduceOp::Prod => BinaryOp::Mul,
            ReduceOp::Max | ReduceOp::ArgMax => BinaryOp::Max,
            ReduceOp::Min | ReduceOp::ArgMin => BinaryOp::Min,
        }
    }

    /// The bits of the value that it ignores.
    pub fn identity(self, lane: Lane) -> u64 {
        let (lowest, highest) = match lane {
            Lane::I32 => (Number::Int(i32::MIN.into()), Number::Int(i32::MAX.into())),
            Lane::Bool | Lane::U32 => (Number::Int(0), Number::Int(u32::MAX.into())),
            Lane::I64 => (Number::Int(i64::MIN), Number::Int(i64::MAX)),
            Lane::F32 | Lane::F64 => {
                (Number::Float(f64::NEG_INFINITY), Number::Float(f64::INFINITY))
            }
        };
        let identity = match self.binary() {
            BinaryOp::Max => lowest,
            BinaryOp::Min => highest,
            BinaryOp::Mul => Number::Int(1),
            _ => Number::Int(0),
        };
        identity.lane_bits(lane.dtype())
    }
}

/// A discrete Fourier transform that is not scaled. A complex number is two floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// Complex to complex, with `exp(-2πi jk / len)`.
    Forward,
    /// The same with the opposite sign.
    Backward,
    /// `Forward` of real numbers, of which the first `len / 2 + 1` results are kept.
    FromReal,
    /// The real part of `Backward`, given the first `len / 2 + 1` of numbers whose rest mirror them.
    ToReal,
}

impl Transform {
    /// For the operand and the result of a signal of `len`: how many numbers, and of how many floats.
    pub const fn sides(self, len: usize) -> [(usize, usize); 2] {
        match self {
            Transform::Forward | Transform::Backward => [(len, 2), (len, 2)],
            Transform::FromReal => [(len, 1), (len / 2 + 1, 2)],
            Transform::ToReal => [(len / 2 + 1, 2), (len, 1)],
        }
    }
}

/// The geometry of a convolution, as `[height, width]` pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Convolution {
    pub stride: [usize; 2],
    /// The zeros before the first element. `output` decides how many follow the last.
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
    pub output: [usize; 2],
    pub groups: usize,
    /// Whether the result is `[n, height, width, out]` rather than `[n, out, height, width]`.
    pub channels_last: bool,
}

/// The windows of a pooling, as `[height, width]` pairs. They are placed as a convolution's are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Pooling {
    pub taps: [usize; 2],
    /// The size of the images that are pooled.
    pub input: [usize; 2],
    /// Its groups mean nothing.
    pub windows: Convolution,
}

/// What a pooling makes of the taps that lie within the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolOp {
    /// Their sum.
    Sum,
    /// The largest. NaN wins.
    Max,
    /// I32: the place in the image, in row-major order, of the last NaN or else the first largest.
    /// It is -1 for a window with no tap in the image.
    ArgMax,
}

/// How attention scores its keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attending {
    /// What the dot products are multiplied by.
    pub scale: f64,
    /// With the first query's position, query `i` sees only keys `0..=position + i`.
    pub causal: Option<usize>,
}

impl Attending {
    /// How many of `keys` the query sees.
    pub fn seen_by(self, query: usize, keys: usize) -> usize {
        self.causal.map_or(keys, |position| keys.min(position + query + 1))
    }
}

/// The closed set of things that a back end must do. A result is in the lane of the op's input
/// unless noted, and the same inputs give the same result on every run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Primitive {
    /// Only the store program.
    Map,
    /// Loads `[outer, len, inner]` and gives `[outer, inner]`.
    Reduce(ReduceOp, Along),
    /// Loads `[outer, len, inner]` and gives the running reduction, first element included.
    Scan(ReduceOp, Along),
    /// Loads rows of floats and gives their softmax or its logarithm. A row of -inf gives NaN.
    Softmax { rows: Rows, log: bool },
    /// Loads rows of floats and gives `y / sqrt(mean(y²) + eps)`, where `y` is the row, less its
    /// mean if `center`.
    Normalize { rows: Rows, center: bool, eps: f64 },
    /// The gradient of `Normalize`. Its float operands are the rows `x`, the result's gradient, then
    /// if `center` each row's mean, and perhaps a weight that multiplies that gradient first.
    /// All but the means have one shape.
    NormSlope { rows: Rows, center: bool, eps: f64 },
    /// Loads rows of numbers and gives `[rows, keep]` I64 columns: the start of each row's stable
    /// order. NaN is the largest, and -0 ties with 0.
    Argsort { rows: Rows, descending: bool, keep: usize },
    /// Operands `[batch.., m, k]` and `[batch.., k, n]`, of one numeric lane and one batch shape
    /// (possibly none), give `[batch.., m, n]`.
    Matmul,
    /// Float operands `x[n, in, height, width]` and `weight[out, in / groups, kh, kw]`, or else
    /// ones of 8 bits.
    Conv(Convolution),
    /// The gradient of a convolution's weight. Float operands `x[n, in, height, width]` and
    /// `g[n, out, ..]`, the result's gradient, give `[out, in / groups, kh, kw]`, where the last two
    /// are the geometry's `output`.
    ConvWeights(Convolution),
    /// A float operand `x[n, channels, height, width]` gives one element for each window.
    Pool(PoolOp, Pooling),
    /// The gradient of a pooling. A float operand `g[n, channels, ..]` has an element for each
    /// window, which is added to all its taps, or to the one that a second operand of `ArgMax` names.
    Unpool(Pooling),
    /// Float operands `q[b, heads, queries, d]`, `k[b, kv_heads, keys, d]`,
    /// `v[b, kv_heads, keys, dv]` and perhaps `mask[b, heads, queries, keys]` give
    /// **`[b, queries, heads, dv]`**.
    ///
    /// Consecutive heads share a KV head. A bool mask keeps where true, and a float one is added.
    /// A fully masked row gives zeros. A second result, if there is one, is `[b, queries, heads, 2]`:
    /// each query's largest score, and the sum of its weights relative to that.
    Attention(Attending),
    /// The gradients of `Attention`'s `q`, `k` and `v`, each as `[b, length, heads, size]`. The
    /// operands are those three, the result's gradient `g[b, heads, queries, dv]`, a contiguous
    /// `[b, queries, heads, 4]`, and any mask. For each query the fifth has the largest score, the
    /// reciprocal of the weights' sum or else 0, and the dot product of the result and `g`.
    AttentionSlope(Attending),
    /// Operands `source` and `index` (I32 or I64) both have the result's shape. Element `i` lies at
    /// `source.layout.position(i) + index[i] * stride` in the source's buffer.
    ///
    /// A bad index fails the launch's event with [`IndexedAxis::out_of_range`].
    Gather(IndexedAxis),
    /// The sum over the middle axis of an f32 `Gather` of three axes, times a third operand if there
    /// is one. Along the last axis the source is contiguous, and the others repeat.
    GatherSum(IndexedAxis),
    /// The products of f32 rows `[m, depth]` and quantised weights, whose words are the next
    /// operands. Any norm's weight `[1, depth]` is the last. The CPU rounds the rows to 8 bits first,
    /// in runs of 32, unless the weights [meet floats](Format::meets_floats).
    Project(Projection),
    /// The f32 rows `[count, depth]` that a vector of indices names in the words of a quantised
    /// weight. Its stride is the depth. A bad index fails as in `Gather`.
    Unpack(Format, IndexedAxis),
    /// Transforms a contiguous f32 or f64 operand along the middle of `[outer, numbers, inner]`.
    Fourier(Transform, Along),
    /// One step of a factorisation. Nothing fuses with it.
    Factor(Factoring),
    /// In place: loads one element for each of the output, which is any view without repeats.
    Write,
    /// In place: operands `values` and `index` (I32 or I64) and the output share a shape, and the
    /// output's stride along `axis` is 0. `values[i]` replaces, or is combined with, the element at
    /// `output.layout.position(i) + index[i] * stride`. Only elements that differ along `axis`
    /// alone can collide. If they replace, the last one wins. Adding bools is `or`. Only a
    /// `Sum` takes a dtype that is no lane.
    ///
    /// A bad index fails as in `Gather`.
    Scatter { axis: usize, indexed: IndexedAxis, combine: Option<ReduceOp> },
}

impl Primitive {
    /// Whether the op takes its main input from a load program.
    pub const fn has_load(&self) -> bool {
        use Primitive::*;
        matches!(
            self,
            Reduce(..) | Scan(..) | Softmax { .. } | Normalize { .. } | Argsort { .. } | Write
        )
    }

    /// Whether the op changes part of its output and keeps the rest.
    pub const fn is_in_place(&self) -> bool {
        matches!(self, Primitive::Write | Primitive::Scatter { .. })
    }

    /// The axis whose indices the op must check, if any.
    pub const fn indexed_axis(&self) -> Option<IndexedAxis> {
        match *self {
            Primitive::Gather(indexed)
            | Primitive::GatherSum(indexed)
            | Primitive::Unpack(_, indexed)
            | Primitive::Scatter { indexed, .. } => Some(indexed),
            _ => None,
        }
    }
}

/// The pattern of the primitives that a [`LEAN`](crate::LEAN) build does without.
#[macro_export]
macro_rules! optional {
    () => {
        $crate::Primitive::NormSlope { .. }
            | $crate::Primitive::ConvWeights(_)
            | $crate::Primitive::Pool(..)
            | $crate::Primitive::Unpool(_)
            | $crate::Primitive::AttentionSlope(_)
            | $crate::Primitive::GatherSum(_)
            | $crate::Primitive::Project(_)
            | $crate::Primitive::Unpack(..)
            | $crate::Primitive::Fourier(..)
            | $crate::Primitive::Factor(_)
    };
}
