//! The tour, `situ devices`, and what all commands share.

use serde_json::json;

use crate::support::{Expect, situ};

#[test]
fn the_tour_shows_placement_and_a_checked_product_on_each_device() {
    let tour = situ(&[]).text();
    for line in ["[2, 84, 62674] committed to gpu:0", "refused: add", "agrees with the CPU"] {
        assert!(tour.contains(line), "no {line:?} in:\n{tour}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_gpu_the_tour_runs_on_the_cpu_and_says_why() {
    let no_driver = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES"].map(|name| (name, "no-driver.json"));
    let tour = situ(&[]).envs(no_driver).text();
    assert!(tour.contains("There is no GPU") && tour.contains("GFLOP/s"), "{tour}");
    situ(&["embed", "--device", "gpu", "text"]).envs(no_driver).fails_with("available: cpu");
}

#[test]
fn devices_are_described_and_one_is_the_default() {
    let listing = situ(&["devices", "--json"]).env("SITU_DEVICE", "gpu").json();
    let devices = listing["devices"].as_array().unwrap();
    let defaults: Vec<_> = devices.iter().filter(|device| device["default"] == true).collect();
    let [gpu] = defaults[..] else { panic!("not one default: {listing}") };
    assert_eq!(gpu["name"], "gpu:0");
    assert!(["api", "adapter", "driver", "type"].iter().all(|key| gpu[key].is_string()), "{gpu}");
    assert!(gpu["max_binding_bytes"].as_u64() >= Some(128 << 20) && gpu["seed"].is_u64());
    assert!(gpu["max_buffer_bytes"].as_u64() >= gpu["max_binding_bytes"].as_u64());

    let cpu = devices.iter().find(|device| device["name"] == "cpu").unwrap();
    let all = json!([
        "bool", "u8", "i8", "i32", "u32", "i64", "f16", "bf16", "f32", "f64", "c64", "c128"
    ]);
    assert_eq!(cpu["dtypes"], all);
    assert!(situ(&["devices"]).text().contains(gpu["adapter"].as_str().unwrap()));
}

#[test]
fn devices_says_what_cuda_lacks_and_how_to_get_it() {
    let nowhere = [("SITU_CUDA_LIBRARIES", "nowhere"), ("CUDA_VISIBLE_DEVICES", "")];
    let text = situ(&["devices"]).envs(nowhere).text();
    let listing = situ(&["devices", "--json"]).envs(nowhere).json();
    let libraries = listing["cuda_libraries"].as_array().unwrap();
    // The workspace's tests turn the feature on, and this package's alone do not.
    assert_eq!(libraries.len(), if situ::cuda::libraries().is_empty() { 0 } else { 3 });
    for (library, advice) in libraries.iter().zip(["nvidia", "nvidia-cuda-nvrtc", "nvidia-cublas"])
    {
        let problem = library["problem"].as_str().unwrap();
        assert!(problem.contains(library["name"].as_str().unwrap()) && problem.contains(advice));
        assert!(library["version"].is_null() && text.contains(problem), "{text}");
    }
    assert!(!text.contains("cuda:0"), "{text}");
    situ(&["check", "--device", "cuda"]).envs(nowhere).fails_with("available: cpu");
}

#[test]
fn help_lists_the_commands() {
    let help = situ(&["--help"]).text();
    assert!(["devices", "embed", "generate", "classify"].iter().all(|name| help.contains(name)));
}

#[test]
fn misuse_is_one_line_that_names_the_cause() {
    situ(&["embd"]).fails_with("'embed'");
    situ(&["embed"]).fails_with("TEXT");
    situ(&["\x1b[2J\u{9b}\n"]).fails_with("unrecognized");
    situ(&["embed", "--file", "a", "b"]).fails_with("cannot be used with");
    situ(&["embed", "--device", "gpu:99", "text"]).fails_with("available: cpu");
    situ(&["embed", "--file", "no\x1b[2Jfile"]).fails_with(r"cannot read no\u{1b}[2Jfile");
    situ(&["embed", "--model", "./nowhere", "text"]).fails_with("neither a folder nor");
    situ(&["generate", "--temperature", "-1", "text"]).fails_with("from 0 up");
    situ(&["devices"]).env("SITU_DEVICE", "abacus").fails_with("abacus");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for arguments in [&[][..], &["devices", "--json"], &["--help"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = situ(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

/// glibc's loader names each library that it loads, in child processes too.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_command_on_the_cpu_loads_no_gpu_driver() {
    let loads_driver = |command: &mut std::process::Command| {
        let output = command.env("LD_DEBUG", "files").output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        let log = String::from_utf8_lossy(&output.stderr);
        log.contains("libvulkan") || log.contains("libcuda")
    };
    let embed = ["embed", "--model", crate::support::MINILM, "text"];
    crate::support::fetch(crate::support::MINILM, "model.safetensors");
    let check = ["check", "--filter", "embedding/"];
    for words in [&embed[..], &check, &["bench", "--filter", "start_warm"]] {
        assert!(!loads_driver(situ(words).args(["--device", "cpu"])), "{words:?}");
    }
    assert!(!loads_driver(situ(&check).env("SITU_DEVICE", "cpu")));
    assert!(loads_driver(&mut situ(&["devices"])));
}
