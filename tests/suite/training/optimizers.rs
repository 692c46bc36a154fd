//! Optimizers, clipping and schedules follow PyTorch's formulas.

use situ::nn::Param;
use situ::optim::{Adam, AdamW, Schedule, Sgd};

use super::*;

#[test]
fn six_steps_match_pytorch() -> Result<()> {
    for device in test_devices() {
        for (name, want) in references("optim/")? {
            let mut optimizer: Box<dyn Optimizer> = match name.as_str() {
                "nesterov" => {
                    Box::new(Sgd::new(0.05).momentum(0.8).nesterov(true).weight_decay(0.1))
                }
                "adam" => Box::new(Adam::new(0.05).betas(0.8, 0.9).eps(0.01).weight_decay(0.5)),
                "adamw" => Box::new(AdamW::new(0.05)),
                "cosine" => Box::new(Sgd::new(Schedule::cosine(0.05, 6).floor(0.01))),
                _ => Box::new(Sgd::new(0.05)),
            };
            let (a, b) = (Tensor::new([1.0, -0.5, 0.25])?, Tensor::new([0.1, -2.0])?);
            let mut model = [Param::new(&a.to(&device)?)?, Param::new(&b.to("cpu")?)?];
            for _ in 0..6 {
                let [a, b] = &model;
                let loss = a.pow(4)?.sum(..)?.to("cpu")? + (b * 3.0)?.sin()?.sum(..);
                let mut gradients = loss?.backward()?;
                match name.as_str() {
                    "clip_norm" => drop(gradients.clip_norm(3.0)?),
                    "clip_value" => gradients.clip_value(1.0)?,
                    _ => {}
                }
                optimizer.step(&mut model, &gradients)?;
            }
            let got = Tensor::cat([&model[0].to("cpu")?, &model[1]], 0)?;
            assert_close(&got, &values(&want)?, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_schedule_warms_up_falls_and_can_be_replaced() -> Result<()> {
    let schedule = Schedule::cosine(1.0, 8).warmup(4).floor(0.5);
    assert_eq!(
        [0, 3, 4, 6, 8, u64::MAX].map(|at| schedule.at(at)),
        [0.25, 1.0, 1.0, 0.75, 0.5, 0.5]
    );
    let (mut model, mut optimizer) = (Linear::new(1, 1, "cpu")?, Sgd::new(9.0));
    descend(&mut model, &mut optimizer, &Tensor::ones([1], ())?)?;
    optimizer.set_schedule(schedule);
    assert_eq!(optimizer.learning_rate(), 0.5);
    optimizer.set_learning_rate(0.125);
    assert_eq!(optimizer.learning_rate(), 0.125);
    Ok(())
}

on_every_device! {
    fn updates_too_small_for_a_half_add_up_in_f32_state(device) {
        for dtype in [DType::F16, DType::BF16] {
            let (mut weight, mut optimizer) = (Param::new(&Tensor::ones([3], (device, dtype))?)?, Adam::new(1.0 / 8192.0));
            for step in 0..64 {
                if step % 16 == 8 {
                    weight.move_to(if step % 32 == 8 { Device::cpu() } else { device.clone() })?;
                }
                let gradients = weight.sum(..)?.backward()?;
                optimizer.step(&mut weight, &gradients)?;
            }
            assert_eq!(weight.dtype(), dtype);
            assert_close(&weight, &[1.0 - 1.0 / 128.0; 3], 0.0);
            assert!(optimizer.named_tensors().values().map(Tensor::dtype).eq([DType::F32; 3]));
        }
    }
}

#[test]
fn a_half_that_is_given_new_values_keeps_no_digits_of_the_old() -> Result<()> {
    let changes: [fn(&mut Param, &Tensor) -> Result<()>; 2] =
        [Param::set, |weight, new| weight.load_tensors(new.named_tensors())];
    for device in test_devices() {
        for change in changes {
            let mut weight = Param::new(&Tensor::new([256.0, f32::NAN])?.to((&device, "bf16"))?)?;
            let mut optimizer = Sgd::new(0.25);
            for _ in 0..2 {
                change(&mut weight, &Tensor::new([256.0, f32::NAN])?)?;
                let gradients = weight.sum(..)?.backward()?;
                optimizer.step(&mut weight, &gradients)?;
            }
            change(&mut weight, &Tensor::zeros([2], ())?)?;
            let gradients = weight.sum(..)?.backward()?;
            optimizer.step(&mut weight, &gradients)?;
            assert_close(&weight, &[-0.25; 2], 0.0);
        }
    }
    Ok(())
}

#[test]
fn a_deep_clone_learns_apart_and_keeps_its_own_ties() -> Result<()> {
    let (original, tokens) = (Tied::new("cpu")?, Tensor::new([0, 1])?);
    let (before, mut pair) = (snapshot(&original)?, [original.deep_clone(), original]);
    assert_eq!(snapshot(&pair[0])?, before);
    let gradients = pair[0].forward(&tokens)?.sum(..)?.backward()?;
    Sgd::new(0.1).step(&mut pair, &gradients)?;
    pair.iter().for_each(Tied::assert_tied);
    assert_ne!(snapshot(&pair[0])?, before);
    assert_eq!(snapshot(&pair[1])?, before);
    Ok(())
}

#[test]
fn clipping_can_leave_out_the_gradients_of_other_leaves() -> Result<()> {
    let (weight, x) =
        (Param::new(&Tensor::new([9.0, 9.0])?)?, Tensor::new([3.0, 4.0])?.to("grad")?);
    let mut gradients = (&x * &weight)?.sum(..)?.backward()?;
    gradients.keep_only(&weight);
    assert_close(&gradients.clip_norm(1.0)?, &[5.0], 1e-6);
    assert_close(&gradients.get(&weight)?, &[0.6, 0.8], 1e-6);
    Ok(())
}

#[test]
fn gradients_whose_squares_leave_f32_are_still_measured_and_clipped() -> Result<()> {
    for (device, size) in test_devices().iter().flat_map(|x| [(x, 1e25f64), (x, 1e-25)]) {
        let [a, b] = [(); 2].map(|()| Tensor::ones([1], (device, "grad")).unwrap());
        let mut gradients = ((&a * (3.0 * size))? + &b * (4.0 * size))?.backward()?;
        assert_close(&(gradients.clip_norm(1.0)? / size)?, &[5.0], 1e-6);
        assert_close(&(gradients.get(&b)? / size.min(0.2))?, &[4.0], 1e-6);
    }
    Ok(())
}

#[test]
fn frozen_parameters_stay_still_through_moves_until_thawed() -> Result<()> {
    let mut model =
        Tied { embedding: Embedding::new(5, 3, "nograd")?, head: Linear::new(3, 5, ())? };
    let (mut optimizer, tokens) = (AdamW::new(0.1), Tensor::new([0, 1])?);
    let table = values(&model.embedding.weight)?;
    model.move_to("gpu")?;
    model.load_tensors(model.named_tensors())?;
    descend(&mut model, &mut optimizer, &tokens)?;
    assert_eq!((values(&model.embedding.weight)?, optimizer.devices().len()), (table.clone(), 4));

    model.move_to("nograd")?;
    assert_fails(descend(&mut model, &mut optimizer, &tokens), ErrorKind::Argument, &["recorded"]);
    model.embedding.move_to("grad")?;
    let head = snapshot(&model.head)?;
    descend(&mut model, &mut optimizer, &tokens)?;
    assert_ne!(values(&model.embedding.weight)?, table);
    assert_eq!(snapshot(&model.head)?, head);
    Ok(())
}

#[test]
fn a_step_that_cannot_learn_is_an_error_and_changes_nothing() -> Result<()> {
    let (mut model, mut stranger) = (Linear::new(2, 2, "cpu")?, Linear::new(2, 2, "cpu")?);
    let (before, gradients) = (snapshot(&model)?, model.weight.sum(..)?.backward()?);
    assert_fails(
        Sgd::new(0.1).step(&mut stranger, &gradients),
        ErrorKind::Argument,
        &["another model"],
    );
    let mut mixed = (model.clone(), Tensor::ones((), "grad")?);
    let of_both = (model.weight.sum(..)? * &mixed.1)?.backward()?;
    assert_fails(
        Sgd::new(0.1).step(&mut mixed, &of_both),
        ErrorKind::Argument,
        &["\"1\"", "Param"],
    );
    assert_eq!(snapshot(&mixed.0)?, before);
    for (mut optimizer, word) in
        [(Adam::new(-1.0), "rate"), (Adam::new(0.1).betas(0.9, 1.0), "beta")]
    {
        assert_fails(optimizer.step(&mut model, &gradients), ErrorKind::Argument, &[word]);
        assert_eq!((snapshot(&model)?, optimizer.steps()), (before.clone(), 0));
    }
    Ok(())
}
