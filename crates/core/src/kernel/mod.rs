//! What a back end is asked to do: views of buffers, programs and primitives.

mod custom;
mod dtype;
mod factor;
#[cfg(not(target_family = "wasm"))]
mod function;
mod index_map;
mod layout;
mod primitive;
mod program;
mod quant;
mod random;

pub(crate) use custom::placeholder;
#[cfg(not(target_family = "wasm"))]
pub use custom::with_deep_stack;
pub use custom::{CustomKernel, CustomShader};
pub use dtype::{DTYPES, DType, Lane, Number};
pub use factor::{FactorStep, Factoring, Form};
#[cfg(not(target_family = "wasm"))]
pub use function::{Function, FunctionId};
pub use index_map::{AxisMap, Beyond, IndexMap};
pub use layout::{Dims, Layout, broadcast_shapes, inverse};
pub use primitive::{
    Along, Attending, Buffer, Convolution, IndexedAxis, Kernel, PoolOp, Pooling, Primitive,
    ReduceOp, Rows, Transform, View,
};
pub use program::{BinaryOp, Instruction, Program, Register, Step, UnaryOp};
pub use quant::{Format, Gate, Matrix as QuantizedMatrix, Projection, RUN, TILE};
pub use random::{random_bits, random_run, threefry};

/// Whether this is the npm package, which has a bound on its size. It then composes what index maps,
/// pooling and a convolution's gradients do from the other primitives, and has fewer fast paths.
pub const LEAN: bool = cfg!(situ_lean);
