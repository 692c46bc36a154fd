//! Computes cheap values again where they are read, so that they need not be stored.
//!
//! Fusion joins a node to a reader only if that reads all of it, in order. A *formula* is a small
//! pending elementwise expression. A reader with any other view can have its own copy of it, in
//! which that view is applied to the inputs instead. The copy gives the same bits, and fuses.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::graph::{Elementwise, Node, Op, Recipe, State, Value};
use crate::kernel::LEAN;
use crate::kernel::{Along, BinaryOp, Layout, Number, Primitive, ReduceOp};

/// A smaller value stays in a cache, so it costs little to store.
pub(crate) const LARGE: usize = 1 << 18;
/// A formula is *inflated* if it has this many times the elements of its inputs together.
const INFLATION: usize = 16;
const MOST_INFLATED_STEPS: usize = 24;
const MOST_CHEAP_STEPS: usize = 3;
/// How many times over one reader may compute a value.
const MOST_REPEATS: usize = 4;

/// Its nodes, each after those that it reads. The last is its value.
pub(crate) struct Formula {
    steps: Vec<(Arc<Node>, Recipe)>,
    /// The distinct views of other nodes that it reads, without the constants.
    inputs: Vec<Value>,
}

impl Formula {
    fn of(node: &Arc<Node>, most_steps: usize) -> Option<Formula> {
        let mut formula = Formula { steps: Vec::new(), inputs: Vec::new() };
        formula.add(node, most_steps)?;
        (formula.steps.len() <= most_steps).then_some(formula)
    }

    /// Fails if something else would fuse into the expression, as that would then be stored.
    fn add(&mut self, node: &Arc<Node>, depth: usize) -> Option<()> {
        use Elementwise::{Binary, Cast, Select, Unary};
        let State::Pending(recipe) = node.state() else { return None };
        let is_plain = matches!(recipe.op, Op::Elementwise(Cast | Unary(_) | Binary(_) | Select));
        let depth = depth.checked_sub(1).filter(|_| is_plain)?;
        for input in recipe.inputs.iter().filter(|input| !input.is_constant()) {
            let is_same = |x: &Value| x.node.id == input.node.id && x.layout == input.layout;
            if !(input.is_whole() && input.node.is_pending()) {
                self.inputs.retain(|known| !is_same(known));
                self.inputs.push(input.clone());
            } else if self.place_of(input).is_none() {
                self.add(&input.node, depth)?;
            }
        }
        self.steps.push((node.clone(), recipe));
        (self.steps.len() <= MOST_INFLATED_STEPS).then_some(())
    }

    fn place_of(&self, input: &Value) -> Option<usize> {
        self.steps.iter().position(|(node, _)| node.id == input.node.id && input.is_whole())
    }

    /// A formula that reads no more memory than its stored value would take to read.
    pub fn of_one_input(value: &Value) -> Option<Formula> {
        let formula = Formula::of(&value.node, MOST_CHEAP_STEPS)?;
        (formula.inputs.len() == 1 && value.layout.numel() <= value.node.len).then_some(formula)
    }

    /// A formula that broadcasting has made far larger than what it reads.
    #[inline(always)]
    pub fn inflated(node: &Arc<Node>) -> Option<Formula> {
        let formula =
            (!LEAN && node.len >= LARGE).then(|| Formula::of(node, MOST_INFLATED_STEPS))??;
        let read: usize = formula.inputs.iter().map(|input| input.layout.distinct()).sum();
        (read <= node.len / INFLATION).then_some(formula)
    }

    /// A large run of stored elements in a wider dtype, which would take longer to read than they do.
    fn widening(node: &Arc<Node>) -> Option<Formula> {
        let formula =
            (node.len >= LARGE && !node.keep.is_set()).then(|| Formula::of(node, 1))??;
        let is_narrow =
            |x: &Value| x.dtype().size() < node.dtype.size() && x.layout.is_contiguous();
        let is_cast = matches!(formula.steps[0].1.op, Op::Elementwise(Elementwise::Cast));
        (is_cast && formula.inputs.iter().any(is_narrow)).then_some(formula)
    }

