//! One parameter has one value, through whichever clone or listing it is changed.

use proptest::prelude::*;
use situ::checkpoint;
use situ::nn::{BatchNorm, Param};
use situ::optim::{Adam, Sgd};

use super::*;

on_every_device! {
    fn a_step_through_a_listing_or_a_clone_trains_the_model(device) {
        let weight = Param::new(&Tensor::new([[1.0, 2.0]])?.to(device)?)?;
        let model = Linear::from_weights(weight, None)?;
        let gradients = || model.forward(&Tensor::ones([1, 2], device)?)?.sum(..)?.backward();
        Sgd::new(0.25).step(&mut model.parameters(), &gradients()?)?;
        assert_close(&model.weight, &[0.75, 1.75], 0.0);
        Sgd::new(0.25).step(&mut model.clone(), &gradients()?)?;
        assert_close(&model.weight, &[0.5, 1.5], 0.0);
    }
}

#[test]
fn setting_loading_freezing_and_moving_reach_every_clone() -> Result<()> {
    for device in test_devices() {
        let mut model = Tied::new(&device.to_string())?;
        let filled = |level: f64| Tensor::full([5, 3], level, "cpu");
        model.head.weight.set(&filled(1.0)?)?;
        assert_close(&model.embedding.weight, &[1.0; 15], 0.0);
        model.embedding.clone().load_tensors([("weight".into(), filled(2.0)?)].into())?;
        assert_close(&model.head.weight, &[2.0; 15], 0.0);
        model.parameters()[0].1.set(&filled(3.0)?)?;
        assert_close(&model.head.weight, &[3.0; 15], 0.0);

        model.parameters().move_to("nograd")?;
        assert!(model.head.weight.is_frozen() && model.embedding.weight.is_frozen());
        model.embedding.move_to("grad cpu f16")?;
        assert_eq!(model.head.weight.options(), Tensor::ones([5, 3], "grad cpu f16")?.options());
        assert_close(&model.head.weight, &[3.0; 15], 0.0);
        model.assert_tied();
    }
    Ok(())
}

#[test]
fn tied_names_load_from_one_or_from_equal_values_and_else_nothing_changes() -> Result<()> {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), Tied::new("cpu")?);
    let named = |levels: &[(&str, f64)]| -> Result<Tensors> {
        let weight = |&(name, x): &(&str, f64)| Ok((name.into(), Tensor::full([5, 3], x, "gpu")?));
        levels
            .iter()
            .map(weight)
            .chain([Ok(("head.bias".into(), Tensor::ones([5], ())?))])
            .collect()
    };
    model.load_tensors(named(&[("head.weight", 1.0)])?)?;
    assert_close(&model.embedding.weight, &[1.0; 15], 0.0);
    model.load_tensors(named(&[("embedding.weight", 2.0), ("head.weight", 2.0)])?)?;
    model.assert_tied();

    let (apart, before) =
        (named(&[("embedding.weight", 3.0), ("head.weight", 4.0)])?, snapshot(&model)?);
    let (path, words) = (
        folder.path().join("run.safetensors"),
        [r#""embedding.weight" and "head.weight""#, "deep_clone"],
    );
    checkpoint::save(&path, &apart, &Sgd::new(0.1))?;
    assert_fails(checkpoint::load_model(&path, &mut model), ErrorKind::Format, &words);
    assert_fails(model.load_tensors(apart), ErrorKind::Format, &words);
    assert_eq!(snapshot(&model)?, before);
    assert_close(&model.head.weight, &[2.0; 15], 0.0);
    Ok(())
}

#[test]
fn clones_of_a_batch_norm_share_its_statistics_and_a_deep_clone_does_not() -> Result<()> {
    let norm = BatchNorm::new(1, "cpu")?.momentum(0.5);
    let (tied, apart) = (norm.clone(), norm.deep_clone());
    tied.forward(&Tensor::new([[6.0], [10.0]])?)?;
    assert_close(&norm.running_mean(), &[4.0], 1e-6);
    assert_close(&apart.running_mean(), &[0.0], 0.0);
    Ok(())
}

#[test]
fn what_was_made_from_a_parameter_keeps_the_values_of_that_moment() -> Result<()> {
    let weight = Param::new(&Tensor::new([1.0, 2.0])?.to("cpu")?)?;
    let borrowed: &Tensor = &weight;
    let (copy, view, square) = (borrowed.clone(), weight.i(1)?, (&weight * &weight)?);
    weight.clone().set(&Tensor::new([5.0, 7.0])?)?;
    assert_close(
        &Tensor::cat([&copy, &view.reshape([1])?, &square], 0)?,
        &[1.0, 2.0, 2.0, 1.0, 4.0],
        0.0,
    );
    assert_close(&square.sum(..)?.backward()?.get(&weight)?, &[2.0, 4.0], 0.0);
    assert_close(borrowed, &[5.0, 7.0], 0.0);
    weight.clone().move_to("f64")?;
    assert_fails(borrowed.to_vec::<f32>(), ErrorKind::Argument, &["borrow the `Param`"]);
    assert_close(&weight, &[5.0, 7.0], 0.0);
    Ok(())
}

