//! `situ check --onnx` and `situ run`.

use std::fs;

use serde_json::json;
use situ::{Result, files};
use tempfile::TempDir;

use crate::support::{Expect, on_every_device, situ};
use crate::{assert_close, stored, written};

/// The report, which is shown if a case failed.
fn report(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{report}");
    report
}

#[test]
fn the_node_tests_pass_on_the_cpu_and_a_sample_of_them_on_the_gpu() {
    let folder = written("nodes");
    let [mut cpu, mut gpu, _] = on_every_device(&["check", "--onnx", folder.to_str().unwrap()]);
    let all = report(&mut cpu);
    assert!(all.ends_with("\n1870 passed, 0 failed, 65 skipped\n"), "{all}");
    assert!(all.contains("skipped test_bernoulli: its result is random"));
    assert!(all.contains("Situ does not support the op ImageDecoder"));
    report(gpu.args(["--shard", "3/10"]));
}

#[test]
fn our_own_models_give_onnx_runtimes_answers() {
    let folder = written("ours");
    let [cpu, _, limited] = on_every_device(&["check", "--onnx", folder.to_str().unwrap()]);
    for mut command in [cpu, limited] {
        let report = report(&mut command);
        assert!(report.ends_with(" passed, 0 failed, 0 skipped\n"), "{report}");
    }
}

#[test]
fn a_wrong_answer_or_a_damaged_model_fails_the_check() {
    let folder = TempDir::new().unwrap();
    let check = || situ(&["check", "--device", "cpu", "--onnx", folder.path().to_str().unwrap()]);
    check().fails_with("has no folders with a model.onnx");
    let (test, data) = (folder.path().join("wrong"), "test_data_set_0");
    fs::create_dir_all(test.join(data)).unwrap();
    let source = written("nodes/test_neg");
    for file in ["input_0.pb", "output_0.pb"] {
        fs::copy(source.join(data).join("input_0.pb"), test.join(data).join(file)).unwrap();
    }
    let model = fs::read(source.join("model.onnx")).unwrap();
    for (bytes, cause) in [(&model[..], "output `y`: element 0 is "), (&model[..30], "cut short")] {
        fs::write(test.join("model.onnx"), bytes).unwrap();
        let output = check().output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(
            report.contains(cause) && report.ends_with("\n0 passed, 1 failed, 0 skipped\n"),
            "{report}"
        );
    }
}

#[test]
fn run_describes_times_and_saves() -> Result<()> {
    let (folder, model) = (TempDir::new().unwrap(), written("ours/classifier/model.onnx"));
    let run = |arguments: &[&str]| {
        let mut command = situ(&["run", "--device", "cpu", model.to_str().unwrap()]);
        command.current_dir(folder.path()).args(arguments);
        command
    };
    assert!(run(&[]).text().starts_with("input   x: f32[batch, 2, 6, 6]\n"));
    assert_eq!(run(&["--json"]).json()["inputs"][0]["shape"], json!(["batch", 2, 6, 6]));

    let x = stored("classifier", "input_0", "cpu")?;
    files::save(folder.path().join("in.npz"), [("x", &x)])?;
    let flags = ["--input", "in.npz", "--output", "out.npz", "--repeat", "4", "--profile"];
    assert!(run(&flags).text().starts_with("y  f32[3, 3]\nOn cpu: "));
    let report = run(&flags).arg("--json").json();
    assert!(
        report["median_ms"].as_f64().unwrap() > 0.0 && report["kernels"][0]["name"].is_string()
    );
    let y = &files::load(folder.path().join("out.npz"), "cpu")?["y"];
    assert_close(y, &stored("classifier", "output_0", "cpu")?, 1e-4)?;

    files::save(folder.path().join("in.npz"), [("image", &x)])?;
    run(&flags).fails_with("no input `image`; it expects x: f32[batch, 2, 6, 6]");
    run(&["--input", "in.npz", "--repeat", "0"]).fails_with("--repeat");
    situ(&["run", written("refused/unsupported.onnx").to_str().unwrap()]).fails_with("the op Fly");
    Ok(())
}
