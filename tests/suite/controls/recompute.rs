//! Activation checkpointing gives the gradients of plain code, in less memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use situ::autograd::{grad, hvp, recompute};
use situ::nn::{BatchNorm, Dropout, LayerNorm, MultiheadAttention, Sequential};
use situ::optim::{AdamW, Sgd};
use situ::{AttentionOptions, BackwardOptions, Replay};

use super::*;

/// A module's forward pass, perhaps as one segment.
fn pass<M>(module: &M, x: &Tensor, recomputes: bool) -> Result<Tensor>
where
    M: Module + Clone + Send + Sync + 'static,
{
    if !recomputes {
        return module.forward(x);
    }
    let module = module.clone();
    recompute([x], move |[x]| Ok([module.forward(x)?])).map(|[y]| y)
}

/// Dropout, running statistics, and a segment inside that may be recomputed too.
fn noisy(phase: usize, nests: bool, device: &Device) -> Result<Sequential> {
    let inner = Sequential::new().then(Dropout::new(0.5)?).then_fn(Tensor::tanh);
    Ok(Sequential::new()
        .then(layer(6, 6, phase, device)?.without_bias())
        .then(BatchNorm::new(6, device)?)
        .then(Dropout::new(0.25)?)
        .then_fn(move |x| pass(&inner, x, nests)? + Tensor::rand(x.shape(), x)))
}

#[test]
fn training_draws_and_counts_as_plain_code_does() {
    alone(&[], || {
        for (device, half) in
            [(Device::cpu(), DType::F32), (gpu(), DType::F32), (Device::cpu(), DType::BF16)]
        {
            let run = |recomputes: bool| {
                let mut model = [noisy(0, recomputes, &device)?, noisy(1, false, &device)?];
                device.set_seed(1);
                for step in 0..3 {
                    let x = wave(&[8, 6], step, &device)?;
                    let mut blocks = model.iter().chain(&model[..1]);
                    let y = situ::autocast(half, || {
                        blocks.try_fold(x, |x, block| pass(block, &x, recomputes))
                    })?;
                    Sgd::new(0.1).step(&mut model, &y.pow(2)?.mean(..)?.backward()?)?;
                }
                Result::Ok((model.named_tensors(), values(&Tensor::rand([2], &device)?)?))
            };
            let ((want, next), (got, own_next)) = (run(false)?, run(true)?);
            assert_eq!(own_next, next);
            for (name, want) in want {
                assert_close(&got[&name], &values(&want)?, 1e-5);
            }
        }
        Ok(())
    });
}

#[test]
fn a_replay_draws_anew_and_alike_in_both_runs() {
    alone(&[], || {
        let cpu = Device::cpu();
        type State = (Sequential, AdamW);
        let step = |(model, optimizer): &mut State, [x]: &[Tensor; 1]| {
            let loss = pass(model, x, true)?.pow(2)?.mean(..)?;
            optimizer.step(model, &loss.backward()?).map(|()| [loss])
        };
        let state = || Result::Ok((noisy(0, true, &cpu)?, AdamW::new(0.1)));
        let (mut plain, mut replay) = (state()?, Replay::new(state()?, step));
        for turn in 0..7 {
            let x = wave(&[8, 6], turn, &cpu)?;
            cpu.set_seed(turn as u64);
            step(&mut plain, std::array::from_ref(&x))?;
            cpu.set_seed(turn as u64);
            replay.run([&x])?;
        }
        assert!(replay.replays() >= 3, "{:?}", replay.obstacle());
        assert_eq!(bits(replay.state())?, bits(&plain)?);
        Ok(())
    });
}

on_every_device! {
    fn gradients_reach_what_is_captured_through_any_of_several_results(device) {
        let [w, x] = [0, 1].map(|phase| wave(&[2, 3], phase, device)?.to("grad"));
        let (w, x) = (w?, x?);
        let run = |recomputes: bool| {
            let captured = w.exp()?;
            let function = move |[x, again, index]: &[Tensor; 3]| {
                let y = (x * &captured)?.sin()?;
                Ok([y.t()?, y.index_select(1, index)?, again.clone(), y.argmax(0)?, y.log()?])
            };
            let inputs = [x.clone(), x.clone(), Tensor::new([2, 2])?];
            let [a, b, same, best, _unused] =
                if recomputes { recompute(inputs.each_ref(), function) } else { function(&inputs) }?;
            assert!(!best.requires_grad());
            let loss = ((a.i(0)?.sum(..)? * b.sum(..))? + (same * &w)?.sum(..))?;
            loss.backward_with(BackwardOptions::new().retain_graph(true))?;
            let gradients = loss.backward_with(BackwardOptions::new().create_graph(true))?;
            let first = Tensor::cat([gradients.get(&w)?, gradients.get(&x)?], 0)?;
            let second = first.pow(2)?.sum(..)?.backward()?;
            Tensor::cat([first, second.get(&w)?, second.get(&x)?], 0)
        };
        assert_close(&run(true)?, &values(&run(false)?)?, 1e-5);
    }
}

