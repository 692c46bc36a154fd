//! `situ embed`, and BERT.

use std::process::Command;

use serde_json::{Value, json};
use situ::{Tensor, files};
use situ_models::Weights;
use situ_models::bert::{self, Batch, Bert};

use crate::support::*;

const TOLERANCE: f32 = 5e-5;

fn embeddings(command: &mut Command) -> Vec<Vec<f32>> {
    fetch(MINILM, "model.safetensors");
    parse(&command.json()["embeddings"])
}

#[test]
fn minilm_matches_pytorch_on_every_device() {
    let reference = reference("minilm");
    let want: Vec<Vec<f32>> = parse(&reference["embeddings"]);
    for mut command in on_every_device(&["embed", "--json"]) {
        let got = embeddings(command.args(parse::<Vec<String>>(&reference["texts"])));
        assert_eq!(got.len(), want.len());
        assert_within(TOLERANCE, &got.concat(), &want.concat(), command);
    }
}

#[test]
fn a_file_from_windows_gives_its_lines_embeddings_in_order() {
    let reference = reference("minilm");
    let (texts, want): (Vec<String>, Vec<Vec<f32>>) =
        (parse(&reference["texts"]), parse(&reference["embeddings"]));
    let picks = [0, 9, 1, 8, 0];
    let content = format!("\u{feff}{}\r\n", picks.map(|at| texts[at].as_str()).join("\r\n\r\n"));
    let utf16: Vec<u8> = content.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::new();
    let got = embeddings(&mut situ(&["embed", "--json", "--file", &folder.write("a.txt", utf16)]));
    assert_within(TOLERANCE, &got.concat(), &picks.map(|at| &want[at][..]).concat(), "UTF-16");

    situ(&["embed", "--file", &folder.write("blank.txt", "\r\n \n")]).fails_with("has no text");
    let huge = folder.join("huge.txt");
    std::fs::File::create(&huge).unwrap().set_len((1 << 30) + 1).unwrap();
    situ(&["embed", "--file", &huge]).fails_with("limit of 1 GiB");
}

#[test]
fn tables_show_similarity_and_no_raw_control_character() {
    fetch(MINILM, "model.safetensors");
    let pair = ["A cat is asleep on the warm windowsill.", "Hello.\x07"];
    let want: Vec<Vec<f32>> = parse(&reference("minilm")["embeddings"]);
    let cosine: f32 = want[0].iter().zip(&want[1]).map(|(a, b)| a * b).sum();
    let table = situ(&["embed"]).args(pair).text();
    let last: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(last, ["2", r"Hello.\u{7}", &format!("{cosine:.2}"), "1.00"]);

    // Past a screenful, each text is shown with its nearest neighbour.
    let numbers = (0..300).map(|number| number.to_string());
    let table = situ(&["embed", "A kitten dozes."]).args(numbers).arg(pair[0]).text();
    assert_eq!(table.lines().count(), 303);
    assert!(table.ends_with("1    A kitten dozes.\n"), "{table}");
}

#[test]
fn a_folders_pooling_and_length_limit_are_followed() {
    let reference = reference("pooling");
    let folder = Folder::of(MINILM, &["tokenizer.json"]);
    let limit = json!({"max_seq_length": reference["max_length"]});
    folder.write("sentence_bert_config.json", limit.to_string());
    let check = |modes: &[&str]| {
        let mut command = situ(&["embed", "--json", "--model", folder.path()]);
        let got = embeddings(command.args(parse::<Vec<String>>(&reference["texts"])));
        for (text, got) in got.iter().enumerate() {
            assert_eq!(got.len(), 384 * modes.len());
            for (got, mode) in got.chunks(384).zip(modes) {
                let want: Vec<f32> = parse(&reference[mode][text]);
                assert_within(TOLERANCE, &got[..8], &want, mode);
            }
        }
    };
    check(&["mean"]);

    folder.write(
        "modules.json",
        r#"[{"path": "pool", "type": "sentence_transformers.models.Pooling"}]"#,
    );
    let flags = json!({
        "pooling_mode_cls_token": true,
        "pooling_mode_max_tokens": true,
        "pooling_mode_mean_tokens": false,
        "pooling_mode_mean_sqrt_len_tokens": true,
    });
    folder.write("pool/config.json", flags.to_string());
    check(&["cls", "max", "mean_sqrt_len_tokens"]);
    folder.write("pool/config.json", "\u{feff}{\"pooling_mode\": \"cls\"}");
    check(&["cls"]);
}

