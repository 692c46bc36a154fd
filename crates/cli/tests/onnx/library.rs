//! `Model`: costs, placement and training.

use situ::optim::Sgd;
use situ::prelude::*;

use crate::{assert_close, ours, stored};

/// The one test here that uses the GPU, so that the counts are its own.
#[test]
fn a_moved_model_is_fused_and_reads_nothing_back_and_repeats_for_free() -> Result<()> {
    let (gpu, mut model) = (Device::gpu(0)?, ours("block", "cpu")?);
    model.move_to(&gpu)?;
    let inputs =
        [("x", stored("block", "input_0", "gpu")?), ("mask", stored("block", "input_1", "gpu")?)];
    let run = || {
        let running = model.run_async(inputs.clone());
        let send = |running| {
            std::thread::scope(|scope| scope.spawn(|| pollster::block_on(running)).join())
        };
        let y = send(running).unwrap()?.remove("y").unwrap();
        y.block_until_ready().and(Ok(y))
    };
    let start = gpu.stats();
    run()?;
    let before = gpu.stats();
    let (y, after) = (run()?, gpu.stats());
    assert_eq!(after.bytes_out, start.bytes_out);
    assert_eq!([after.pipelines, after.allocations], [before.pipelines, before.allocations]);
    assert_eq!(after.bytes_in, before.bytes_in);
    assert_close(&y, &stored("block", "output_0", "cpu")?, 1e-4)?;

    let kernels = gpu.profile(run)?.1.to_string();
    for fused in ["layer_norm", "attention", "gelu", "rms_norm"] {
        assert!(kernels.contains(fused), "no {fused} in {kernels}");
    }

    let error = model.run([("x", stored("block", "input_0", "cpu")?)]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::IncompatibleDevices);
    let mut weightless = ours("functions", "cpu")?;
    weightless.move_to(&gpu)?;
    assert_eq!(weightless.run([("x", Tensor::ones([5], ())?)])?["a"].device(), &gpu);
    Ok(())
}

/// `run_async` always interprets, where `run` replays a trace for shapes that it has seen.
#[test]
fn repeated_and_changing_shapes_and_new_weights_give_what_the_interpreter_does() -> Result<()> {
    let mut model = ours("block", "cpu")?;
    for (seed, steps) in
        [3, 3, 3, 5, 3, 1, 2, 4, 6, 7, 8, 9, 10, 5, 5, 5, 5].into_iter().enumerate()
    {
        let wave = |count: usize| (Tensor::arange(count, "cpu f32")? * (seed + 1))?.sin();
        let (x, mask) = (wave(32 * steps)?.reshape([2, steps, 16])?, wave(2 * steps)?);
        let inputs = [("x", x), ("mask", mask.reshape([2, 1, 1, steps])?)];
        let interpreted = pollster::block_on(model.run_async(inputs.clone()))?;
        assert_close(&model.run(inputs)?["y"], &interpreted["y"], 0.0)?;
        if seed == 15 {
            let mut tensors = model.named_tensors();
            tensors.insert("w_project".into(), Tensor::eye([16, 16], "cpu")?);
            model.load_tensors(tensors)?;
        }
    }
    // Its loop depends on the data.
    let looping = ours("control_flow", "cpu")?;
    for (x, turns) in [(1.0, 10), (5.0, 2), (1.0, 10)] {
        assert_eq!(looping.run([("x", Tensor::full([4], x, "cpu")?)])?["history"].shape(), [turns]);
    }
    Ok(())
}

#[test]
fn an_exported_angle_is_zero_at_the_origin() -> Result<()> {
    let zeros = |shape: [usize; 3]| Tensor::zeros(shape, "cpu");
    let outputs =
        ours("spelled_out", "cpu")?.run([("x", zeros([2, 3, 4])?), ("k", zeros([2, 4, 3])?)])?;
    assert_eq!(outputs["b"].to_vec::<f32>()?, [0.0; 24]);
    Ok(())
}

#[test]
fn wrong_inputs_are_told_what_the_model_expects() -> Result<()> {
    let (mut model, x) = (ours("classifier", "cpu")?, stored("classifier", "input_0", "cpu")?);
    for (inputs, kind) in [
        (vec![], ErrorKind::Argument),
        (vec![("y", x.clone())], ErrorKind::Argument),
        (vec![("x", x.to("f64")?)], ErrorKind::DType),
        (vec![("x", x.i(0)?)], ErrorKind::Shape),
        (vec![("x", x.i((.., 1..))?)], ErrorKind::Shape),
    ] {
        let error = model.run(inputs).unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().contains("x: f32[batch, 2, 6, 6]"),
            "{error}"
        );
    }
    assert!(ours("classifier", "cpu f16").unwrap_err().to_string().contains("fixes its dtypes"));
    model.move_to("f16")?;
    assert!(model.run([("x", &x)]).unwrap_err().to_string().contains("fixes its dtypes"));
    Ok(())
}

#[test]
fn weights_are_parameters_on_request_and_their_gradients_match_differences() -> Result<()> {
    assert!(ours("classifier", "cpu")?.parameters().is_empty());
    let (mut model, x) = (ours("classifier", "cpu grad")?, stored("classifier", "input_0", "cpu")?);
    let names: Vec<_> = model.parameters().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["w_conv", "w_bias", "w_scale", "w_shift", "w_head"]);
    assert_close(&model.run([("x", &x)])?["y"], &stored("classifier", "output_0", "cpu")?, 1e-4)?;

    let loss = |model: &situ_onnx::Model| model.run([("x", &x)])?["y"].square()?.mean(..);
    let gradients = loss(&model)?.backward()?;
    for (name, mut weight) in model.parameters() {
        let (start, slope) = (weight.detach(), gradients.get(&weight)?.sum(..)?.item::<f32>()?);
        let mut loss_at =
            |shift: f64| weight.set(&(&start + shift)?).and_then(|()| loss(&model)?.item::<f32>());
        let measured = (loss_at(1e-3)? - loss_at(-1e-3)?) / 2e-3;
        assert!(
            (measured - slope).abs() < 0.02 * slope.abs() + 0.01,
            "{name}: {slope}, not {measured}"
        );
        weight.set(&start)?;
    }

    let (first, mut optimizer) = (loss(&model)?.item::<f32>()?, Sgd::new(0.01));
    for _ in 0..10 {
        let gradients = loss(&model)?.backward()?;
        optimizer.step(&mut model, &gradients)?;
    }
    assert!(loss(&model)?.item::<f32>()? < first / 2.0);
    Ok(())
}
