//! A user's WGSL function as an elementwise op.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use situ_core::wgsl::items::{Edits, span};
use situ_core::{CustomKernel, CustomShader, DType, Dims, Elementwise, Function, FunctionId};
use situ_core::{Layout, Result, Value, View, ensure, error};
use wgpu::naga::valid::Capabilities;
use wgpu::naga::{Handle, Type, TypeInner};

use super::{Parsed, dtype_of, listed, parse};
use crate::kernel::call::{Gradient, Rule, boxed};
use crate::kernel::label;
use crate::kernel::variable::{Variable, fitted};
use crate::site::Site;
use crate::{Scalar, Tensor, shape};

/// A WGSL function of scalars, as an elementwise op that fuses with its neighbours. It is cheap to
/// clone. It needs the feature `wgpu`, and is not in a browser.
///
/// ```
/// # use situ::{KernelFunction, prelude::*};
/// let wgsl = "fn ramp(x: f32, top: f32) -> f32 { return clamp(x, 0.0, top); }";
/// let ramp = KernelFunction::new("ramp", wgsl)?;
///
/// let x = Tensor::new([-1.0, 1.0, 4.0])?.to("gpu")?;
/// let y = ramp.call([&(x * 2.0)?]).param("top", 5).run()?;
/// assert_eq!(y.sum(..)?.item::<f32>()?, 7.0); // one dispatch does all three
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct KernelFunction(Arc<Signature>);

struct Signature {
    id: FunctionId,
    parameters: Vec<Variable>,
    result: DType,
    /// A shader that only calls it. A device that cannot compile that says so at the call.
    trial: CustomKernel,
}

/// The arguments of one call of a [`KernelFunction`].
#[must_use = "`run` gives the result"]
pub struct FunctionCall {
    function: KernelFunction,
    inputs: Vec<Tensor>,
    params: Vec<(String, Scalar)>,
    gradient: Option<Box<Gradient>>,
}

impl KernelFunction {
    /// Takes the function `name` from `wgsl`, which may also have other functions, constants,
    /// structs and aliases. Its parameters and its result are each `f32`, `i32`, `u32` or `bool`.
    ///
    /// # Errors
    ///
    /// [`Shader`](crate::ErrorKind::Shader), with a line and a column, for a mistake in the text,
    /// or for what a pure function cannot have, such as a binding or a barrier.
    pub fn new(name: &str, wgsl: &str) -> Result<KernelFunction> {
        // These are refused in plainer words than naga's.
        let capabilities = Capabilities::SHADER_FLOAT16 | Capabilities::SUBGROUP;
        let signature = parse(name, wgsl, capabilities, |parsed| Signature::of(name, parsed))?;
        Ok(KernelFunction(Arc::new(signature)))
    }

    /// The function's name in its text.
    pub fn name(&self) -> &str {
        &self.0.trial.shader.name
    }

    /// Starts a call, with a tensor for each parameter that gets no number from
    /// [`param`](FunctionCall::param), in order. They are broadcast against each other.
    pub fn call<'a>(&self, inputs: impl IntoIterator<Item = &'a Tensor>) -> FunctionCall {
        let inputs = inputs.into_iter().cloned().collect();
        FunctionCall { function: self.clone(), inputs, params: Vec::new(), gradient: None }
    }
}

impl FunctionCall {
    /// Gives a parameter one number for all elements. A new value compiles nothing.
    pub fn param(mut self, name: &str, value: impl Into<Scalar>) -> FunctionCall {
        self.params.push((name.to_owned(), value.into()));
        self
    }

    /// As [`KernelCall::gradient`](crate::KernelCall::gradient). The rule sees its inputs broadcast
    /// to the result's shape, so it can be elementwise too.
    pub fn gradient<G: IntoIterator<Item: Into<Option<Tensor>>>>(
        mut self,
        rule: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<G> + Send + Sync + 'static,
    ) -> FunctionCall {
        self.gradient = Some(boxed(rule));
        self
    }

