//! Runs tests in the layout of ONNX's own: `NAME/model.onnx`, and in each
//! `NAME/test_data_set_K` the files `input_K.pb` and `output_K.pb`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use situ::{DType, Device, ErrorKind, Tensor};
use situ_conformance::Outcome;
use situ_onnx::Model;

/// How often a model that draws random numbers is run again, to see whether its result varies.
const REDRAWS: usize = 16;

/// Each test's name and folder, in order.
pub fn find(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut tests = entries(folder)?;
    tests.retain(|(_, path)| path.join("model.onnx").exists());
    ensure!(!tests.is_empty(), "{} has no folders with a model.onnx", folder.display());
    Ok(tests)
}

fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().display().to_string(), entry.path());
    let list = || fs::read_dir(folder)?.map(|entry| Ok(named(entry?))).collect::<Result<Vec<_>>>();
    let mut entries =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    entries.sort();
    Ok(entries)
}

/// The outcome, and for a skipped test the reason.
pub fn run(test: &Path, device: &Device) -> (Outcome, Option<String>) {
    let skip = match Model::load(test.join("model.onnx"), device) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Some(error.to_string())),
        Err(error) => Err(error.into()),
        Ok(model) => {
            check(&model, test).map(|is_random| is_random.then(|| "its result is random".into()))
        }
    };
    match skip {
        Ok(None) => (Outcome::Passed, None),
        Ok(reason) => (Outcome::Skipped, reason),
        Err(error) => (Outcome::Failed(format!("{error:#}")), None),
    }
}

/// Succeeds if the model gives the expected outputs, or random ones. It tells which.
fn check(model: &Model, test: &Path) -> Result<bool> {
    let mut sets = entries(test)?;
    sets.retain(|(name, _)| name.starts_with("test_data_set_"));
    ensure!(!sets.is_empty(), "it has no test_data_set_0");
    for (_, set) in sets {
        let read = |kind: &str, index: usize, device: &Device| -> Result<Tensor> {
            let path = set.join(format!("{kind}_{index}.pb"));
            let bytes =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(situ_onnx::tensor_from_bytes(&bytes, device)?)
        };
        let names = model.inputs().iter().map(|port| &port.name);
        let inputs: Vec<_> = (0..names.len())
            .map(|index| read("input", index, model.device()))
            .collect::<Result<_>>()?;
        let run = || model.run(names.clone().zip(&inputs));
        let outputs = run()?;
        for (index, port) in model.outputs().iter().enumerate() {
            let got = &outputs[&port.name];
            let Err(error) = compare(got, &read("output", index, &Device::cpu())?) else {
                continue;
            };
            for _ in 0..if model.is_random() { REDRAWS } else { 0 } {
                if run()?[&port.name].to_bytes()? != got.to_bytes()? {
                    return Ok(true);
                }
            }
            return Err(error.context(format!("output `{}`", port.name)));
        }
    }
    Ok(false)
}

/// Floats may differ by a thousandth, as in ONNX's own runner. They may also differ by a few
/// roundings of the largest element, since the expected values were rounded on their way too.
fn compare(got: &Tensor, expected: &Tensor) -> Result<()> {
    let [found, wanted] = [got, expected].map(|x| format!("{}{:?}", x.dtype(), x.shape()));
    ensure!(found == wanted, "it is {found}, not {wanted}");
    let (got, dtype) = (got.to("cpu")?, got.dtype());
    if !dtype.is_float() {
        return first_difference::<i64>(&got, expected, |a, b| a == b);
    }
    let finite = expected.to(DType::F64)?.to_vec::<f64>()?.into_iter().filter(|x| x.is_finite());
    let roundings = if dtype.size() == 2 { 1.0 } else { 4.0 };
    let slack =
        1e-7 + roundings * situ::finfo(dtype)?.eps * finite.map(f64::abs).fold(0.0, f64::max);
    first_difference::<f64>(&got, expected, |a, b| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && (a - b).abs() <= slack + 1e-3 * b.abs())
    })
}

fn first_difference<T: situ::Element + std::fmt::Debug>(
    got: &Tensor,
    expected: &Tensor,
    agree: impl Fn(T, T) -> bool,
) -> Result<()> {
    let [got, expected] = [got, expected].map(|x| x.to(T::DTYPE)?.to_vec::<T>());
    match got?.into_iter().zip(expected?).enumerate().find(|&(_, (a, b))| !agree(a, b)) {
        Some((index, (a, b))) => bail!("element {index} is {a:?}, not {b:?}"),
        None => Ok(()),
    }
}
