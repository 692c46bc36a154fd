//! One call of a user's kernel: its arguments, their checks, and its results.

use std::fmt;
use std::sync::Arc;

use situ_core::{CustomKernel, DType, Elementwise, Layout, Result, Value, View};
use situ_core::{bail, ensure, error};

use super::variable::{Variable, fitted, require_each};
use super::{Declared, Kernel, NATIVE, label};
use crate::shape::{self, Integers};
use crate::site::Site;
use crate::{Device, IntoDevice, IntoShape, Scalar, Tensor};

pub(super) type Gradient =
    dyn Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync;

/// What a backward pass knows of a call.
pub(crate) struct Rule {
    /// How errors open.
    pub op: String,
    pub gradient: Option<Box<Gradient>>,
}

/// What an output holds before the shader runs.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Zeros,
    Anything,
    /// The next of the tensors that follow the inputs.
    Given,
}

/// The arguments of one call of a [`Kernel`].
#[must_use = "`run` gives the outputs"]
pub struct KernelCall {
    kernel: Kernel,
    /// The inputs, and then the tensors to update.
    inputs: Vec<Tensor>,
    input_count: usize,
    outputs: Vec<(Integers, Start)>,
    params: Vec<(String, Scalar)>,
    uniforms: Vec<(String, Vec<u8>)>,
    groups: Integers,
    device: Option<Result<Device>>,
    flops: u64,
    gradient: Option<Box<Gradient>>,
}

impl KernelCall {
    pub(super) fn new(kernel: Kernel, inputs: Vec<Tensor>) -> KernelCall {
        let (outputs, params, uniforms, groups) = Default::default();
        KernelCall {
            kernel,
            input_count: inputs.len(),
            inputs,
            outputs,
            params,
            uniforms,
            groups,
            device: None,
            flops: 0,
            gradient: None,
        }
    }

    /// The shape of the next declared output, which starts as zeros.
    pub fn output(self, shape: impl IntoShape) -> KernelCall {
        self.next_output(shape, Start::Zeros)
    }

    /// As [`output`](KernelCall::output), without the dispatch that zeroes it. An element that the
    /// shader does not write holds whatever an earlier tensor left there.
    pub fn unzeroed_output(self, shape: impl IntoShape) -> KernelCall {
        self.next_output(shape, Start::Anything)
    }

