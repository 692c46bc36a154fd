//! The workloads: what each one computes, and what its answer must be.
//!
//! `benches/peers` has each one's twins. All take their inputs from
//! [`situ_models::seeded_values`], so one expectation checks them all.

mod algebra;
mod everyday;
mod input;
mod list;
mod models;
mod ops;
pub(crate) mod peaks;
mod recorded;
mod training;

use std::collections::HashMap;

use anyhow::ensure;
use situ::DeviceKind;
use situ::prelude::*;

pub use self::input::Input;
pub use self::list::{Size, TENFOLD};
pub(crate) use self::ops::start;
use crate::{Timer, Work, seconds};

/// How many elements of a result are checked.
const PROBES: u64 = 64;

/// One timed piece of work.
pub struct Workload {
    /// Its name in the benchmark's table.
    pub name: String,
    /// Its sizes, for people.
    pub shape: String,
    /// What one run amounts to.
    pub work: Work,
    /// What it does, whatever its name and sizes.
    kind: &'static str,
    /// The shapes of the inputs `a`, `b` and `c`.
    inputs: Vec<Vec<usize>>,
    dtype: DType,
    /// How many times a model's batch, or a chain, is repeated.
    copies: usize,
    outputs: usize,
    run: Run,
    expected: Expected,
}

enum Run {
    /// Ops on inputs that are already on the device.
    Ops(fn(&[Tensor]) -> Result<Tensor>),
    Custom(fn(&Workload, &Device) -> Result<Job>),
}

enum Expected {
    /// Computes the element at an index from the inputs.
    Formula(fn(&[Input], usize) -> f64),
    /// What `benches/peers/pytorch.py` prints for the first probes. They fall on the same elements
    /// however many copies of the batch there are.
    Recorded([f64; 16]),
    /// Draws from the standard normal distribution.
    Normal,
}

/// Does a workload once.
type Job = Box<dyn FnMut() -> Result<Output>>;

/// A workload's result.
pub enum Output {
    /// It stays on the device, and may still be pending.
    Device(Tensor),
    /// Reading it was part of the work.
    Host(Vec<f32>),
    /// Elements that were picked from memory which the job keeps.
    Probes(Vec<f64>),
}

impl Output {
    /// The values that [`Workload::check`] wants.
    pub fn probes(self) -> Result<Vec<f64>> {
        let values: Vec<f32> = match self {
            Output::Probes(probes) => return Ok(probes),
            Output::Host(values) => probe_indices(values.len()).map(|at| values[at]).collect(),
            // Reading a small result whole saves compiling a lookup, which `start` would count.
            Output::Device(tensor) if tensor.numel() <= 1 << 16 => {
                return Output::Host(tensor.to(DType::F32)?.to_vec()?).probes();
            }
            Output::Device(tensor) => {
                // Computed first, so that the kernel which is checked is the one which is timed.
                tensor.block_until_ready()?;
                let indices = probe_indices(tensor.numel()).map(|at| at as u32).collect();
                let indices = Tensor::from_vec::<u32>(indices, [-1])?;
                tensor.reshape([-1])?.index_select(0, &indices)?.to(DType::F32)?.to_vec()?
            }
        };
        Ok(values.into_iter().map(f64::from).collect())
    }
}

/// Indices that are scattered over `length` elements, and include the last.
fn probe_indices(length: usize) -> impl Iterator<Item = usize> {
    (0..PROBES).map(move |i| length - 1 - (i * 2_654_435_761 % length as u64) as usize)
}

impl Workload {
    fn new(
        kind: &'static str,
        inputs: &[impl AsRef<[usize]>],
        outputs: usize,
        run: Run,
        expected: Expected,
    ) -> Workload {
        let inputs: Vec<Vec<usize>> = inputs.iter().map(|shape| shape.as_ref().into()).collect();
        let shape = inputs.first().map_or_else(String::new, |shape| joined(shape, "×"));
        let (name, work, dtype) = (kind.into(), Work::default(), DType::F32);
        Workload { name, shape, work, kind, inputs, dtype, copies: 1, outputs, run, expected }
    }

    fn named(self, name: impl Into<String>) -> Workload {
        Workload { name: name.into(), ..self }
    }

    fn batch(self, copies: usize, shape: String) -> Workload {
        Workload { copies, shape, ..self }
    }

    fn counting(self, amount: f64, unit: &str) -> Workload {
        Workload { work: Work::counting(amount, unit), ..self }
    }

    /// For one op, which reads each input once and writes its result.
    fn costing(self, flops: usize) -> Workload {
        let elements = self.inputs.iter().map(|shape| shape.iter().product::<usize>());
        let bytes = (elements.sum::<usize>() + self.outputs) * self.dtype.size();
        Workload { work: Work::costing(flops as f64, bytes as f64), ..self }
    }

