//! The loss scaler skips an overflowed step on the device.

use situ::optim::{Adam, LossScaler, Schedule};
use situ::{Replay, autocast, checkpoint};

use super::*;

type State = (Linear, Adam);

fn state(schedule: impl Into<Schedule>, device: &Device) -> Result<State> {
    let model = Linear::from_weights(Param::new(&wave(&[2, 4], 0, device)?)?, None)?;
    let scaler = LossScaler::new().initial_scale(1024.0).growth_interval(2);
    Ok((model, Adam::new(schedule).loss_scaler(scaler)))
}

/// A step as in `controls.py`, on the `rows` of its batch. Clipping by value must hide no overflow.
fn step((model, optimizer): &mut State, [x, rows, spike]: &[Tensor; 3]) -> Result<[Tensor; 1]> {
    let loss = autocast(DType::F16, || model.forward(&x.index_select(0, rows)?)?.sum(..)? * spike)?;
    let mut gradients = optimizer.backward(&loss)?;
    gradients.clip_value(0.5)?;
    optimizer.step(model, &gradients)?;
    Ok([optimizer.loss_scale()?])
}

fn batch(last_row: i32, spike: f64, device: &Device) -> Result<[Tensor; 3]> {
    let rows = Tensor::new([0, 1, last_row])?.to(device)?;
    Ok([wave(&[3, 4], 1, device)?, rows, Tensor::new([spike as f32])?.to(device)?])
}

fn batches(device: &Device) -> Result<Vec<[Tensor; 3]>> {
    numbers("/scaler/spikes").into_iter().map(|spike| batch(2, spike, device)).collect()
}

on_every_device! {
    fn its_scales_and_weights_are_pytorchs(device) {
        let (mut state, mut scales) = (state(0.1, device)?, Vec::new());
        for batch in batches(device)? {
            scales.extend(step(&mut state, &batch)?);
        }
        state.sync()?;
        assert_close(&Tensor::stack(scales, 0)?, &numbers("/scaler/scales"), 0.0);
        assert_close(&state.0.weight, &numbers("/scaler/weight"), 1e-5);
        assert_eq!(state.1.steps(), reference("/scaler/steps"));
    }
}

#[test]
fn a_skipped_step_changes_only_the_scale_and_reads_nothing() {
    alone(&[], || {
        for device in [Device::cpu(), gpu()] {
            let run = |batches: &[[Tensor; 3]]| {
                let mut state = state(Schedule::cosine(0.1, 12), &device)?;
                let work = cost(&device, || {
                    batches.iter().try_for_each(|x| step(&mut state, x).map(drop))
                })?;
                assert_eq!(work.bytes_out, 0);
                state.sync()?;
                let mut kept = bits(&state)?;
                kept.retain(|(name, _)| name.contains("weight"));
                Result::Ok((kept, state.1.steps(), state.1.learning_rate()))
            };
            let good: Vec<_> = (0..9).map(|_| batch(2, 1.0, &device)).collect::<Result<_>>()?;
            assert_eq!(run(&batches(&device)?)?, run(&good)?);
        }
        Ok(())
    });
}

#[test]
fn a_bad_index_is_still_reported_and_leaves_the_scale_alone() -> Result<()> {
    for device in test_devices() {
        let mut state = state(0.1, &device)?;
        step(&mut state, &batch(2, 1.0, &device)?)?;
        let before = bits(&state)?;
        for spike in [1.0, 1e6] {
            let outcome = step(&mut state, &batch(7, spike, &device)?).and_then(|_| state.sync());
            assert_fails(outcome, ErrorKind::Index, &["index_select"]);
            assert_eq!((bits(&state)?, state.1.steps()), (before.clone(), 1));
        }
    }
    Ok(())
}