    /// Makes the next declared output start as `tensor`, and have its shape.
    ///
    /// The shader works in the tensor's own memory if nothing else holds that when it runs. If a
    /// clone, a view or a pending op does, it works on a copy, so no tensor is seen to change.
    ///
    /// ```
    /// # use situ::{Kernel, prelude::*};
    /// let wgsl = "@compute @workgroup_size(1) fn main() { x[0] += 1.0; }";
    /// let bump = Kernel::builder("bump", wgsl).output("x", "f32").build()?;
    ///
    /// let mut x = Tensor::new([5.0, 7.0])?.to("gpu")?;
    /// for _ in 0..3 {
    ///     [x] = bump.call([]).update(x).workgroups(1).run()?;
    /// }
    /// assert_eq!(x.to_vec::<f32>()?, [8.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn update(mut self, tensor: Tensor) -> KernelCall {
        self = self.next_output(tensor.shape(), Start::Given);
        self.inputs.push(tensor);
        self
    }

    fn next_output(mut self, shape: impl IntoShape, start: Start) -> KernelCall {
        self.outputs.push((shape.integers(), start));
        self
    }

    /// The value of a declared parameter, whose type must be able to hold it.
    pub fn param(mut self, name: &str, value: impl Into<Scalar>) -> KernelCall {
        self.params.push((name.to_owned(), value.into()));
        self
    }

    /// The numbers of a vector, a matrix or an array in an [existing shader](Kernel::shader)'s
    /// uniform, without their padding. A matrix's are column by column.
    pub fn param_list(
        self,
        name: &str,
        values: impl IntoIterator<Item: Into<Scalar>>,
    ) -> KernelCall {
        (0..).zip(values).fold(self, |call, (i, value)| call.param(&format!("{name}[#{i}]"), value))
    }

    /// A whole uniform of an [existing shader](Kernel::shader), as WGSL lays it out. A
    /// [`param`](KernelCall::param) overrules its part.
    pub fn uniform(mut self, name: &str, bytes: &[u8]) -> KernelCall {
        self.uniforms.push((name.to_owned(), bytes.to_vec()));
        self
    }

    /// The number of workgroups along one, two or three axes. With none, nothing runs.
    pub fn workgroups(mut self, grid: impl IntoShape) -> KernelCall {
        self.groups = grid.integers();
        self
    }

    /// Runs on `device`, as if an input were committed to it. A kernel with no inputs may need this.
    pub fn on(mut self, device: impl IntoDevice) -> KernelCall {
        self.device = Some(device.device());
        self
    }

    /// The operations that the call does, for the GFLOP/s of a [profile](Device::profile).
    pub fn flops(mut self, flops: u64) -> KernelCall {
        self.flops = flops;
        self
    }

    /// Makes the call differentiable. Without a rule, a backward pass that reaches it fails.
    ///
    /// `rule(inputs, outputs, grads)` has the gradient of each output, which is zeros if nothing
    /// used it. It gives a `Tensor` or an `Option<Tensor>` for each input, in that input's shape,
    /// where `None` is zero. It may use ops and kernels. The tensors given to
    /// [`update`](KernelCall::update) count as further inputs.
    ///
    /// ```
    /// # use situ::{Kernel, prelude::*};
    /// let wgsl = "@compute @workgroup_size(1) fn main() { y[0] = x[0] * x[0]; }";
    /// let square = Kernel::builder("square", wgsl).input("x", "f32").output("y", "f32").build()?;
    ///
    /// let x = Tensor::new([3.0])?.to("gpu grad")?;
    /// let call = square.call([&x]).output(1).workgroups(1);
    /// let [y] = call.gradient(|x, _, grads| Ok([(&grads[0] * (&x[0] * 2.0))?])).run()?;
    /// assert_eq!(y.backward()?.get(&x)?.item::<f32>()?, 6.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn gradient<G: IntoIterator<Item: Into<Option<Tensor>>>>(
        mut self,
        rule: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<G> + Send + Sync + 'static,
    ) -> KernelCall {
        self.gradient = Some(boxed(rule));
        self
    }

    /// Gives the `N` outputs. Like any op it returns at once, and runs where its inputs are.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) on the CPU or past a limit of the device, and
    /// [`Shader`](crate::ErrorKind::Shader), with a line and a column, for a mistake in the text.
    /// A browser finds mistakes later, so there they may show only when an output is awaited.
    #[track_caller]
    pub fn run<const N: usize>(self) -> Result<[Tensor; N]> {
        let kernel = self.kernel.clone();
        self.run_all()?.try_into().map_err(|outputs: Vec<_>| {
            let (op, count) = (label(kernel.name()), outputs.len());
            error!(Argument, "{op}: it gives {count} outputs, but the caller takes {N}")
        })
    }

    /// As [`run`](KernelCall::run), for any number of outputs.
    #[track_caller]
    pub fn run_all(self) -> Result<Vec<Tensor>> {
        let (declared, op) = (&*self.kernel.0, label(self.kernel.name()));
        let (params, groups) = (self.words(&op)?, self.grid(&op)?);
        require_each(&op, &declared.inputs, self.input_count, "input tensors")?;
        require_each(&op, &declared.outputs, self.outputs.len(), "calls of `output` or `update`")?;
        let is_idle = groups.contains(&0) || self.outputs.iter().all(|x| x.0.contains(&0));

        let site = site(&op, &self.inputs, self.device.transpose()?)?;
        let (mut tensors, mut inputs, mut outputs) =
            (self.inputs.into_iter(), Vec::new(), Vec::new());
        for (variable, input) in declared.inputs.iter().zip(&mut tensors) {
            inputs.push(variable.take(&op, &site, input)?);
        }
        for (variable, (sizes, start)) in declared.outputs.iter().zip(&self.outputs) {
            let (shape, dtype) = (shape::exact(&op, sizes)?, variable.dtype);
            site.require(dtype)?;
            outputs.push(match start {
                Start::Given if let Some(tensor) = tensors.next() => {
                    inputs.push_mut(variable.take(&op, &site, tensor)?).detached()
                }
                Start::Anything if !is_idle => Value::uninitialised(&site.engine, dtype, &shape),
                _ => Value::source(&site.engine, Elementwise::Constant(0), dtype, &shape),
            });
        }

        let (shader, flops) = (declared.shader.clone(), self.flops);
        let kernel =
            CustomKernel { shader, params, groups, flops, inputs: vec![], outputs: vec![] };
        if is_idle {
            // There is nothing to run, but a mistake should not hide behind an empty batch.
            site.engine.backend().prepare_custom(&declared.smallest(kernel))?;
            // A tensor to update may be a slice, and a rule's outputs must fill their memory.
            outputs = outputs.iter().map(Value::dense).collect();
        } else {
            let read = &inputs[..self.input_count];
            let variables = declared.inputs.iter().chain(&declared.outputs);
            let mut arrays = variables.zip(read.iter().chain(&outputs));
            arrays.try_for_each(|(variable, value)| variable.require_shape(&op, value.shape()))?;
            outputs = launch(&site, kernel, read, outputs)?;
        }
        Value::record_custom(&mut outputs, &inputs, Arc::new(Rule { op, gradient: self.gradient }));
        Ok(outputs.into_iter().map(|output| site.tensor(output)).collect())
    }

    /// The contents of `params`.
    fn words(&self, op: &str) -> Result<Vec<u32>> {
        let Declared { params: declared, uniforms, .. } = &*self.kernel.0;
        if let Some(uniforms) = uniforms {
            return uniforms(op, &self.params, &self.uniforms);
        }
        ensure!(self.uniforms.is_empty(), Argument, "{op}: it has no uniform; use `param`");
        for (name, _) in &self.params {
            let is_known = declared.iter().any(|param| param.name == *name);
            ensure!(is_known, Argument, "{op}: it declares no parameter {name:?}");
        }
        let word = |Variable { name, dtype, .. }: &Variable| {
            let value = self.params.iter().rfind(|(given, _)| given == name).map(|x| x.1);
            Ok(fitted(op, name, *dtype, value)?.0.lane_bits(*dtype) as u32)
        };
        declared.iter().map(word).collect()
    }

    fn grid(&self, op: &str) -> Result<[u32; 3]> {
        let (given, mut grid) = (&self.groups, [1; 3]);
        ensure!(
            (1..=3).contains(&given.len()),
            Argument,
            "{op}: give one, two or three counts with `workgroups`"
        );
        for (count, &given) in grid.iter_mut().zip(given) {
            ensure!(given >= 0, Argument, "{op}: {given} is no count of workgroups");
            *count = given.try_into().map_err(|_| {
                error!(Unsupported, "{op}: {given} workgroups are past any limit; use two axes")
            })?;
        }
        Ok(grid)
    }
}

