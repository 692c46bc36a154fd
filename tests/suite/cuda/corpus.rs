//! PyTorch's values, errors and gradients. A card, or `SITU_TEST_CORPUS=all`, runs every case.

use situ_conformance::{Family, Outcome};

use super::*;

/// The stand-in takes the host's compiler a fraction of a second for each kernel.
const SAMPLED_A_FAMILY: usize = 12;

#[test]
fn the_corpus_passes() {
    let log = on_cuda(|| {
        let is_whole = is_real() || std::env::var("SITU_TEST_CORPUS").is_ok_and(|x| x == "all");
        let (families, mut cases) = (Family::built_in()?, Vec::new());
        for family in &families {
            let mut drawn: Vec<_> =
                seeded(family.cases.len(), 6).into_iter().zip(&family.cases).collect();
            drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
            let count = if is_whole { drawn.len() } else { SAMPLED_A_FAMILY };
            cases.extend(drawn[..count].iter().map(|&(_, case)| (family, case)));
        }
        // Most of the time goes into compiling, which threads do side by side.
        let threads =
            if is_whole { std::thread::available_parallelism().unwrap().get() } else { 1 };
        let (device, queue) = (Device::cuda(0)?, std::sync::Mutex::new(cases.iter()));
        let work = || {
            let next = || queue.lock().unwrap().next();
            let fails = |(family, case): &&(&Family, &situ_conformance::Case)| {
                let outcome = pollster::block_on(family.run(case, &device));
                (outcome != Outcome::Passed)
                    .then(|| eprintln!("{}: {outcome:?}", case.name))
                    .is_some()
            };
            std::iter::from_fn(next).filter(fails).count()
        };
        let failed: usize = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum()
        });
        eprintln!("{} cases, {} kernels, {failed} failed", cases.len(), device.stats().pipelines);
        assert_eq!(failed, 0);
        Ok(())
    });
    eprint!("{log}");
}
