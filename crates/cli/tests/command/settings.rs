//! Each setting that changes a model's answer is followed as the reference libraries follow it, or
//! is refused by name.

use std::process::Command;

use image::{Rgb, RgbImage};
use serde_json::{Value, json};
use situ::files::Format;

use crate::support::*;

/// The files and the answer of each reference case for `command`.
fn cases(command: &str) -> Vec<(Value, Value)> {
    let cases: Vec<Value> = parse(&reference("settings")[command]);
    cases.into_iter().map(|mut case| (case["files"].take(), case["answer"].take())).collect()
}

/// A model for `command` with `files` set, and the command on the references' input.
fn run(command: &str, files: &Value) -> (Folder, Command) {
    let (folder, input): (_, Vec<String>) = match command {
        "embed" => (Folder::tiny("bert"), parse(&reference("settings")["texts"])),
        "generate" => (Folder::tiny("gpt2"), vec![parse(&reference("settings")["prompt"])]),
        _ => {
            let folder = Folder::of(RESNET18, &[]);
            let shade =
                |x, y, channel: u32| (64 + (x / 25 * 37 + y / 25 * 59 + channel * 83) % 128) as u8;
            let image = RgbImage::from_fn(400, 150, |x, y| Rgb([0, 1, 2].map(|c| shade(x, y, c))));
            let path = folder.join("image.bmp");
            image.save(&path).unwrap();
            (folder, vec![path])
        }
    };
    folder.set(files);
    let mut run = situ(&[command, "--model", folder.path()]);
    run.args(input).env("SITU_DEVICE", "cpu");
    (folder, run)
}

#[test]
fn embed_follows_its_settings() {
    for (files, want) in cases("embed") {
        let (_folder, mut command) = run("embed", &files);
        if files.to_string().contains("similarity_fn_name") {
            let table = command.text();
            let score = table.split_whitespace().nth_back(1).unwrap().parse().unwrap();
            // The table has two decimals.
            assert_within(0.0051, &[score], &[parse(&want["similarity"])], &files);
        }
        let got: Vec<Vec<f32>> = parse(&command.arg("--json").json()["embeddings"]);
        assert_within(
            5e-5,
            &got.concat(),
            &parse::<Vec<Vec<f32>>>(&want["embeddings"]).concat(),
            files,
        );
    }
}

#[test]
fn generate_follows_its_settings() {
    for (files, want) in cases("generate") {
        assert_eq!(run("generate", &files).1.arg("--json").json()["ids"], want["ids"], "{files}");
    }
}

#[test]
fn a_model_that_asks_to_sample_does_unless_the_command_line_says_otherwise() {
    let ids = |settings: Value, options: &[&str]| {
        let (_folder, mut command) = run("generate", &json!({"generation_config.json": settings}));
        parse::<Vec<u32>>(&command.args(["--json", "--seed", "1"]).args(options).json()["ids"])
    };
    let greedy: Vec<u32> = parse(&cases("generate")[0].1["ids"]);
    assert_ne!(ids(json!({"do_sample": true}), &[]), greedy);
    assert_eq!(ids(json!({"do_sample": true}), &["--temperature", "0"]), greedy);
    assert_eq!(ids(json!({"do_sample": true, "temperature": 1e-9}), &[]), greedy);
    assert_eq!(ids(json!({"do_sample": true, "top_p": 0.001}), &[]), greedy);
    assert_eq!(ids(json!({"top_k": 1}), &["--temperature", "5", "--device", "gpu"]), greedy);
    assert_eq!(ids(json!({"typical_p": 0.5}), &["--max-tokens", "3"]), greedy[..3]);
}

#[test]
fn without_a_generation_config_the_settings_in_config_json_count() {
    let (files, want) = &cases("generate")[1];
    let (folder, mut command) =
        run("generate", &json!({"config.json": files["generation_config.json"]}));
    std::fs::remove_file(folder.join("generation_config.json")).unwrap();
    assert_eq!(command.args(["--json", "--max-tokens", "24"]).json()["ids"], want["ids"]);
}

#[test]
fn a_checkpoints_own_head_is_used() -> situ::Result<()> {
    let _turn = devices();
    let (folder, mut command) = run("generate", &json!({}));
    let path = folder.join("model.safetensors");
    let mut weights = situ::files::load(&path, "cpu")?;
    // With its rows in reverse, the head chooses the token at the mirrored place.
    let head = weights["transformer.wte.weight"].flip(0)?;
    let last = head.shape()[0] - 1;
    weights.insert("lm_head.weight".into(), head);
    situ::files::save(&path, weights)?;
    let first: usize = parse(&cases("generate")[0].1["ids"][0]);
    assert_eq!(command.arg("--json").json()["ids"][0], last - first);
    Ok(())
}

