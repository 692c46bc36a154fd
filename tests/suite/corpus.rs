//! Every op gives PyTorch's values, errors and gradients.

use situ::prelude::*;
use situ_conformance::{Family, Outcome, Tally};
use situ_tests::{WEBGPU_LIMITS, alone, gpu};

const CASES: usize = 3337;

/// Runs one case in every `stride`.
fn run_corpus(device: &Device, stride: usize) -> Result<()> {
    let (mut tally, mut numbers) = (Tally::default(), 0..);
    for family in Family::built_in()? {
        for case in family.cases.iter().filter(|_| numbers.next().unwrap() % stride == 0) {
            let outcome = pollster::block_on(family.run(case, device));
            if let Outcome::Failed(why) = &outcome {
                eprintln!("{}: {why}", case.name);
            }
            tally.add(&outcome);
        }
    }
    assert_eq!(
        (tally.failed, tally.passed + tally.skipped),
        (0, CASES.div_ceil(stride)),
        "{tally}"
    );
    assert_eq!(tally.skipped > 0, !device.supports(DType::F64), "{tally}");
    Ok(())
}

#[test]
fn the_corpus_passes_on_the_cpu() -> Result<()> {
    run_corpus(&Device::cpu(), 1)
}

#[test]
fn the_corpus_passes_on_the_gpu() -> Result<()> {
    run_corpus(&gpu(), 1)
}

#[test]
fn the_corpus_passes_within_webgpu_limits() {
    // Compiling its shaders takes minutes, and the browser's tests run it whole without i64 or f64.
    let is_whole = std::env::var("SITU_TEST_CORPUS").is_ok_and(|x| x == "all");
    alone(WEBGPU_LIMITS, || run_corpus(&gpu(), if is_whole { 1 } else { 7 }));
}
