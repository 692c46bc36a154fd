//! Language models by their names, on a stand-in for the Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::json;

use crate::mock_hub::Hub;
use crate::support::*;

fn generate(hub: &Hub, home: &Folder, name: &str) -> Command {
    let prompt = parse::<String>(&reference("talker")["continued"]["prompt"]);
    let options = ["--device", "cpu", "--json", "--max-tokens", "12", "--model", name];
    hub.situ(home, &[&["generate", &prompt][..], &options].concat())
}

/// Gives the files that the command has downloaded.
#[track_caller]
fn assert_right(hub: &Hub, home: &Folder, name: &str) -> BTreeSet<String> {
    let earlier = hub.requests().len();
    assert_eq!(generate(hub, home, name).json()["ids"], reference("talker")["continued"]["ids"]);
    let downloads = hub.requests().into_iter().skip(earlier).filter(|x| !x.is_head);
    downloads.map(|x| x.file).filter(|file| file != "listing").collect()
}

#[track_caller]
fn assert_cached(hub: &Hub, home: &Folder, name: &str) {
    let asked = hub.requests().len();
    assert_right(hub, home, name);
    assert_eq!(hub.requests()[asked..].iter().map(|x| &x.file).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn safetensors_are_downloaded_once() {
    let (hub, home) = (Hub::serving(tiny_files("talker"), |_, _| {}), Folder::new());
    let mut wanted: BTreeSet<_> = tiny_files("talker").into_keys().collect();
    wanted.remove("model.gguf");
    assert_eq!(assert_right(&hub, &home, "some/model"), wanted);
    assert_cached(&hub, &home, "some/model");
}

#[test]
fn a_gguf_file_is_chosen_by_its_tag_or_name_and_downloaded_once() {
    let names = ["mmproj-Q8_0.gguf", "talker-Q4_K_M.gguf", "talker-Q8_0.gguf", "talker-f16.gguf"];
    let files = names.map(|name| (name.to_owned(), tiny_files("talker")["model.gguf"].clone()));
    let hub = Hub::serving(files.into(), |_, _| {});
    for (name, file) in [
        ("some/model", names[1]),
        ("some/model:q8_0", names[2]),
        ("some/model/talker-f16.gguf", names[3]),
    ] {
        let home = Folder::new();
        assert_eq!(assert_right(&hub, &home, name), [file.to_owned()].into());
        assert_cached(&hub, &home, name);
        let offline = generate(&hub, &home, name).env("HF_HUB_OFFLINE", "1").json();
        assert_eq!(offline["ids"], reference("talker")["continued"]["ids"]);
    }
    let home = Folder::new();
    generate(&hub, &home, "some/model:Q2_K").fails_with("no GGUF file with `Q2_K`");
    generate(&hub, &home, "some/model/other.gguf").fails_with("has no other.gguf");
}

#[test]
fn an_unknown_architecture_is_refused_before_its_weights_arrive() {
    let mut files = tiny_files("talker");
    files.insert("config.json".into(), json!({"model_type": "mamba"}).to_string().into());
    let hub = Hub::serving(files, |_, _| {});
    generate(&hub, &Folder::new(), "some/model").fails_with("is for `mamba`");
    assert!(hub.transfers().is_empty());
}

#[test]
fn a_stub_of_a_config_and_a_cached_file_with_a_longer_tag_are_passed_over() {
    let names = ["talker-BF16.gguf", "talker.F16.gguf"];
    let model = &tiny_files("talker")["model.gguf"];
    let mut files: BTreeMap<_, _> = names.map(|name| (name.to_owned(), model.clone())).into();
    files.insert("config.json".into(), json!({"model_type": "llama"}).to_string().into());
    let (hub, home) = (Hub::serving(files, |_, _| {}), Folder::new());
    assert_right(&hub, &Folder::new(), "some/model");
    for (tag, file) in ["bf16", "f16"].into_iter().zip(names) {
        assert!(assert_right(&hub, &home, &format!("some/model:{tag}")).contains(file));
    }
}
