//! What the cross-device suites share.

pub mod cuda;
#[cfg(doctest)]
mod manual;
mod row_norm;

use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};
use situ::prelude::*;
use situ::{DeviceKind, Stats};

pub use row_norm::{check_row_norm, row_norm};

/// Settings for [`alone`] that give `gpu:0` and `gpu:1`.
pub const TWO_GPUS: &[(&str, &str)] = &[("SITU_VIRTUAL_GPUS", "2")];
/// Settings for [`alone`] that hold the GPU to WebGPU's default limits.
pub const WEBGPU_LIMITS: &[(&str, &str)] = &[("SITU_GPU_LIMITS", "webgpu")];

/// The GPU under test. Without one the test fails.
pub fn gpu() -> Device {
    Device::gpu(0).expect("the tests need a GPU adapter, which scripts/test installs")
}

/// The one device that `SITU_TEST_DEVICE` names, such as `cuda`, outside [`alone`].
pub fn chosen_device() -> Option<Device> {
    let name = std::env::var("SITU_TEST_DEVICE").ok().filter(|_| !is_alone())?;
    Some(name.parse().unwrap())
}

/// The CPU and every GPU, unless one is chosen.
pub fn test_devices() -> Vec<Device> {
    if let Some(device) = chosen_device() {
        return vec![device];
    }
    [vec![Device::cpu(), gpu()], situ::devices_of(DeviceKind::Gpu).split_off(1)].concat()
}

const MARKER: &str = "SITU_TEST_ALONE";

/// Whether this is a process that [`alone`] started.
pub fn is_alone() -> bool {
    std::env::var_os(MARKER).is_some()
}

/// Runs `test` in a process of its own with these environment variables, for tests that count a
/// device's work or change the process's settings. Call it once, from a `#[test]`.
///
/// Returns what the process wrote to standard error.
pub fn alone<F: FnOnce() -> Result<()>>(settings: &[(&str, &str)], test: F) -> String {
    assert_passes(command_for(&[], test).envs(settings.iter().copied()), 1)
}

/// The command of [`alone`], after the words of a `launcher`. In that command it runs `test`.
pub fn command_for<F: FnOnce() -> Result<()>>(launcher: &[&str], test: F) -> Command {
    if is_alone() {
        test().unwrap();
        // In one write, so that the lines of two processes cannot mix.
        let line = format!("{MARKER} passed\n");
        eprint!("{line}");
        std::process::exit(0);
    }
    // The closure is named after the test: `suite::module::test::{{closure}}`.
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    let mut words = launcher.iter().map(Into::into).chain([std::env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command.args([name, "--exact", "--nocapture"]).env(MARKER, "1").env_remove("SITU_DEVICE");
    // A card would become the default device, so only the tests of CUDA see one.
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

/// Asserts that the test of a [`command_for`] passes in this many processes, and gives their log.
pub fn assert_passes(command: &mut Command, processes: usize) -> String {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    let passes = log.matches(&format!("{MARKER} passed")).count();
    assert!(
        output.status.success() && passes == processes,
        "{command:?} ended with {}:\n{log}",
        output.status
    );
    log
}

/// Has a script of this crate do `task` in `folder`, and gives what it printed.
pub fn python(script: &str, task: &str, folder: &Path) -> String {
    let installed = || Some(std::env::home_dir()?.join(".cache/situ/python/bin/python"));
    let python = std::env::var_os("SITU_TEST_PYTHON").map(PathBuf::from);
    let python = python.or(installed().filter(|path| path.exists())).unwrap_or("python3".into());
    let mut command = Command::new(python);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script)).arg(task).arg(folder);
    let output = command.output().expect("a Python with the tests' packages; see docs/testing.md");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// What `work` adds to the totals of `device`, whose earlier work is finished first.
pub fn cost<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<Stats> {
    device.sync()?;
    let before = device.stats();
    work()?;
    let mut cost = device.stats();
    cost.dispatches -= before.dispatches;
    cost.submits -= before.submits;
    cost.pipelines -= before.pipelines;
    cost.allocations -= before.allocations;
    cost.bytes_in -= before.bytes_in;
    cost.bytes_out -= before.bytes_out;
    Ok(cost)
}

fn with_backend(device: &Device, work: impl FnOnce(&situ_wgpu::Gpu)) {
    let engine = situ::__private::engine(device).unwrap();
    work((engine.backend() as &dyn Any).downcast_ref().unwrap());
}

/// Loses a GPU, as a driver reset would.
pub fn lose(device: &Device) {
    with_backend(device, situ_wgpu::Gpu::destroy);
}

/// Makes a software adapter run the kernel variants that a hardware GPU gets.
pub fn plan_as_hardware(device: &Device) {
    with_backend(device, |gpu| {
        let mut target = gpu.target();
        target.software = false;
        gpu.set_target(target);
    });
}

/// Makes an adapter run the kernel variants that Microsoft's older compiler gets.
pub fn plan_for_fxc(device: &Device) {
    with_backend(device, |gpu| {
        gpu.set_target(situ_shaders::Target {
            compiler: situ_shaders::Compiler::Fxc,
            ..gpu.target()
        });
    });
}

/// Property tests that give the same cases on every run.
pub fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Values in `[-1, 1)` that do not come from the engine.
pub fn seeded(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed;
    let next = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(next).collect()
}

/// The elements of any tensor as f64.
pub fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to("cpu")?.to(DType::F64)?.to_vec()
}

/// Asserts that each element is within `tolerance * (1 + |want|)`. NaN matches NaN.
#[track_caller]
pub fn assert_close(got: &Tensor, want: &[f64], tolerance: f64) {
    let elements = values(got).unwrap();
    assert_eq!(elements.len(), want.len(), "{got:?}");
    for (i, (&a, &b)) in elements.iter().zip(want).enumerate() {
        let is_close = b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs());
        assert!(a == b || is_close || a.is_nan() && b.is_nan(), "{got:?}[{i}] is {a}, not {b}");
    }
}

/// Asserts that `result` is an error of this kind whose message has each of `words`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("expected a {kind:?} error") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
}

/// The memory that this process holds, on Linux; elsewhere 0.
pub fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.map_or(0, |line| line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10)
}

/// Declares tests that run on the CPU, on the GPU, and on the GPU within WebGPU's default limits.
#[macro_export]
macro_rules! on_every_device {
    ($(fn $name:ident($device:ident) $body:block)*) => {$(
        #[test]
        fn $name() {
            let test = |$device: &situ::Device| -> situ::Result<()> {
                $body
                Ok(())
            };
            if !$crate::is_alone() {
                $crate::test_devices().iter().try_for_each(test).unwrap();
            }
            if $crate::chosen_device().is_none() {
                $crate::alone($crate::WEBGPU_LIMITS, || test(&$crate::gpu()));
            }
        }
    )*};
}
