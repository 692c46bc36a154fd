//! Files that are unsupported, damaged or absurd.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use situ::prelude::*;
use situ_onnx::{Model, Port};

use crate::support::{Expect, situ};
use crate::written;

fn load(name: &str) -> Result<Model> {
    Model::load(written(&format!("refused/{name}.onnx")), "cpu")
}

#[test]
fn all_that_is_unsupported_is_listed_at_once() {
    let error = load("unsupported").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let list = "Situ does not support Pad with mode=sideways; the attribute `speed` of Relu; \
                the dtype int16; the op Dig; the op Fly; the op com.microsoft.Swim";
    assert!(error.to_string().ends_with(list), "{error}");
    assert!(load("future").unwrap_err().to_string().contains("opset 99 (the newest is 29)"));
}

#[test]
fn absurd_models_are_refused_with_the_cause() {
    let outside = "only files in or below the model's folder";
    for (name, cause) in [
        ("cycle", "in a cycle"),
        ("recursion", "a function calls itself"),
        ("doubling", "expand to too many nodes"),
        ("nested", "nested too deep"),
        ("crowded", "more than 2000000 nodes"),
        ("huge", "the weight `w`: it has 0 bytes"),
        ("overflow", "its shape is impossible"),
        ("negative", "its shape is impossible"),
        ("external_huge", "the file is cut short"),
        ("external_folder", "it is not a file"),
        ("external_parent", outside),
        ("external_absolute", outside),
        ("external_link", outside),
    ] {
        let error = load(name).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(load("missing").unwrap_err().kind(), ErrorKind::Io);
}

/// In a process of its own, since it takes more memory than the mutants' budget allows this one.
#[test]
fn functions_may_not_multiply_their_constants_without_end() {
    let model = written("refused/doubled_data.onnx");
    situ(&["run", "--device", "cpu", model.to_str().unwrap()]).fails_with("too much data");
}

#[test]
fn external_data_is_read_below_the_models_folder() -> Result<()> {
    let outputs = load("external")?.run([("x", Tensor::ones([2], "cpu")?)])?;
    assert_eq!(outputs["y"].to_vec::<f32>()?, [2.0, 3.0]);
    let error = Model::from_bytes(&fs::read(written("refused/external.onnx")).unwrap(), "cpu");
    assert!(error.unwrap_err().to_string().contains("load the model from its path"));
    Ok(())
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let bytes = fs::read(written("nodes/test_constant/model.onnx")).unwrap();
    for length in 0..bytes.len() {
        assert!(Model::from_bytes(&bytes[..length], "cpu").is_err(), "{length} bytes");
    }
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    /// Small bytes are mostly numbers, so changing one often leaves a file that still parses.
    fn mutated(&mut self, bytes: &[u8], changes: usize) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..changes {
            let places = [(); 4].map(|()| self.below(bytes.len()));
            let at = places.into_iter().min_by_key(|&at| bytes[at]).unwrap();
            bytes[at] = [0, 1, 2, 3, 7, 9, 127, 128, 255, self.below(256) as u8][self.below(10)];
        }
        bytes
    }
}

/// Loads `bytes`, and runs them on the inputs of `test`.
fn try_mutant(test: &Path, bytes: &[u8]) -> Result<()> {
    let model = Model::from_bytes(bytes, "cpu")?;
    let input = |(index, port): (usize, &Port)| {
        let bytes = fs::read(test.join(format!("test_data_set_0/input_{index}.pb")));
        let x = situ_onnx::tensor_from_bytes(&bytes.unwrap_or_default(), "cpu")?;
        Ok((port.name.clone(), x.to(port.dtype.unwrap_or(x.dtype()))?))
    };
    let inputs: Vec<_> = model.inputs().iter().enumerate().map(input).collect::<Result<_>>()?;
    model.run(inputs)?.values().try_for_each(Tensor::block_until_ready)
}

/// Each model that `mutants.py` changed runs as it is, and with some bytes changed as well.
#[test]
fn mutated_models_never_panic() {
    Device::cpu().set_memory_budget(64 << 20);
    let (mut ran, mut panics) = (0, Vec::new());
    for test in fs::read_dir(written("mutants")).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(test.join("model.onnx")).unwrap();
        let mut dice = Dice(bytes.iter().map(|&byte| u64::from(byte)).sum());
        for changes in [0, 1, 1, 2] {
            let bytes = dice.mutated(&bytes, changes);
            match catch_unwind(|| try_mutant(&test, &bytes)) {
                Ok(result) => ran += usize::from(result.is_ok()),
                Err(_) => panics.push(test.clone()),
            }
        }
    }
    assert!(panics.is_empty(), "{panics:?}");
    assert!(ran > 500, "only {ran} mutants ran to the end");
}
