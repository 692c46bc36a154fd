//! Remembers how values were made, so that `situ` can work out their gradients.
//!
//! Only nodes are recorded. A view is an edge with a layout, so no view needs a rule of its own.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::graph::{Elementwise, Engine, Value};
use crate::kernel::LEAN;
use crate::kernel::{AxisMap, BinaryOp, DType, Dims, Layout, PoolOp, Primitive, ReduceOp, UnaryOp};
use crate::lock;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` with recording on or off for this thread.
pub fn with_recording<T>(on: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
        }
    }
    let _restore = Restore(RECORDING.replace(on));
    work()
}

/// Whether this thread records how values are made.
pub fn is_recording() -> bool {
    RECORDING.get()
}

/// A number that is larger than any given before.
pub fn next_tape_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The history of one node.
pub struct Tape {
    /// Larger than the ids of its inputs' tapes.
    pub id: u64,
    /// The node's device.
    pub engine: Arc<Engine>,
    /// The node's dtype.
    pub dtype: DType,
    /// The node's number of elements.
    pub len: usize,
    origin: Mutex<Origin>,
}

/// Where a node came from.
#[derive(Clone)]
pub enum Origin {
    /// Gradients stop here.
    Leaf {
        /// Leaves with one key share one gradient.
        key: u64,
        /// The view that was made a leaf. It holds each element once.
        layout: Layout,
    },
    /// An op made it.
    Op(Arc<Record>),
    /// A backward pass has taken the record.
    Spent,
    /// Gradients stop here, and are no leaf's.
    DeadEnd,
}

/// An op, with the values that its gradient needs.
pub struct Record {
    /// The op.
    pub op: Recorded,
    /// The result's shape, in the order of its node.
    pub shape: Dims,
    /// The inputs, as the op was given them.
    pub inputs: SmallVec<[Input; 2]>,
    output: Option<Value>,
}

/// The ways to make a node from others.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Recorded {
    Elementwise(Elementwise),
    Primitive(Primitive),
    /// Changes the layout's elements of the last input.
    InPlace(Primitive, Layout),
    /// A `Write` to elements of the last input that held nothing yet.
    Fill(Layout),
    /// Reads its input through a map for each axis.
    Remap(Arc<[AxisMap]>),
    /// Has each input as one of these regions.
    Parts(Arc<[Layout]>),
    Transfer,
    /// One of the outputs of an op that brings its own rule, as a user's kernel does. They all share
    /// the record.
    Custom(Arc<CustomRecord>),
}

/// What an op's own rule needs, besides the inputs.
pub struct CustomRecord {
    /// Only `situ` knows its type.
    pub rule: Arc<dyn Any + Send + Sync>,
    /// Each output, and the id of its tape if it is a float.
    pub outputs: Vec<(Value, u64)>,
}

/// One input of a recorded op.
pub struct Input {
    /// Its history, if it needs a gradient.
    pub tape: Option<Arc<Tape>>,
    /// The view that the op read.
    pub layout: Layout,
    saved: Option<Value>,
}

impl Input {
    /// The value, if the op's gradient needs it.
    pub fn value(&self) -> Option<Value> {
        self.saved.clone().map(|value| value.with_tape(self.tape.clone()))
    }
}

impl Record {
    /// The result, if the op's gradient needs it. `tape` is the one that holds this record.
    pub fn output(&self, tape: &Arc<Tape>) -> Option<Value> {
        self.output.clone().map(|value| value.with_tape(Some(tape.clone())))
    }
}

/// The float values that an op's gradient reads.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Inputs,
    Output,
    Both,
    /// Each of two inputs, for the gradient of the other.
    EachOther,
    /// The divisor, and for its own gradient the quotient.
    Divisor,
    /// The inputs, and for the exponent's gradient the power.
    Power,
}

impl Recorded {
    fn needs(&self) -> Needs {
        match self {
            Recorded::Elementwise(op) => Needs::of_elementwise(*op),
            Recorded::Primitive(op) | Recorded::InPlace(op, _) => Needs::of_primitive(*op),
            Recorded::Fill(_) | Recorded::Remap(_) | Recorded::Parts(_) | Recorded::Transfer => {
                Needs::Nothing
            }
            Recorded::Custom(_) => Needs::Inputs,
        }
    }

    /// Whether a gradient needs this float input. `is_tracked` tells which inputs need gradients.
    fn saves_input(&self, input: usize, is_tracked: impl Fn(usize) -> bool) -> bool {
        match self.needs() {
            Needs::Nothing | Needs::Output => false,
            Needs::Inputs | Needs::Both | Needs::Power => true,
            Needs::EachOther => is_tracked(1 - input),
            Needs::Divisor => input == 1,
        }
    }

    fn saves_output(&self, is_tracked: impl Fn(usize) -> bool) -> bool {
        match self.needs() {
            Needs::Nothing | Needs::Inputs | Needs::EachOther => false,
            Needs::Output | Needs::Both => true,
            Needs::Divisor | Needs::Power => is_tracked(1),
        }
    }
}

impl Needs {
    fn of_elementwise(op: Elementwise) -> Needs {
        use {BinaryOp::*, Elementwise::*, UnaryOp::*};
        match op {
            Constant(_) | Index | Random(_) | Cast | Select => Needs::Nothing,
            // It brings its own rule.
            #[cfg(not(target_family = "wasm"))]
            Function(_) => Needs::Nothing,
            Unary(Neg | Not | Floor | Ceil | Round | Trunc) => Needs::Nothing,
            Unary(Abs | Log | Log2 | Log1p | Sin | Cos | Erf) => Needs::Inputs,
            Unary(Sigmoid | Gelu | GeluTanh) => Needs::Inputs,
            Unary(Sqrt | Exp | Exp2 | Expm1 | Tanh) => Needs::Output,
            Binary(Add | Sub | FloorDiv | Eq | Ne | Lt | Le) => Needs::Nothing,
            Binary(And | Or | Xor | Shl | Shr) => Needs::Nothing,
            Binary(Rem | Atan2 | Max | Min) => Needs::Inputs,
            Binary(Mul) => Needs::EachOther,
            Binary(Div) => Needs::Divisor,
            Binary(Pow) => Needs::Power,
        }
    }

    fn of_primitive(op: Primitive) -> Needs {
        use Primitive::*;
        match op {
            Map | Argsort { .. } | Gather(_) | Write | Scatter { .. } | Unpool(_) => Needs::Nothing,
            Reduce(ReduceOp::Sum | ReduceOp::ArgMax | ReduceOp::ArgMin, _) => Needs::Nothing,
            Scan(ReduceOp::Sum, _) | Pool(PoolOp::Sum | PoolOp::ArgMax, _) => Needs::Nothing,
            Reduce(ReduceOp::Prod, _) | Pool(PoolOp::Max, _) | Normalize { .. } => Needs::Inputs,
            Softmax { .. } => Needs::Output,
            Fourier(..) => Needs::Nothing,
            Reduce(ReduceOp::Max | ReduceOp::Min, _) | Scan(..) => Needs::Both,
            Attention(_) => Needs::Both,
            // They are never recorded. Whatever uses one brings its own rule, or a composite form.
            NormSlope { .. }
            | AttentionSlope(_)
            | GatherSum(_)
            | Project(_)
            | Unpack(..)
            | Factor(_) => Needs::Nothing,
            Matmul | Conv(_) | ConvWeights(_) => Needs::EachOther,
        }
    }
}

impl Tape {
    fn new(value: &Value, origin: Origin) -> Arc<Tape> {
        Tape::with_id(next_tape_id(), value, origin)
    }

    fn with_id(id: u64, value: &Value, origin: Origin) -> Arc<Tape> {
        let (engine, dtype, len) = (value.engine().clone(), value.dtype(), value.node.len);
        Arc::new(Tape { id, engine, dtype, len, origin: Mutex::new(origin) })
    }

    /// Where the node came from.
    pub fn origin(&self) -> Origin {
        lock(&self.origin).clone()
    }

    /// Lets go of the record, and so of the values that it saved.
    pub fn spend(&self) {
        let mut origin = lock(&self.origin);
        if let Origin::Op(_) = *origin {
            *origin = Origin::Spent;
        }
    }

    fn unlink(&mut self, held: &mut Vec<Arc<Tape>>) {
        if let Ok(origin) = self.origin.get_mut()
            && let Origin::Op(record) = origin
            && let Some(record) = Arc::get_mut(record)
        {
            held.extend(record.inputs.drain(..).filter_map(|input| input.tape));
            if !LEAN {
                // A rule may hold those tapes too, and must not be the last to.
                *origin = Origin::Spent;
            }
        }
    }
}

// A long history would overflow the stack if each tape dropped the next.
impl Drop for Tape {
    fn drop(&mut self) {
        let mut held = Vec::new();
        self.unlink(&mut held);
        while let Some(tape) = held.pop() {
            Arc::into_inner(tape).iter_mut().for_each(|tape| tape.unlink(&mut held));
        }
    }
}

/// The inputs of an op that must be recorded, taken before the op consumes them.
pub(crate) struct Recording(Recorded, SmallVec<[Input; 2]>);

impl Recording {
    /// `None` unless the result will need a gradient.
    pub fn start(
        op: impl FnOnce() -> Recorded,
        inputs: &[Value],
        dtype: DType,
    ) -> Option<Box<Self>> {
        if !dtype.is_float() || inputs.iter().all(|x| x.tape.is_none()) || !RECORDING.get() {
            return None;
        }
        let op = op();
        let input = |(position, value): (usize, &Value)| {
            let is_needed =
                !value.dtype().is_float() || op.saves_input(position, |i| inputs[i].tape.is_some());
            let saved = is_needed.then(|| value.detached().keep());
            Input { tape: value.tape.clone(), layout: value.layout.clone(), saved }
        };
        let inputs = inputs.iter().enumerate().map(input).collect();
        Some(Box::new(Recording(op, inputs)))
    }
}

impl Value {
    pub(crate) fn recorded(self, recording: Option<Box<Recording>>) -> Value {
        let Some(Recording(op, inputs)) = recording.map(|boxed| *boxed) else { return self };
        let output = op.saves_output(|i| inputs[i].tape.is_some()).then(|| self.clone().keep());
        let record = Record { op, shape: self.layout.shape.clone(), inputs, output };
        Value { tape: Some(Tape::new(&self, Origin::Op(Arc::new(record)))), ..self }
    }

    /// Records that an op with its own `rule` made `outputs` from `inputs`, if they need a gradient.
    pub fn record_custom(
        outputs: &mut [Value],
        inputs: &[Value],
        rule: Arc<dyn Any + Send + Sync>,
    ) {
        let op = || {
            let outputs = outputs.iter().map(|x| (x.detached(), next_tape_id())).collect();
            Recorded::Custom(Arc::new(CustomRecord { rule, outputs }))
        };
        let Some(recording) = Recording::start(op, inputs, DType::F32) else { return };
        let Recording(op, inputs) = *recording;
        let record = Arc::new(Record { op, shape: Dims::new(), inputs, output: None });
        let Recorded::Custom(custom) = &record.op else { return };
        for (output, (_, id)) in outputs.iter_mut().zip(&custom.outputs) {
            let tape = || Tape::with_id(*id, output, Origin::Op(record.clone()));
            output.tape = output.dtype().is_float().then(tape);
        }
    }

    /// The same elements with a new tape that leads nowhere, so that what reads them is recorded.
    pub fn dead_end(&self) -> Value {
        let dense = self.detached().dense();
        Value { tape: Some(Tape::new(&dense, Origin::DeadEnd)), ..dense }
    }

    /// This value with `tape`, unless recording is off.
    pub fn with_tape(self, tape: Option<Arc<Tape>>) -> Value {
        Value { tape: tape.filter(|_| RECORDING.get()), ..self }
    }

    /// The history of the node, if the value needs a gradient.
    pub fn tape(&self) -> Option<&Arc<Tape>> {
        self.tape.as_ref()
    }

    /// The same view with no history.
    pub fn detached(&self) -> Value {
        Value { node: self.node.current(), layout: self.layout.clone(), tape: None }
    }

    /// The same elements as a leaf, whose gradient is kept under `key`.
    pub fn leaf(&self, key: u64) -> Value {
        let dense = self.detached().dense().keep();
        let origin = Origin::Leaf { key, layout: dense.layout.clone() };
        Value { tape: Some(Tape::new(&dense, origin)), ..dense }
    }
}
