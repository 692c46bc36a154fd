//! What whole models cost, at their real sizes.

use situ::prelude::*;
use situ_models::bert::{self, Batch, Bert};
use situ_models::gpt2::{self, Gpt2};
use situ_models::{Weights, resnet};
use situ_tests::*;

/// Asserts the most that the device has held, given counts of f32s.
#[track_caller]
fn assert_peak(device: &Device, weights: u64, activations: u64) {
    let (peak, allowed) = (device.stats().peak_bytes, 4 * (weights + activations * 3 / 2));
    assert!(peak <= allowed, "{device} held {peak} bytes, and may hold {allowed}");
}

fn decode_step_is_cheap(device: &Device) -> Result<()> {
    let model = Gpt2::load(&gpt2::Config::DISTILGPT2, &Weights::seeded(device))?;
    let (_, mut cache) = model.start(&[464], 127)?;
    let mut step = || model.step(262, &mut cache)?.argmax(0)?.item::<i64>();
    step()?;
    step()?;
    let cost = cost(device, step)?;
    assert!(cost.dispatches <= 60, "{device}: {cost:?}");
    // The one read-back is the token.
    assert_eq!((cost.bytes_out, cost.allocations, cost.pipelines), (8, 0, 0), "{device}");
    // The keys and values of six blocks, and the logits.
    assert_peak(device, 81_912_576, 6 * 2 * 128 * 768 + 50257);
    Ok(())
}

#[test]
fn a_decode_step_of_distilgpt2_is_at_most_60_dispatches_and_one_read() {
    alone(&[], || test_devices().iter().try_for_each(decode_step_is_cheap));
}

#[test]
fn so_it_is_with_the_kernels_for_hardware() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        decode_step_is_cheap(&gpu())
    });
}

#[test]
fn minilm_holds_little_more_than_its_weights_and_live_activations() {
    alone(&[], || {
        for device in test_devices() {
            let model = Bert::load(&bert::Config::MINILM, &Weights::seeded(&device))?;
            model.forward(&Batch::new(&[[101; 128]; 2], &device)?)?.block_until_ready()?;
            // The second product of a feed-forward layer: its input, residual and result.
            assert_peak(&device, 22_565_376, 256 * (1536 + 2 * 384));
        }
        Ok(())
    });
}

#[test]
fn resnet18_holds_little_more_than_its_weights_and_live_activations() {
    alone(&[], || {
        for device in test_devices() {
            let config = resnet::Config::new("resnet18", 1000)?;
            let model = resnet::ResNet::load(&config, &Weights::seeded(&device))?;
            let image = Tensor::rand([1, 3, 224, 224], &device)?;
            model.forward(&image)?.block_until_ready()?;
            // The image, and the two sides of the pooling.
            assert_peak(&device, 11_689_512, 3 * 224 * 224 + 64 * (112 * 112 + 56 * 56));
        }
        Ok(())
    });
}
