//! Bad indices, no memory, lost devices, threads, and the cost of a launch.

use super::*;

#[test]
fn a_bad_index_spoils_only_what_is_computed_from_it() {
    on_cuda(|| {
        let x = Tensor::new([10.0, 20.0, 30.0])?.to("cuda:0")?;
        // More lookups than a submission has fault words, so that each word is used again.
        let look_up = |i: i32| x.gather(0, &Tensor::new([i % 7])?);
        let found: Vec<Tensor> = (0..600).map(look_up).collect::<Result<_>>()?;
        x.device().sync()?;
        for (i, y) in found.iter().enumerate() {
            let derived = (y.to("cuda:1")? + 1.0)?.to("cpu pinned")?;
            match i % 7 {
                at @ 0..3 => assert_eq!(derived.item::<f32>()?, 11.0 + 10.0 * at as f32),
                _ => assert_fails(derived.item::<f32>(), ErrorKind::Index, &["gather", "0..3"]),
            }
        }
        Ok(())
    });
}

#[test]
fn a_full_card_refuses_and_carries_on() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let (earlier, limit) = (Tensor::new([1.0])?.to(&device)?, device.info().max_buffer_bytes);
        // The first fits no card that is in use, and the second is refused without asking.
        for (bytes, words) in [(limit, "no memory left"), (limit + 16, "largest buffer")] {
            let huge = Tensor::zeros([bytes as usize / 8], (&device, "f64"))?;
            assert_fails(huge.block_until_ready(), ErrorKind::OutOfMemory, &[words]);
        }
        let pending = (&earlier + 1.0)?;
        pending.is_ready();
        drop(earlier);
        device.empty_cache();
        assert_eq!(pending.item::<f32>()?, 2.0);
        Ok(())
    });
}

#[test]
fn after_a_sticky_error_the_way_out_is_a_new_process() {
    if is_real() {
        return;
    }
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let x = Tensor::new([1.0])?.to(&device)?;
        let pinned = x.to("cpu pinned")?;
        pinned.block_until_ready()?;
        fault(&device);
        let read = (&x + 1.0).and_then(|y| y.to_vec::<f32>()).map(drop);
        for outcome in [read, device.sync(), device.reopen()] {
            assert!(!format!("{outcome:?}").contains("reopen"), "{outcome:?}");
            assert_fails(outcome, ErrorKind::DeviceLost, &["illegal address", "a new process"]);
        }
        assert_eq!(pinned.item::<f32>()?, 1.0);
        Ok(())
    });
}

#[test]
fn any_other_loss_costs_one_device_and_it_reopens() {
    on_cuda(|| {
        let [doomed, other] = two_cudas()?;
        let [old, safe] = [Tensor::new([1.0])?.to(&doomed)?, Tensor::new([5.0])?.to(&other)?];
        let pinned = (&old + 1.0)?.to("cpu pinned")?;
        pinned.block_until_ready()?;
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| -> Result<()> {
                loop {
                    assert_eq!(pollster::block_on((&old + 1.0)?.item_async::<f32>())?, 2.0);
                }
            });
            while doomed.stats().submits < 5 {
                std::thread::yield_now();
            }
            destroy(&doomed);
            assert_fails(reader.join().unwrap(), ErrorKind::DeviceLost, &["reopen"]);
        });
        assert_fails(doomed.sync(), ErrorKind::DeviceLost, &[]);
        assert_fails(old.to(&other), ErrorKind::DeviceLost, &[]);
        assert_fails(safe.to(&doomed), ErrorKind::DeviceLost, &[]);
        assert_eq!((&safe + 1.0)?.item::<f32>()?, 6.0);

        // A waiting thread may still be leaving the old context.
        crate::waiting::eventually(|| is_real() || calls("cuCtxDestroy_v2") == 1);
        doomed.reopen()?;
        assert_eq!((safe.to(&doomed)? + pinned.to(&doomed)?)?.item::<f32>()?, 7.0);
        assert_fails(old.block_until_ready(), ErrorKind::DeviceLost, &[]);
        Ok(())
    });
}

#[test]
fn eight_threads_send_tensors_both_ways_at_once() {
    on_cuda(|| {
        let travel = |thread: usize| -> Result<()> {
            let mut x = Tensor::new([thread as f32])?;
            for step in thread..thread + 120 {
                let name = ["cuda:0", "cuda:1", "cuda:0", "cpu pinned", "cuda:1"][step % 5];
                x = (x.to(name)? + 1.0)?;
            }
            assert_eq!(x.item::<f32>()?, thread as f32 + 120.0);
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..8).map(|thread| scope.spawn(move || travel(thread))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_remembered_plan_serves_only_launches_that_differ_in_their_buffers() {
    on_cuda(|| {
        type Op = fn(&Tensor) -> Result<Tensor>;
        let ops: [Op; 8] = [
            |x| x * 2.0,
            |x| x * 3.0,
            |x| x.i(..2)? * 3.0,
            |x| x.i(2..)? * 3.0,
            |x| x.sum(0),
            |x| x.sum(1),
            |x| x.softmax(1),
            |x| x.log_softmax(1),
        ];
        for (seed, op) in (0..).zip([ops, ops].concat()) {
            let x = stored(&[4, 4], seed, &Device::cpu())?;
            assert_close(&op(&x.to("cuda")?)?, &values(&op(&x)?)?, 1e-6);
        }
        Ok(())
    });
}

#[test]
fn a_launch_is_one_call_and_exit_waits_for_work_in_flight() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let x = stored(&[64], 1, &device)?;
        let run = |count| -> Result<Vec<Tensor>> {
            let held = (0..count).map(|i| &x + f64::from(i)).collect::<Result<_>>()?;
            device.sync().map(|()| held)
        };
        run(100)?;
        let names = ["cuLaunchKernel", "cuEventRecord", "cuEventCreate", "cuMemAlloc_v2"];
        let (before, batch) = (names.map(calls), cost(&device, || run(100))?);
        assert_eq!(
            [batch.dispatches, batch.submits, batch.pipelines, batch.allocations],
            [100, 1, 0, 0]
        );
        let added: Vec<_> =
            names.iter().zip(before).map(|(name, before)| calls(name) - before).collect();
        assert!(is_real() || added == [100, 1, 0, 0], "{added:?}");

        (stored(&[1 << 20], 2, &device)? + 1.0)?.is_ready();
        Ok(())
    });
}
