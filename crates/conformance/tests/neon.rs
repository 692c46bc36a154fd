//! The corpus on the NEON kernels. On other processors, `scripts/test arm` emulates one.

#![cfg(target_arch = "aarch64")]

use situ::{Device, Result};
use situ_conformance::{Family, Outcome};

#[test]
fn the_corpus_passes_on_neon() -> Result<()> {
    let cpu = Device::cpu();
    assert!(cpu.info().adapter.starts_with("NEON"), "{}", cpu.info().adapter);
    let families = Family::built_in()?;
    let cases = families.iter().flat_map(|family| family.cases.iter().map(move |x| (family, x)));
    // Emulation is slow, so CI takes a sample.
    let stride = if std::env::var("SITU_TEST_CORPUS").is_ok_and(|x| x == "all") { 1 } else { 3 };
    let (mut count, mut failures) = (0, Vec::new());
    for (family, case) in cases.step_by(stride) {
        count += 1;
        match pollster::block_on(family.run(case, &cpu)) {
            Outcome::Passed => {}
            other => failures.push(format!("{}: {other:?}", case.name)),
        }
    }
    assert!(count > 1000 && failures.is_empty(), "of {count} cases: {failures:#?}");
    Ok(())
}
