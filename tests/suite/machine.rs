//! What a program takes from the machine: its drivers, and its memory.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use situ::prelude::*;
use situ_tests::*;
use tempfile::TempDir;

const MIB: u64 = 1 << 20;

fn has_gpu_driver() -> bool {
    let libraries = fs::read_to_string("/proc/self/maps").unwrap();
    ["libvulkan", "libcuda", "libnvrtc"].iter().any(|name| libraries.contains(name))
}

/// Makes, trains, saves and loads with `options`.
fn work(options: &str) -> Result<()> {
    pollster::block_on(situ::init())?;
    situ::set_seed(1);
    let x = Tensor::randn([4, 3], format!("{options} grad").as_str())?;
    let loss = x.matmul(&x.t()?)?.softmax(1)?.tril(0)?.sum(..)?;
    let (folder, grad) = (TempDir::new().unwrap(), loss.backward()?.get(&x)?.clone());
    let path = folder.path().join("grad.npy");
    situ::files::save_npy(&path, &grad)?;
    assert_eq!(values(&situ::files::load_npy(&path, options)?)?, values(&grad)?);
    Ok(())
}

#[test]
fn a_program_that_names_only_the_cpu_loads_no_gpu_driver() {
    alone(&[], || {
        work("cpu")?;
        assert!(!has_gpu_driver());
        gpu();
        assert!(has_gpu_driver());
        Ok(())
    });
}

#[test]
fn a_program_whose_default_is_the_cpu_loads_no_gpu_driver() {
    alone(&[("SITU_DEVICE", "cpu")], || {
        work("f32")?;
        assert_eq!((Tensor::new([1, 2])? * 2)?.to_vec::<i32>()?, [2, 4]);
        assert!(!has_gpu_driver());
        Ok(())
    });
}

fn write(root: &Path, path: &str, text: impl ToString) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.to_string() + "\n").unwrap();
}

/// Expects a limit of 256 MiB. `hold(used, cached)` makes the group's files show so many bytes.
fn keeps_within_the_limit(root: &Path, hold: impl Fn(u64, u64)) -> Result<()> {
    situ_cpu::read_limits_under(root);
    let cpu = Device::cpu();
    assert_eq!(cpu.info().max_buffer_bytes, 256 * MIB);
    let make = |mebibytes: u64| {
        let x = Tensor::ones([(mebibytes * MIB / 4) as usize], &cpu)?;
        x.block_until_ready().map(|()| x)
    };
    assert_fails(make(300), ErrorKind::OutOfMemory, &["268435456"]);

    // The kernel would drop cached files to make room.
    hold(250 * MIB, 200 * MIB);
    let kept = make(16)?;
    // What is held outside Situ's buffers counts too.
    hold(250 * MIB, 10 * MIB);
    let words = ["container's memory limit of 268435456", "raise"];
    assert_fails(make(16), ErrorKind::OutOfMemory, &words);
    assert_fails(kept.to_vec::<f32>(), ErrorKind::OutOfMemory, &words);
    hold(50 * MIB, 0);
    assert_eq!((make(16)? + kept)?.max(..)?.item::<f32>()?, 2.0);
    Ok(())
}

#[test]
fn the_limit_of_an_outer_group_of_version_2_is_out_of_memory() {
    alone(&[], || {
        let folder = TempDir::new().unwrap();
        let root = folder.path();
        write(root, "proc/self/cgroup", "0::/pods/pod:1/job");
        let mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
                      30 22 0:26 / /groups rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";
        write(root, "proc/self/mountinfo", mounts);
        write(root, "groups/pods/memory.max", 512 * MIB);
        write(root, "groups/pods/pod:1/memory.max", 256 * MIB);
        write(root, "groups/pods/pod:1/memory.swap.max", 0);
        write(root, "groups/pods/pod:1/job/memory.max", "max");
        write(root, "groups/pods/other/memory.max", MIB);
        keeps_within_the_limit(root, |used, cached| {
            write(root, "groups/pods/pod:1/memory.current", used);
            let half = cached / 2;
            let text = format!("anon 1\nfile {used}\ninactive_file {half}\nactive_file {half}");
            write(root, "groups/pods/pod:1/memory.stat", text);
        })
    });
}

#[test]
fn the_limit_of_an_unmounted_group_of_version_1_is_out_of_memory() {
    alone(&[], || {
        let folder = TempDir::new().unwrap();
        let root = folder.path();
        write(root, "proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/docker/f00d\n0::/");
        let mounts = "37 36 0:33 / /groups/cpu ro - cgroup cgroup rw,cpu,cpuacct\n\
                      40 36 0:36 /docker/f00d /groups/memory ro - cgroup cgroup rw,memory\n\
                      46 36 0:42 / /groups/unified rw - cgroup2 cgroup2 rw";
        write(root, "proc/self/mountinfo", mounts);
        write(root, "groups/memory/memory.limit_in_bytes", 9223372036854771712u64);
        let hold = |used, cached| {
            write(root, "groups/memory/memory.usage_in_bytes", used);
            let limit = 256 * MIB;
            let text = format!(
                "inactive_file 0\nhierarchical_memory_limit {limit}\n\
                 hierarchical_memsw_limit {limit}\ntotal_inactive_file {cached}"
            );
            write(root, "groups/memory/memory.stat", text);
        };
        hold(0, 0);
        keeps_within_the_limit(root, hold)
    });
}
