//! Fused elementwise expressions, and what each step means on every device.

use crate::kernel::{DType, Lane};

/// The position of a step in its [`Program`].
pub type Register = u16;

/// Straight-line code that is run once per flat index. The last step is its value.
///
/// It holds no sizes or scalar values, so it can key a compiled pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// The steps. Each reads earlier ones only.
    pub steps: Vec<Step>,
}

/// An instruction and the lane of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Step {
    pub instruction: Instruction,
    pub lane: Lane,
}

/// One step of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    /// The element of `kernel.inputs[i]` at the flat index, widened to its lane.
    Input(u16),
    /// The element of `kernel.inputs[input]` at the position that `kernel.maps[map]` gives.
    Remapped {
        /// A whole buffer.
        input: u16,
        /// Where it reads nothing, the value is any.
        map: u16,
    },
    /// Bool: whether `kernel.maps[i]` reads something for the flat index.
    Mask(u16),
    /// The bits in `kernel.constants[i]`.
    Constant(u16),
    /// The flat index, as U32 or I64.
    Index,
    /// U32: [`random_bits`](crate::random_bits) of the key `kernel.constants[i]` and the index.
    Random(u16),
    /// What the kernel's op computed at the flat index. Only in a store program.
    Result,
    /// A function of one value.
    Unary(UnaryOp, Register),
    /// A function of two values of one lane.
    Binary(BinaryOp, Register, Register),
    /// The second value if the first is true, else the third.
    Select(Register, Register, Register),
    /// Converts to this step's lane as Rust's `as` does: integers wrap; floats truncate and
    /// saturate, with NaN giving 0. A bool is 0 or 1, and anything but zero is true.
    Cast(Register),
    /// The value as it would be after a store in this narrow dtype and a load: 8-bit integers
    /// wrap, and half types round to nearest even and overflow to infinity.
    Narrow(DType, Register),
    /// The same value, for the next `Function`.
    #[cfg(not(target_family = "wasm"))]
    Argument(Register),
    /// A user's function of the run of `Argument` steps before it. Only a GPU has these.
    #[cfg(not(target_family = "wasm"))]
    Function(crate::kernel::FunctionId),
}

/// Functions of one value. They keep the lane, and take floats only unless noted.
///
/// NaN, infinities and large arguments give what C's maths library gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum UnaryOp {
    /// Any number. Integers wrap.
    Neg,
    /// Any number. Integers wrap.
    Abs,
    /// Bool, or the bits of an integer.
    Not,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
    Trunc,
    Sqrt,
    Exp,
    /// Exact on integers.
    Exp2,
    Expm1,
    Log,
    /// Exact on powers of two.
    Log2,
    Log1p,
    Sin,
    Cos,
    Tanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    Erf,
    /// `x / 2 * (1 + erf(x / sqrt(2)))`.
    Gelu,
    /// GELU's tanh approximation.
    GeluTanh,
}

/// Functions of two values. They take any number unless noted, and integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Floats only.
    Div,
    /// Python's `//`. An integer divided by zero is 0.
    FloorDiv,
    /// Python's `%`: it has the divisor's sign. An integer modulo zero is 0.
    Rem,
    /// C's `pow`. A negative integer exponent gives 0, unless the base is 1 or -1.
    Pow,
    /// Floats only.
    Atan2,
    /// Any lane. NaN wins.
    Max,
    /// Any lane. NaN wins.
    Min,
    /// Any lane, to Bool. Comparisons with NaN are false, except `Ne`.
    Eq,
    Ne,
    Lt,
    Le,
    /// Bool, or the bits of integers.
    And,
    Or,
    Xor,
    /// Integers. A count that is negative or at least the width shifts everything out.
    Shl,
    /// As `Shl`; arithmetic for signed lanes.
    Shr,
}

impl BinaryOp {
    /// Whether the result is a bool whatever the operands are.
    pub const fn is_comparison(self) -> bool {
        matches!(self, BinaryOp::Eq | BinaryOp::Ne | BinaryOp::Lt | BinaryOp::Le)
    }
}

impl Instruction {
    /// The registers that it reads.
    pub fn reads(self) -> impl Iterator<Item = Register> {
        let (registers, count) = match self {
            Instruction::Unary(_, a) | Instruction::Cast(a) | Instruction::Narrow(_, a) => {
                ([a, 0, 0], 1)
            }
            Instruction::Binary(_, a, b) => ([a, b, 0], 2),
            Instruction::Select(condition, a, b) => ([condition, a, b], 3),
            #[cfg(not(target_family = "wasm"))]
            Instruction::Argument(a) => ([a, 0, 0], 1),
            _ => ([0; 3], 0),
        };
        registers.into_iter().take(count)
    }
}

impl Program {
    /// Appends a step and returns its register.
    pub fn push(&mut self, instruction: Instruction, lane: Lane) -> Register {
        self.steps.push(Step { instruction, lane });
        (self.steps.len() - 1) as Register
    }

    /// The users' functions that it calls.
    #[cfg(not(target_family = "wasm"))]
    pub fn functions(&self) -> impl Iterator<Item = crate::kernel::FunctionId> {
        self.steps.iter().filter_map(|step| match step.instruction {
            Instruction::Function(id) => Some(id),
            _ => None,
        })
    }

    /// The lane of the program's value, unless it is empty.
    pub fn lane(&self) -> Option<Lane> {
        self.steps.last().map(|step| step.lane)
    }
}
