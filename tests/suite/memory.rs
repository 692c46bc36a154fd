//! What the buffer pool keeps.

use situ::prelude::*;
use situ_tests::*;

/// A step whose tensors take 48 KiB for each unit of `length`.
fn step(length: usize, device: &Device) -> Result<()> {
    let x = Tensor::ones([length, 12 << 10], device)?;
    x.block_until_ready()?;
    (&x + 1.0)?.block_until_ready()
}

#[test]
fn many_lengths_keep_little_more_than_the_peak_and_a_cycle_still_becomes_warm() {
    alone(&[], || {
        for device in test_devices() {
            let _weights = Tensor::from_vec(vec![0u8; 100 << 20], -1)?.to(&device)?;
            for x in seeded(30, 1) {
                step((272.0 + 240.0 * x) as usize, &device)?;
                let stats = device.stats();
                let held = stats.live_bytes + stats.cached_bytes;
                assert!(held <= stats.peak_bytes * 3 / 2, "{device}: {stats:?}");
            }
            let turn = |_| [512, 400, 300].iter().try_for_each(|&length| step(length, &device));
            (0..3).try_for_each(turn)?;
            assert_eq!(cost(&device, || (0..2).try_for_each(turn))?.allocations, 0, "{device}");
        }
        Ok(())
    });
}
