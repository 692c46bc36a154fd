//! Tests `situ-onnx` and its commands, on models that `write.py` makes.
//!
//! They are a program of their own, since they count the GPU's work and limit the CPU's memory.

mod bad_input;
mod commands;
mod library;
#[allow(dead_code)]
#[path = "../command/support.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use situ::{Result, Tensor};
use situ_onnx::Model;

/// A path among the written models.
fn written(path: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("onnx");
        _ = fs::remove_dir_all(&folder);
        support::run_python("../onnx/write.py", &[folder.to_str().unwrap()]);
        folder
    });
    FOLDER.join(path)
}

/// One of the models of `cases.txt`.
fn ours(name: &str, options: &str) -> Result<Model> {
    Model::load(written(&format!("ours/{name}/model.onnx")), options)
}

/// One of its stored tensors, such as `input_0`.
fn stored(name: &str, file: &str, device: &str) -> Result<Tensor> {
    let bytes = fs::read(written(&format!("ours/{name}/test_data_set_0/{file}.pb"))).unwrap();
    situ_onnx::tensor_from_bytes(&bytes, device)
}

fn assert_close(got: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    assert_eq!(got.shape(), expected.shape());
    let error = (got.to("cpu")? - expected.to("cpu"))?.abs()?.max(..)?.item::<f32>()?;
    assert!(error <= tolerance, "{got} is not {expected}");
    Ok(())
}
