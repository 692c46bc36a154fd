//! Recurrent layers and the norms without weights. The corpus has PyTorch's values for short
//! sequences.

use situ::RnnOptions;
use situ::nn::{Gru, InstanceNorm, Lstm, PlainNorm};
use situ::optim::Adam;
use situ::prelude::*;
use situ_tests::*;

fn both_ways() -> RnnOptions {
    RnnOptions::new().bidirectional(true)
}

fn given(shape: [usize; 3], device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), 1), shape)?.to(device)
}

/// The hidden states of one direction over one sequence, from its four weights.
fn plain_lstm<'a>(weights: &[Vec<f64>], steps: impl Iterator<Item = &'a [f64]>) -> Vec<Vec<f64>> {
    let hidden = weights[2].len() / 4;
    let dot = |weight: &[f64], row: usize, x: &[f64]| -> f64 {
        weight[row * x.len()..].iter().zip(x).map(|(w, x)| w * x).sum()
    };
    let (mut h, mut c) = (vec![0.0; hidden], vec![0.0; hidden]);
    let step = |x: &[f64]| {
        let sum = |row| {
            dot(&weights[0], row, x) + dot(&weights[1], row, &h) + weights[2][row] + weights[3][row]
        };
        let sums: Vec<f64> = (0..4 * hidden).map(sum).collect();
        for i in 0..hidden {
            let [input, forget, output] =
                [0, 1, 3].map(|gate| 1.0 / (1.0 + (-sums[gate * hidden + i]).exp()));
            c[i] = forget * c[i] + input * sums[2 * hidden + i].tanh();
            h[i] = output * c[i].tanh();
        }
        h.clone()
    };
    steps.map(step).collect()
}

on_every_device! {
    fn a_long_sequence_matches_a_plain_loop(device) {
        let (lstm, x) = (Lstm::new(3, 5, both_ways(), device)?, given([300, 1, 3], device)?);
        let weights = lstm.parameters().iter().map(|(_, weight)| values(weight)).collect::<Result<Vec<_>>>()?;
        let numbers = values(&x)?;
        let ahead = plain_lstm(&weights[..4], numbers.chunks(3));
        let back = plain_lstm(&weights[4..], numbers.chunks(3).rev());
        let want: Vec<f64> = ahead.iter().zip(back.iter().rev()).flat_map(|(a, b)| [&a[..], b].concat()).collect();
        assert_close(&situ::no_grad(|| lstm.forward(&x))?, &want, 1e-4);
    }
}

#[test]
fn a_sequence_in_two_calls_has_the_gradients_of_one() -> Result<()> {
    let cpu = &Device::cpu();
    let (gru, x) = (Gru::new(3, 4, RnnOptions::new().layers(2), cpu)?, given([300, 2, 3], cpu)?);
    let (first, state) = gru.run(&x.i(..140)?, None, None)?;
    let parts = Tensor::cat([first, gru.run(&x.i(140..)?, Some(&state), None)?.0], 0)?;
    let [whole, parts] = [gru.forward(&x)?, parts].map(|y| y.sin()?.mean(..)?.backward());
    let (whole, parts) = (whole?, parts?);
    for (_, weight) in gru.parameters() {
        assert_close(&whole.get(&weight)?, &values(&parts.get(&weight)?)?, 1e-5);
    }
    Ok(())
}

