//! Users' kernels: their text and their launches.

use std::sync::Arc;

use crate::kernel::{Buffer, View};
use crate::{Error, error};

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
    /// Whether it needs WGSL's `f16`. The same goes for that.
    pub uses_f16: bool,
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

/// Calls `compile` on a thread whose stack holds the deepest text that a user may give, whatever
/// the caller's stack is. Only the part that is used takes memory.
#[cfg(not(target_family = "wasm"))]
pub fn with_deep_stack<T: Send>(
    compile: impl FnOnce() -> crate::Result<T> + Send,
) -> crate::Result<T> {
    const STACK_BYTES: usize = 256 << 20;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, compile).map_err(|cause| {
            error!(OutOfMemory, "cannot start a thread to compile a kernel: {cause}")
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Stands for a buffer where a kernel is only planned.
pub(crate) fn placeholder() -> Buffer {
    Arc::new(())
}
