//! One call of a user's kernel: its arguments, their checks, and its results.

use std::fmt;
use std::sync::Arc;

use situ_core::{CustomKernel, Dims, Elementwise, Layout, Number, Result, Value, View};
use situ_core::{bail, ensure, error};

use super::variable::{Variable, require_each};
use super::{Declared, Kernel, label};
use crate::shape::{self, Integers};
use crate::site::Site;
use crate::{Device, IntoDevice, IntoShape, Scalar, Tensor};

type Gradient =
    dyn Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync;

/// What a backward pass knows of a call.
pub(crate) struct Rule {
    /// How errors open.
    pub op: String,
    pub gradient: Option<Box<Gradient>>,
}

/// The arguments of one call of a [`Kernel`].
#[must_use = "`run` gives the outputs"]
pub struct KernelCall {
    kernel: Kernel,
    inputs: Vec<Tensor>,
    shapes: Vec<Integers>,
    params: Vec<(String, Scalar)>,
    groups: Integers,
    device: Option<Result<Device>>,
    flops: u64,
    gradient: Option<Box<Gradient>>,
}

impl KernelCall {
    pub(super) fn new(kernel: Kernel, inputs: Vec<Tensor>) -> KernelCall {
        let (shapes, params, groups) = Default::default();
        KernelCall {
            kernel,
            inputs,
            shapes,
            params,
            groups,
            device: None,
            flops: 0,
            gradient: None,
        }
    }

    /// The shape of the next declared output.
    pub fn output(mut self, shape: impl IntoShape) -> KernelCall {
        self.shapes.push(shape.integers());
        self
    }

    /// The value of a declared parameter, whose type must be able to hold it.
    pub fn param(mut self, name: &str, value: impl Into<Scalar>) -> KernelCall {
        self.params.push((name.to_owned(), value.into()));
        self
    }

    /// The number of workgroups along one, two or three axes. With none, the outputs are zeros.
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
    /// where `None` is zero. It may use ops and kernels.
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
        self.gradient = Some(Box::new(move |inputs, outputs, grads| {
            Ok(rule(inputs, outputs, grads)?.into_iter().map(Into::into).collect())
        }));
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
        require_each(&op, &declared.inputs, self.inputs.len(), "input tensors")?;
        require_each(&op, &declared.outputs, self.shapes.len(), "shapes with `output`")?;
        let shapes: Vec<Dims> =
            self.shapes.iter().map(|sizes| shape::exact(&op, sizes)).collect::<Result<_>>()?;

        let site = site(&op, &self.inputs, self.device.transpose()?)?;
        let mut inputs = Vec::new();
        for (mut input, variable) in self.inputs.into_iter().zip(&declared.inputs) {
            variable.require_dtype(&op, &input)?;
            site.bring(&mut input)?;
            inputs.push(input.converted(variable.dtype).into_value());
        }
        let mut outputs = Vec::new();
        for (shape, Variable { dtype, .. }) in shapes.iter().zip(&declared.outputs) {
            site.require(*dtype)?;
            outputs.push(Value::source(&site.engine, Elementwise::Constant(0), *dtype, shape));
        }

        let (shader, flops) = (declared.shader.clone(), self.flops);
        let kernel =
            CustomKernel { shader, params, groups, flops, inputs: vec![], outputs: vec![] };
        if groups.contains(&0) || shapes.iter().all(|shape| shape.contains(&0)) {
            // There is nothing to run, but a mistake should not hide behind an empty batch.
            site.engine.backend().prepare_custom(&declared.smallest(kernel))?;
        } else {
            let variables = declared.inputs.iter().chain(&declared.outputs);
            let mut arrays = variables.zip(inputs.iter().chain(&outputs));
            arrays.try_for_each(|(variable, value)| variable.require_shape(&op, value.shape()))?;
            outputs = Value::custom(&site.engine, kernel, &inputs, outputs)?;
        }
        Value::record_custom(&mut outputs, &inputs, Arc::new(Rule { op, gradient: self.gradient }));
        Ok(outputs.into_iter().map(|output| site.tensor(output)).collect())
    }

    /// The contents of `params`.
    fn words(&self, op: &str) -> Result<Vec<u32>> {
        let declared = &self.kernel.0.params;
        for (name, _) in &self.params {
            let is_known = declared.iter().any(|param| param.name == *name);
            ensure!(is_known, Argument, "{op}: it declares no parameter {name:?}");
        }
        let word = |Variable { name, dtype, .. }: &Variable| {
            let Some((_, value)) = self.params.iter().rfind(|(given, _)| given == name) else {
                bail!(Argument, "{op}: the parameter `{name}` has no value; give it with `param`");
            };
            let number = value.0.to_f64();
            let is_whole = !matches!(value.0, Number::Float(value) if value.fract() != 0.0);
            ensure!(
                dtype.is_float() || is_whole && value.fits(*dtype),
                Argument,
                "{op}: the parameter `{name}` is {dtype}, which cannot hold {number}"
            );
            Ok(value.0.lane_bits(*dtype) as u32)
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
            layout: Layout::contiguous(&[variable.width]),
        };
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|x| x.iter().map(view).collect());
        CustomKernel { groups: [1; 3], inputs, outputs, ..kernel }
    }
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
