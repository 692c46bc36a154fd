//! Fine-tunes some layers of an image classifier, such as ResNet-18, from its ONNX file.
//!
//! ```text
//! cargo run --release -p situ-onnx --example fine_tune -- MODEL.onnx DATA.npz PREFIX...
//! ```
//!
//! `DATA.npz` holds `images`, as the model takes them, and i64 `labels`. The weights whose names
//! start with a `PREFIX`, such as `layer4.` and `fc.`, are trained, and saved to
//! `tuned.safetensors`.

use situ::files;
use situ::optim::Sgd;
use situ::prelude::*;
use situ_onnx::Model;

const EPOCHS: usize = 3;
const BATCH: usize = 8;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, data, prefixes @ ..] = &arguments[..] else {
        return Err("usage: fine_tune MODEL.onnx DATA.npz PREFIX...".into());
    };
    let mut model = Model::load(model, "grad")?;
    for (name, mut weight) in model.parameters() {
        if !prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            weight.move_to("nograd")?;
        }
    }
    if model.trainable().is_empty() {
        let names: Vec<_> = model.parameters().into_iter().map(|(name, _)| name).collect();
        return Err(format!("no weight has such a prefix; there are {}", names.join(", ")).into());
    }
    let ([input], [output]) = (model.inputs(), model.outputs()) else {
        return Err("the model must have one input and one output".into());
    };
    let (input, output) = (input.name.clone(), output.name.clone());

    let data = files::Reader::open(data)?;
    let [images, labels] = ["images", "labels"].map(|name| data.get(name, ())?.split(BATCH, 0));
    let batches: Vec<_> = images?.into_iter().zip(labels?).collect();
    let mut optimizer = Sgd::new(0.01).momentum(0.9);
    for (step, (images, labels)) in (0..EPOCHS).flat_map(|_| &batches).enumerate() {
        let loss = model.run([(&input, images)])?[&output].cross_entropy(labels, ())?;
        optimizer.step(&mut model, &loss.backward()?)?;
        println!("step {step}: loss {:.5}", loss.item::<f32>()?);
    }
    Ok(files::save("tuned.safetensors", model.trainable())?)
}