#[test]
fn it_works_inside_and_around_derivatives_of_functions() -> Result<()> {
    let cpu = Device::cpu();
    let (model, x) =
        (Sequential::new().then(layer(3, 3, 0, &cpu)?).then_fn(Tensor::tanh), wave(&[3], 1, &cpu)?);
    let weight = model.parameters().remove(0).1;
    let run = |recomputes| {
        let [curved] = hvp([&x], [&x], |[x]| pass(&model, x, recomputes)?.sum(..))?;
        let inner = model.clone();
        let slope = move |[x]: &[Tensor; 1]| grad([x], |[x]| inner.forward(x)?.sum(..));
        let [slope] =
            if recomputes { recompute([&x], slope) } else { slope(std::array::from_ref(&x)) }?;
        (curved * slope)?.sum(..)?.backward()?.get(&weight)
    };
    assert_close(&run(true)?, &values(&run(false)?)?, 1e-5);
    Ok(())
}

#[test]
fn nothing_is_recorded_or_repeated_unless_a_gradient_needs_it() -> Result<()> {
    let (cpu, x) = (Device::cpu(), Tensor::ones([2], "cpu")?);
    let mut model = layer(2, 2, 0, &cpu)?;
    assert!(!situ::no_grad(|| pass(&model, &x, true))?.requires_grad());
    assert!(pass(&model, &x, true)?.requires_grad());
    model.move_to("nograd")?;
    assert!(!pass(&model, &x, true)?.requires_grad());
    Ok(())
}

#[test]
fn the_second_run_has_the_default_device_of_the_first() -> Result<()> {
    let x = Tensor::new([1.0, 2.0])?.to("grad")?;
    let [y] = situ::with_default_device(&gpu(), || recompute([&x], |[x]| Ok([(x * x)?])))?;
    assert_eq!(y.device(), &gpu());
    assert_close(&y.sum(..)?.backward()?.get(&x)?, &[2.0, 4.0], 0.0);
    Ok(())
}

#[test]
fn a_second_run_that_would_differ_is_an_error() -> Result<()> {
    let (cpu, x) = (Device::cpu(), Tensor::ones([2], "cpu grad")?);
    type Change = fn(&mut Linear) -> Result<()>;
    let changes: [Change; 3] =
        [|x| x.weight.set(&x.weight.exp()?), |x| x.move_to("nograd"), |x| x.move_to("f64")];
    for change in changes {
        let mut model = layer(2, 2, 0, &cpu)?;
        let loss = pass(&model, &x, true)?.sum(..)?;
        change(&mut model)?;
        assert_fails(loss.backward(), ErrorKind::Argument, &["recompute", "has changed"]);
    }
    type Second = fn(&Tensor) -> Result<Tensor>;
    let seconds: [(Second, _); 2] =
        [(|x| x.sum(..), "other results"), (|x| x * Tensor::rand([2], x), "random draws")];
    for (second, words) in seconds {
        let runs = AtomicUsize::new(0);
        let [y] = recompute([&x], move |[x]| {
            Ok([if runs.fetch_add(1, Ordering::Relaxed) == 0 { x.exp() } else { second(x) }?])
        })?;
        assert_fails(y.sum(..)?.backward(), ErrorKind::Argument, &["recompute", words]);
    }
    let loss = pass(&layer(2, 2, 0, &cpu)?, &x, true)?.sum(..)?;
    loss.backward()?;
    assert_fails(loss.backward(), ErrorKind::Argument, &["retain_graph"]);
    Ok(())
}

#[test]
fn a_long_chain_of_segments_is_dropped_without_recursion() -> Result<()> {
    let mut x = Tensor::ones([1], "cpu grad")?;
    for _ in 0..10_000 {
        [x] = recompute([&x], |[x]| Ok([x.neg()?]))?;
    }
    Ok(())
}

#[derive(Clone, Place)]
struct Block {
    norms: [LayerNorm; 2],
    attention: MultiheadAttention,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(width: usize, device: &Device) -> Result<Block> {
        Ok(Block {
            norms: [LayerNorm::new(width, device)?, LayerNorm::new(width, device)?],
            attention: MultiheadAttention::new(width, width / 32, device)?,
            up: Linear::new(width, 4 * width, device)?,
            down: Linear::new(4 * width, width, device)?,
        })
    }
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (normed, causal) = (self.norms[0].forward(x)?, AttentionOptions::new().causal(true));
        let x = (x + self.attention.attend_to_self(&normed, causal))?;
        &x + self.down.forward(&self.up.forward(&self.norms[1].forward(&x)?)?.gelu()?)
    }
}

#[test]
fn it_more_than_halves_the_peak_memory_of_a_transformer_of_twelve_layers() {
    alone(&[], || {
        for device in [Device::cpu(), gpu()] {
            let mut model: Vec<Block> =
                (0..12).map(|_| Block::new(64, &device)).collect::<Result<_>>()?;
            let (mut optimizer, x) = (AdamW::new(1e-3), wave(&[8, 128, 64], 0, &device)?);
            // The peak counts the weights and the optimizer's state too. It never falls, so the
            // smaller comes first.
            let [small, large] = [true, false].map(|recomputes| {
                cost(&device, || {
                    for _ in 0..2 {
                        let y = model
                            .iter()
                            .try_fold(x.clone(), |x, block| pass(block, &x, recomputes))?;
                        optimizer.step(&mut model, &y.pow(2)?.mean(..)?.backward()?)?;
                    }
                    model.sync()
                })
            });
            let (small, large) = (small?, large?);
            assert!(2 * small.peak_bytes < large.peak_bytes, "{device}: {small:?} {large:?}");
            assert!(10 * small.dispatches < 14 * large.dispatches, "{device}: {small:?} {large:?}");
        }
        Ok(())
    });
}
