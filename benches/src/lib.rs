//! The benchmark's workloads: what each one computes, and what its answer must be.
//!
//! `peers/pytorch.py` has each one's twin. Both sides take their inputs from
//! [`situ_models::seeded_values`], so one expectation checks both.

mod models;
mod training;
mod workloads;

use situ::prelude::*;
use situ_models::seeded_values;
pub use workloads::WORKLOADS;

/// How many elements of a result are checked.
const PROBES: usize = 16;

/// The error allowed, as a fraction of the largest expected value.
const TOLERANCE: f64 = 2e-4;

/// One timed piece of work.
pub struct Workload {
    /// Its name in the benchmark's table.
    pub name: &'static str,
    /// How much work one run is, and the unit of that amount per second.
    pub rate: (f64, &'static str),
    /// The shapes of the inputs `a`, `b` and `c`.
    inputs: &'static [&'static [usize]],
    outputs: usize,
    run: Run,
    expected: Expected,
}

enum Run {
    /// Ops on inputs that are already on the device.
    Ops(fn(&[Tensor]) -> Result<Tensor>),
    /// Makes a job from the inputs' values.
    Custom(fn(Vec<Vec<f32>>, &Device) -> Result<Job>),
}

enum Expected {
    /// Computes the element at an index from the inputs.
    Formula(fn(&[Vec<f32>], usize) -> f64),
    /// What PyTorch gives at the probes, as `python peers/pytorch.py NAME` prints it.
    Recorded([f64; PROBES]),
}

/// Does a workload once, and returns when the work is finished.
pub type Job = Box<dyn FnMut() -> Result<Output>>;

/// A finished result.
pub enum Output {
    /// It stayed on the device.
    Device(Tensor),
    /// Reading it was part of the work.
    Host(Vec<f32>),
}

impl Output {
    fn wait(tensor: Tensor) -> Result<Output> {
        tensor.block_until_ready()?;
        Ok(Output::Device(tensor))
    }

    /// The values that [`Workload::check`] wants.
    pub fn probes(self) -> Result<Vec<f64>> {
        let values = match self {
            Output::Device(tensor) => tensor.to_vec()?,
            Output::Host(values) => values,
        };
        Ok(probe_indices(values.len()).map(|index| values[index].into()).collect())
    }
}

fn upload(values: &[f32], shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::from_bytes(bytemuck::cast_slice(values), DType::F32, shape, device)
}

/// Indices that are scattered over `length` elements, and include the last.
fn probe_indices(length: usize) -> impl Iterator<Item = usize> {
    (0..PROBES as u64).map(move |i| length - 1 - (i * 2_654_435_761 % length as u64) as usize)
}

impl Workload {
    /// The values of the inputs.
    pub fn inputs(&self) -> Vec<Vec<f32>> {
        let inputs = ["a", "b", "c"].into_iter().zip(self.inputs);
        inputs.map(|(name, shape)| seeded_values(name, shape.iter().product())).collect()
    }

    /// Puts the inputs on `device`, and returns the part to time.
    pub fn prepare(&self, device: &Device) -> Result<Job> {
        match self.run {
            Run::Custom(prepare) => prepare(self.inputs(), device),
            Run::Ops(ops) => {
                let inputs = self.inputs().into_iter().zip(self.inputs);
                let inputs = inputs.map(|(values, shape)| upload(&values, shape, device));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                Ok(Box::new(move || Output::wait(ops(&inputs)?)))
            }
        }
    }

    /// Compares a result's [`Output::probes`] with values from outside the engine.
    pub fn check(&self, got: &[f64]) -> Result<(), String> {
        let want: Vec<f64> = match self.expected {
            Expected::Recorded(values) => values.into(),
            Expected::Formula(element) => {
                let inputs = self.inputs();
                probe_indices(self.outputs).map(|index| element(&inputs, index)).collect()
            }
        };
        let allowed = TOLERANCE * want.iter().fold(0.0, |most, value| value.abs().max(most));
        let is_close = |(got, want): (&f64, &f64)| (got - want).abs() <= allowed;
        if got.len() == want.len() && got.iter().zip(&want).all(is_close) {
            return Ok(());
        }
        Err(format!("{} is wrong: got {got:.5?}, but expected {want:.5?}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_workload_passes_its_check_and_a_spoilt_result_does_not() -> Result<()> {
        for workload in &WORKLOADS {
            let mut probes = workload.prepare(&Device::cpu())?()?.probes()?;
            assert_eq!(workload.check(&probes), Ok(()));
            probes[3] += 1.0 + probes[3].abs();
            assert!(workload.check(&probes).is_err(), "{}", workload.name);
        }
        Ok(())
    }
}
