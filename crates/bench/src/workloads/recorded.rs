//! Jobs that are one line of a table each, and are checked against what PyTorch gave for them.

use situ::prelude::*;

use self::Kind::{Bytes, Cast, Definite, Indices, Leaf, Pairs, Plain, Regular, Small};
use super::{Expected, Job, Output, Run, Workload, algebra, everyday};

/// What is made of an input's seeded values, which lie in `[-1, 1)`, before the timing starts.
#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Leaf,
    Cast(DType),
    Small,
    Bytes,
    /// Below this bound.
    Indices(u32),
    /// Complex, with a last axis of two as the parts.
    Pairs,
    /// Well-conditioned matrices whose rows need swapping.
    Regular,
    /// Positive definite matrices.
    Definite,
}

impl Kind {
    fn make(self, x: Tensor) -> Result<Tensor> {
        let spread = |bound: u32| (&x + 1.0)? * (f64::from(bound) / 2.0);
        let side = x.size(-1)?;
        let identity = || Tensor::eye([side, side], &x);
        let made = match self {
            Plain => x.clone(),
            Leaf => x.to("grad")?,
            Cast(dtype) => x.to(dtype)?,
            Small => (&x * 0.05)?,
            Bytes => spread(256)?.to(DType::U8)?,
            Indices(bound) => spread(bound)?.to(DType::I64)?.minimum(bound - 1)?,
            Pairs => x.view_as_complex()?,
            Regular => ((&x / (2.0 * (side as f64).sqrt()))? + identity())?.roll(1, -2)?,
            Definite => (((&x + x.t())? / (2.0 * side as f64))? + identity())?,
        };
        made.block_until_ready().map(|()| made)
    }
}

/// A job's name, its inputs, and the part that is timed.
pub type Line =
    (&'static str, &'static [(Kind, &'static [usize])], fn(&[Tensor]) -> Result<Tensor>);

/// `recorded` has a line for each job: its name, its number of results, and the first probes that
/// `benches/peers/pytorch.py` prints for it.
pub fn workloads(jobs: &[Line], recorded: &str) -> Vec<Workload> {
    let workload = |(&(name, inputs, _), recorded): (&Line, &str)| {
        let mut numbers = recorded.split(' ').skip(1).map(|word| word.parse().unwrap_or(f64::NAN));
        let outputs = numbers.next().unwrap_or(1.0) as usize;
        let expected = match name {
            "randn" => Expected::Normal,
            _ => Expected::Recorded(std::array::from_fn(|_| numbers.next().unwrap_or(f64::NAN))),
        };
        let shapes: Vec<_> = inputs.iter().map(|input| input.1).collect();
        let workload = Workload::new(name, &shapes, outputs, Run::Custom(prepare), expected);
        let dtype = if let Cast(dtype) = inputs[0].0 { dtype } else { DType::F32 };
        Workload { dtype, ..workload }.counting(1.0, "jobs/s")
    };
    assert_eq!(jobs.len(), recorded.lines().count(), "each job needs its line");
    jobs.iter().zip(recorded.lines()).map(workload).collect()
}

fn prepare(workload: &Workload, device: &Device) -> Result<Job> {
    let mut jobs = everyday::JOBS.iter().chain(algebra::JOBS);
    let &(_, kinds, run) = jobs.find(|job| job.0 == workload.kind).expect("a table has it");
    let make = |(input, &(kind, _)): (&super::Input, &(Kind, _))| {
        kind.make(input.upload(DType::F32, device)?)
    };
    let inputs = workload.inputs().iter().zip(kinds).map(make).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move || run(&inputs).map(Output::Device)))
}
