//! The workloads that measure a device's ceilings. They use none of Situ's kernels, so that a slow
//! kernel cannot lower its own ceiling.

use std::thread;

use fearless_simd::{Level, dispatch, prelude::*};
use situ::__private::run_shader;
use situ::DeviceKind;
use situ::prelude::*;

use super::Expected::Formula;
use super::Run::Custom;
use super::{Input, Job, Output, Workload, probe_indices};
use crate::cpu_threads;

pub const COPY: &str = "peak_copy";
pub const FMA: &str = "peak_fma";

/// Each element starts this many independent chains of `x * FACTOR + TERM`, which keeps a
/// processor's multipliers full and still fits AVX2's registers.
const CHAINS: usize = 12;
const STEPS: usize = 1024;
const FACTOR: f32 = 0.999;
const TERM: f32 = 0.002;

/// The steps in one turn of the shader's loop, whose own cost then hardly counts.
const UNROLLED: usize = 16;
const THREADS: usize = 256;
const GROUPS_IN_A_ROW: usize = 1024;

/// Whether the workload of this name measures a ceiling.
pub fn is_ceiling(name: &str) -> bool {
    matches!(name, COPY | FMA)
}

pub fn copy(count: usize) -> Workload {
    Workload::new(COPY, &[[count]], count, Custom(copier), Formula(|x, at| x[0].at(at))).costing(0)
}

pub fn multiply_add(count: usize) -> Workload {
    let expected = Formula(|x, at| {
        let step = |x: f64, _| x * f64::from(FACTOR) + f64::from(TERM);
        (0..CHAINS).map(|chain| (0..STEPS).fold(x[0].at(at) + chain as f64, step)).sum()
    });
    Workload::new(FMA, &[[count]], count, Custom(multiplier), expected)
        .costing(2 * count * CHAINS * STEPS)
}

fn copier(workload: &Workload, device: &Device) -> Result<Job> {
    let input = &workload.inputs()[0];
    match device.kind() {
        DeviceKind::Cpu => Ok(on_threads(input, |from, to| to.copy_from_slice(from))),
        _ => as_shader(input, device, ("vec4f", 4), "y[i] = x[i];"),
    }
}

fn multiplier(workload: &Workload, device: &Device) -> Result<Job> {
    let input = &workload.inputs()[0];
    if device.kind() == DeviceKind::Cpu {
        return Ok(on_threads(input, |x, y| dispatch!(Level::new(), simd => chains(simd, x, y))));
    }
    let each = |line: fn(usize) -> String| (0..CHAINS).map(line).collect::<String>();
    let body = format!(
        "let factor = by.x; let term = by.y; {}
         for (var turn = 0; turn < {}; turn++) {{ {} }}
         y[i] = 0.0 {};",
        each(|chain| format!("var x{chain} = x[i] + {chain};")),
        STEPS / UNROLLED,
        each(|chain| format!("x{chain} = fma(x{chain}, factor, term);")).repeat(UNROLLED),
        each(|chain| format!("+ x{chain}")),
    );
    as_shader(input, device, ("f32", 1), &body)
}

#[inline(always)]
fn chains<S: Simd>(simd: S, x: &[f32], y: &mut [f32]) {
    let (factor, term) = (S::f32s::splat(simd, FACTOR), S::f32s::splat(simd, TERM));
    for (x, y) in x.chunks_exact(S::f32s::LEN).zip(y.chunks_exact_mut(S::f32s::LEN)) {
        let mut chains = [S::f32s::from_slice(simd, x); CHAINS];
        for (index, chain) in chains.iter_mut().enumerate() {
            *chain += index as f32;
        }
        for _ in 0..STEPS {
            for chain in &mut chains {
                *chain = chain.mul_add(factor, term);
            }
        }
        let mut sum = S::f32s::splat(simd, 0.0);
        for chain in chains {
            sum += chain;
        }
        sum.store_slice(y);
    }
}

/// Gives each thread a part of the input, and of an output that is made only once.
fn on_threads(input: &Input, work: fn(&[f32], &mut [f32])) -> Job {
    let (x, mut y) = (input.values(), vec![0.0; input.count()]);
    let share = x.len().div_ceil(cpu_threads()).next_multiple_of(64);
    Box::new(move || {
        thread::scope(|scope| {
            for (x, y) in x.chunks(share).zip(y.chunks_mut(share)) {
                scope.spawn(move || work(x, y));
            }
        });
        Ok(Output::Probes(probe_indices(y.len()).map(|at| y[at].into()).collect()))
    })
}

/// Runs `body` for each element `i` of `x` and `y`, which is `width` floats.
fn as_shader(
    input: &Input,
    device: &Device,
    (element, width): (&str, usize),
    body: &str,
) -> Result<Job> {
    let wgsl = format!(
        "@group(0) @binding(0) var<uniform> by: vec2f;
         @group(0) @binding(1) var<storage, read> x: array<{element}>;
         @group(0) @binding(2) var<storage, read_write> y: array<{element}>;
         @compute @workgroup_size({THREADS})
         fn main(@builtin(global_invocation_id) id: vec3u) {{
             let i = id.y * {GROUPS_IN_A_ROW} * {THREADS} + id.x;
             {body}
         }}"
    );
    let groups = input.count() / width / THREADS;
    let grid = [groups.min(GROUPS_IN_A_ROW), groups.div_ceil(GROUPS_IN_A_ROW), 1].map(|n| n as u32);
    let (x, by) = ([input.upload(DType::F32, device)?], [FACTOR, TERM].map(f32::to_bits));
    // Each run writes over the last one's output, so that nothing is cleared in between.
    let mut y = vec![Tensor::zeros([input.count()], device)?];
    Ok(Box::new(move || {
        y = run_shader("peak", &wgsl, &by, &x, &y, grid)?;
        Ok(Output::Device(y[0].clone()))
    }))
}
