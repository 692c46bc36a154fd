//! `situ check`. The whole corpus runs in the suite under `tests`.

use std::fs;
use std::path::Path;

use situ::{Tensor, files};
use tempfile::TempDir;

use crate::support::{Expect, situ};

const CASES: &str = r#"
{"name": "right", "op": "mul", "inputs": [{"tensor": "x"}, {"scalar": 2.0}], "outputs": [{"tensor": "double"}], "cotangents": ["x"], "grads": [{"tensor": "double"}, null]}
{"name": "wrong value\u001b[2J", "op": "neg", "inputs": [{"tensor": "x"}], "outputs": [{"tensor": "x"}]}
{"name": "wrong gradient", "op": "mul", "inputs": [{"tensor": "x"}, {"scalar": 2.0}], "outputs": [{"tensor": "double"}], "cotangents": ["x"], "grads": [{"tensor": "x"}, null]}
{"name": "wrong error", "op": "neg", "inputs": [{"tensor": "x"}], "error": "shape"}
{"name": "unknown op", "op": "fly", "inputs": [{"tensor": "x"}], "error": "argument"}
"#;

fn folder(lines: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let tensors = [("x", [1.0, 2.0]), ("double", [2.0, 4.0])];
    let tensors = tensors.map(|(name, values)| (name, Tensor::new(values).unwrap()));
    files::save(folder.path().join("own.safetensors"), tensors).unwrap();
    fs::write(folder.path().join("own.jsonl"), lines).unwrap();
    folder
}

fn check(folder: &Path) -> std::process::Command {
    situ(&["check", "--device", "gpu", "--cases", folder.to_str().unwrap()])
}

#[test]
fn a_filter_runs_part_of_the_built_in_corpus_and_only_f64_is_skipped() {
    let mut command = situ(&["check", "--device", "gpu", "--filter", "eye/dtype"]);
    // Only Vulkan has f64.
    if situ::Device::gpu(0).unwrap().info().api == situ::Api::Vulkan {
        assert!(command.text().ends_with("\n10 passed, 0 failed, 0 skipped\n"));
    }
    let limited = command.env("SITU_GPU_LIMITS", "webgpu").text();
    assert!(limited.ends_with("\n9 passed, 0 failed, 1 skipped\n"), "{limited}");
}

#[test]
fn shards_share_out_the_cases() {
    let passed = ["1/3", "2/3", "3/3"].map(|shard| {
        let report =
            situ(&["check", "--device", "cpu", "--filter", "eye/dtype", "--shard", shard]).text();
        report.lines().last().unwrap().split(' ').next().unwrap().to_owned()
    });
    assert_eq!(passed, ["4", "3", "3"]);
    situ(&["check", "--shard", "0/3"]).fails_with("K from 1 to N");
}

#[test]
fn each_failure_is_printed_with_the_adapter_and_driver() {
    let saved_by_notepad = format!("\u{feff}{}", CASES.replace('\n', "\r\n"));
    let output = check(folder(saved_by_notepad.as_bytes()).path()).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(report.ends_with("\n1 passed, 4 failed, 0 skipped\n"), "{report}");

    let info = situ::Device::gpu(0).unwrap().info().clone();
    let place = format!("on gpu:0 ({}, {})", info.adapter, info.driver);
    for failure in [
        format!(r"wrong value\u{{1b}}[2J {place}: output 0: element 0 is -1.0, not 1.0"),
        format!("wrong gradient {place}: the gradient of input 0: element 0 is 2.0, not 1.0"),
        format!("wrong error {place}: expected a `shape` error, but got values"),
        format!("unknown op {place}: "),
    ] {
        assert!(report.contains(&failure), "no {failure:?} in:\n{report}");
    }
}

#[test]
fn cases_that_cannot_be_run_name_the_cause() {
    check(folder(b"\n{\"name\": 1}").path()).fails_with("own.jsonl: line 2 is not a case");
    let half = br#"{"name": "a", "op": "neg", "outputs": [{"tensor": "t"}], "cotangents": ["t"], "inputs": [null]}"#;
    check(folder(half).path()).fails_with("line 1 needs `cotangents` for each output and `grads`");
    check(folder(b"\n").path()).fails_with("files are empty");
    check(TempDir::new().unwrap().path()).fails_with("has no .jsonl files");
    situ(&["check", "--filter", "no such op"]).fails_with("no case has");
}