#[test]
fn replays_and_resumed_runs_give_the_bits_of_plain_code() {
    alone(&[], || {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.safetensors");
        for device in [Device::cpu(), gpu()] {
            let fresh = || state(Schedule::cosine(0.1, 12), &device);
            let (mut plain, mut resumed, mut replay) =
                (fresh()?, fresh()?, Replay::new(fresh()?, step));
            for batch in batches(&device)? {
                step(&mut plain, &batch)?;
                replay.run(batch.each_ref())?;
                step(&mut resumed, &batch)?;
                checkpoint::save(&path, &resumed.0, &resumed.1)?;
                resumed = fresh()?;
                checkpoint::load(&path, &mut resumed.0, &mut resumed.1)?;
            }
            assert!(replay.replays() >= 8, "{} {:?}", replay.replays(), replay.obstacle());
            for other in [replay.state(), &resumed] {
                other.sync()?;
                assert_eq!((bits(other)?, other.1.steps()), (bits(&plain)?, 9));
            }
            // A run may go on without its scaler.
            checkpoint::load(&path, &mut resumed.0, &mut Adam::new(0.1))?;
        }
        Ok(())
    });
}

#[test]
fn it_saves_gradients_that_f16_would_lose_and_sums_them_at_their_true_size() -> Result<()> {
    let (cpu, x) = (Device::cpu(), Tensor::ones([4], "cpu")?);
    let (mut model, scaled) =
        (layer(4, 1, 0, &cpu)?, Adam::new(0.1).loss_scaler(LossScaler::new()));
    let loss =
        |model: &Linear, size: f64| autocast(DType::F16, || model.forward(&x)?.sum(..)? * size);
    assert_close(
        &Adam::new(0.1).backward(&loss(&model, 1e-8)?)?.get(&model.weight)?,
        &[0.0; 4],
        0.0,
    );
    let mut gradients = scaled.backward(&loss(&model, 1e-8)?)?;
    gradients.accumulate(&scaled.backward(&loss(&model, 2e-8)?)?)?;
    assert_close(&(gradients.get(&model.weight)? * 1e8)?, &[3.0; 4], 1e-3);

    // One part that overflows spoils the whole step, through clipping too.
    gradients.accumulate(&scaled.backward(&loss(&model, 10.0)?)?)?;
    gradients.clip_norm(1.0)?;
    let (before, mut scaled) = (bits(&model)?, scaled);
    scaled.step(&mut model, &gradients)?;
    model.sync()?;
    assert_eq!((bits(&model)?, scaled.steps()), (before, 0));
    assert_close(&scaled.loss_scale()?, &[32768.0], 0.0);
    Ok(())
}

#[test]
fn it_follows_a_model_of_halves_across_devices() -> Result<()> {
    let mut model = [layer(2, 2, 0, &Device::cpu())?, layer(2, 1, 1, &gpu())?];
    model.move_to("f16")?;
    let mut optimizer = Adam::new(0.01).loss_scaler(LossScaler::new().initial_scale(131072.0));
    for _ in 0..4 {
        let hidden = model[0].forward(&Tensor::full([2], 0.1, "f16")?)?.tanh()?.to(gpu())?;
        let gradients = optimizer.backward(&model[1].forward(&hidden)?)?;
        optimizer.step(&mut model, &gradients)?;
    }
    (&mut model, &mut optimizer).sync()?;
    assert_eq!((optimizer.steps(), values(&optimizer.loss_scale()?)?), (2, vec![32768.0]));
    Ok(())
}

#[test]
fn settings_that_make_no_sense_are_refused() -> Result<()> {
    let (loss, new) = (Tensor::ones((), "cpu grad")?, LossScaler::new);
    let nan = f64::NAN;
    for scaler in [
        new().initial_scale(0.0),
        new().growth_factor(nan),
        new().backoff_factor(2.0),
        new().growth_interval(0),
    ] {
        let outcome = Adam::new(0.1).loss_scaler(scaler).backward(&loss);
        assert_fails(outcome, ErrorKind::Argument, &["backward", "LossScaler"]);
    }
    Ok(())
}
