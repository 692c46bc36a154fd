//! Machines that lack a library or have another version, and the disk cache.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use situ::DeviceKind;

use super::*;

/// Runs `command` with the driver and only these of the toolkit's files, which `extra` adds to.
fn with_only(mut command: Command, names: &[&str], extra: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    for name in names.iter().chain(&["libcuda.so.1"]) {
        symlink(standin().join("libcuda.so.1"), folder.path().join(name)).unwrap();
    }
    extra(folder.path());
    assert_passes(command.env("SITU_CUDA_LIBRARIES", folder.path()), 1);
}

/// Asserts that there is no CUDA device, that each of `words` says why, and that Situ still works.
fn assert_no_cuda(library: &str, words: &[&str]) -> Result<()> {
    assert_eq!(situ::devices_of(DeviceKind::Cuda), []);
    assert_fails("cuda".parse::<Device>(), ErrorKind::NoSuchDevice, words);
    let libraries = situ::cuda::libraries();
    let problem = libraries.iter().find(|x| x.name() == library).and_then(|x| x.problem()).unwrap();
    assert!(words.iter().all(|word| problem.contains(word)), "{problem}");
    assert_eq!((Tensor::new([1, 2])? * 2)?.to_vec::<i32>()?, [2, 4]);
    assert_eq!(Tensor::ones([2], "cpu pinned")?.options().pinned, Some(false));
    Ok(())
}

fn assert_multiplies() -> Result<()> {
    let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to("cuda")?;
    assert_eq!((x.matmul(&x)? + 1.0)?.to_vec::<f32>()?, [8.0, 11.0, 16.0, 23.0]);
    Ok(())
}

#[test]
fn with_no_driver_there_is_no_device() {
    alone(&[("SITU_CUDA_LIBRARIES", "")], || {
        // SAFETY: loading NVIDIA's driver has no preconditions.
        match unsafe { libloading::Library::new("libcuda.so.1") } {
            Err(_) => assert_no_cuda("driver", &["the NVIDIA driver is missing", "nvidia.com"]),
            Ok(_) => assert_no_cuda("driver", &["sees no card", "CUDA_VISIBLE_DEVICES"]),
        }
    });
}

#[test]
fn with_no_nvrtc_there_is_no_device() {
    let words = ["NVRTC is not in SITU_CUDA_LIBRARIES", "pip install nvidia-cuda-nvrtc"];
    let (mut command, empty) =
        (command_on_cuda(|| assert_no_cuda("NVRTC", &words)), tempfile::tempdir());
    if is_real() {
        assert_passes(command.env("SITU_CUDA_LIBRARIES", empty.unwrap().path()), 1);
    } else {
        with_only(command, &["libcublas.so.13"], |_| ());
    }
}

/// Declares tests that change the stand-in's files. With a real driver they have nothing to change.
macro_rules! on_the_standin {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            if !is_real() $body
        }
    )*};
}