#[test]
fn the_weights_have_pytorchs_names_order_and_range() -> Result<()> {
    let mut lstm = Lstm::new(3, 16, both_ways().layers(2), "cpu")?;
    let names: Vec<String> = lstm.parameters().into_iter().map(|(name, _)| name).collect();
    assert_eq!(
        names[..5],
        ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", "weight_ih_l0_reverse"]
    );
    assert_eq!((names.len(), &*names[15]), (16, "bias_hh_l1_reverse"));
    let last = &lstm.named_tensors()["weight_ih_l1"];
    assert_eq!(last.shape(), [64, 32]);
    assert_close(&last.abs()?.max(..)?, &[0.248], 0.002);

    let (other, x) =
        (Lstm::new(3, 16, both_ways().layers(2), "cpu")?, given([4, 2, 3], &Device::cpu())?);
    lstm.load_tensors(other.named_tensors())?;
    assert_eq!(values(&lstm.forward(&x)?)?, values(&other.forward(&x)?)?);
    let weights = || other.parameters().into_iter().map(|(_, weight)| weight).collect();
    let tied = Lstm::from_weights(weights(), both_ways().layers(2))?;
    assert_eq!(values(&tied.forward(&x)?)?, values(&other.forward(&x)?)?);
    assert_fails(
        Gru::from_weights(weights(), both_ways().layers(2)),
        ErrorKind::Shape,
        &["gru", "weight_ih_l0"],
    );
    assert_fails(Gru::new(3, 0, (), "cpu"), ErrorKind::Argument, &["hidden"]);
    assert_fails(Gru::new(3, usize::MAX, (), "cpu"), ErrorKind::OutOfMemory, &["Gru"]);
    assert_fails(
        lstm.run(&x, None, Some(&Tensor::new([4, 5])?))?.0.to_bytes(),
        ErrorKind::Index,
        &["lstm"],
    );
    Ok(())
}

#[test]
fn dropout_acts_between_layers_and_only_in_training() -> Result<()> {
    let x = given([4, 2, 3], &Device::cpu())?;
    let varies = |gru: &Gru| Result::Ok(values(&gru.forward(&x)?)? != values(&gru.forward(&x)?)?);
    let mut deep = Gru::new(3, 8, RnnOptions::new().layers(2), "cpu")?.dropout(0.5)?;
    assert!(varies(&deep)? && !varies(&Gru::new(3, 8, (), "cpu")?.dropout(0.5)?)?);
    deep.eval();
    assert!(!varies(&deep)?);
    Ok(())
}

#[test]
fn an_lstm_learns_to_recall_the_first_step() -> Result<()> {
    let (mut lstm, mut adam) = (Lstm::new(1, 8, (), "cpu")?, Adam::new(0.03));
    let x = given([4, 32, 1], &Device::cpu())?;
    let loss = |lstm: &Lstm| lstm.forward(&x)?.i(-1)?.sum_keepdim(-1)?.mse_loss(&x.i(0)?, ());
    for _ in 0..200 {
        let gradients = loss(&lstm)?.backward()?;
        adam.step(&mut lstm, &gradients)?;
    }
    assert!(loss(&lstm)?.item::<f32>()? < 0.03);
    Ok(())
}

#[test]
fn a_step_takes_four_dispatches_for_both_directions() {
    alone(WEBGPU_LIMITS, || {
        let device = gpu();
        let (lstm, gru) =
            (Lstm::new(8, 16, both_ways(), &device)?, Gru::new(8, 16, both_ways(), &device)?);
        let x = given([50, 2, 8], &device)?;
        for (net, each) in [(&lstm as &dyn Module, 4), (&gru, 3)] {
            let cost = cost(&device, || situ::no_grad(|| net.forward(&x))?.block_until_ready())?;
            assert!(cost.dispatches <= 50 * each + 12, "{cost:?}");
        }
        Ok(())
    });
}

#[test]
fn norms_without_weights_match_new_ones_with_them() -> Result<()> {
    use situ::nn::{GroupNorm, LayerNorm, RmsNorm};
    let x = given([2, 4, 3], &Device::cpu())?;
    let pairs: [(&dyn Module, &dyn Module); 4] = [
        (&PlainNorm::layer([4, 3])?, &LayerNorm::new([4, 3], "cpu")?),
        (&PlainNorm::rms(3)?.eps(0.5), &RmsNorm::new(3, "cpu")?.eps(0.5)),
        (&PlainNorm::group(2)?, &GroupNorm::new(2, 4, "cpu")?),
        (&InstanceNorm::new(), &InstanceNorm::affine(4, "cpu")?),
    ];
    for (plain, weighted) in pairs {
        assert_close(&plain.forward(&x)?, &values(&weighted.forward(&x)?)?, 1e-6);
        assert!(plain.named_tensors().is_empty());
    }
    Ok(())
}
