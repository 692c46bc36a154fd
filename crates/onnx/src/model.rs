//! The public face of a loaded model.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use situ::{
    Device, DeviceKind, IntoOptions, Options, Place, PlaceExt, Result, Tensor, Visitor, VisitorMut,
};

use crate::graph::{Constants, Graph};
use crate::load::{self, External, Folder, Loaded, Source};
use crate::run::{Machine, Mark, Memo, Traces, Value};
use crate::weights::Weights;
use crate::{Port, host, optimize, within};

/// An ONNX model on a device.
///
/// It is [`Place`]: [`move_to`](situ::PlaceExt::move_to) takes it to another device, and if it was
/// loaded with `grad`, [`parameters`](situ::PlaceExt::parameters) lists its weights. A clone shares
/// them.
///
/// ```no_run
/// # use situ::prelude::*;
/// let mut model = situ_onnx::Model::load("resnet18.onnx", "cpu")?;
/// model.move_to("gpu")?;
/// assert_eq!(model.device(), &Device::gpu(0)?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    program: Arc<Program>,
    weights: Weights,
    /// They have the weights in them.
    traces: Arc<Traces>,
}

struct Program {
    graph: Graph,
    inputs: Vec<Port>,
    /// Those on the host, and their marks.
    constants: Constants,
    marks: Vec<Option<Mark>>,
    memo: Memo,
}

