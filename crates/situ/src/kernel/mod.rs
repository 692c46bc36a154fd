//! Users' own WGSL, run on tensors.

mod call;
pub mod dialect;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod limits;
#[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
mod parsed;
mod text;
mod variable;
mod whole;

use std::fmt;
use std::sync::Arc;

use situ_core::wgsl::is_in_word;
use situ_core::{CustomShader, DType, Result, ensure};

pub use call::KernelCall;
pub(crate) use call::Rule;
#[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
pub use parsed::{FunctionCall, KernelFunction, ShaderBuilder};
use variable::{Role, Variable, declarations};
pub use whole::run_shader;

use crate::{Scalar, Tensor};

/// A page does not download what only arrays of f16 and a shader's own types need.
const NATIVE: bool = cfg!(not(target_family = "wasm"));

/// A compute shader in WGSL that takes tensors and gives tensors. It is cheap to clone.
///
/// The text has an entry point `main` and no bindings: Situ declares the inputs, the outputs and
/// `params`. A shader that declares its own goes to [`Kernel::shader`]. Either runs with bounds
/// checks, and its outputs and workgroup memory start as zeros.
///
/// ```
/// # use situ::{Kernel, prelude::*};
/// let wgsl = "
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&y) { y[id.x] = params.factor * x[id.x]; }
///     }";
/// let scale = Kernel::builder("scale", wgsl);
/// let scale = scale.input("x", "f32").output("y", "f32").param("factor", "f32").build()?;
///
/// let x = Tensor::new([1.0, 2.0, 3.0])?.to("gpu")?;
/// let call = scale.call([&x]).output(x.shape()).param("factor", 10);
/// let [y] = call.workgroups(x.numel().div_ceil(64)).run()?;
/// assert_eq!(y.to_vec::<f32>()?, [10.0, 20.0, 30.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(Arc<Declared>);

struct Declared {
    shader: Arc<CustomShader>,
    inputs: Vec<Variable>,
    outputs: Vec<Variable>,
    params: Vec<Variable>,
    /// In a shader with its own bindings, this takes the place of `params`.
    uniforms: Option<Box<Uniforms>>,
}

/// Gives the contents of the uniform from how errors open, numbers by name, and bytes by name.
type Uniforms =
    dyn Fn(&str, &[(String, Scalar)], &[(String, Vec<u8>)]) -> Result<Vec<u32>> + Send + Sync;

/// The declarations of a [`Kernel`]. A type is WGSL's name for it, or a [`DType`].
#[derive(Clone, Debug)]
#[must_use = "`build` makes the kernel"]
pub struct KernelBuilder {
    name: String,
    source: String,
    variables: Vec<(Role, String, String)>,
}

impl Kernel {
    /// Starts a kernel. Errors and profiles call it `name`.
    pub fn builder(name: impl Into<String>, wgsl: impl Into<String>) -> KernelBuilder {
        KernelBuilder { name: name.into(), source: wgsl.into(), variables: Vec::new() }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.0.shader.name
    }

    /// Starts a call, with a tensor for each declared input, in order.
    pub fn call<'a>(&self, inputs: impl IntoIterator<Item = &'a Tensor>) -> KernelCall {
        KernelCall::new(self.clone(), inputs.into_iter().cloned().collect())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

impl KernelBuilder {
    /// Declares `var<storage, read> name: array<element>`, which holds a tensor in row-major order.
    ///
    /// The element is `f32`, `i32` or `u32`, a `vec2` or `vec4` of one, or `i64` or `f64` on devices
    /// whose WGSL has them. Outside a browser, so is `f16`, with its vectors. A tensor of a dtype
    /// narrower than 32 bits is widened if that is exact.
    pub fn input(self, name: impl Into<String>, element: impl fmt::Display) -> KernelBuilder {
        self.with(Role::Input, name.into(), element.to_string())
    }

    /// Declares `var<storage, read_write> name: array<element>`, which starts as zeros.
    ///
    /// The element is as for an [`input`](KernelBuilder::input), or `atomic<i32>` or `atomic<u32>`.
    pub fn output(self, name: impl Into<String>, element: impl fmt::Display) -> KernelBuilder {
        self.with(Role::Output, name.into(), element.to_string())
    }

    /// Declares `params.name`, an `f32`, `i32` or `u32`. A new value compiles nothing.
    pub fn param(self, name: impl Into<String>, scalar: impl fmt::Display) -> KernelBuilder {
        self.with(Role::Param, name.into(), scalar.to_string())
    }

    fn with(mut self, role: Role, name: String, element: String) -> KernelBuilder {
        self.variables.push((role, name, element));
        self
    }

    /// Checks the declarations. Each device compiles the text at its first call.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) for a bad name or no output,
    /// [`DType`](crate::ErrorKind::DType) for a bad type, and [`Shader`](crate::ErrorKind::Shader)
    /// if the text has bindings of its own or no `main`, or is too long or too deep to compile.
    pub fn build(self) -> Result<Kernel> {
        let op = label(&self.name);
        let mut lists: [Vec<Variable>; 3] = Default::default();
        for (role, name, element) in self.variables {
            let [inputs, outputs, params] = &lists;
            let is_taken = match role {
                Role::Param => params.iter().any(|x| x.name == name),
                _ => name == "params" || inputs.iter().chain(outputs).any(|x| x.name == name),
            };
            let is_name = name.chars().all(is_in_word)
                && name.starts_with(|first: char| !first.is_ascii_digit());
            ensure!(is_name, Argument, "{op}: {name:?} is not a WGSL name; use letters and `_`");
            ensure!(!is_taken, Argument, "{op}: the name `{name}` is taken; choose another");
            lists[role as usize].push(Variable::new(&op, role, name, &element)?);
        }
        let [inputs, outputs, params] = lists;
        ensure!(!outputs.is_empty(), Argument, "{op}: it has no output; declare one with `output`");

        let uses = |dtype| inputs.iter().chain(&outputs).any(|x| x.dtype == dtype);
        let shader = CustomShader {
            declarations: declarations(&inputs, &outputs, &params),
            uses_i64: uses(DType::I64),
            uses_f64: uses(DType::F64),
            uses_f16: NATIVE && uses(DType::F16),
            ..text::shader(self.name, &self.source)?
        };
        text::check(&shader)?;
        let shader = Arc::new(shader);
        Ok(Kernel(Arc::new(Declared { shader, inputs, outputs, params, uniforms: None })))
    }
}

/// How errors open.
fn label(name: &str) -> String {
    format!("kernel `{}`", name.escape_debug())
}
