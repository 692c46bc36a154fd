//! Users' kernels: their text, their launches, and their place in the graph.

use std::sync::{Arc, OnceLock, Weak};

use smallvec::smallvec;

use crate::node::{Node, Op, Recipe, State};
use crate::value::covers;
use crate::{Buffer, Engine, Error, Layout, Result, Value, View, error};

/// The offset of a storage binding is a multiple of this, which suits every device.
const BINDING_ALIGNMENT: usize = 256;

/// A user's WGSL, whose entry point is `main`. Binding 0 has the parameters, and then come the
/// inputs and the outputs.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct CustomShader {
    /// The user's name for it, which may be any text.
    pub name: String,
    /// The user's text. Its lines end in `\n`.
    pub source: String,
    /// What Situ adds. It goes last, so that the user's lines keep their numbers.
    pub declarations: String,
    /// Whether it needs subgroups. The text has no `enable` line for them.
    pub uses_subgroups: bool,
    /// Whether it needs WGSL's `i64`.
    pub uses_i64: bool,
    /// Whether it needs WGSL's `f64`. The text need have no `enable` line for it.
    pub uses_f64: bool,
}

impl CustomShader {
    /// The error for a mistake at this byte of the source and its declarations.
    pub fn mistake(&self, offset: Option<usize>, message: &str) -> Error {
        let name = self.name.escape_debug();
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some(offset) = offset else { return error!(Shader, "kernel `{name}`: {message}") };
        let source = self.source.trim_end();
        let before = &source[..source.floor_char_boundary(offset)];
        let line = 1 + before.matches('\n').count();
        let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
        let hint = match offset < source.len() {
            true => "",
            false => {
                "; this is past the end, where Situ declares the inputs, outputs and `params`, so \
                 look for an unclosed bracket, or a name that is reserved or used twice"
            }
        };
        error!(Shader, "kernel `{name}`, line {line}, column {column}: {message}{hint}")
    }
}

/// One run of a user's shader.
#[derive(Clone)]
pub struct CustomKernel {
    /// The shader.
    pub shader: Arc<CustomShader>,
    /// The contents of the uniform.
    pub params: Vec<u32>,
    /// The grid, with no empty axis.
    pub groups: [u32; 3],
    /// What the user says that it computes, or 0.
    pub flops: u64,
    /// Contiguous views that are not empty, and start where a binding can.
    pub inputs: Vec<View>,
    /// Whole buffers, apart from each other and from the inputs. They hold their starting values.
    pub outputs: Vec<View>,
}

/// The op of a kernel's first output. Its inputs are the kernel's, then each output's start.
pub(crate) struct Call {
    /// Its buffers are placeholders.
    pub kernel: CustomKernel,
    /// The other outputs, which are stored when the first is.
    pub siblings: OnceLock<Vec<Weak<Node>>>,
}

/// Stands for a buffer where a kernel is only planned.
pub(crate) fn placeholder() -> Buffer {
    Arc::new(())
}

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
        outputs.iter().for_each(|output| engine.track(&output.node));
        Ok(outputs)
    }
}
