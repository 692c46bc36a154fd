//! Each architecture of the decoder, against transformers on tiny seeded models.

use std::ops::Range;

use serde_json::json;
use situ::files::{self, Reader};
use situ::nn::Sampler;
use situ::prelude::*;
use situ_models::decoder::Decoder;

use crate::support::*;

const TOLERANCE: f32 = 1e-4;
const MODELS: [&str; 7] = ["llama2", "llama3", "mistral", "smollm3", "qwen2", "qwen3", "gemma3"];

fn tiny(path: &str, device: &Device) -> Result<Decoder> {
    Decoder::open(reference_path(&format!("tiny/{path}")), device)
}

fn sequences() -> Vec<Vec<u32>> {
    parse(&reference("decoders")["tokens"])
}

/// What transformers gives, `[sequences, positions, vocabulary]`.
fn expected(name: &str) -> Result<Tensor> {
    Reader::open(reference_path("decoders.safetensors"))?.get(name, "cpu")
}

/// Reads the first `batch` sequences in `parts`, and checks the logits at every position.
fn check(
    decoder: &Decoder,
    name: &str,
    batch: usize,
    parts: impl IntoIterator<Item = Range<usize>>,
) -> Result<()> {
    let (sequences, expected) = (sequences(), expected(name)?);
    let mut cache = decoder.cache(batch, sequences[0].len())?;
    for part in parts {
        let rows: Vec<_> = sequences[..batch].iter().map(|row| &row[part.clone()]).collect();
        let hidden = decoder.hidden(&batch_of(&rows, decoder.device())?, &mut cache)?;
        let want = expected.i((..batch, part.clone()))?.to_vec()?;
        let context = (name, decoder.device(), batch, part);
        assert_within(TOLERANCE, &decoder.logits(&hidden)?.to_vec()?, &want, context);
    }
    assert_eq!(cache.len(), cache.capacity());
    Ok(())
}

fn check_at_once_and_token_by_token(decoder: &Decoder, name: &str) -> Result<()> {
    let len = sequences()[0].len();
    check(decoder, name, 1, Some(0..len))?;
    check(decoder, name, 1, (0..len).map(|at| at..at + 1))
}

#[test]
fn each_architecture_matches_transformers_from_safetensors() -> Result<()> {
    let (_turn, devices) = devices();
    for device in &devices {
        for model in MODELS {
            check_at_once_and_token_by_token(&tiny(model, device)?, model)?;
        }
    }
    Ok(())
}

#[test]
fn each_architecture_matches_transformers_from_gguf() -> Result<()> {
    let (_turn, devices) = devices();
    for device in &devices {
        for model in MODELS {
            // The converter leaves Mistral's window out of the file.
            let name = if model == "mistral" { "mistral sliding_window" } else { model };
            check_at_once_and_token_by_token(&tiny(&format!("{model}/model.gguf"), device)?, name)?;
        }
    }
    Ok(())
}

#[test]
fn each_sequence_of_a_batch_gets_its_own_logits() -> Result<()> {
    let (_turn, devices) = devices();
    for device in &devices {
        for model in ["llama3", "mistral", "gemma3"] {
            // The second part reaches past the window, and the last starts beyond it.
            check(&tiny(model, device)?, model, 4, [0..3, 3..9, 9..10, 10..14])?;
        }
    }
    Ok(())
}

#[test]
fn settings_are_followed_in_their_old_and_new_spellings() -> Result<()> {
    let (_turn, [cpu, _]) = devices();
    for case in reference("decoders")["cases"].as_array().unwrap() {
        let folder = Folder::tiny(case["model"].as_str().unwrap());
        folder.write("config.json", case["config"].to_string());
        let decoder = Decoder::open(folder.path(), &cpu)?;
        check(&decoder, case["logits"].as_str().unwrap(), 1, [0..13, 13..14])?;
    }
    Ok(())
}

#[test]
fn gemma_is_found_among_the_shards_of_a_model_that_also_sees() -> Result<()> {
    let (folder, (_turn, [cpu, _])) = (Folder::new(), devices());
    let text = Reader::open(reference_path("tiny/gemma3/model.safetensors"))?.get_all(&cpu)?;
    let mut weights: Vec<_> =
        text.into_iter().map(|(name, x)| (format!("language_model.{name}"), x)).collect();
    weights.push(("vision_tower.head.weight".into(), Tensor::ones([2, 2], &cpu)?));
    let mut index = json!({});
    for (at, shard) in weights.chunks(50).enumerate() {
        let file = format!("model-{at}.safetensors");
        files::save(folder.join(&file), shard.iter().map(|(name, x)| (name, x)))?;
        shard.iter().for_each(|(name, _)| index["weight_map"][name] = json!(file));
    }
    folder.set(&json!({
        "model.safetensors.index.json": index,
        "config.json": {"model_type": "gemma3", "text_config": reference("tiny/gemma3/config")},
    }));
    check(&Decoder::open(folder.path(), &cpu)?, "gemma3", 1, Some(0..14))
}

#[test]
fn a_refused_prompt_leaves_the_cache_fit_for_use() -> Result<()> {
    let (_turn, devices) = devices();
    let (tokens, want) = (&sequences()[0], expected("llama3")?.i((0, -1))?.to_vec()?);
    for device in &devices {
        let decoder = tiny("llama3", device)?;
        let mut cache = decoder.cache(1, tokens.len())?;
        decoder.read(&tokens[..5], &mut cache)?;
        for (prompt, cause) in
            [(&[][..], "needs a prompt"), (&[3, 48], "no token 48"), (tokens, "at most 14")]
        {
            let error = decoder.read(prompt, &mut cache).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert!(decoder.forward(&batch_of(&[tokens], device)?, &mut cache).is_err());
        assert!(decoder.forward(&batch_of(&[[3], [4]], device)?, &mut cache).is_err());
        let logits = decoder.read(&tokens[5..], &mut cache)?;
        assert_within(TOLERANCE, &logits.to_vec()?, &want, device);
    }
    Ok(())
}

#[test]
fn a_generation_ends_when_the_cache_is_full() -> Result<()> {
    let (_turn, devices) = devices();
    for device in &devices {
        let decoder = tiny("llama3", device)?;
        let mut cache = decoder.cache(1, 9)?;
        let generation = decoder.generate(&mut cache, &[3, 4, 5], Sampler::new())?;
        // The last token needs no room, since it is never read.
        assert_eq!(generation.collect::<Result<Vec<_>>>()?.len(), 7, "{device}");
    }
    Ok(())
}
