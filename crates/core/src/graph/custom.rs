//! A user's kernel as nodes, one for each output.

use std::sync::{Arc, OnceLock};

use smallvec::smallvec;

use crate::Result;
use crate::graph::{Call, Engine, Op, Recipe, State, Value, covers};
use crate::kernel::{CustomKernel, Layout, View, placeholder};

/// The offset of a storage binding is a multiple of this, which suits every device.
const BINDING_ALIGNMENT: usize = 256;

impl Value {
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

        let view = |value: &Value| View {
            buffer: placeholder(),
            dtype: value.dtype(),
            layout: Layout { offset: value.layout.offset, ..Layout::contiguous(value.shape()) },
        };
        kernel.inputs = inputs.iter().map(view).collect();
        kernel.outputs = starts.iter().map(view).collect();
        engine.backend().prepare_custom(&kernel)?;

        let call = Arc::new(Call { kernel, siblings: OnceLock::new() });
        let pending = |View { dtype, layout, .. }: &View, op, inputs| {
            Value::whole(engine, *dtype, &layout.shape, State::Pending(Recipe { op, inputs }))
        };
        let (views, op) = (&call.kernel.outputs, Op::Custom(call.clone()));
        let first = pending(&views[0], op, inputs.into_iter().chain(starts).collect());
        let rest = views[1..].iter().map(|x| pending(x, Op::Sibling, smallvec![first.clone()]));
        let outputs: Vec<Value> = [first.clone()].into_iter().chain(rest).collect();
        call.siblings
            .get_or_init(|| outputs[1..].iter().map(|x| Arc::downgrade(&x.node)).collect());
        // Only now, since tracking may evaluate them.
        outputs.iter().for_each(|output| engine.scheduler.track(&output.node));
        Ok(outputs)
    }
}