    /// Gives the result. Like any op it returns at once, and runs where its inputs are.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) on the CPU, or for more tensors than the
    /// device can bind.
    #[track_caller]
    pub fn run(self) -> Result<Tensor> {
        let Signature { id, parameters, result, trial } = &*self.function.0;
        let op = label(self.function.name());
        let site = self.site(&op)?;
        site.engine.backend().prepare_custom(trial)?;
        let join = |shape: Dims, x: &Tensor| shape::broadcast(&op, &shape, x.shape());
        let shape = self.inputs.iter().try_fold(Dims::new(), join)?;

        let (mut inputs, mut arguments) = (Vec::new(), Vec::new());
        for parameter @ Variable { name, dtype, .. } in parameters {
            arguments.push(match self.number(name) {
                None => {
                    let value = parameter.take(&op, &site, self.inputs[inputs.len()].clone())?;
                    inputs.push_mut(value.broadcast(&shape)).detached()
                }
                value => {
                    let number = fitted(&op, name, *dtype, value)?.0;
                    Value::scalar(&site.engine, number, *dtype).broadcast(&shape)
                }
            });
        }
        let mut output = Value::map(Elementwise::Function(*id), *result, arguments);
        let rule = Arc::new(Rule { op, gradient: self.gradient });
        Value::record_custom(std::slice::from_mut(&mut output), &inputs, rule);
        Ok(site.tensor(output))
    }

    fn number(&self, name: &str) -> Option<Scalar> {
        self.params.iter().rfind(|(given, _)| given == name).map(|(_, value)| *value)
    }

    /// Where it runs, if each parameter has an argument.
    #[track_caller]
    fn site(&self, op: &str) -> Result<Site> {
        let names = || self.function.0.parameters.iter().map(|parameter| &*parameter.name);
        for (given, _) in &self.params {
            let is_known = names().any(|name| name == given);
            ensure!(
                is_known,
                Argument,
                "{op}: it has no parameter {given:?}, only {}",
                listed(names())
            );
        }
        let (open, count) =
            (|| names().filter(|name| self.number(name).is_none()), self.inputs.len());
        ensure!(
            open().count() == count,
            Argument,
            "{op}: give a tensor, or a number with `param`, for each of {}, not {count} tensors",
            listed(open())
        );
        let site = Site::of("kernel", self.inputs.iter())?;
        let most = site.engine.capabilities().bindings - 1;
        ensure!(
            count <= most,
            Unsupported,
            "{op}: this device binds {most} inputs at most, not {count}; split the function"
        );
        Ok(site)
    }
}

impl Signature {
    fn of(name: &str, parsed: &Parsed) -> Result<Signature> {
        let Parsed { shader, module, .. } = parsed;
        require_pure(parsed)?;
        let functions = || module.functions.iter().map(|(_, function)| function);
        let function = functions().find(|x| x.name.as_deref() == Some(name)).ok_or_else(|| {
            let names = listed(functions().filter_map(|x| x.name.as_deref()));
            error!(Argument, "{}: the text has no such function, only {names}", label(name))
        })?;
        let place = parsed.item(name)?.name().0;
        let advice = "it must take one or more of f32, i32, u32 and bool, and return one";
        let unfit = || shader.mistake(Some(place), advice);
        let dtype = |ty: Handle<Type>| match module.types[ty].inner {
            TypeInner::Scalar(scalar) => Ok(dtype_of(scalar)),
            _ => Err(unfit()),
        };
        let result = function.result.as_ref().filter(|_| !function.arguments.is_empty());
        let (result, mut parameters) = (dtype(result.ok_or_else(unfit)?.ty)?, Vec::new());
        for argument in &function.arguments {
            let (name, dtype) = (argument.name.clone().unwrap_or_default(), dtype(argument.ty)?);
            parameters.push(Variable::scalar(name, dtype));
        }

        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((name, &shader.source));
        let prefix = format!("user{hash:x}_");
        let function = Function {
            name: name.to_owned(),
            symbol: format!("{prefix}{name}"),
            source: prefixed(parsed, &prefix),
            has_loops: ["for", "while", "loop"].into_iter().any(|word| parsed.has_word(word)),
        };
        let trial = trial(&function, &parameters);
        Ok(Signature { id: FunctionId::of(function), parameters, result, trial })
    }
}

