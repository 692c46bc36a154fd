//! `situ generate`, and GPT-2.

use serde::Deserialize;
use serde_json::json;
use situ_models::Weights;
use situ_models::gpt2::{Config, Gpt2};

use crate::support::*;

const TOLERANCE: f32 = 2e-3;

#[derive(Deserialize)]
struct Case {
    prompt: String,
    prompt_ids: Vec<u32>,
    top20_ids: Vec<usize>,
    top20_logits: Vec<f32>,
    greedy_ids: Vec<u32>,
    greedy_logits: Vec<f32>,
    greedy_text: String,
}

fn cases() -> Vec<Case> {
    fetch(DISTILGPT2, "model.safetensors");
    parse(&reference("distilgpt2")["cases"])
}

#[test]
fn greedy_text_matches_pytorch_on_every_device() {
    let commands = on_every_device(&["generate", "--json", "--max-tokens", "8"]);
    for (mut command, case) in commands.into_iter().zip(cases()) {
        let output = command.arg(case.prompt).json();
        assert_eq!(output["ids"], json!(case.greedy_ids[..8]), "{command:?}");
        let text: String = parse(&output["text"]);
        assert!(text.len() >= 8 && case.greedy_text.starts_with(&text), "{command:?}: {text}");
    }
}

#[test]
fn logits_match_pytorch_at_every_step() -> situ::Result<()> {
    let (cases, weights) = (cases(), fetch(DISTILGPT2, "model.safetensors"));
    let (_turn, devices) = devices();
    for device in devices {
        let model = Gpt2::load(&Config::DISTILGPT2, &Weights::open(&weights, &device)?)?;
        for case in &cases {
            let (logits, mut cache) = model.start(&case.prompt_ids, case.greedy_ids.len())?;
            let mut logits = logits.to_vec::<f32>()?;
            let top: Vec<f32> = case.top20_ids.iter().map(|&id| logits[id]).collect();
            assert_within(TOLERANCE, &top, &case.top20_logits, &device);
            for (&id, &want) in case.greedy_ids.iter().zip(&case.greedy_logits) {
                let best = logits[id as usize];
                assert_within(TOLERANCE, &[best], &[want], (&device, id));
                assert!(logits.iter().all(|&logit| logit <= best), "{id} on {device}");
                logits = model.step(id, &mut cache)?.to_vec()?;
            }
            assert!(model.step(0, &mut cache).is_err(), "the cache is full");
        }
    }
    Ok(())
}

#[test]
fn the_cache_is_updated_in_place() -> situ::Result<()> {
    const CAPACITY: usize = 1 << 15;
    let config = Config {
        vocab_size: 10,
        n_positions: CAPACITY,
        n_embd: 48,
        n_layer: 2,
        ..Config::DISTILGPT2
    };
    let (_turn, devices) = devices();
    for device in devices {
        let model = Gpt2::load(&config, &Weights::seeded(&device))?;
        let (logits, mut cache) = model.start(&[1, 2, 3], CAPACITY - 3)?;
        logits.block_until_ready()?;
        device.empty_cache();
        let held = |stats: situ::Stats| stats.live_bytes + stats.cached_bytes;
        let before = held(device.stats());
        for token in 0..10 {
            model.step(token, &mut cache)?.block_until_ready()?;
        }
        // A copy would need one more buffer of this size, which the pool would then keep.
        let one_buffer = (CAPACITY * config.n_embd * 4) as u64;
        assert!(held(device.stats()) < before + one_buffer, "{device}");
    }
    Ok(())
}

#[test]
fn streaming_shows_the_prompt_and_then_the_same_text() {
    let case = &cases()[2];
    let text = situ(&["generate", "--max-tokens", "32", &case.prompt]).text();
    assert_eq!(text, format!("{}{}\n", case.prompt, case.greedy_text));
    assert_eq!(situ(&["generate", "--max-tokens", "0", "\x1b[2J"]).text(), "\\u{1b}[2J\n");
}

#[test]
fn sampling_repeats_with_its_seed_and_leaves_the_greedy_path() {
    let case = &cases()[0];
    let sample = |seed| {
        let options = ["--json", "--max-tokens", "12", "--temperature", "1", "--seed", seed];
        parse::<Vec<u32>>(&situ(&["generate", &case.prompt]).args(options).json()["ids"])
    };
    let first = sample("1");
    assert_ne!(first, case.greedy_ids[..12]);
    assert_eq!(first, sample("1"));
    assert_ne!(first, sample("2"));
}

#[test]
fn a_prompt_past_the_context_and_another_architecture_are_refused() {
    situ(&["generate", &" word".repeat(1024)]).fails_with("the prompt has 1024 tokens");
    situ(&["generate", "--model", MINILM, "text"]).fails_with("is for `bert`");
}