    /// What `view` shows of the formula, in `shape`. `read` gives each input from its own view.
    pub fn rebuilt(
        &self,
        view: &Layout,
        shape: &[usize],
        read: &dyn Fn(Value) -> Option<Value>,
    ) -> Option<Value> {
        let mut copies: Vec<Value> = Vec::new();
        for (node, Recipe { op, inputs }) in &self.steps {
            let input = |input: &Value| match self.place_of(input) {
                Some(place) => Some(copies[place].clone()),
                None => read(input.with_layout(input.layout.seen_through(view)?)),
            };
            let inputs = inputs.iter().map(input).collect::<Option<_>>()?;
            copies.push(Value::unexamined(&node.engine, op.clone(), inputs, node.dtype, shape));
        }
        copies.pop()
    }

    /// Tells the device that it owes none of the steps, even to someone who still holds one.
    pub fn waive(&self) {
        self.steps.iter().for_each(|(node, _)| node.settled.set());
    }
}

impl Value {
    /// As [`broadcast`](Value::broadcast), but a short formula is computed again inside its reader.
    pub fn spread(&self, shape: &[usize]) -> Value {
        let view = self.broadcast(shape);
        let formula = Formula::of(&view.node, MOST_INFLATED_STEPS).filter(|_| view.tape.is_none());
        let copy = |x: Formula| x.rebuilt(&view.layout, shape, &Some).inspect(|_| x.waive());
        formula.and_then(copy).unwrap_or(view)
    }
}

/// Gives each input that is cheaper to compute than to read a copy of its own, if it would else be stored.
pub(crate) fn recompute_inputs(op: &Op, inputs: &mut [Value]) {
    let is_copy = matches!(op, Op::Elementwise(Elementwise::Cast));
    for input in inputs {
        // An elementwise op that reads it whole just carries the formula on.
        let fuses = matches!(op, Op::Elementwise(_)) && input.is_whole();
        if input.layout.numel() > input.node.len.saturating_mul(MOST_REPEATS) {
            continue;
        }
        let formula = Formula::widening(&input.node)
            .or_else(|| (!fuses).then(|| Formula::inflated(&input.node))?)
            .inspect(Formula::waive)
            .or_else(|| (is_copy && !fuses).then(|| Formula::of_one_input(input))?);
        let copy = formula.and_then(|x| x.rebuilt(&input.layout, input.shape(), &Some));
        if let Some(copy) = copy {
            *input = copy;
        }
    }
}

/// A reduction of an inflated formula over a few terms, as one more step of that formula. It
/// combines them in the order of every back end's kernel.
pub(crate) fn unrolled(op: Primitive, input: &Value, shape: &[usize]) -> Option<Value> {
    let Primitive::Reduce(op, Along { outer, len: len @ ..=MOST_REPEATS, inner }) = op else {
        return None;
    };
    let (combine, start) = match op {
        ReduceOp::Sum => (BinaryOp::Add, 0),
        ReduceOp::Prod => (BinaryOp::Mul, 1),
        ReduceOp::Max | ReduceOp::Min | ReduceOp::ArgMax | ReduceOp::ArgMin => return None,
    };
    let (engine, dtype) = (input.engine(), input.dtype());
    let formula = Formula::inflated(&input.node).filter(|_| input.is_whole())?;
    let terms = Layout::contiguous(&[outer, len, inner]);
    let mut total = Value::scalar(engine, Number::Int(start), dtype).broadcast(shape);
    for term in 0..len {
        let term = formula.rebuilt(&terms.sliced(1, term, 1, 1), shape, &Some)?;
        let (op, inputs): (_, SmallVec<_>) = (Elementwise::Binary(combine), smallvec![total, term]);
        total = Value::unexamined(engine, Op::Elementwise(op), inputs, dtype, shape);
    }
    formula.waive();
    Some(total)
}