on_the_standin! {
    fn a_library_that_is_cut_short_is_named() {
        let command = command_on_cuda(|| assert_no_cuda("NVRTC", &["cannot be used", "libnvrtc.so.13"]));
        with_only(command, &[], |folder| std::fs::write(folder.join("libnvrtc.so.13"), "ELF").unwrap());
    }

    fn a_library_that_lacks_a_function_is_named() {
        let command = command_on_cuda(|| assert_no_cuda("NVRTC", &["it lacks nvrtcVersion"]));
        with_only(command, &[], |folder| {
            let mut compiler = Command::new("cc");
            compiler.args(["-shared", "-xc", "/dev/null", "-o"]).arg(folder.join("libnvrtc.so.13"));
            assert!(compiler.status().unwrap().success());
        });
    }

    fn a_driver_before_cuda_12_is_refused() {
        let mut command = command_on_cuda(|| assert_no_cuda("driver", &["stops at CUDA 11.8", "525"]));
        assert_passes(command.env("SITU_STANDIN_VERSION", "11080"), 1);
    }

    fn a_cuda_12_driver_does_not_take_the_libraries_of_13() {
        let mut command = command_on_cuda(|| assert_no_cuda("NVRTC", &["nvidia-cuda-nvrtc-cu12"]));
        assert_passes(command.env("SITU_STANDIN_VERSION", "12040"), 1);
    }

    fn the_libraries_of_cuda_12_are_found_in_cuda_home() {
        let mut command = command_on_cuda(|| {
            let versions = situ::cuda::libraries().into_iter().map(|x| x.version().map(String::from));
            assert_eq!(versions.flatten().collect::<Vec<_>>(), ["12.4", "12.4", "12.0"]);
            assert_multiplies()
        });
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("lib64")).unwrap();
        for name in ["lib64/libnvrtc.so.12", "lib64/libcublas.so.12"] {
            symlink(standin().join("libcuda.so.1"), home.path().join(name)).unwrap();
        }
        command.env_remove("SITU_CUDA_LIBRARIES").env("LD_LIBRARY_PATH", standin());
        assert_passes(command.env("CUDA_HOME", home.path()).env("SITU_STANDIN_VERSION", "12040"), 1);
    }

    fn nvidias_own_nvrtc_is_found_in_a_virtual_environment_and_makes_a_cubin() {
        let mut command = command_on_cuda(|| {
            // The stand-in's driver cannot load real machine code, but the cache has kept it.
            let sum = (Tensor::new([1.0])?.to("cuda")? + 1.0)?;
            assert_fails(sum.item::<f32>(), ErrorKind::Shader, &["the CUDA driver refused"]);
            Ok(())
        });
        let nvrtc = std::env::var_os("SITU_TEST_NVRTC").expect("scripts/test sets SITU_TEST_NVRTC");
        let root = tempfile::tempdir().unwrap();
        let [wheel, driver, cache] =
            ["lib/python3.12/site-packages/nvidia/cu13", "driver", "cache"].map(|x| root.path().join(x));
        [&wheel, &driver].into_iter().try_for_each(std::fs::create_dir_all).unwrap();
        symlink(nvrtc, wheel.join("lib")).unwrap();
        symlink(standin().join("libcuda.so.1"), driver.join("libcuda.so.1")).unwrap();
        command.env_remove("SITU_CUDA_LIBRARIES").env("LD_LIBRARY_PATH", driver);
        assert_passes(command.env("VIRTUAL_ENV", root.path()).env("SITU_CACHE", &cache), 1);
        let file = std::fs::read(cache.read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
        let holds = |part: &[u8]| file.windows(part.len()).any(|window| window == part);
        assert!(holds(b"=sm_90\n") && holds(b"\0\x7fELF") && holds(b".nv.info.situ_main"));
    }

    fn with_no_cublas_the_translated_kernels_multiply() {
        let command = command_on_cuda(|| {
            assert_multiplies()?;
            assert_eq!((Device::cuda(0)?.stats().dispatches, calls("cublasCreate_v2")), (1, 0));
            assert!(situ::cuda::libraries()[2].problem().unwrap().contains("pip install nvidia-cublas"));
            Ok(())
        });
        with_only(command, &["libnvrtc.so.13"], |_| ());
    }
}

#[test]
fn the_disk_cache_spares_the_compiler_and_survives_damage() {
    let mut command = command_on_cuda(|| {
        assert_eq!((Tensor::new([1.0])?.to("cuda")? + 1.0)?.item::<f32>()?, 2.0);
        eprintln!("compiled {}", calls("nvrtcCompileProgram"));
        Ok(())
    });
    let folder = tempfile::tempdir().unwrap();
    let mut run = |cache: &Path, compiled: usize| {
        let log = assert_passes(command.env("SITU_CACHE", cache), 1);
        assert!(is_real() || log.contains(&format!("compiled {compiled}")), "{log}");
    };
    run(folder.path(), 1);
    run(folder.path(), 0);
    let path = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let whole = std::fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 100] ^= 1;
    for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
        std::fs::write(&path, damaged).unwrap();
        run(folder.path(), 1);
        assert!(std::fs::read(&path).unwrap() == whole);
    }
    // A file where the folder should be.
    run(&path, 1);
}
