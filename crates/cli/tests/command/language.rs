//! `situ generate` and `situ bench` with a language model's files, sound and damaged.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn generate(model: &str) -> Command {
    situ(&["generate", "--device", "cpu", "--json", "--model", model, "one"])
}

#[test]
fn a_gguf_file_and_a_folder_continue_a_text_as_transformers_does() {
    let want = &reference("talker")["continued"];
    for model in ["tiny/talker/model.gguf", "tiny/talker"].map(reference_path) {
        let prompt = want["prompt"].as_str().unwrap();
        let arguments = ["generate", "--max-tokens", "12", "--model", &model, prompt];
        for mut command in on_every_device(&arguments) {
            assert_eq!(command.arg("--json").json()["ids"], want["ids"], "{command:?}");
        }
        assert_eq!(situ(&arguments).text(), parse::<String>(&want["text"]) + "\n");
    }
}

#[test]
fn each_sampling_option_takes_effect() {
    let model = reference_path("tiny/talker/model.gguf");
    let ids = |options: &str| {
        let mut command = generate(&model);
        command.args(["--max-tokens", "24"]).args(options.split_whitespace()).json()["ids"].take()
    };
    let (greedy, hot) = (ids(""), "--temperature 5 --seed 1");
    assert_ne!(ids(hot), greedy);
    assert_eq!(ids(hot), ids(hot));
    assert_ne!(ids("--repetition-penalty 9"), greedy);
    for only_the_best in ["--top-k 1", "--top-p 0.000001", "--top-p 0", "--min-p 1"] {
        assert_eq!(ids(&format!("{hot} {only_the_best}")), greedy, "{only_the_best}");
    }
    generate(&model).args(["--top-p", "2"]).fails_with("from 0 to 1");
}

#[test]
fn bench_gives_both_speeds() {
    let model = reference_path("tiny/llama3/model.gguf");
    let bench = |options: &str| {
        let mut command = situ(&["bench", "--device", "cpu", "--model", &model]);
        command.args(options.split(' '));
        command
    };
    let speeds = bench("--prompt-tokens 8 --new-tokens 3 --depth 4 --batch 2 --json").json();
    for key in ["prompt_tokens_per_second", "new_tokens_per_second"] {
        assert!(speeds[key].as_f64().is_some_and(|speed| speed > 0.0), "{speeds}");
    }
    let text = bench("--prompt-tokens 0 --new-tokens 3").text();
    assert!(text.contains("3 new tokens") && !text.contains("prompt"), "{text}");
    bench("--prompt-tokens 257").fails_with("the model has 256");
}

#[test]
fn an_unknown_or_damaged_gguf_file_is_refused_with_its_cause() {
    let (folder, sound) = (Folder::new(), &tiny_files("talker")["model.gguf"]);
    let mut not_numbers = sound.clone();
    not_numbers.iter_mut().rev().take(2000).for_each(|byte| *byte = 0xff);
    for (content, cause) in [
        (respelled(sound, "llama", "mamba"), "the architecture is `mamba`"),
        (respelled(sound, "llama.block_count", "llama.block_xxxxx"), "lacks `llama.block_count`"),
        (respelled(sound, "blk.1.ffn_up.weight", "blk.1.ffn_xx.weight"), "blk.1.ffn_up.weight"),
        (respelled(sound, "output.weight", "gating.weight"), "gating.weight"),
        (not_numbers, "may be damaged"),
        (sound[..sound.len() - 100].to_vec(), "model.gguf"),
        (sound[..3000].to_vec(), "model.gguf"),
        (Vec::new(), "model.gguf"),
        (b"<!DOCTYPE html><title>Not found</title>".to_vec(), "model.gguf"),
    ] {
        generate(&folder.write("model.gguf", content)).fails_with(cause);
    }
    generate(&folder.join("absent.gguf")).fails_with("there is no file");
    generate(&reference_path("tiny/talker/model.safetensors")).fails_with("name the folder");
    let untuned = reference_path("tiny/llama3/model.gguf");
    situ(&["chat", "--device", "cpu", "--model", &untuned]).fails_with("no chat template");
}

#[test]
fn settings_that_cannot_be_followed_are_refused_by_name() {
    for (keys, cause) in [
        (json!({"model_type": "mamba"}), "is for `mamba`"),
        (json!({"rope_scaling": {"rope_type": "yarn", "factor": 4}}), "yarn"),
        (json!({"rope_scaling": {"rope_type": "linear", "factor": 0}}), "`factor`"),
        (json!({"quantization_config": {"bits": 4}}), "`quantization_config`"),
        (json!({"hidden_act": "relu"}), "`hidden_act`"),
        (json!({"hidden_size": "32"}), "`hidden_size`"),
        (json!({"hidden_size": 64}), "settings imply"),
        (json!({"num_attention_heads": 0}), "0 heads"),
        (json!({"num_key_value_heads": 3}), "share 3"),
        (json!({"num_hidden_layers": 1}), "model.layers.1."),
        (json!({"num_hidden_layers": 3}), "model.layers.2."),
        (json!({"num_hidden_layers": 1u64 << 40}), "too many"),
    ] {
        let folder = Folder::tiny("talker");
        folder.set(&json!({"config.json": keys}));
        generate(folder.path()).fails_with(cause);
    }
}
