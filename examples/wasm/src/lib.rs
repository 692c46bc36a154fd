//! Fits a small net to a sine in a web page. `docs/browser.md` says how to build and open it.

#![cfg(target_family = "wasm")]

use situ::{nn::Linear, optim::Adam, prelude::*};
use wasm_bindgen::prelude::*;

const ROUNDS: usize = 10;
const STEPS_PER_ROUND: usize = 15;

#[wasm_bindgen]
extern "C" {
    /// The page's own function, which shows a line of text.
    fn show(line: &str);
}

/// Trains on the GPU if the browser has one, and otherwise on the CPU.
#[wasm_bindgen]
pub async fn run() -> Result<(), JsError> {
    // Opening a GPU takes a wait, so a browser must do it before anything else.
    situ::init().await?;
    let device = Device::gpu(0).unwrap_or_else(|why| {
        show(&why.to_string());
        Device::cpu()
    });
    show(&format!("training on {device}"));
    Ok(train(&device).await?)
}

async fn train(device: &Device) -> Result<()> {
    let x = Tensor::linspace(-3.0, 3.0, 64, device)?.unsqueeze(1)?;
    let target = x.sin()?;
    let mut net = (Linear::new(1, 16, device)?, Linear::new(16, 1, device)?);
    let loss_of = |(hidden, output): &(Linear, Linear)| {
        output.forward(&hidden.forward(&x)?.tanh()?)?.mse_loss(&target, ())
    };
    let mut optimizer = Adam::new(0.03);
    for _ in 0..ROUNDS {
        for _ in 0..STEPS_PER_ROUND {
            let gradients = loss_of(&net)?.backward()?;
            optimizer.step(&mut net, &gradients)?;
        }
        // `item` would be a `WouldBlock` error on the GPU.
        let loss: f32 = loss_of(&net)?.item_async().await?;
        show(&format!("step {}: loss {loss:.5}", optimizer.steps()));
    }
    Ok(())
}
