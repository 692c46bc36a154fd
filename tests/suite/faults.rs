//! What only the device can find spoils as little as it can, under threads and over time too.

use std::sync::RwLock;

use situ::prelude::*;
use situ_tests::*;

on_every_device! {
    fn a_bad_index_spoils_only_what_is_computed_from_it(device) {
        let x = Tensor::new([10, 20, 30])?.to(device)?;
        let [good, bad] = [2, 3].map(|at| x.gather(0, &Tensor::new([at]).unwrap()).unwrap());
        let derived = (&bad * 2)?.cumsum(0)?.to("cpu")?.sum(..)?;
        let scattered = x.scatter(0, &Tensor::new([-1])?, 0)?;
        let beside = (&good + 1)?;
        device.sync()?;
        for _ in 0..2 {
            assert_fails(bad.to_vec::<i32>(), ErrorKind::Index, &["gather", "0..3"]);
            assert_fails(derived.item::<i64>(), ErrorKind::Index, &["gather"]);
            assert_fails((&bad + &good)?.block_until_ready(), ErrorKind::Index, &["gather"]);
            assert_fails(scattered.sync(), ErrorKind::Index, &["scatter"]);
        }
        assert!(bad.to_string().starts_with("<gather: an index is out of range"));
        assert_eq!((beside.item::<i32>()?, x.to_vec::<i32>()?), (31, vec![10, 20, 30]));
    }
}

#[test]
fn an_exhausted_budget_frees_the_pool_first_and_loses_nothing() {
    alone(TWO_GPUS, || {
        const MIB: usize = 1 << 18;
        let bystander = Tensor::rand([8 * MIB], "gpu:1")?;
        for device in [Device::cpu(), gpu()] {
            device.set_memory_budget(8 << 20);
            let earlier = Tensor::from_vec(vec![1.0f32; MIB], -1)?.to(&device)?;
            for size in [6, 5, 4] {
                Tensor::ones([size * MIB], &device)?.block_until_ready()?;
                assert!(device.stats().live_bytes + device.stats().cached_bytes <= 8 << 20);
            }
            let too_much = earlier.repeat([8])?;
            assert_fails(
                too_much.to_vec::<f32>(),
                ErrorKind::OutOfMemory,
                &["budget", &device.to_string()],
            );
            assert_fails(bystander.to(&device), ErrorKind::OutOfMemory, &["set_memory_budget"]);
            assert_eq!(earlier.sum(..)?.item::<f32>()?, MIB as f32);
            assert!(bystander.max(..)?.item::<f32>()? < 1.0);

            device.set_memory_budget(None);
            assert_eq!(too_much.to_vec::<f32>()?, vec![1.0; 8 * MIB]);
        }
        Ok(())
    });
}

#[test]
fn a_device_lost_in_mid_flight_fails_its_own_tensors_and_reopens() {
    alone(TWO_GPUS, || {
        let (doomed, other) = (Device::gpu(0)?, Device::gpu(1)?);
        let (old, safe) = (Tensor::ones([512, 512], &doomed)?, Tensor::ones([4], &other)?);
        let uncommitted = situ::with_default_device(&Device::cpu(), || Tensor::new(2.0))?;
        (&old * &uncommitted)?.block_until_ready()?;
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| -> Result<()> {
                loop {
                    assert_eq!(old.matmul(&old)?.to(&other)?.min(..)?.item::<f32>()?, 512.0);
                }
            });
            while doomed.stats().submits < 5 {
                std::thread::yield_now();
            }
            let in_flight = old.matmul(&old)?.matmul(&old)?;
            in_flight.is_ready();
            lose(&doomed);
            assert_fails(reader.join().unwrap(), ErrorKind::DeviceLost, &["reopen"]);
            assert_fails(in_flight.to_vec::<f32>(), ErrorKind::DeviceLost, &[]);
            Ok(())
        })?;
        assert_fails(doomed.sync(), ErrorKind::DeviceLost, &[]);
        assert_eq!((&safe + 1.0)?.to_vec::<f32>()?, [2.0; 4]);

        doomed.reopen()?;
        other.reopen()?;
        let fresh = (safe.to(&doomed)? * &uncommitted)?;
        assert_eq!(fresh.to_vec::<f32>()?, [2.0; 4]);
        assert_fails(old.block_until_ready(), ErrorKind::DeviceLost, &[]);
        assert_fails(&fresh + old.i((0, ..4)), ErrorKind::DeviceLost, &[]);
        assert_fails(old.to("cpu"), ErrorKind::DeviceLost, &[]);
        Ok(())
    });
}

#[test]
fn eight_threads_share_tensors_across_two_gpus_while_one_replaces_them() {
    alone(TWO_GPUS, || {
        let devices = test_devices();
        let shared = RwLock::new((0.0, Tensor::zeros([64], "gpu:0")?));
        let uncommitted = Tensor::arange(64, "f32")?;
        let read = |thread: usize| {
            for round in 0..100 {
                let (level, x) = shared.read().unwrap().clone();
                let y = (x.to(&devices[(thread + round) % 3])? + &uncommitted)?;
                assert_eq!(y.sum(..)?.item::<f32>()?, 64.0 * level + 2016.0);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let readers: Vec<_> = (0..8).map(|thread| scope.spawn(move || read(thread))).collect();
            for round in 0..300 {
                let (level, x) = shared.read().unwrap().clone();
                let device = &devices[1 + round % 2];
                *shared.write().unwrap() = (level + 1.0, (x.to(device)? + 1.0)?);
                device.submit()?;
            }
            readers.into_iter().try_for_each(|reader| reader.join().unwrap())
        })
    });
}

#[test]
fn ten_thousand_steps_hold_flat_memory_with_reads_or_without() {
    alone(TWO_GPUS, || {
        let devices = test_devices();
        let weight = Tensor::eye(32, ())?;
        let mut x = Tensor::zeros([32, 32], "gpu:0")?;
        let mut marks = Vec::new();
        for step in 1..=10_000 {
            let batch = Tensor::from_vec(vec![1.0f32; 1024], [32, 32])?;
            x = (x.matmul(&weight)? + batch)?;
            // Only the first half of each period reads, so the second tests the bound on work in flight.
            if step % 2000 < 1000 && step % 10 == 0 {
                x = x.to(&devices[step / 10 % 3])?;
                assert_eq!(x.max(..)?.item::<f32>()?, step as f32);
            }
            x.device().submit()?;
            if step % 2000 == 0 {
                let held =
                    |device: &Device| device.stats().live_bytes + device.stats().cached_bytes;
                marks.push((devices.iter().map(held).sum::<u64>(), resident_bytes()));
            }
        }
        let (early, late) = (marks[2], marks[4]);
        assert!(late.0 <= early.0 && late.1 <= early.1 + (16 << 20), "{marks:?}");
        Ok(())
    });
}
