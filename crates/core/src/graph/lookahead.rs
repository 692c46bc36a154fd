//! Pending work that a reader's own kernel can do, though it is no step of a program.

use smallvec::SmallVec;

use crate::graph::{Elementwise, Op, Recipe, State, Value};
use crate::kernel::{Along, BinaryOp, DType, LEAN, Primitive, ReduceOp, Rows};

/// The most rows that are added one after another.
const LARGEST_BAG: usize = 256;

impl Value {
    /// The recipe of a pending node that this shows whole.
    fn recipe(&self) -> Option<Recipe> {
        let State::Pending(recipe) = self.node.current().state() else { return None };
        self.is_whole().then_some(recipe)
    }

    /// The primitive that gives this value or one of its two factors, its inputs, and the other factor.
    fn scaled_primitive(&self) -> Option<(Primitive, SmallVec<[Value; 2]>, Option<Value>)> {
        let primitive = |value: &Value, factor: Option<&Value>| match value.recipe()? {
            Recipe { op: Op::Primitive(op), inputs } => Some((*op, inputs, factor.cloned())),
            _ => None,
        };
        match self.recipe()? {
            Recipe { op: Op::Elementwise(Elementwise::Binary(BinaryOp::Mul)), inputs } => {
                let [a, b] = [&inputs[0], &inputs[1]];
                primitive(a, Some(b)).or_else(|| primitive(b, Some(a)))
            }
            _ => primitive(self, None),
        }
    }

    fn in_shape(&self, shape: &[usize]) -> Option<Value> {
        Some(self.with_layout(self.layout.reshaped(shape)?))
    }

    /// Tells the device that it owes neither this value nor the primitive behind it.
    fn waive_both(&self) {
        let inputs = self.recipe().filter(|recipe| matches!(recipe.op, Op::Elementwise(_)));
        let whole = inputs.iter().flat_map(|recipe| &recipe.inputs).filter(|x| x.is_whole());
        whole.chain([self]).for_each(|value| value.node.current().settled.set());
    }

    /// If this f32 matrix is a weighted RMS norm that has yet to run: its input, weight and `eps`.
    /// The caller takes the norm on.
    pub fn take_rms_norm(&self) -> Option<(Value, Value, f64)> {
        let (op, inputs, weight) = self.scaled_primitive()?;
        let Primitive::Normalize { rows: Rows { rows, cols }, center: false, eps } = op else {
            return None;
        };
        let shape = [rows, cols];
        let (x, weight) = (inputs[0].in_shape(&shape)?, weight?.in_shape(&shape)?);
        let is_shared = rows == 1 || weight.layout.strides[0] == 0;
        (is_shared && self.shape() == shape && self.dtype() == DType::F32).then(|| {
            self.waive_both();
            (x, weight.with_layout(weight.layout.sliced(0, 0, 1, 1)), eps)
        })
    }
}

/// A sum over rows that a lookup has yet to fetch, each perhaps weighted, as one kernel.
pub(crate) fn summed_lookup(op: Primitive, input: &Value, shape: &[usize]) -> Option<Value> {
    let Primitive::Reduce(ReduceOp::Sum, Along { outer, len, inner }) = op else { return None };
    if LEAN || len > LARGEST_BAG || inner < 4 || input.dtype() != DType::F32 {
        return None;
    }
    let (Primitive::Gather(indexed), inputs, weights) = input.scaled_primitive()? else {
        return None;
    };
    let operands = inputs.iter().chain(&weights).map(|x| x.in_shape(&[outer, len, inner]));
    let operands: SmallVec<[Value; 2]> = operands.collect::<Option<_>>()?;
    let serves_rows = operands[1..].iter().all(|x| x.layout.strides[2] == 0);
    (serves_rows && operands[0].layout.strides[2] == 1).then(|| {
        input.waive_both();
        let op = Op::Primitive(Box::new(Primitive::GatherSum(indexed)));
        Value::pending(input.engine(), op, operands, DType::F32, shape)
    })
}
