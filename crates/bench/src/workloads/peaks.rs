//! The workloads that measure a device's ceilings.

use std::thread;

use situ::DeviceKind;
use situ::prelude::*;

use super::Expected::Formula;
use super::Run::Custom;
use super::{Job, Output, Workload, probe_indices};
use crate::cpu_threads;

pub const COPY: &str = "peak_copy";
pub const FMA: &str = "peak_fma";

pub fn copy(count: usize) -> Workload {
    Workload::new(COPY, &[[count]], count, Custom(copier), Formula(|x, at| x[0].at(at))).costing(0)
}

fn copier(workload: &Workload, device: &Device) -> Result<Job> {
    let input = &workload.inputs()[0];
    if device.kind() == DeviceKind::Cpu {
        return Ok(host_copier(input.values()));
    }
    let input = input.upload(DType::F32, device)?;
    Ok(Box::new(move || input.copy_to(()).map(Output::Device)))
}

fn host_copier(from: Vec<f32>) -> Job {
    let (mut to, share) = (vec![0.0; from.len()], from.len().div_ceil(cpu_threads()));
    Box::new(move || {
        thread::scope(|scope| {
            for (to, from) in to.chunks_mut(share).zip(from.chunks(share)) {
                scope.spawn(|| to.copy_from_slice(from));
            }
        });
        Ok(Output::Probes(probe_indices(to.len()).map(|at| to[at].into()).collect()))
    })
}