/// A fused function may run for any element, on any thread, and more than once.
fn require_pure(parsed: &Parsed) -> Result<()> {
    const BARRIERS: [&str; 3] = ["workgroupBarrier", "storageBarrier", "textureBarrier"];
    let is_entry_point =
        |name: &str| parsed.module.entry_points.iter().any(|entry| entry.name == name);
    let is_foreign = |item: &&super::Item| match item.keyword() {
        "fn" => is_entry_point(item.name().1),
        keyword => !matches!(keyword, "const" | "struct" | "alias" | "const_assert" | ";"),
    };
    let foreign = parsed.items.iter().find(is_foreign).map(|item| item.span().start);
    let is_own = |word: &str| parsed.items.iter().any(|item| item.name().1 == word);
    let is_shared = |word: &str| {
        BARRIERS.contains(&word) || ["subgroup", "quad"].iter().any(|x| word.starts_with(x))
    };
    let calls = parsed.tokens.windows(2).filter(|pair| pair[1].1 == "(").map(|pair| pair[0]);
    let barrier = || calls.clone().find(|x| is_shared(x.1) && !is_own(x.1)).map(|x| x.0);
    let advice = "an elementwise function's text has only constants, structs, aliases and \
                  functions with no barrier or subgroup call; remove this, or use `Kernel::shader`";
    foreign.or_else(barrier).map_or(Ok(()), |at| Err(parsed.shader.mistake(Some(at), advice)))
}

/// The text with `prefix` before each name that it declares at the top level.
fn prefixed(parsed: &Parsed, prefix: &str) -> String {
    let names: HashSet<&str> = parsed.items.iter().map(|item| item.name().1).collect();
    let mut edits = Edits::default();
    for item in &parsed.items {
        let (is_struct, mut is_keyword) = (item.keyword() == "struct", false);
        for around in item.0.windows(3) {
            let [(_, before), token @ (_, word), (_, after)] = *around else { continue };
            let is_member = before == "." || is_struct && after == ":";
            // These attributes hold WGSL's own words, as in `@interpolate(linear)`.
            is_keyword |= before == "@" && matches!(word, "builtin" | "diagnostic" | "interpolate");
            is_keyword &= word != ")";
            if names.contains(word) && !is_member && !is_keyword && before != "@" {
                edits.replace(span(token), format!("{prefix}{word}"));
            }
        }
    }
    edits.applied_to(&parsed.shader.source)
}

fn trial(function: &Function, parameters: &[Variable]) -> CustomKernel {
    let arguments: Vec<_> = parameters.iter().map(|x| format!("{}(word)", x.element)).collect();
    let declarations = format!(
        "@group(0) @binding(1) var<storage, read_write> word: u32;
@compute @workgroup_size(1) fn main() {{ word = u32({}({})); }}\n",
        function.symbol,
        arguments.join(", ")
    );
    let (name, source) = (function.name.clone(), function.source.clone());
    let shader = Arc::new(CustomShader { name, source, declarations, ..CustomShader::default() });
    let word = View { buffer: Arc::new(()), dtype: DType::U32, layout: Layout::contiguous(&[1]) };
    let (params, inputs, outputs) = (Vec::new(), Vec::new(), vec![word]);
    CustomKernel { shader, params, groups: [1; 3], flops: 0, inputs, outputs }
}

impl fmt::Debug for KernelFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelFunction").field(&self.name()).finish()
    }
}

impl fmt::Debug for FunctionCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FunctionCall").field("function", &self.function).finish_non_exhaustive()
    }
}
