//! One call of a user's kernel: its arguments, their checks, and its results.

use std::fmt;
use std::sync::Arc;

use situ_core::{CustomKernel, CustomShader, DType, Dims, Elementwise, Number, Result, Value};
use situ_core::{bail, ensure, error};

use super::{Kernel, Variable, label, text};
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
        self.run_to_vec()?.try_into().map_err(|outputs: Vec<_>| {
            let (op, count) = (label(kernel.name()), outputs.len());
            error!(Argument, "{op}: it gives {count} outputs, but the caller takes {N}")
        })
    }

    /// As [`run`](KernelCall::run), for any number of outputs.
    #[track_caller]
    pub fn run_to_vec(self) -> Result<Vec<Tensor>> {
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
            inputs.push(input.converted(variable.dtype).value);
        }
        let mut outputs = Vec::new();
        for (shape, Variable { dtype, .. }) in shapes.iter().zip(&declared.outputs) {
            site.require(*dtype)?;
            outputs.push(Value::source(&site.engine, Elementwise::Constant(0), *dtype, shape));
        }

        let kernel = unbound(declared.shader.clone(), params, groups, self.flops);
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

impl super::Declared {
    /// `kernel` with one workgroup and one element in each array, for a device to compile.
    fn smallest(&self, kernel: CustomKernel) -> CustomKernel {
        let view = |variable: &Variable| situ_core::View {
            buffer: Arc::new(()),
            dtype: variable.dtype,
            layout: situ_core::Layout::contiguous(&[variable.width]),
        };
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|x| x.iter().map(view).collect());
        CustomKernel { groups: [1; 3], inputs, outputs, ..kernel }
    }
}

impl Variable {
    fn require_dtype(&self, op: &str, tensor: &Tensor) -> Result<()> {
        use DType::*;
        let Variable { name, dtype, .. } = self;
        let widens = matches!(
            (tensor.dtype(), dtype),
            (F16 | BF16, F32) | (I8, I32) | (U8 | Bool, I32 | U32)
        );
        ensure!(
            tensor.dtype() == *dtype || widens,
            DType,
            "{op}: `{name}` takes {dtype}, not {}; convert it with `.to(\"{dtype}\")`",
            tensor.summary()
        );
        Ok(())
    }

    fn require_shape(&self, op: &str, shape: &[usize]) -> Result<()> {
        let (Variable { name, element, width, .. }, count) =
            (self, shape.iter().product::<usize>());
        ensure!(
            count > 0,
            Shape,
            "{op}: `{name}` has shape {shape:?}, but WGSL has no empty arrays; run no workgroups, \
             or pad it"
        );
        ensure!(
            count.is_multiple_of(*width),
            Shape,
            "{op}: the {count} numbers of `{name}` do not fill an array of {element}; pad it"
        );
        Ok(())
    }
}

fn require_each(op: &str, declared: &[Variable], given: usize, what: &str) -> Result<()> {
    ensure!(
        declared.len() == given,
        Argument,
        "{op}: give {} {what}, for [{}], not {given}",
        declared.len(),
        declared.iter().map(|variable| &*variable.name).collect::<Vec<_>>().join(", ")
    );
    Ok(())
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

fn unbound(
    shader: Arc<CustomShader>,
    params: Vec<u32>,
    groups: [u32; 3],
    flops: u64,
) -> CustomKernel {
    CustomKernel { shader, params, groups, flops, inputs: Vec::new(), outputs: Vec::new() }
}

/// Runs a shader that has its own bindings: `uniform`, the inputs as they are stored, and then the
/// outputs, which start from the given values.
pub fn run_shader(
    name: &str,
    wgsl: &str,
    uniform: &[u32],
    inputs: &[Tensor],
    outputs: &[Tensor],
    groups: [u32; 3],
) -> Result<Vec<Tensor>> {
    let (op, mut all) = (label(name), [inputs, outputs].concat());
    let is_empty = outputs.is_empty() || groups.contains(&0) || all.iter().any(|x| x.numel() == 0);
    ensure!(!is_empty, Shape, "{op}: it needs an output and a workgroup, and no empty array");
    let site = Site::of("kernel", all.iter())?;
    all.iter_mut().try_for_each(|tensor| site.bring(tensor))?;
    let mut values: Vec<Value> = all.into_iter().map(|tensor| tensor.value).collect();
    let starts = values.split_off(inputs.len());
    let kernel = unbound(Arc::new(text::shader(name.into(), wgsl)), uniform.into(), groups, 0);
    let outputs = Value::custom(&site.engine, kernel, &values, starts)?;
    Ok(outputs.into_iter().map(|output| site.tensor(output)).collect())
}
