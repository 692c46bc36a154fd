//! What a training step costs, by the devices' statistics.

use situ::nn::{BatchNorm, Dropout, Param, Sequential};
use situ::optim::{Adam, AdamW, Schedule, Sgd};

use super::*;

fn count_updates(device: &Device, bindings_are_few: bool) -> Result<()> {
    let cases: [(Box<dyn Optimizer>, DType, bool); 7] = [
        (Box::new(Sgd::new(0.1).momentum(0.9).weight_decay(0.1)), DType::F32, true),
        (Box::new(Sgd::new(0.1).momentum(0.9)), DType::F16, true),
        (Box::new(Adam::new(0.1).weight_decay(0.1)), DType::F32, true),
        (Box::new(Adam::new(0.1).weight_decay(0.1)), DType::BF16, true),
        (Box::new(Adam::new(0.1).weight_decay(0.1)), DType::BF16, false),
        (Box::new(AdamW::new(0.1)), DType::F32, true),
        (Box::new(AdamW::new(0.1)), DType::F16, false),
    ];
    for (case, (mut optimizer, dtype, clips)) in cases.into_iter().enumerate() {
        let ones = Tensor::ones([5], (device, dtype))?;
        let mut model = [Param::new(&ones)?, Param::new(&ones)?];
        for _ in 0..2 {
            let mut gradients = (&model[0] * &model[1])?.sum(..)?.backward()?;
            if clips {
                gradients.clip_norm(0.5)?;
            }
            // `cost` would first wait for the device, and so clip the gradients on their own.
            let before = device.stats().dispatches;
            optimizer.step(&mut model, &gradients)?;
            drop(gradients);
            (&mut model, &mut optimizer).sync()?;
            let dispatches = device.stats().dispatches - before;
            // Adam on a half fills eight bindings, so there the clipping has a dispatch of its own.
            let clips_apart = clips && bindings_are_few && optimizer.devices().len() == 2 * 3;
            assert_eq!(dispatches, if clips_apart { 4 } else { 2 }, "case {case} on {device}");
        }
        assert!(
            values(&model[0])?.iter().all(|weight| (0.7..0.99).contains(weight)),
            "case {case}"
        );
    }
    Ok(())
}

#[test]
fn an_update_is_one_dispatch_a_parameter() {
    alone(&[], || {
        [Device::cpu(), gpu()].iter().try_for_each(|device| count_updates(device, false))
    });
}

#[test]
fn an_update_is_one_dispatch_within_webgpus_limits_too() {
    alone(WEBGPU_LIMITS, || count_updates(&gpu(), true));
}

fn assert_steady(mut model: impl Module, device: &Device, steps: u64) -> Result<()> {
    let mut optimizer = AdamW::new(Schedule::cosine(0.01, steps).warmup(20));
    let mut train = |steps| {
        for step in 0..steps {
            let x = Tensor::from_vec(seeded(32, step), [4, 8])?.to(device)?;
            let loss = model.forward(&x)?.pow(2)?.mean(..)?;
            optimizer.step(&mut model, &loss.backward()?)?;
            assert!(loss.item::<f32>()?.is_finite());
        }
        device.sync()
    };
    train(10)?;
    let (warm, resident) = (device.stats(), resident_bytes());
    let cost = cost(device, || train(steps))?;
    assert_eq!((cost.pipelines, cost.allocations), (0, 0), "{device}");
    assert_eq!((cost.live_bytes, cost.cached_bytes), (warm.live_bytes, warm.cached_bytes));
    assert!(resident_bytes() < resident + (4 << 20), "{device}");
    Ok(())
}

#[test]
fn a_thousand_steps_hold_flat_memory_and_neither_compile_nor_allocate() {
    alone(&[], || {
        let steady = |device| assert_steady(Linear::new(8, 16, device)?, device, 1000);
        [Device::cpu(), gpu()].iter().try_for_each(steady)
    });
}

#[test]
fn running_statistics_and_dropout_keep_no_batch_alive() {
    alone(&[], || {
        let model = Sequential::new().then(BatchNorm::new(8, "cpu")?).then(Dropout::new(0.1)?);
        assert_steady(model, &Device::cpu(), 100)
    });
}
