//! A checkpoint resumes all of a run, or changes nothing.

use situ::nn::{BatchNorm, Dropout, Param, Sequential};
use situ::optim::{Adam, Sgd};
use situ::{checkpoint, files};

use super::*;

fn scratch() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    (folder, path)
}

#[test]
fn tied_weights_are_stored_once_and_come_back_tied() -> Result<()> {
    let ((_folder, path), tokens) = (scratch(), Tensor::new([0, 3, 3])?);
    let (mut model, mut optimizer) = (Tied::new("cpu")?, Adam::new(0.1));
    descend(&mut model, &mut optimizer, &tokens)?;
    checkpoint::save(&path, &model, &optimizer)?;
    assert!(!files::load(&path, "cpu")?.contains_key("head.weight"));

    let (mut resumed, mut state, mut bare) = (Tied::new("gpu")?, Adam::new(0.1), Tied::new("gpu")?);
    checkpoint::load(&path, &mut resumed, &mut state)?;
    checkpoint::load_model(&path, &mut bare)?;
    resumed.assert_tied();
    bare.assert_tied();
    assert_close(&bare.head.weight, &values(&model.head.weight)?, 0.0);
    descend(&mut model, &mut optimizer, &tokens)?;
    descend(&mut resumed, &mut state, &tokens)?;
    resumed.assert_tied();
    assert_close(&resumed.head.weight, &values(&model.head.weight)?, 1e-5);
    Ok(())
}

#[test]
fn a_run_in_half_precision_resumes_to_the_same_bits() -> Result<()> {
    let ((_folder, path), tokens) = (scratch(), Tensor::new([0, 3])?);
    let [mut whole, mut resumed] =
        [Tied::new("cpu bf16")?, Tied::new("cpu bf16")?].map(|model| (model, Adam::new(1e-3)));
    descend(&mut whole.0, &mut whole.1, &tokens)?;
    checkpoint::save(&path, &whole.0, &whole.1)?;
    checkpoint::load(&path, &mut resumed.0, &mut resumed.1)?;
    for (model, optimizer) in [&mut whole, &mut resumed] {
        descend(model, optimizer, &tokens)?;
    }
    assert_eq!(snapshot(&resumed)?, snapshot(&whole)?);
    Ok(())
}