#[test]
fn sharded_weights_with_a_prefix_and_old_names_give_the_same_embedding() -> situ::Result<()> {
    let _turn = devices();
    let folder = Folder::of(MINILM, &["tokenizer.json"]);
    let rename = |(name, tensor): (String, Tensor)| {
        let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        (format!("bert.{name}"), tensor)
    };
    let weights: Vec<_> =
        files::load(folder.join("model.safetensors"), "cpu")?.into_iter().map(rename).collect();
    std::fs::remove_file(folder.join("model.safetensors")).unwrap();
    let mut index = json!({});
    for (number, shard) in weights.chunks(60).enumerate() {
        let file = format!("part-{number}.safetensors");
        files::save(folder.join(&file), shard.iter().cloned())?;
        shard.iter().for_each(|(name, _)| index["weight_map"][name] = json!(file));
    }
    folder.write("model.safetensors.index.json", index.to_string());

    let got = embeddings(&mut situ(&["embed", "--json", "--model", folder.path(), "Hello."]));
    let want: Vec<f32> = parse(&reference("pooling")["mean"][0]);
    assert_within(TOLERANCE, &got[0][..8], &want, "sharded");
    Ok(())
}

#[test]
fn a_model_that_cannot_run_is_refused_by_name() {
    let refused = |spoil: &dyn Fn(&Folder), cause| {
        let folder = Folder::of(MINILM, &["tokenizer.json"]);
        spoil(&folder);
        situ(&["embed", "--model", folder.path(), "text"]).fails_with(cause);
    };
    let settings: [(&str, Value, &str); 6] = [
        ("model_type", json!("mpnet"), "is for `mpnet`, but this command runs BERT models"),
        ("hidden_act", json!("mish"), "mish"),
        ("position_embedding_type", json!("relative_key"), "`position_embedding_type`"),
        ("num_attention_heads", json!(0), "0 heads"),
        ("num_hidden_layers", json!(7), "have no encoder.layer.6"),
        ("hidden_size", json!(768), "config.json implies [30522, 768]"),
    ];
    for (key, value, cause) in settings {
        refused(&|folder| folder.edit_config(|config| config[key] = value.clone()), cause);
    }
    for (file, content, cause) in [
        ("config.json", "{\n\"model_type\": ", "line 2"),
        (
            "modules.json",
            r#"[{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]"#,
            "`Dense` module",
        ),
        (
            "modules.json",
            r#"[{"path": "..", "type": "sentence_transformers.models.Pooling"}]"#,
            "outside its folder",
        ),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ] {
        refused(&|folder| drop(folder.write(file, content)), cause);
    }
    situ(&["embed", "--model", Folder::new().path(), "text"]).fails_with("has no config.json");
}

#[test]
fn a_repeated_forward_pass_allocates_and_compiles_nothing() -> situ::Result<()> {
    let weights = fetch(MINILM, "model.safetensors");
    let ids: Vec<Vec<u32>> = parse(&reference("minilm")["token_ids"]);
    let (_turn, devices) = devices();
    for device in devices {
        let model = Bert::load(&bert::Config::MINILM, &Weights::open(&weights, &device)?)?;
        let forward = || model.forward(&Batch::new(&ids[..4], &device)?)?.to_vec::<f32>();
        let first = forward()?;
        let before = device.stats();
        assert_eq!(forward()?, first, "{device}");
        let after = device.stats();
        assert!(after.dispatches > before.dispatches, "{device}");
        assert_eq!(after.allocations, before.allocations, "{device}");
        assert_eq!(after.pipelines, before.pipelines, "{device}");
    }
    Ok(())
}