#[test]
fn an_idle_clone_keeps_no_old_values_alive() {
    alone(&[], || {
        let (model, mut optimizer) = (Linear::new(64, 64, "cpu")?, Adam::new(0.1));
        let mut marks = Vec::new();
        for _ in 0..20 {
            for device in ["gpu", "cpu"] {
                let mut both = (model.clone(), &mut optimizer);
                // A step on data that is still on its way would hold a little more, by chance.
                both.move_to(device).and_then(|()| both.sync())?;
                descend(&mut model.clone(), &mut optimizer, &Tensor::ones([64], device)?)?;
            }
            gpu().sync().and(Device::cpu().sync())?;
            marks.push((Device::cpu().stats().live_bytes, gpu().stats().live_bytes));
        }
        assert_eq!(marks[19], (marks[0].0, 0));
        Ok(())
    });
}

#[test]
fn a_reader_on_another_thread_sees_only_whole_versions() -> Result<()> {
    let weight = Param::new(&Tensor::zeros([64], "cpu")?)?;
    let mut writer = weight.clone();
    std::thread::scope(|scope| {
        let set = move |level| writer.set(&Tensor::full([64], level, "cpu")?);
        let writing = scope.spawn(|| (1..=300).map(f64::from).try_for_each(set));
        while !writing.is_finished() {
            let seen = weight.to_vec::<f32>()?;
            assert_eq!(seen, [seen[0]; 64]);
        }
        writing.join().unwrap()
    })?;
    assert_close(&weight, &[300.0; 64], 0.0);
    Ok(())
}

proptest! {
    #![proptest_config(seeded_cases(200))]

    /// The model is a list of numbers, and which of them each handle stands for.
    #[test]
    fn any_changes_through_any_handles_agree_with_a_plain_model(
        actions in prop::collection::vec((0..8, 0..16usize), 1..24),
    ) {
        let group = situ::parallel::Group::new(["cpu"])?;
        let mut handles = vec![(Param::new(&Tensor::new([[1.0, 1.0], [1.0, 1.0]])?.t()?.to("cpu")?)?, 0)];
        let mut truths = vec![(1.0, false)];
        for (action, pick) in actions {
            let (mut handle, which) = handles[pick % handles.len()].clone();
            let (level, is_frozen) = &mut truths[which];
            match action {
                0 => handles.push((handle.parameters().remove(0).1, which)),
                1 => handles.push((group.replicate(&handle)?.remove(0), which)),
                2 => {
                    handles.push((handle.deep_clone(), truths.len()));
                    truths.push(truths[which]);
                }
                3 => {
                    *level = pick as f64;
                    handle.set(&Tensor::new(pick as f32)?.expand([2, 2])?)?;
                }
                4 => {
                    *is_frozen = !*is_frozen;
                    handle.move_to(if *is_frozen { "nograd" } else { "grad" })?;
                }
                5 => handle.move_to(["f16", "f32", "f64"][pick % 3])?,
                _ if *is_frozen => {}
                _ => {
                    *level -= 0.5;
                    let gradients = handle.sum(..)?.backward()?;
                    Sgd::new(0.5).step(&mut handle, &gradients)?;
                }
            }
            for (handle, which) in &handles {
                prop_assert_eq!((values(handle)?, handle.is_frozen()), (vec![truths[*which].0; 4], truths[*which].1));
            }
        }
    }
}

#[test]
fn an_optimizer_that_is_deep_cloned_with_its_model_keeps_its_state() -> Result<()> {
    #[derive(Clone, Place)]
    struct Trainer {
        weight: situ::nn::Param,
        optimizer: situ::optim::Sgd,
    }
    let step = |trainer: &mut Trainer| {
        let gradients = trainer.weight.sum(..)?.backward()?;
        trainer.optimizer.step(&mut trainer.weight, &gradients)?;
        trainer.weight.item::<f32>()
    };
    let weight = situ::nn::Param::new(&Tensor::new([0.0f32])?)?;
    let mut first = Trainer { weight, optimizer: situ::optim::Sgd::new(1.0).momentum(0.5) };
    step(&mut first)?;
    let mut second = first.deep_clone();
    assert_eq!([step(&mut first)?, step(&mut second)?], [-2.5; 2]);
    Ok(())
}
