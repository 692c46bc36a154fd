//! Seeded arrays in any layout, and a runner for kernels made of them.

use std::sync::{Arc, LazyLock};

use half::{bf16, f16};
use situ_core::*;
use situ_cpu::Cpu;

/// Each level with one thread and with three, where there are threads.
static DEVICES: LazyLock<Vec<(&str, [Cpu; 2])>> = LazyLock::new(|| {
    let several = if cfg!(target_family = "wasm") { 1 } else { 3 };
    let pairs = Cpu::variants(1).into_iter().zip(Cpu::variants(several));
    pairs.map(|((level, one), (_, three))| (level, [one, three])).collect()
});

pub const NUMBERS: [DType; 9] = {
    use DType::*;
    [F32, F16, BF16, F64, I32, I64, U32, U8, I8]
};
pub const FLOATS: [DType; 6] = {
    use DType::*;
    [F32, F32, F32, F16, BF16, F64]
};

/// How many of a test's seeded cases to run. Emulation is slow, so there CI takes the first sixth.
pub fn share_of(cases: usize) -> usize {
    let wants_all = std::env::var("SITU_TEST_CORPUS").is_ok_and(|x| x == "all");
    if std::env::var_os("QEMU_CPU").is_some() && !wants_all { cases.div_ceil(6) } else { cases }
}

pub struct Rng(pub u64);

impl Rng {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 += 1;
        (threefry(7, self.0) % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    /// Sizes from `choices` whose product is at most `limit`.
    pub fn sizes<const N: usize>(&mut self, choices: &[usize], limit: usize) -> [usize; N] {
        loop {
            let sizes = std::array::from_fn(|_| self.pick(choices));
            if sizes.iter().fold(1, |count, &size| size.saturating_mul(count)) <= limit {
                return sizes;
            }
        }
    }

    /// Dense, or permuted, with gaps and an offset, and perhaps with `repeats`.
    pub fn layout(&mut self, shape: &[usize], repeats: bool) -> Layout {
        let mut layout = Layout::contiguous(shape);
        if self.below(3) == 0 {
            return layout;
        }
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if self.flip() {
            (1..order.len()).for_each(|i| order.swap(i, self.below(i + 1)));
        }
        let mut stride = self.pick(&[1, 1, 1, 1, 2, 3]);
        for &axis in order.iter().rev() {
            let repeated = repeats && self.below(6) == 0;
            layout.strides[axis] = if repeated { 0 } else { stride };
            stride *= if repeated { 1 } else { shape[axis] + self.pick(&[0, 0, 0, 1]) };
        }
        Layout { offset: self.pick(&[0, 1, 5]), ..layout }
    }

    /// Small values that `dtype` holds exactly, in a random layout.
    pub fn array(&mut self, dtype: DType, shape: &[usize]) -> Array {
        let layout = self.layout(shape, true);
        self.filled(dtype, layout)
    }

    pub fn filled(&mut self, dtype: DType, layout: Layout) -> Array {
        let value = |_| match dtype {
            DType::Bool => self.below(2) as f64,
            DType::U8 | DType::U32 => self.below(9) as f64,
            _ if dtype.is_integer() => self.below(9) as f64 - 4.0,
            _ => self.below(129) as f64 / 32.0 - 2.0,
        };
        Array { dtype, memory: (0..layout.offset + layout.span()).map(value).collect(), layout }
    }
}

#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub layout: Layout,
    pub memory: Vec<f64>,
}

impl Array {
    pub fn new(dtype: DType, shape: &[usize], memory: Vec<f64>) -> Array {
        Array { dtype, layout: Layout::contiguous(shape), memory }
    }

    /// The values by flat index.
    pub fn values(&self) -> Vec<f64> {
        (0..self.layout.numel()).map(|i| self.memory[self.layout.position(i)]).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let size = self.dtype.size();
        let mut bytes = Vec::with_capacity(self.memory.len() * size);
        for &value in &self.memory {
            bytes.extend(&encode(self.dtype, value).to_le_bytes()[..size]);
        }
        bytes
    }

    /// In memory that ends with the last element, as a user's does.
    pub fn view(&self) -> View {
        struct Exact(Vec<u64>, usize);
        impl AsRef<[u8]> for Exact {
            fn as_ref(&self) -> &[u8] {
                &bytemuck::cast_slice(&self.0)[..self.1]
            }
        }
        let bytes = self.bytes();
        let data: HostData = Arc::new(Exact(bytemuck::pod_collect_to_vec(&bytes), bytes.len()));
        View {
            buffer: Cpu::new().adopt(&data).unwrap(),
            dtype: self.dtype,
            layout: self.layout.clone(),
        }
    }
}

fn encode(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F16 => f16::from_f32(value as f32).to_bits().into(),
        DType::BF16 => bf16::from_f32(value as f32).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        DType::F64 => value.to_bits(),
        _ => value as i64 as u64,
    }
}

