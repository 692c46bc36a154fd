//! Every op gives PyTorch's values, errors and gradients.

use situ::prelude::*;
use situ_conformance::{Family, Outcome, Tally};
use situ_tests::{WEBGPU_LIMITS, alone, gpu};

const CASES: usize = 3337;

fn run_corpus(device: &Device) -> Result<()> {
    let mut tally = Tally::default();
    for family in Family::built_in()? {
        for case in &family.cases {
            let outcome = pollster::block_on(family.run(case, device));
            if let Outcome::Failed(why) = &outcome {
                eprintln!("{}: {why}", case.name);
            }
            tally.add(&outcome);
        }
    }
    assert_eq!((tally.failed, tally.passed + tally.skipped), (0, CASES), "{tally}");
    assert_eq!(tally.skipped > 0, !device.supports(DType::F64), "{tally}");
    Ok(())
}

#[test]
fn the_corpus_passes_on_the_cpu() -> Result<()> {
    run_corpus(&Device::cpu())
}

#[test]
fn the_corpus_passes_on_the_gpu() -> Result<()> {
    run_corpus(&gpu())
}

#[test]
fn the_corpus_passes_within_webgpu_limits() {
    alone(WEBGPU_LIMITS, || run_corpus(&gpu()));
}
