//! Every op gives PyTorch's values, errors and gradients.

use situ::prelude::*;
use situ_conformance::{Family, Outcome, Tally};
use situ_tests::{WEBGPU_LIMITS, alone, gpu, plan_as_hardware};

/// The corpus only grows.
const FEWEST_CASES: usize = 5042;

/// Runs one case in every `stride` of each family.
fn run_corpus(device: &Device, stride: impl Fn(&Family) -> usize) -> Result<()> {
    let (families, mut tally) = (Family::built_in()?, Tally::default());
    assert!(families.iter().map(|family| family.cases.len()).sum::<usize>() >= FEWEST_CASES);
    for family in &families {
        for case in family.cases.iter().step_by(stride(family)) {
            let outcome = pollster::block_on(family.run(case, device));
            if let Outcome::Failed(why) = &outcome {
                eprintln!("{}: {why}", case.name);
            }
            tally.add(&outcome);
        }
    }
    assert_eq!(tally.failed, 0, "{tally}");
    assert_eq!(tally.skipped > 0, !device.supports(DType::F64), "{tally}");
    Ok(())
}

/// The stride where compiling every case's shaders once more would take minutes.
fn sample() -> usize {
    if std::env::var("SITU_TEST_CORPUS").is_ok_and(|x| x == "all") { 1 } else { 7 }
}

#[test]
fn the_corpus_passes_on_the_cpu() -> Result<()> {
    run_corpus(&Device::cpu(), |_| 1)
}

#[test]
fn the_corpus_passes_on_the_gpu() -> Result<()> {
    run_corpus(&gpu(), |_| 1)
}

#[test]
fn the_corpus_passes_through_the_kernels_of_a_hardware_gpu() {
    alone(&[], || {
        let gpu = gpu();
        plan_as_hardware(&gpu);
        let x = Tensor::ones([8, 8], &gpu)?;
        let (_, profile) = gpu.profile(|| x.matmul(&x))?;
        assert!(profile.rows().iter().any(|row| row.variant().contains("matmul_tiles")));
        // The unary and binary ops get the same kernel and programs as on a software adapter, and the
        // later families are mostly made of the earlier ones' kernels.
        let is_sampled = |family: &Family| {
            let ops =
                ["sqrt/", "atan2/", "searchsorted/", "grid_sample/", "polar/", "rfft/", "svd/"];
            let has = |op: &str| family.cases.iter().any(|case| case.name.starts_with(op));
            ops.into_iter().any(has) && !has("logsumexp/")
        };
        run_corpus(&gpu, |family| if is_sampled(family) { sample() } else { 1 })
    });
}

#[test]
fn the_corpus_passes_within_webgpu_limits() {
    // The browser's tests run it whole without i64 or f64.
    alone(WEBGPU_LIMITS, || run_corpus(&gpu(), |_| sample()));
}
