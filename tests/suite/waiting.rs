//! Placement rules P13 and P14: nothing waits until it is asked to.

use std::sync::mpsc;
use std::task::{Context, Wake};
use std::time::Duration;

use situ::prelude::*;
use situ_tests::*;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// An executor that polls a future only when it is woken, and never touches a device.
pub fn run_when_woken<T>(future: impl Future<Output = T> + Send) -> T {
    struct Bell(mpsc::Sender<()>);
    impl Wake for Bell {
        fn wake(self: std::sync::Arc<Bell>) {
            _ = self.0.send(());
        }
    }
    let (bell, rings) = mpsc::channel();
    let (waker, mut future) = (std::sync::Arc::new(Bell(bell)).into(), std::pin::pin!(future));
    loop {
        if let std::task::Poll::Ready(output) =
            future.as_mut().poll(&mut Context::from_waker(&waker))
        {
            return output;
        }
        rings.recv_timeout(PATIENCE).expect("the future was never woken");
    }
}

pub fn eventually(is_done: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// 256², after enough work that no device is done at once.
fn slow_value(device: &Device) -> Result<Tensor> {
    let ones = Tensor::ones([256, 256], device)?;
    ones.matmul(&ones)?.matmul(&ones)?.mean(..)
}

#[test]
fn p13_a_source_may_be_dropped_while_it_travels() {
    alone(TWO_GPUS, || {
        let mut x = Tensor::from_vec((0..10).collect::<Vec<i32>>(), [10])?;
        for name in ["gpu:0", "gpu:1", "cpu", "gpu:1", "gpu:0", "cpu"].repeat(50) {
            x = (x.to(name)? + 1)?;
            // This would overwrite the source if its buffer had been given back too early.
            Tensor::full([10], -1, (name, "i32"))?.is_ready();
        }
        assert_eq!(x.to_vec::<i32>()?, (300..310).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn p13_ops_start_no_work_and_a_transfer_starts_at_the_call() {
    alone(TWO_GPUS, || {
        let first = Device::gpu(0)?;
        let x = slow_value(&first)?;
        assert_eq!((first.stats().dispatches, first.stats().submits), (0, 0));
        let moved = x.to("gpu:1")?;
        assert!(first.stats().submits > 0 && first.stats().bytes_out == 4);
        assert_eq!(moved.item::<f32>()?, 65536.0);
        Ok(())
    });
}

#[test]
fn p13_is_ready_starts_the_work() {
    alone(TWO_GPUS, || {
        for device in test_devices() {
            let x = (slow_value(&gpu())?.to(&device)? + slow_value(&device))?;
            eventually(|| x.is_ready());
            assert_eq!(cost(&device, || x.block_until_ready())?.dispatches, 0);
            assert_eq!(x.item::<f32>()?, 131072.0);
        }
        Ok(())
    });
}

#[test]
fn p13_futures_complete_without_anyone_polling_the_device() {
    alone(TWO_GPUS, || {
        for device in test_devices() {
            run_when_woken(slow_value(&device)?.ready())?;
            let travelled = slow_value(&device)?.to("gpu:1")?.neg()?.to("cpu")?;
            assert_eq!(run_when_woken(travelled.item_async::<f32>())?, -65536.0);
            assert_eq!(run_when_woken(slow_value(&device)?.to_vec_async::<f32>())?, [65536.0]);
        }
        Ok(())
    });
}

#[test]
fn p14_every_wait_finishes_the_pending_work() {
    alone(TWO_GPUS, || {
        let waits: [fn(&Device, &Tensor) -> Result<()>; 10] = [
            |device, _| device.submit()?.wait(),
            |device, _| run_when_woken(device.submit()?.into_future()),
            |device, _| run_when_woken(device.submit()?.wait_async()),
            |device, _| {
                let submission = device.submit()?;
                eventually(|| {
                    device.poll();
                    submission.is_ready()
                });
                Ok(())
            },
            |device, _| device.sync(),
            |device, _| run_when_woken(device.sync_async()),
            |device, _| situ::with_default_device(device, situ::sync),
            |device, _| run_when_woken(situ::with_default_device(device, situ::sync_async)),
            |device, _| [Tensor::ones([1], "cpu")?, Tensor::ones([1], device)?].sync(),
            |_, x| run_when_woken(x.sync_async()),
        ];
        for device in test_devices() {
            for wait in waits {
                let x = (slow_value(&gpu())?.to(&device)? + slow_value(&device))?;
                wait(&device, &x)?;
                let dispatches = device.stats().dispatches;
                assert!(x.is_ready());
                assert_eq!((x.item::<f32>()?, device.stats().dispatches), (131072.0, dispatches));
            }
        }
        Ok(())
    });
}

#[test]
fn p14_submit_skips_dropped_values_and_batches_the_rest() {
    alone(&[], || {
        let x = Tensor::rand([64], gpu())?;
        let batch = cost(&gpu(), || {
            drop(x.exp()?);
            let held: Vec<Tensor> = (0..20).map(|i| &x + i).collect::<Result<_>>()?;
            gpu().submit()?.wait().map(|()| held)
        })?;
        assert_eq!((batch.dispatches, batch.submits), (20, 1));
        Ok(())
    });
}

#[test]
fn p14_work_that_needs_no_transfer_does_not_wait_for_one() {
    alone(&[], || {
        let (_arriving, _unrelated) =
            (slow_value(&Device::cpu())?.to("gpu")?, Tensor::rand([4], "gpu")?);
        gpu().submit()?;
        assert!(gpu().stats().dispatches == 1 && gpu().stats().submits > 0);
        Ok(())
    });
}
