//! Opening devices, and moving plain numbers through kernels.

use std::sync::LazyLock;

use half::{bf16, f16};
use pollster::block_on;
use situ_core::{
    Backend, DType, Event, Instruction, Kernel, Lane, Layout, Primitive, Program, Result, View,
};
use situ_shaders::Target;
use situ_wgpu::{Adapter, Gpu, Limits};

pub static ADAPTER: LazyLock<Adapter> = LazyLock::new(|| {
    let found = block_on(situ_wgpu::discover());
    let first = found.adapters.first().cloned();
    first.unwrap_or_else(|| panic!("these tests need an adapter: {:?}", found.why_none))
});

pub fn open() -> Gpu {
    block_on(ADAPTER.open(Limits::Adapter)).unwrap()
}

/// A device that plans for a changed target.
pub fn open_as(change: impl FnOnce(&mut Target)) -> Gpu {
    let gpu = open();
    let mut target = gpu.target();
    change(&mut target);
    gpu.set_target(target);
    gpu
}

/// One device with the variants for a CPU, and one with those for hardware at WebGPU's limits.
pub fn both_kinds() -> [Gpu; 2] {
    let portable = block_on(ADAPTER.open(Limits::WebGpu)).unwrap();
    portable.set_target(Target { software: false, ..portable.target() });
    [open_as(|target| target.software = true), portable]
}

/// Seeded random numbers.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        situ_core::threefry(0x5eed, self.0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() >> 11) as f64 / 2f64.powi(53)
    }
}

pub fn encode(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::Bool => u64::from(value != 0.0),
        DType::F16 => f16::from_f64(value).to_bits().into(),
        DType::BF16 => bf16::from_f64(value).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        DType::F64 => value.to_bits(),
        _ => value as i64 as u64 & u64::MAX >> (64 - 8 * dtype.size()),
    }
}

pub fn decode(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).into(),
        DType::BF16 => bf16::from_bits(bits as u16).into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F64 => f64::from_bits(bits),
        DType::I8 => (bits as i8).into(),
        DType::I32 => (bits as i32).into(),
        _ => bits as i64 as f64,
    }
}

pub fn empty(gpu: &Gpu, dtype: DType, shape: &[usize]) -> View {
    let layout = Layout::contiguous(shape);
    let buffer = gpu.allocate((layout.numel() * dtype.size()).next_multiple_of(16)).unwrap();
    View { buffer, dtype, layout }
}

pub fn put_bits(gpu: &Gpu, dtype: DType, bits: &[u64]) -> View {
    let view = empty(gpu, dtype, &[bits.len()]);
    let mut bytes = Vec::new();
    bits.iter().for_each(|bits| bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]));
    gpu.upload(&view.buffer, 0, &bytes).unwrap();
    view
}

pub fn put(gpu: &Gpu, dtype: DType, values: &[f64]) -> View {
    put_bits(gpu, dtype, &values.iter().map(|&value| encode(dtype, value)).collect::<Vec<_>>())
}

pub fn get_bytes(gpu: &Gpu, view: &View, range: std::ops::Range<usize>) -> Result<Vec<u8>> {
    let download = gpu.download(&view.buffer, range)?;
    gpu.submit_and_help();
    block_on(download.event())?;
    let mut bytes = Vec::new();
    download.read(&mut |piece| {
        assert!(bytes.len() % 16 == 0, "only the last piece may be ragged");
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}

pub fn get_bits(gpu: &Gpu, view: &View) -> Vec<u64> {
    let size = view.dtype.size();
    let bytes = get_bytes(gpu, view, 0..view.layout.numel() * size).unwrap();
    let widen =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(size).map(widen).collect()
}

pub fn get(gpu: &Gpu, view: &View) -> Vec<f64> {
    get_bits(gpu, view).into_iter().map(|bits| decode(view.dtype, bits)).collect()
}

/// `op` on `operands`, or on the first of them through a load, with its result stored as it is.
pub fn kernel(op: Primitive, mut operands: Vec<View>, output: &View) -> Kernel {
    let (mut load, mut store, mut inputs) = (Program::default(), Program::default(), Vec::new());
    if op.has_load() {
        inputs = std::mem::take(&mut operands);
        load.push(Instruction::Input(0), Lane::of(inputs[0].dtype));
    }
    if !op.is_in_place() {
        store.push(Instruction::Result, Lane::of(output.dtype));
    }
    Kernel {
        op,
        operands,
        load,
        store,
        inputs,
        maps: Vec::new(),
        constants: Vec::new(),
        extras: Vec::new(),
        output: output.clone(),
    }
}

/// A map whose last step is `instruction`, after one that reads each input.
pub fn map(instruction: Instruction, inputs: &[&View], output: &View) -> Kernel {
    let mut store = Program::default();
    for (number, input) in (0..).zip(inputs) {
        store.push(Instruction::Input(number), Lane::of(input.dtype));
    }
    store.push(instruction, Lane::of(output.dtype));
    let inputs = inputs.iter().map(|&input| input.clone()).collect();
    Kernel { store, inputs, ..kernel(Primitive::Map, Vec::new(), output) }
}

/// Launches `kernel`, with stale bytes in its scratch memory.
pub fn launch(gpu: &Gpu, kernel: Kernel) -> Result<Event> {
    gpu.launch(kernel, &mut |bytes| {
        let stale = vec![0xff; bytes.next_multiple_of(16)];
        let buffer = gpu.allocate(stale.len())?;
        gpu.upload(&buffer, 0, &stale)?;
        Ok(buffer)
    })
}

/// Whether `got` is within `atol + rtol * |want|`, or is the same infinity, or NaN like `want`.
pub fn is_close(got: f64, want: f64, rtol: f64, atol: f64) -> bool {
    let near = want.is_finite() && (got - want).abs() <= atol + rtol * want.abs();
    near || got == want || (got.is_nan() && want.is_nan())
}

/// The names of the shaders that `kernel` runs, in order.
pub fn shaders(gpu: &Gpu, kernel: &Kernel) -> Vec<String> {
    let plan = situ_shaders::plan(kernel, &gpu.target()).unwrap();
    plan.dispatches.iter().map(|dispatch| dispatch.shader.name().to_owned()).collect()
}

/// Numbers on the host and on a device, seen through the same layout.
pub struct Mirrored {
    pub values: Vec<f64>,
    pub view: View,
}

impl Mirrored {
    /// Fills all that `layout` spans with `value()`, rounded to `dtype`.
    pub fn new(
        gpu: &Gpu,
        dtype: DType,
        layout: Layout,
        mut value: impl FnMut() -> f64,
    ) -> Mirrored {
        let bits: Vec<u64> =
            (0..layout.offset + layout.span()).map(|_| encode(dtype, value())).collect();
        let values = bits.iter().map(|&bits| decode(dtype, bits)).collect();
        Mirrored { values, view: View { layout, ..put_bits(gpu, dtype, &bits) } }
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        let Layout { strides, offset, .. } = &self.view.layout;
        self.values[offset + index.iter().zip(strides).map(|(i, stride)| i * stride).sum::<usize>()]
    }
}

/// The rounding error of `dtype`, times a little room for sums.
pub fn precision(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::F32 => 1e-5,
        DType::F64 => 1e-13,
        _ => 0.0,
    }
}

pub fn assert_close(got: &[f64], want: &[f64], (rtol, atol): (f64, f64), case: &str) {
    assert_eq!(got.len(), want.len(), "{case}");
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(is_close(got, want, rtol, atol), "{case}: element {i} is {got}, not {want}");
    }
}