impl Model {
    /// Loads a model, with any external data that lies in or below its folder.
    ///
    /// `options` may name a device. With `grad`, the float weights become parameters, under their
    /// names in the file.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](situ::ErrorKind::Unsupported), listing every op, attribute and dtype that
    /// stands in the way, or [`Format`](situ::ErrorKind::Format) if the file is damaged.
    ///
    /// ```no_run
    /// # use situ::prelude::*;
    /// let model = situ_onnx::Model::load("resnet18.onnx", "gpu grad")?;
    /// assert!(model.parameters().iter().any(|(name, _)| name == "fc.weight"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load(path: impl AsRef<Path>, options: impl IntoOptions) -> Result<Model> {
        let (path, options) = (path.as_ref(), options.into_options()?);
        let read =
            || Model::new(&mut load::open(path)?, External::Folder(Folder::of(path)?), &options);
        read().map_err(|error| within(format_args!("cannot load {}", path.display()), &error))
    }

    /// As [`load`](Model::load), for a model that has no external data.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let error = situ_onnx::Model::from_bytes(b"no model", "cpu").unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Format);
    /// ```
    pub fn from_bytes(bytes: &[u8], options: impl IntoOptions) -> Result<Model> {
        Model::from_parts(bytes, BTreeMap::new(), options)
    }

    /// As [`from_bytes`](Model::from_bytes), with the weights that the file marks as external data,
    /// by their names. In a browser, those of up to 64 elements must be on the CPU.
    ///
    /// ```no_run
    /// # use situ::prelude::*;
    /// # let bytes = Vec::new();
    /// let weights = [("w".to_owned(), Tensor::ones([8, 64], "gpu")?)];
    /// let model = situ_onnx::Model::from_parts(&bytes, weights.into(), "gpu")?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_parts(
        bytes: &[u8],
        external: BTreeMap<String, Tensor>,
        options: impl IntoOptions,
    ) -> Result<Model> {
        Model::new(&mut Cursor::new(bytes), External::Given(external), &options.into_options()?)
            .map_err(|error| within("cannot load the model", &error))
    }

    fn new(source: &mut dyn Source, external: External, options: &Options) -> Result<Model> {
        ensure!(
            options.dtype.is_none(),
            Argument,
            "an ONNX model fixes its dtypes; name only a device"
        );
        let device = options.device.clone().map_or_else(situ::default_device, Ok)?;
        host::scope(|| {
            let mut loaded = load::model(source, external, &device)?;
            if options.grad == Some(true) {
                loaded.make_trainable(&device)?;
            }
            optimize::model(&mut loaded, &device);
            let Loaded { graph, inputs, mut constants, quantized, names, .. } = loaded;
            let weights = Weights::take(&mut constants, quantized, &names, &device)?;
            let memo = Memo::default();
            let marks = constants.iter().map(|x| memo.mark(x.as_ref()?)).collect();
            Ok(Model {
                program: Arc::new(Program { graph, inputs, constants, marks, memo }),
                weights,
                traces: Arc::default(),
            })
        })
    }

    /// What [`run`](Model::run) must be given.
    ///
    /// ```no_run
    /// let model = situ_onnx::Model::load("resnet18.onnx", "cpu")?;
    /// assert_eq!(model.inputs()[0].to_string(), "x: f32[batch, 3, 224, 224]");
    /// # Ok::<(), situ::Error>(())
    /// ```
    pub fn inputs(&self) -> &[Port] {
        &self.program.inputs
    }

    /// What [`run`](Model::run) gives, in the file's order.
    ///
    /// ```no_run
    /// let model = situ_onnx::Model::load("resnet18.onnx", "cpu")?;
    /// assert_eq!(model.outputs()[0].name, "logits");
    /// # Ok::<(), situ::Error>(())
    /// ```
    pub fn outputs(&self) -> &[Port] {
        &self.program.graph.declared
    }

    /// Where it runs.
    ///
    /// ```no_run
    /// let model = situ_onnx::Model::load("resnet18.onnx", "cpu")?;
    /// assert_eq!(model.device(), &situ::Device::cpu());
    /// # Ok::<(), situ::Error>(())
    /// ```
    pub fn device(&self) -> &Device {
        self.weights.device()
    }

    /// Whether it has an op that may draw random numbers, so that two runs may differ.
    ///
    /// ```no_run
    /// assert!(!situ_onnx::Model::load("resnet18.onnx", "cpu")?.is_random());
    /// # Ok::<(), situ::Error>(())
    /// ```
    pub fn is_random(&self) -> bool {
        let mut found = false;
        self.program.graph.each_node(&mut |node| found |= node.op.is_random);
        found
    }

    /// Runs the model on tensors that go by name. They must be uncommitted or on its device.
    ///
    /// Like an op, it returns before the work is done. It waits only where a shape or a branch depends on the data.
    ///
    /// ```no_run
    /// # use situ::prelude::*;
    /// let model = situ_onnx::Model::load("resnet18.onnx", "gpu")?;
    /// let x = Tensor::randn([2, 3, 224, 224], "gpu")?;
    /// assert_eq!(model.run([("x", &x)])?["logits"].shape(), [2, 1000]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn run<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let (inputs, _keeping) = (self.arrange(inputs)?, self.device().keep_buffers()?);
        let is_cpu = self.device().kind() == DeviceKind::Cpu;
        let interpret = |inputs: &[Tensor]| wait(self.interpret(inputs, is_cpu));
        let is_steady =
            is_cpu && self.weights.are_fixed() && !inputs.iter().any(Tensor::requires_grad);
        Ok(self.named(if is_steady {
            self.traces.run(&inputs, interpret)
        } else {
            interpret(&inputs)
        }?))
    }

    /// As [`run`](Model::run), without blocking.
    ///
    /// ```no_run
    /// # use situ::prelude::*;
    /// # async fn example(model: &situ_onnx::Model, x: &Tensor) -> Result<()> {
    /// let outputs = model.run_async([("x", x)]).await?;
    /// assert_eq!(outputs["logits"].to_vec_async::<f32>().await?.len(), 1000);
    /// # Ok(()) }
    /// ```
    pub async fn run_async<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let (inputs, _keeping) = (self.arrange(inputs)?, self.device().keep_buffers()?);
        Ok(self.named(self.interpret(&inputs, false).await?))
    }

    async fn interpret(&self, inputs: &[Tensor], blocks: bool) -> Result<Vec<Tensor>> {
        let (inputs, device) = (inputs.iter().cloned().map(Value::from).collect(), self.device());
        let Program { graph, constants, marks, memo, .. } = &*self.program;
        let mut slots: Vec<_> = constants.iter().cloned().map(Value::from).collect();
        self.weights.fill(&mut slots)?;
        let mut machine = Machine::new(slots, marks.clone(), memo, device);
        machine.works_while_waiting = blocks;
        let outputs = host::scope_async(machine.run(graph, inputs)).await?;
        let outputs: Vec<_> =
            outputs.iter().map(|x| x.tensor()?.to(device)).collect::<Result<_>>()?;
        // Their work is issued while its buffers are kept. A failure shows when they are read.
        _ = outputs.start_computing();
        Ok(outputs)
    }

    fn named(&self, outputs: Vec<Tensor>) -> BTreeMap<String, Tensor> {
        self.outputs().iter().map(|port| port.name.clone()).zip(outputs).collect()
    }

    /// The inputs in the graph's order, checked and on the device.
    fn arrange<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        given: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Vec<Tensor>> {
        let (ports, device) = (self.inputs(), self.device());
        let expected = || ports.iter().map(Port::to_string).collect::<Vec<_>>().join("; ");
        let mut values = vec![None; ports.len()];
        for (name, tensor) in given {
            let (name, tensor) = (name.as_ref(), tensor.borrow());
            let Some(index) = ports.iter().position(|port| port.name == name) else {
                bail!(Argument, "the model has no input `{name}`; it expects {}", expected())
            };
            ensure!(values[index].is_none(), Argument, "the input `{name}` is given twice");
            ports[index].check(tensor)?;
            ensure!(
                !tensor.is_committed() || tensor.device() == device,
                IncompatibleDevices,
                "the input `{name}` is on {} but the model is on {device}; \
                 move it with `.to(device)`",
                tensor.device()
            );
            values[index] = Some(tensor.to(device)?);
        }
        if let Some(index) = values.iter().position(Option::is_none) {
            let name = &ports[index].name;
            bail!(Argument, "the input `{name}` is missing; the model expects {}", expected());
        }
        Ok(values.into_iter().flatten().collect())
    }
}

/// A browser cannot block, so there the work must not have to wait.
fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    use std::task::{Context, Poll, Waker};
    if cfg!(not(target_family = "wasm")) {
        return pollster::block_on(work);
    }
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => bail!(WouldBlock, "this model must wait for the device; use `run_async`"),
    }
}

impl Place for Model {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.weights.visit(visitor);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.traces = Arc::default();
        self.weights.visit_mut(visitor);
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .field("device", self.device())
            .finish_non_exhaustive()
    }
}
