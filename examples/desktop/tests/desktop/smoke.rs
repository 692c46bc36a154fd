//! The fluid in tensor ops, beside the same solver in hand-written WGSL.

use anyhow::Result;
use situ::wgpu31::{self, wgpu};
use situ::{DType, Tensor};

use crate::by_hand::ByHand;
use crate::fluid::{Fluid, PRESSURE_ROUNDS};

#[test]
fn the_fluid_is_the_hand_written_one_and_a_frame_allocates_and_reads_nothing() -> Result<()> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let gpu = wgpu31::adopt(&device, &queue)?;
    for size @ [columns, rows] in [[32, 20], [29, 19]] {
        let (mut by_hand, mut fluid) =
            (ByHand::new(size, &device), Fluid::new(size, &gpu)?.replayed());
        for frame in 0..10 {
            let jet = [[4.0 + frame as f32, 9.5], [1.5, -0.75]];
            let before = gpu.stats();
            by_hand.step(jet);
            fluid.run([&Tensor::new(jet)?.to(&gpu)?])?;
            gpu.submit()?;
            let after = gpu.stats();
            if frame > 6 {
                assert_eq!(after.allocations, before.allocations);
                assert_eq!(
                    (after.pipelines, after.bytes_out),
                    (before.pipelines, before.bytes_out)
                );
                assert_eq!(after.submits - before.submits, 1);
                assert!(after.dispatches - before.dispatches <= PRESSURE_ROUNDS as u64 + 28);
            }
        }
        assert!(fluid.replays() > 5, "{:?}", fluid.obstacle());

        let fluid = fluid.into_state();
        let flow = Tensor::stack([&fluid.across, &fluid.down], -1)?;
        for (got, buffer) in [(&flow, &by_hand.flow), (&fluid.smoke, &by_hand.smoke[0])] {
            let want = wgpu31::wrap_buffer(&gpu, buffer, DType::F32, got.shape())?;
            let (got, want) = (got.to_vec::<f32>()?, want.tensor().to_vec::<f32>()?);
            assert!(want.iter().filter(|x| x.abs() > 0.5).count() > 50);
            for (i, (got, want)) in got.iter().zip(want).enumerate() {
                assert!((got - want).abs() < 1e-4, "{columns} x {rows}, {i}: {got}, not {want}");
            }
        }
    }
    Ok(())
}
