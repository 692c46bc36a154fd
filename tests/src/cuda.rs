//! Runs tests on CUDA: on the stand-in of `tests/cuda`, or with `SITU_TEST_CUDA=real` on a card.

use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use situ::prelude::*;

use crate::{assert_passes, command_for};

/// Whether the tests use NVIDIA's own libraries.
pub fn is_real() -> bool {
    match std::env::var("SITU_TEST_CUDA").as_deref() {
        Ok("real") => true,
        Ok("") | Err(_) => false,
        Ok(other) => panic!("SITU_TEST_CUDA is {other:?}; set it to `real` or unset it"),
    }
}

/// The folder of the stand-in's libraries, which the first call builds.
pub fn standin() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let parent = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/cuda/standin/build.sh");
        let output = Command::new("sh").arg(script).arg(parent).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    &FOLDER
}

/// As [`command_for`], with `cuda:0` and `cuda:1`. On a machine with one card, both are that card.
pub fn command_on_cuda<F: FnOnce() -> Result<()>>(test: F) -> Command {
    let mut command = command_for(&[], test);
    match std::env::var_os("CUDA_VISIBLE_DEVICES").filter(|_| is_real()) {
        Some(visible) => command.env("CUDA_VISIBLE_DEVICES", visible),
        None => command.env_remove("CUDA_VISIBLE_DEVICES"),
    };
    if is_real() {
        command.env("SITU_VIRTUAL_GPUS", "2");
    } else {
        command.env("SITU_CUDA_LIBRARIES", standin()).env("SITU_CACHE", "off");
    }
    command
}

/// As [`alone`](crate::alone), with `cuda:0` and `cuda:1`.
pub fn on_cuda<F: FnOnce() -> Result<()>>(test: F) -> String {
    let log = assert_passes(&mut command_on_cuda(test), 1);
    assert!(!log.contains("stand-in:"), "a call was refused:\n{log}");
    log
}

/// `cuda:0` and `cuda:1`.
pub fn two_cudas() -> Result<[Device; 2]> {
    Ok([Device::cuda(0)?, Device::cuda(1)?])
}

/// A function of the stand-in that this process uses.
///
/// # Safety
///
/// `F` must be its type.
pub unsafe fn standin_function<F: Copy>(name: &str) -> F {
    let folders = std::env::var_os("SITU_CUDA_LIBRARIES").unwrap();
    let path = Path::new(&folders).join("libcuda.so.1");
    // SAFETY: the library is ours and stays loaded, and the caller vouches for the type.
    unsafe { *Box::leak(Box::new(libloading::Library::new(path).unwrap())).get(name).unwrap() }
}

/// How often the stand-in has served this call. A real driver does not tell, so there it is 0.
pub fn calls(name: &str) -> usize {
    type Count = unsafe extern "C" fn(*const c_char) -> usize;
    let name = CString::new(name).unwrap();
    // SAFETY: this is its type in driver.cpp, and it only reads the name.
    if is_real() { 0 } else { unsafe { standin_function::<Count>("standin_calls")(name.as_ptr()) } }
}

/// Loses `device` in a way that it can be reopened from.
pub fn destroy(device: &Device) {
    let engine = situ::__private::engine(device).unwrap();
    let backend: &dyn std::any::Any = engine.backend();
    backend.downcast_ref::<situ_cuda::Cuda>().unwrap().destroy();
}

/// Loses `device`. On the stand-in, that takes a sticky error in the work that it is given next.
pub fn fault(device: &Device) {
    if is_real() {
        destroy(device);
    } else {
        // SAFETY: this is its type in driver.cpp.
        let fault = unsafe { standin_function::<extern "C" fn(c_int)>("standin_fault") };
        fault(device.index() as c_int);
    }
}