#[test]
fn weights_of_a_deeper_resnet_are_refused() -> situ::Result<()> {
    let _turn = devices();
    let (folder, mut command) = run("classify", &json!({}));
    let mut weights = situ::files::load(folder.join("model.safetensors"), "cpu")?;
    weights.insert("layer1.2.conv1.weight".into(), weights["layer1.1.conv1.weight"].clone());
    folder.write("model.safetensors", situ::files::to_bytes(Format::Safetensors, weights)?);
    command.fails_with("deeper `architecture`");
    Ok(())
}

#[test]
fn classify_follows_its_settings() {
    for (files, want) in cases("classify") {
        let best = run("classify", &files).1.arg("--json").json()["classes"][0].take();
        assert_eq!(best["id"], want["id"], "{files}");
        // Pillow rounds the pixels between its two passes of scaling, and `image` does not.
        let want: f32 = parse(&want["probability"]);
        assert_within(0.05 * want, &[parse(&best["probability"])], &[want], files);
    }
}

#[test]
fn a_setting_that_is_not_followed_is_refused_by_name() {
    let (config, tokenizer, generation) =
        ("config.json", "tokenizer_config.json", "generation_config.json");
    let (transformer, whole) = ("sentence_bert_config.json", "config_sentence_transformers.json");
    let module = |class: &str| json!([{"path": "", "type": class}]);
    for (command, file, keys, cause) in [
        ("embed", config, json!({"hidden_size": "8"}), "hidden_size: invalid type"),
        ("embed", config, json!({"is_decoder": true}), "`is_decoder`"),
        ("embed", config, json!({"pruned_heads": {"0": [1]}}), "`pruned_heads`"),
        ("embed", config, json!({"auto_map": {"AutoModel": "own.Model"}}), "`auto_map`"),
        ("embed", "adapter_config.json", json!({"r": 8}), "adapter_config.json"),
        ("embed", tokenizer, json!({"tokenizer_class": "BertJapaneseTokenizer"}), "Japanese"),
        ("embed", tokenizer, json!({"padding_side": "left"}), "`padding_side`"),
        ("embed", tokenizer, json!({"truncation_side": "both"}), "`truncation_side`"),
        ("embed", tokenizer, json!({"do_lower_case": "false"}), "`do_lower_case`"),
        ("embed", tokenizer, json!({"cls_token": "[MASK]"}), "`cls_token`"),
        ("embed", "added_tokens.json", json!({"cat": 3}), "should have the id 3"),
        ("embed", transformer, json!({"config_args": {"hidden_act": "relu"}}), "`config_args`"),
        ("embed", transformer, json!({"transformer_task": "fill-mask"}), "`transformer_task`"),
        ("embed", whole, json!({"model_type": "SparseEncoder"}), "`model_type`"),
        ("embed", whole, json!({"default_prompt_name": "lost"}), "no such prompt"),
        ("embed", whole, json!({"similarity_fn_name": "maxsim"}), "`similarity_fn_name`"),
        ("embed", "1_Pooling/config.json", json!({"pooling_mode_median": true}), "median"),
        ("embed", "modules.json", module("own.Transformer"), "`own.Transformer`"),
        ("embed", "modules.json", module("sentence_transformers.Normalize"), "in that order"),
        ("embed", "modules.json", module("sentence_transformers.Transformer"), "no Pooling"),
        ("generate", config, json!({"quantization_config": {"bits": 4}}), "`quantization_config`"),
        ("generate", tokenizer, json!({"add_bos_token": true}), "`add_bos_token`"),
        ("generate", generation, json!({"num_beams": 4}), "`num_beams` to 4"),
        ("generate", generation, json!({"stop_strings": ["."]}), "`stop_strings`"),
        ("generate", generation, json!({"do_sample": true, "typical_p": 0.9}), "`typical_p`"),
        ("classify", config, json!({"model_args": {"output_stride": 8}}), "`output_stride`"),
        ("classify", config, json!({"model_args": {"aa_layer": "avg"}}), "`aa_layer`"),
        ("classify", config, json!({"global_pool": "max"}), "`global_pool`"),
        ("classify", config, json!({"pretrained_cfg": {"crop_mode": "rrc"}}), "`crop_mode`"),
        ("classify", config, json!({"pretrained_cfg": {"label_offset": 1}}), "`label_offset`"),
    ] {
        run(command, &json!({file: keys})).1.fails_with(cause);
    }
}

#[test]
fn settings_that_change_nothing_are_let_through() {
    let files = json!({
        "config.json": {"pruned_heads": {}, "auto_map": null, "a_note": "mine", "n_embd": 8.0},
        "generation_config.json": {"num_beams": 1, "guidance_scale": 1.0, "length_penalty": 2.0},
        "tokenizer_config.json": {"padding_side": "left", "clean_up_tokenization_spaces": true},
    });
    assert_eq!(
        run("generate", &files).1.arg("--json").json()["ids"],
        cases("generate")[0].1["ids"]
    );
}