pub(super) fn boxed<G: IntoIterator<Item: Into<Option<Tensor>>>>(
    rule: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<G> + Send + Sync + 'static,
) -> Box<Gradient> {
    Box::new(move |inputs, outputs, grads| {
        Ok(rule(inputs, outputs, grads)?.into_iter().map(Into::into).collect())
    })
}

impl fmt::Debug for KernelCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelCall").field("kernel", &self.kernel).finish_non_exhaustive()
    }
}

impl Declared {
    /// `kernel` with one workgroup and one element in each array, for a device to compile.
    fn smallest(&self, kernel: CustomKernel) -> CustomKernel {
        let view = |variable: &Variable| View {
            buffer: Arc::new(()),
            dtype: variable.dtype,
            layout: Layout::contiguous(&[variable.least]),
        };
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|x| x.iter().map(view).collect());
        CustomKernel { groups: [1; 3], inputs, outputs, ..kernel }
    }
}

/// The outputs of `kernel`. A binding is whole words, so an odd number of f16 gets a zero after it.
fn launch(
    site: &Site,
    kernel: CustomKernel,
    inputs: &[Value],
    starts: Vec<Value>,
) -> Result<Vec<Value>> {
    if !NATIVE || !kernel.shader.uses_f16 {
        return Value::custom(&site.engine, kernel, inputs, starts);
    }
    let in_words = |x: &Value| match (x.dtype(), x.layout().numel()) {
        (DType::F16, count) if count % 2 == 1 => {
            Ok(site.tensor(x.detached().reshaped(&[count])).pad([0, 1], 0)?.into_value())
        }
        _ => Ok(x.clone()),
    };
    let [padded_inputs, padded_starts] =
        [inputs, &starts].map(|values| values.iter().map(in_words).collect::<Result<Vec<_>>>());
    let outputs = Value::custom(&site.engine, kernel, &padded_inputs?, padded_starts?)?;
    let cut = |(x, start): (&Value, &Value)| x.with_layout(Layout::contiguous(start.shape()));
    Ok(outputs.iter().zip(&starts).map(cut).collect())
}

#[track_caller]
fn site(op: &str, inputs: &[Tensor], device: Option<Device>) -> Result<Site> {
    let Some(device) = device else { return Site::of("kernel", inputs.iter()) };
    if let Some(stray) = inputs.iter().find(|x| x.committed && x.device != device) {
        let stray = stray.summary();
        bail!(
            IncompatibleDevices,
            "{op}: it is to run on {device} but an input is {stray}; move that with `.to(device)`"
        );
    }
    Site::on("kernel", device, true)
}
