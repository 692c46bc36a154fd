//! Launches with several results, each a node of its own: users' kernels, and some primitives.

use std::sync::{Arc, OnceLock, Weak};

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::graph::{Engine, Node, Op, Recipe, State, Value, covers};
use crate::kernel::{CustomKernel, DType, Instruction, Kernel, Lane, Layout, Primitive};
use crate::kernel::{Program, View, placeholder};

/// The offset of a storage binding is a multiple of this, which suits every device.
const BINDING_ALIGNMENT: usize = 256;

/// The op of a first result. Computing that stores the others too, and nothing fuses with it.
pub(crate) struct Call {
    pub callee: Callee,
    siblings: OnceLock<Vec<Sibling>>,
}

/// A kernel whose buffers are placeholders.
pub(crate) enum Callee {
    /// The call's inputs are its operands.
    Primitive(Box<Kernel>),
    /// The call's inputs are its inputs, then the start of each output.
    Custom(CustomKernel),
}

/// A further result, which may have been dropped.
pub(crate) struct Sibling {
    pub node: Weak<Node>,
    pub id: u64,
    pub dtype: DType,
    pub len: usize,
}

impl Call {
    pub fn siblings(&self) -> &[Sibling] {
        self.siblings.get().map_or(&[], Vec::as_slice)
    }
}

impl Value {
    /// Runs a primitive that has no load, and gives its `results`. Nothing is empty, and nothing
    /// is recorded for gradients.
    pub fn apply_several<const N: usize>(
        op: Primitive,
        operands: &[&Value],
        results: [(DType, &[usize]); N],
    ) -> [Value; N] {
        let views = results.map(|(dtype, shape)| unbound(dtype, Layout::contiguous(shape)));
        let mut store = Program::default();
        store.push(Instruction::Result, Lane::of(views[0].dtype));
        let kernel = Kernel {
            op,
            operands: operands.iter().map(|x| unbound(x.dtype(), x.layout.clone())).collect(),
            extras: views[1..].iter().map(|view| (Program::default(), view.clone())).collect(),
            ..Kernel::map(store, Vec::new(), views[0].clone())
        };
        let inputs = operands.iter().map(|x| x.detached()).collect();
        let values =
            called(operands[0].engine(), Callee::Primitive(Box::new(kernel)), inputs, &views);
        std::array::from_fn(|result| values[result].clone())
    }

    /// The outputs of `kernel`, whose views this fills in. There is at least one, and each begins
    /// as one of `starts`. No value is empty. The device checks and compiles the shader now.
    pub fn custom(
        engine: &Arc<Engine>,
        mut kernel: CustomKernel,
        inputs: &[Value],
        starts: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let usable = |value: Value, is_usable: fn(&Value) -> bool| match is_usable(&value) {
            true => value.detached(),
            false => value.detached().copy(value.dtype()),
        };
        let is_bindable = |input: &Value| {
            let start = input.layout.offset * input.dtype().size();
            input.layout.is_contiguous() && start.is_multiple_of(BINDING_ALIGNMENT)
        };
        let is_whole = |start: &Value| covers(&start.layout, start.node.len);
        let inputs: Vec<_> = inputs.iter().map(|x| usable(x.clone(), is_bindable)).collect();
        let starts: Vec<_> = starts.into_iter().map(|x| usable(x, is_whole)).collect();

        let view = |x: &Value| {
            unbound(x.dtype(), Layout { offset: x.layout.offset, ..Layout::contiguous(x.shape()) })
        };
        kernel.inputs = inputs.iter().map(view).collect();
        kernel.outputs = starts.iter().map(view).collect();
        engine.backend().prepare_custom(&kernel)?;
        let (views, inputs) = (kernel.outputs.clone(), inputs.into_iter().chain(starts).collect());
        Ok(called(engine, Callee::Custom(kernel), inputs, &views))
    }
}

fn unbound(dtype: DType, layout: Layout) -> View {
    View { buffer: placeholder(), dtype, layout }
}

fn called(
    engine: &Arc<Engine>,
    callee: Callee,
    inputs: SmallVec<[Value; 2]>,
    results: &[View],
) -> Vec<Value> {
    let call = Arc::new(Call { callee, siblings: OnceLock::new() });
    let pending = |View { dtype, layout, .. }: &View, op, inputs| {
        Value::whole(engine, *dtype, &layout.shape, State::Pending(Recipe { op, inputs }))
    };
    let first = pending(&results[0], Op::Call(call.clone()), inputs);
    let rest = results[1..].iter().map(|x| pending(x, Op::Sibling, smallvec![first.clone()]));
    let values: Vec<Value> = [first.clone()].into_iter().chain(rest).collect();
    let sibling = |Value { node, .. }: &Value| Sibling {
        node: Arc::downgrade(node),
        id: node.id,
        dtype: node.dtype,
        len: node.len,
    };
    call.siblings.get_or_init(|| values[1..].iter().map(sibling).collect());
    // Only now, since tracking may evaluate them.
    values.iter().for_each(|value| engine.scheduler.track(&value.node));
    values
}
