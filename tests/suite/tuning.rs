//! The warm-up that tunes, and the cache that keeps its winners.

use std::fs;
use std::path::{Path, PathBuf};

use situ::prelude::*;
use situ_shaders::Cache;
use situ_tests::*;

const DEPTH: usize = 260;

/// A vector times a matrix, whose candidates compile quickly, and its value.
fn product(gpu: &Device, width: usize) -> Result<(Tensor, Vec<f64>)> {
    let (x, w) = (seeded(DEPTH, 1), seeded(DEPTH * width, 2));
    let sum = |n| (0..DEPTH).map(|k| f64::from(x[k]) * f64::from(w[k * width + n])).sum();
    let want = (0..width).map(sum).collect();
    let [x, w] = [(x, [1, DEPTH]), (w, [DEPTH, width])]
        .map(|(values, shape)| Tensor::new(values)?.reshape(shape)?.to(gpu));
    Ok((x?.matmul(&w?)?, want))
}

/// The file of winners in `folder`, with its recipe and its text.
fn winners(folder: &Path) -> (PathBuf, String, String) {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let rest = String::from_utf8(fs::read(&path).unwrap().split_off(12)).ok()?;
        let (recipe, text) = rest.split_once('\0').filter(|_| rest.starts_with("winners 1\n"))?;
        Some((path, recipe.to_owned(), text.to_owned()))
    };
    fs::read_dir(folder).unwrap().find_map(read).unwrap()
}

#[test]
fn only_a_warm_up_times_candidates_and_its_winners_outlive_the_process() {
    let mut command = command_for(&[], || {
        let gpu = gpu();
        let dispatches = |width, tunes| {
            let (before, work) = (gpu.stats().dispatches, || product(&gpu, width));
            let (y, want) = if tunes { gpu.tune(work) } else { work() }?;
            assert_close(&y, &want, 1e-5);
            Ok::<_, Error>(gpu.stats().dispatches - before)
        };
        let (first, tuning) = (dispatches(40, false)?, dispatches(40, true)?);
        // This width is of the same class, so it takes the winner's one or two dispatches.
        assert!(dispatches(64, true)? <= 2);
        eprintln!("first {first}, timed {}", tuning > 2);
        Ok(())
    });
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("new folder");
    let mut run = |cache: &Path, setting: &str, report: &str| {
        let log = assert_passes(command.env("SITU_CACHE", cache).env("SITU_TUNE", setting), 1);
        assert!(log.contains(report), "no `{report}` in {log}");
    };
    run(&folder, "", "first 1, timed true");
    let (path, recipe, text) = winners(&folder);
    let (class, _) = text.split_once(": ").unwrap();
    assert_eq!((class, text.lines().count()), ("matmul f32 1x512v 512x64v", 1));
    assert!(recipe.contains(&gpu().info().adapter) && recipe.contains(&gpu().info().driver));

    // Two slices show as a second dispatch.
    let sliced = format!("{class}: 0 2 0 0\n");
    Cache::at(folder.clone()).store(&recipe, sliced.as_bytes());
    run(&folder, "", "first 2, timed false");
    run(&folder, "off", "first 1, timed false");

    let whole = fs::read(&path).unwrap();
    for entry in fs::read_dir(&folder).unwrap() {
        fs::write(entry.unwrap().path(), &whole[..whole.len() - 1]).unwrap();
    }
    run(&folder, "", "first 1, timed true");
    assert_eq!(winners(&folder).1, recipe);
    // No folder can be made inside a file.
    run(&path.join("below"), "", "first 1, timed true");
}

#[test]
fn a_warm_up_that_fails_or_panics_stops_timing() {
    alone(&[("SITU_CACHE", "off")], || {
        for device in test_devices() {
            let failed = device.tune(|| Tensor::ones([2], &device)?.sum(5));
            assert_fails(failed, ErrorKind::Axis, &["sum"]);
            let panics =
                std::panic::AssertUnwindSafe(|| device.tune::<()>(|| panic!("on purpose")));
            assert!(std::panic::catch_unwind(panics).is_err());
            assert_eq!(cost(&device, || product(&device, 40)?.0.to_bytes())?.dispatches, 1);
        }
        Ok(())
    });
}

#[test]
fn a_bad_switch_is_an_error_that_names_the_way_out() {
    alone(&[("SITU_TUNE", "never")], || {
        assert_fails(situ::default_device(), ErrorKind::Argument, &["SITU_TUNE", "never", "`off`"]);
        assert_fails(Device::gpu(0), ErrorKind::NoSuchDevice, &["SITU_TUNE"]);
        Ok(())
    });
}

#[test]
fn work_that_fits_the_budget_fits_it_while_it_is_tuned() {
    alone(&[("SITU_CACHE", "off")], || {
        let gpu = gpu();
        // As on hardware, this is summed in slices, which take scratch memory.
        plan_as_hardware(&gpu);
        let (x, w) = (Tensor::ones([1, 8192], &gpu)?, Tensor::ones([8192, 64], &gpu)?);
        gpu.sync()?;
        x.matmul(&w)?.block_until_ready()?;
        gpu.set_memory_budget(gpu.stats().peak_bytes);
        assert_close(&gpu.tune(|| x.matmul(&w))?, &[8192.0; 64], 0.0);
        Ok(())
    });
}
