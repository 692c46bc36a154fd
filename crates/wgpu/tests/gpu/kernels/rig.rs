//! Runs single kernels on a GPU, with no graph in between.

use situ_core::{
    Backend, BinaryOp, Buffer, DType, Instruction, Kernel, Lane, Layout, Primitive, Program,
    Result, View,
};
use situ_shaders::{Choice, Target};
use situ_wgpu::Gpu;

use crate::support::{Random, decode, encode, get, is_close, launch, open};

/// A device of its own, planned for as one kind of adapter.
pub struct Rig {
    pub gpu: Gpu,
    name: &'static str,
}

/// A view, and the host's copy of its buffer.
pub struct Data {
    pub view: View,
    pub buffer: Vec<f64>,
}

impl Data {
    /// The element with this flat index.
    pub fn at(&self, i: usize) -> f64 {
        self.buffer[self.view.layout.position(i)]
    }

    /// The elements in order.
    pub fn values(&self) -> Vec<f64> {
        (0..self.view.layout.numel()).map(|i| self.at(i)).collect()
    }
}

impl Rig {
    pub fn new(name: &'static str, change: impl FnOnce(Target) -> Target) -> Rig {
        let gpu = open();
        gpu.set_target(change(gpu.target()));
        Rig { gpu, name }
    }

    pub fn software() -> Rig {
        Rig::new("software", |target| Target { software: true, ..target })
    }

    /// With subgroups, if the adapter has them.
    pub fn hardware() -> Rig {
        Rig::new("hardware", |target| Target { software: false, ..target })
    }

    /// No optional feature, and grids that fold early.
    pub fn plain() -> Rig {
        Rig::new("plain", |_| Target { groups_per_axis: 12, ..Target::WEBGPU })
    }

    pub fn all() -> [Rig; 3] {
        [Rig::software(), Rig::hardware(), Rig::plain()]
    }

    /// Plans every later kernel as if tuning had made this choice.
    pub fn force(&self, choice: Choice) {
        self.gpu.set_target(Target { choice, ..self.gpu.target() });
    }

    pub fn has(&self, dtype: DType) -> bool {
        dtype != DType::F64 || self.gpu.target().f64
    }

    pub fn pipelines(&self) -> u64 {
        self.gpu.counters().pipelines.get()
    }

    pub fn dispatches(&self) -> u64 {
        self.gpu.counters().dispatches.get()
    }

    /// The variants of the shaders that `kernel` runs, a line for each.
    pub fn variants(&self, kernel: &Kernel) -> String {
        self.gpu.describe(kernel, false).into_iter().map(|info| info.variant + "\n").collect()
    }

    /// Small whole numbers, so that sums are exact in any order.
    pub fn seeded(&self, dtype: DType, layout: Layout, seed: u64) -> Data {
        let (choices, lowest) = match dtype {
            DType::Bool => (2, 0.0),
            DType::U8 | DType::U32 => (7, 0.0),
            _ => (7, -3.0),
        };
        let mut random = Random(seed << 32);
        let draw = |_| random.below(choices) as f64 + lowest;
        let buffer = (0..layout.offset + layout.span()).map(draw).collect();
        self.upload(dtype, layout, buffer)
    }

    pub fn upload(&self, dtype: DType, layout: Layout, buffer: Vec<f64>) -> Data {
        let mut bytes = Vec::new();
        for &value in &buffer {
            bytes.extend_from_slice(&encode(dtype, value).to_le_bytes()[..dtype.size()]);
        }
        Data { view: View { buffer: self.buffer(bytes), dtype, layout }, buffer }
    }

    /// A buffer whose padding is NaN, or a bad index.
    pub fn buffer(&self, mut bytes: Vec<u8>) -> Buffer {
        bytes.resize(bytes.len().next_multiple_of(16), 0xff);
        let buffer = self.gpu.allocate(bytes.len()).unwrap();
        self.gpu.upload(&buffer, 0, &bytes).unwrap();
        buffer
    }

    /// `op` giving `count` elements, with nothing fused. It loads the first of `views`, if it loads.
    pub fn kernel(&self, op: Primitive, views: &[&View], dtype: DType, count: usize) -> Kernel {
        let buffer = self.buffer(vec![0xff; count * dtype.size()]);
        let mut kernel = Kernel {
            op,
            operands: views.iter().copied().cloned().collect(),
            load: Program::default(),
            store: Program::default(),
            inputs: Vec::new(),
            maps: Vec::new(),
            constants: Vec::new(),
            extras: Vec::new(),
            output: View { buffer, dtype, layout: Layout::contiguous(&[count]) },
        };
        if op.has_load() || op == Primitive::Map {
            let input = kernel.operands.remove(0);
            let program = if op.has_load() { &mut kernel.load } else { &mut kernel.store };
            program.push(Instruction::Input(0), Lane::of(input.dtype));
            kernel.inputs.push(input);
        }
        if op != Primitive::Map && !op.is_in_place() {
            kernel.store.push(Instruction::Result, Lane::of(dtype));
        }
        kernel
    }

    /// Runs `kernel` on stale scratch memory, and reads its output's buffer up to the view's end.
    pub fn run(&self, kernel: Kernel) -> Result<Vec<f64>> {
        let View { buffer, dtype, layout } = kernel.output.clone();
        let event = launch(&self.gpu, kernel)?;
        let layout = Layout::contiguous(&[layout.offset + layout.span()]);
        let values = get(&self.gpu, &View { buffer, dtype, layout });
        pollster::block_on(event).map(|()| values)
    }

    /// Asserts that `kernel` gives `want`, rounded to its dtype, within a relative `tolerance`.
    #[track_caller]
    pub fn check(&self, kernel: Kernel, want: &[f64], tolerance: f64) {
        let views = kernel.operands.iter().chain(&kernel.inputs).chain([&kernel.output]);
        let views: Vec<_> = views.map(|view| (view.dtype, view.layout.clone())).collect();
        let (case, dtype) =
            (format!("{}: {:?} of {views:?}", self.name, kernel.op), kernel.output.dtype);
        let got = self.run(kernel).unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(got.len(), want.len(), "{case}");
        for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
            let want = decode(dtype, encode(dtype, want));
            assert!(
                is_close(got, want, tolerance, 0.0),
                "{case}: element {i} is {got}, not {want}"
            );
        }
    }

    /// Fuses the addition of `term` into `kernel`'s store, and adds it to `want`.
    pub fn add(&self, kernel: &mut Kernel, want: &mut [f64], term: Data) {
        let (lane, last) = (Lane::of(term.view.dtype), kernel.store.steps.len() as u16 - 1);
        let input = kernel.store.push(Instruction::Input(kernel.inputs.len() as u16), lane);
        kernel.store.push(Instruction::Binary(BinaryOp::Add, last, input), lane);
        want.iter_mut().enumerate().for_each(|(i, want)| *want += term.at(i));
        kernel.inputs.push(term.view);
    }

    /// As `add`, for a row of `width` elements that repeats.
    pub fn add_bias(&self, kernel: &mut Kernel, want: &mut [f64], width: usize) {
        let rows = strided(&[want.len() / width, width], &[0, 1], 0).coalesced();
        self.add(kernel, want, self.seeded(kernel.output.dtype, rows, 9));
    }
}

pub fn strided(shape: &[usize], strides: &[usize], offset: usize) -> Layout {
    Layout { shape: shape.into(), strides: strides.into(), offset }
}