#[test]
fn one_error_lists_every_name_that_does_not_fit_and_nothing_changes() -> Result<()> {
    let layers = |sizes: [(&'static str, usize); 4]| -> Result<BTreeMap<&str, Param>> {
        let param = |(name, size)| Ok((name, Param::new(&Tensor::rand([size], "cpu")?)?));
        sizes.into_iter().map(param).collect()
    };
    let (_folder, path) = scratch();
    let saved = layers([("fits", 1), ("grew", 2), ("old", 1), ("older", 1)])?;
    checkpoint::save(&path, &saved, &Adam::new(0.1))?;

    let mut model = layers([("fits", 1), ("grew", 3), ("new", 1), ("newer", 1)])?;
    let (mut optimizer, gradients) = (Adam::new(0.1), model["fits"].sum(..)?.backward()?);
    optimizer.step(&mut model, &gradients)?;
    let before = (snapshot(&model)?, snapshot(&optimizer)?, 1);
    let report =
        [r#"missing: "new", "newer""#, r#"extra: "old", "older""#, r#""grew" is [2], not [3]"#];
    assert_fails(checkpoint::load(&path, &mut model, &mut optimizer), ErrorKind::Format, &report);
    assert_fails(checkpoint::load_model(&path, &mut model), ErrorKind::Format, &report);
    assert_fails(model.load_tensors(saved.named_tensors()), ErrorKind::Format, &report);
    assert_eq!((snapshot(&model)?, snapshot(&optimizer)?, optimizer.steps()), before);

    checkpoint::save(&path, &model, &optimizer)?;
    let other = checkpoint::load(&path, &mut model, &mut Sgd::new(0.1).momentum(0.9));
    assert_fails(
        other,
        ErrorKind::Format,
        &["the optimizer", "fits.momentum_buffer", "fits.exp_avg_sq"],
    );
    Ok(())
}

#[test]
fn a_file_that_is_no_checkpoint_of_this_version_is_refused() -> Result<()> {
    let ((_folder, path), mut model) = (scratch(), Linear::new(2, 2, "cpu")?);
    let mut tensors = model.named_tensors();
    files::save(&path, &tensors)?;
    assert_fails(checkpoint::load_model(&path, &mut model), ErrorKind::Format, &["load_tensors"]);
    for (version, words) in [(Tensor::new([3i64])?, "version 3"), (Tensor::new(1.0)?, "damaged")] {
        tensors.insert("situ.version".into(), version);
        files::save(&path, &tensors)?;
        assert_fails(checkpoint::load_model(&path, &mut model), ErrorKind::Format, &[words]);
    }
    let mut optimizer = Sgd::new(0.1);
    for (name, number) in [("situ.version", 1i64), ("situ.steps", -1)] {
        tensors.insert(name.into(), Tensor::new([number])?);
    }
    files::save(&path, &tensors)?;
    let backwards = checkpoint::load(&path, &mut model, &mut optimizer);
    assert_fails(backwards, ErrorKind::Format, &["situ.steps", "negative"]);
    assert_fails(checkpoint::save(&path, &tensors, &optimizer), ErrorKind::Argument, &["reserved"]);
    let misnamed = checkpoint::save(path.with_extension("npz"), &model, &optimizer);
    assert_fails(misnamed, ErrorKind::Argument, &[".safetensors"]);
    Ok(())
}

#[test]
fn dropout_carries_on_with_the_same_masks_on_another_device() {
    alone(&[], || {
        let (_folder, path) = scratch();
        let model = |device| -> Result<_> {
            Ok(Sequential::new().then(Linear::new(1, 64, device)?).then(Dropout::new(0.5)?))
        };
        let mask = |model: &Sequential| values(&model.forward(&Tensor::ones([1], ())?)?.eq(0.0)?);
        gpu().set_seed(u64::MAX - 5);
        let original = model("gpu")?;
        let first = mask(&original)?;
        checkpoint::save(&path, &original, &Sgd::new(0.1))?;
        let second = mask(&original)?;
        assert_ne!(first, second);
        for device in ["cpu", "gpu"] {
            situ::set_seed(1);
            let mut resumed = model(device)?;
            checkpoint::load(&path, &mut resumed, &mut Sgd::new(0.1))?;
            assert_eq!(mask(&resumed)?, second);
        }
        Ok(())
    });
}

#[test]
fn a_process_killed_while_saving_leaves_the_last_checkpoint_whole() -> Result<()> {
    let filled = |level: f64| Tensor::full([1 << 21], level, "cpu");
    let mut command = command_for(&[], || {
        let path = std::env::var_os("SITU_TEST_CHECKPOINT").unwrap();
        let save =
            |level| checkpoint::save(&path, &[filled(level)?, filled(level)?], &Sgd::new(0.1));
        (1..200).map(f64::from).try_for_each(save)
    });
    // A kill can fall between two saves, so try until one leaves a half-written file behind.
    for _ in 0..20 {
        let (folder, path) = scratch();
        let is_saving = || path.exists() && folder.path().read_dir().unwrap().count() > 1;
        command.env("SITU_TEST_CHECKPOINT", &path).stdout(std::process::Stdio::null());
        let mut child = command.spawn().unwrap();
        while !is_saving() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        let mut model = [filled(0.0)?, filled(0.0)?];
        checkpoint::load_model(&path, &mut model)?;
        let all = Tensor::cat(&model, 0)?;
        let level: f32 = all.min(..)?.item()?;
        assert!(level >= 1.0 && level == all.max(..)?.item::<f32>()?);
        if is_saving() {
            return checkpoint::save(&path, &model, &Sgd::new(0.1));
        }
    }
    panic!("no kill fell inside a save");
}

/// Each fixture was written by the release that brought its format, and must never be written again.
#[test]
fn every_format_version_loads() {
    alone(&[], || ["1", "2"].into_iter().try_for_each(load_fixture));
}

fn load_fixture(version: &str) -> Result<()> {
    let path = in_tests(&format!("fixtures/checkpoint-{version}.safetensors"));
    let mut model = (Tied::new("gpu f16")?, BatchNorm::new(5, "gpu")?);
    let mut optimizer = Adam::new(0.1);
    gpu().set_seed(0);
    checkpoint::load(&path, &mut model, &mut optimizer)?;
    model.0.assert_tied();
    assert_eq!((optimizer.steps(), gpu().seed()), (3, 42));
    let file = files::load(&path, "cpu")?;
    assert_eq!(file["situ.version"].item::<i64>()?.to_string(), version);
    assert_close(&model.0.head.weight, &values(&file["0.embedding.weight"])?, 0.0);
    assert_close(&model.1.running_var(), &values(&file["1.running_var"])?, 0.0);
    assert_eq!(model.named_tensors()["1.num_batches_tracked"].item::<i64>()?, 3);
    assert_eq!(optimizer.named_tensors().len(), 2 * 3 + 2 * 2);
    for (name, state) in optimizer.named_tensors() {
        let want = match name.strip_suffix(".master") {
            Some(name) => (&file[name] + &file[&format!("situ.optimizer.{name}.residual")])?,
            None => file[&format!("situ.optimizer.{name}")].clone(),
        };
        assert_close(&state, &values(&want)?, 0.0);
    }
    Ok(())
}

/// In the fixture's run, only the second of two clones was trained, and only one norm saw data.
#[test]
fn clones_that_had_parted_in_format_1_come_back_with_their_own_values() {
    alone(&[], || {
        let path = in_tests("fixtures/checkpoint-1-clones.safetensors");
        let file = files::load(&path, "cpu")?;
        for takes_optimizer in [true, false] {
            let (tied, norm) = (Tied::new("cpu")?, BatchNorm::new(5, "cpu")?);
            let mut model = ([tied.clone(), tied], [norm.clone(), norm]);
            match takes_optimizer {
                true => checkpoint::load(&path, &mut model, &mut Adam::new(0.1))?,
                false => checkpoint::load_model(&path, &mut model)?,
            }
            let loaded = model.named_tensors();
            for (name, saved) in file.iter().filter(|(name, _)| !name.starts_with("situ.")) {
                assert_close(&loaded[name], &values(saved)?, 0.0);
            }
            assert_ne!(snapshot(&model.0[0])?, snapshot(&model.0[1])?);
            assert_ne!(snapshot(&model.1[0])?, snapshot(&model.1[1])?);
            model.0.iter().for_each(Tied::assert_tied);
            assert_eq!(model.1[0].weight.id(), model.1[1].weight.id());
        }
        Ok(())
    });
}