    /// What it does, whatever its name and sizes, such as `matmul`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// The words that ask a peer for its twin.
    pub fn request(&self) -> Vec<String> {
        let head = [self.kind.into(), self.dtype.to_string(), self.copies.to_string()];
        head.into_iter().chain(self.inputs.iter().map(|shape| joined(shape, "x"))).collect()
    }

    /// The values of the inputs.
    pub fn inputs(&self) -> Vec<Input> {
        let inputs = ["a", "b", "c"].into_iter().zip(&self.inputs);
        inputs.map(|(name, shape)| Input::new(name, shape)).collect()
    }

    /// Puts the inputs on `device`, and returns the part to time.
    pub(crate) fn prepare(&self, device: &Device) -> Result<Job> {
        match self.run {
            Run::Custom(prepare) => prepare(self, device),
            Run::Ops(ops) => {
                let upload = |input: &Input| input.upload(self.dtype, device);
                let inputs = self.inputs().iter().map(upload).collect::<Result<Vec<_>>>()?;
                Ok(Box::new(move || ops(&inputs).map(Output::Device)))
            }
        }
    }

    /// Runs it once on `device` and checks the result. The timer then repeats that run.
    pub(crate) fn timer(&self, device: &Device) -> anyhow::Result<Timer<'static>> {
        let (mut job, device) = (self.prepare(device)?, device.clone());
        self.check(&job()?.probes()?)?;
        Ok(Box::new(move |runs| {
            seconds(|| {
                for left in (0..runs).rev() {
                    let Output::Device(tensor) = job()? else { continue };
                    // A GPU gets the next run while it does this one, which hides the wait.
                    if left > 0 && device.kind() != DeviceKind::Cpu {
                        device.submit()?;
                    } else {
                        tensor.block_until_ready()?;
                    }
                }
                Ok(())
            })
        }))
    }

    /// Compares a result's [`Output::probes`] with values from outside the engine.
    pub fn check(&self, got: &[f64]) -> anyhow::Result<()> {
        ensure!(got.len() == PROBES as usize, "wrong: {} values came, not {PROBES}", got.len());
        let want: Vec<f64> = match self.expected {
            Expected::Recorded(values) => values.into(),
            Expected::Normal => {
                let mean = |power| got.iter().map(|x| x.powi(power)).sum::<f64>() / PROBES as f64;
                let is_normal = mean(1).abs() < 0.8 && (0.25..2.5).contains(&mean(2));
                ensure!(
                    is_normal,
                    "wrong: the mean is {:.2}, and of squares {:.2}",
                    mean(1),
                    mean(2)
                );
                return Ok(());
            }
            Expected::Formula(element) => {
                // The probes of a short result repeat, and each may be a long sum.
                let (inputs, mut known) = (self.inputs(), HashMap::new());
                let once = |index| *known.entry(index).or_insert_with(|| element(&inputs, index));
                probe_indices(self.outputs).map(once).collect()
            }
        };
        // As a fraction of the largest value. A half type rounds the inputs and the result.
        let tolerance = match self.dtype {
            DType::BF16 => 1e-2,
            DType::F16 => 2e-3,
            _ => 2e-4,
        };
        let allowed = tolerance * want.iter().fold(0.0, |most, value| value.abs().max(most));
        for ((got, want), index) in got.iter().zip(&want).zip(probe_indices(self.outputs)) {
            let is_close = (got - want).abs() <= allowed;
            ensure!(is_close, "wrong: element {index} is {got:.6}, not {want:.6}");
        }
        Ok(())
    }
}

fn joined(shape: &[usize], by: &str) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(by)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_workload_passes_its_check_and_a_spoilt_result_does_not() -> Result<()> {
        // What the large sizes add, made small.
        let halves = [DType::F16, DType::BF16].map(|dtype| ops::square_matmul(272, dtype));
        let batches = [ops::conv2d(2, 5, 9, 3), models::resnet18(2), ops::tiny1000::<2>()];
        let sets = [Size::Standard, Size::Awkward, Size::Everyday, Size::Algebra]
            .into_iter()
            .flat_map(Size::workloads);
        for workload in sets.chain(halves).chain(batches) {
            let mut probes = workload.prepare(&Device::cpu())?()?.probes()?;
            workload.check(&probes).expect(&workload.name);
            let is_random = matches!(workload.expected, Expected::Normal);
            probes[3] += if is_random { 100.0 } else { 1.0 + probes[3].abs() };
            assert!(workload.check(&probes).is_err(), "{}", workload.name);
        }
        Ok(())
    }
}
