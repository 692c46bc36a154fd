//! LoRA on the decoder, against PEFT.

use std::path::{Path, PathBuf};

use situ::nn::Lora;
use situ::optim::AdamW;
use situ::quant::Format;
use situ_models::decoder::{Decoder, PROJECTIONS};

use super::*;

fn tiny(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/cli/tests/references/tiny").join(name)
}

fn tokens(run: &str, device: &Device) -> Result<Tensor> {
    let rows: Vec<Vec<i64>> =
        serde_json::from_value(reference(&format!("/adapters/{run}/tokens"))).unwrap();
    Tensor::from_vec(rows.concat(), [rows.len(), rows[0].len()])?.to(device)
}

/// Adds the adapters of one run in `controls.py`, and gives the losses of its 20 steps.
fn tune(decoder: &mut Decoder, run: &str) -> Result<Tensor> {
    let (settings, device) = (reference(&format!("/adapters/{run}")), decoder.device().clone());
    let targets = settings["targets"].as_array().unwrap().iter().filter_map(Value::as_str);
    decoder.add_adapters(&Vec::from_iter(targets), 4, 8.0)?;
    let drawn = decoder.trainable().into_iter().filter(|(name, _)| name.contains("lora_A"));
    for (phase, (_, mut a)) in drawn.enumerate() {
        a.set(&(wave(a.shape(), phase, &device)? / 16)?)?;
    }
    let (tokens, mut losses) = (tokens(run, &device)?, Vec::new());
    let mut optimizer = AdamW::new(settings["rate"].as_f64().unwrap());
    for step in 0..20 {
        let batch = tokens.index_select(0, &Tensor::new([step % 4, (step + 1) % 4])?)?;
        let logits = decoder.logits(&decoder.hidden_uncached(&batch.slice(1, ..-1)?)?)?;
        let loss = logits.flatten(0, 1)?.cross_entropy(&batch.slice(1, 1..)?.flatten(0, 1)?, ())?;
        optimizer.step(decoder, &loss.backward()?)?;
        losses.push(loss.detach());
    }
    Tensor::stack(losses, 0)
}

/// The logits after `tokens`, of which the last is read alone.
fn next_logits(decoder: &Decoder, tokens: &Tensor) -> Result<Tensor> {
    let mut cache = decoder.cache(4, 9)?;
    decoder.forward(&tokens.slice(1, ..8)?, &mut cache)?;
    decoder.forward(&tokens.slice(1, 8..)?, &mut cache)
}

#[test]
fn twenty_losses_are_pytorchs_from_either_file_and_with_recomputing() -> Result<()> {
    for (run, file, device, recomputes) in [
        ("llama3", "llama3", Device::cpu(), false),
        ("llama3", "llama3/model.gguf", test_devices().pop().unwrap(), true),
        ("gemma3", "gemma3", Device::cpu(), true),
    ] {
        let mut decoder = Decoder::open(tiny(file), &device)?;
        decoder.set_recompute(recomputes);
        assert_close(&tune(&mut decoder, run)?, &numbers(&format!("/adapters/{run}/losses")), 1e-5);

        let tokens = tokens(run, &device)?;
        let (cached, whole) = (next_logits(&decoder, &tokens)?, decoder.hidden_uncached(&tokens)?);
        assert!(!cached.requires_grad());
        assert_close(&cached, &values(&decoder.logits(&whole.i((.., -1))?)?)?, 1e-4);
    }
    Ok(())
}

#[test]
#[ignore = "it takes a minute"]
fn twenty_losses_of_smollm2_are_pytorchs() -> Result<()> {
    let folder = situ_models::hub::fetch("HuggingFaceTB/SmolLM2-135M-Instruct", |_| {})?;
    let mut decoder = Decoder::open(folder, &test_devices()[0])?;
    decoder.set_recompute(true);
    let (got, want) = (tune(&mut decoder, "smollm2")?, numbers("/adapters/smollm2/losses"));
    let largest = values(&got)?.iter().zip(&want).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    eprintln!("the largest difference is {largest:e}");
    assert_close(&got, &want, 1e-4);
    Ok(())
}

#[test]
fn adapters_learn_over_a_quantised_base_and_load_into_another() -> Result<()> {
    let cpu = Device::cpu();
    let open = || {
        let mut decoder = Decoder::open(tiny("llama3"), &cpu)?;
        decoder.quantize(Format::Q8_0).map(|()| decoder)
    };
    let (mut trained, mut served) = (open()?, open()?);
    let base = trained.named_tensors();
    assert_eq!(base["head.Q8_0_48x32.0"].storage_id(), base["embedding.Q8_0_48x32.0"].storage_id());
    assert!(base.contains_key("layers.1.up.Q8_0_40x32.0") && trained.trainable().is_empty());
    assert_close(&tune(&mut trained, "llama3")?, &numbers("/adapters/llama3/losses"), 0.02);

    served.add_adapters(&PROJECTIONS, 4, 8.0)?;
    served.trainable().load_tensors(trained.trainable().named_tensors())?;
    assert_eq!(served.trainable()["layers.1.mlp.down_proj.lora_B.weight"].shape(), [32, 4]);
    let tokens = tokens("llama3", &cpu)?;
    assert_eq!(values(&next_logits(&served, &tokens)?)?, values(&next_logits(&trained, &tokens)?)?);

    assert_fails(served.add_adapters(&["query"], 4, 8.0), ErrorKind::Argument, &["q_proj"]);
    assert_fails(served.add_adapters(&PROJECTIONS, 0, 8.0), ErrorKind::Argument, &["rank"]);
    assert_fails(served.hidden_uncached(&tokens.i(0)?), ErrorKind::Argument, &["[batch, count]"]);
    assert_eq!(bits(&served)?, bits(&trained)?);
    Ok(())
}

#[test]
fn adapters_learn_in_mixed_precision() -> Result<()> {
    let mut decoder = Decoder::open(tiny("gemma3"), "cpu")?;
    decoder.set_recompute(true);
    let losses = situ::autocast(DType::F16, || tune(&mut decoder, "gemma3"))?;
    assert_close(&losses, &numbers("/adapters/gemma3/losses"), 0.01);
    Ok(())
}

#[test]
fn an_adapter_gives_what_its_matrix_does_in_the_dtype_of_its_input() -> Result<()> {
    let cpu = Device::cpu();
    let (mut adapter, x) = (Lora::new(5, 3, 2, &cpu)?.alpha(3.0), wave(&[4, 5], 0, &cpu)?);
    adapter.b.set(&wave(&[3, 2], 1, &cpu)?)?;
    let want = values(&x.linear(&adapter.delta()?, None)?)?;
    assert_close(&adapter.forward(&x)?, &want, 1e-6);
    let half = adapter.forward(&x.to("f16")?)?;
    assert_eq!(half.dtype(), DType::F16);
    assert_close(&half, &want, 2e-3);
    Ok(())
}