fn decode(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::Bool | DType::U8 => (bits as u8).into(),
        DType::I8 => (bits as i8).into(),
        DType::I32 => (bits as i32).into(),
        DType::U32 => (bits as u32).into(),
        DType::I64 => bits as i64 as f64,
        DType::F16 => f16::from_bits(bits as u16).into(),
        DType::BF16 => bf16::from_bits(bits as u16).into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The value after a store in `dtype`.
pub fn stored(dtype: DType, value: f64) -> f64 {
    decode(dtype, encode(dtype, value))
}

/// A kernel, and its output's contents beforehand.
pub struct Case {
    pub kernel: Kernel,
    before: Vec<u8>,
}

impl Case {
    /// Stores the op's `count` results as they are.
    pub fn new(op: Primitive, operands: &[&Array], dtype: DType, count: usize) -> Case {
        let mut case =
            Case::in_place(op, operands, &Array::new(dtype, &[count], vec![77.0; count]));
        if op != Primitive::Map {
            case.kernel.store.push(Instruction::Result, Lane::of(dtype));
        }
        case
    }

    pub fn in_place(op: Primitive, operands: &[&Array], output: &Array) -> Case {
        let operands = operands.iter().map(|array| array.view()).collect();
        let (load, store, inputs, maps, constants, extras) = Default::default();
        let kernel = Kernel {
            op,
            operands,
            load,
            store,
            inputs,
            maps,
            constants,
            extras,
            output: output.view(),
        };
        Case { kernel, before: output.bytes() }
    }

    pub fn input(&mut self, array: &Array) -> Instruction {
        self.kernel.inputs.push(View { layout: array.layout.coalesced(), ..array.view() });
        Instruction::Input(self.kernel.inputs.len() as u16 - 1)
    }

    pub fn constant(&mut self, bits: u64) -> Instruction {
        self.kernel.constants.push(bits);
        Instruction::Constant(self.kernel.constants.len() as u16 - 1)
    }

    pub fn loading(mut self, array: &Array) -> Case {
        let input = self.input(array);
        self.kernel.load.push(input, Lane::of(array.dtype));
        self
    }

    /// Half of the time, adds a random array of this shape in the store program and to `want`.
    pub fn perhaps_biased(mut self, rng: &mut Rng, shape: &[usize], want: &mut [f64]) -> Case {
        let dtype = self.kernel.output.dtype;
        if rng.flip() && dtype != DType::Bool {
            let bias = rng.array(dtype, shape);
            let input = self.input(&bias);
            self.kernel.store.push(input, Lane::of(dtype));
            self.kernel.store.push(Instruction::Binary(BinaryOp::Add, 0, 1), Lane::of(dtype));
            want.iter_mut().zip(bias.values()).for_each(|(want, bias)| *want += bias);
        }
        self
    }

    /// Queues the kernel on a new output buffer.
    pub fn launch(&self, cpu: &Cpu) -> (Buffer, Event) {
        let mut kernel = self.kernel.clone();
        let buffer = cpu.allocate(self.before.len().next_multiple_of(16)).unwrap();
        cpu.upload(&buffer, 0, &self.before).unwrap();
        kernel.output.buffer = buffer.clone();
        (buffer, cpu.launch(kernel, &mut |bytes| cpu.allocate(bytes)).unwrap())
    }

    pub fn run(&self, cpu: &Cpu) -> Result<Vec<u8>> {
        let (buffer, event) = self.launch(cpu);
        let bytes = read(cpu, &buffer, self.before.len());
        pollster::block_on(event).map(|()| bytes)
    }

    /// The bits of the output's elements at each level. They must not depend on the threads.
    pub fn bits(&self) -> impl Iterator<Item = (&str, Vec<u64>)> {
        DEVICES.iter().map(move |(level, cpus)| {
            let [one, three] =
                cpus.each_ref().map(|cpu| self.run(cpu).unwrap_or_else(|e| panic!("{e}: {self}")));
            assert!(one == three, "the threads change the result on {level}: {self}");
            let widen = |bytes: &[u8]| {
                bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
            };
            (*level, one.chunks(self.kernel.output.dtype.size()).map(widen).collect())
        })
    }

    /// The output must be `want` as its dtype stores it, to within `slack(want)`.
    pub fn expect_within(&self, want: &[f64], slack: impl Fn(f64) -> f64) {
        let dtype = self.kernel.output.dtype;
        for (level, bits) in self.bits() {
            assert_eq!(bits.len(), want.len());
            for (i, (got, &exact)) in
                bits.into_iter().map(|bits| decode(dtype, bits)).zip(want).enumerate()
            {
                let want = stored(dtype, exact);
                let close = want.is_finite() && (got - exact).abs() <= slack(exact.abs());
                let right = got == want || close || got.is_nan() && want.is_nan();
                assert!(right, "element {i} is {got:e}, not {exact:e}, on {level}: {self}");
            }
        }
    }

    pub fn expect(&self, want: &[f64]) {
        self.expect_within(want, |_| 0.0);
    }

    /// For results near 1 that went through a few roundings.
    pub fn expect_close(&self, want: &[f64]) {
        let epsilon = match self.kernel.output.dtype {
            DType::F16 => 1e-3,
            DType::BF16 => 8e-3,
            DType::F32 => 3e-6,
            _ => 1e-13,
        };
        self.expect_within(want, |size| epsilon * (1.0 + size));
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Kernel { op, operands, inputs, store, output, .. } = &self.kernel;
        write!(f, "{op:?} {:?}", store.steps)?;
        let mut views = operands.iter().chain(inputs).chain([output]);
        views.try_for_each(|view| write!(f, "\n{} {:?}", view.dtype, view.layout))
    }
}

pub fn read(cpu: &Cpu, buffer: &Buffer, len: usize) -> Vec<u8> {
    let download = cpu.download(buffer, 0..len).unwrap();
    cpu.submit_and_help();
    pollster::block_on(download.event()).unwrap();
    let mut bytes = Vec::new();
    download
        .read(&mut |piece| {
            bytes.extend(piece);
            Ok(())
        })
        .unwrap();
    bytes
}

/// Every index of a shape, in row-major order.
pub fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
        }
        index
    })
}
