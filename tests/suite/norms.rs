//! The gradients of layer, RMS and group normalisation, against plain loops.

use situ::BackwardOptions;
use situ::prelude::*;
use situ_tests::*;

/// `x` is `[2, channels, pixels]`. With no `groups` it is an RMS norm of each image.
fn check(
    device: &Device,
    [channels, pixels]: [usize; 2],
    groups: Option<usize>,
    mean: f32,
) -> Result<()> {
    let (shape, len) = ([2, channels, pixels], 2 * channels * pixels);
    let leaf = |values: &[f32], shape: &[usize]| {
        Tensor::from_vec(values.to_vec(), shape)?.to((device, "grad"))
    };
    let xs = Vec::from_iter(seeded(len, 1).iter().map(|x| x + mean));
    let weight_len = if groups.is_some() { channels } else { channels * pixels };
    let (gs, ws) = (seeded(len, 2), seeded(weight_len, 3));
    let weight_of =
        |i: usize| if groups.is_some() { i / pixels % channels } else { i % weight_len };

    let cols = channels * pixels / groups.unwrap_or(1);
    let (mut of_x, mut of_weight) = (Vec::new(), vec![0.0; weight_len]);
    for first in (0..len).step_by(cols) {
        let average = |term: &dyn Fn(usize) -> f64| {
            (first..first + cols).map(term).sum::<f64>() / cols as f64
        };
        let center = |term: &dyn Fn(usize) -> f64| groups.map_or(0.0, |_| average(term));
        let slope = |i: usize| f64::from(gs[i]) * f64::from(ws[weight_of(i)]);
        let (mean, mean_slope) = (center(&|i| xs[i].into()), center(&slope));
        let scale = (average(&|i| (f64::from(xs[i]) - mean).powi(2)) + 1e-3).powf(-0.5);
        let y = |i: usize| (f64::from(xs[i]) - mean) * scale;
        let along = average(&|i| slope(i) * y(i));
        for i in first..first + cols {
            of_x.push((slope(i) - mean_slope - y(i) * along) * scale);
            of_weight[weight_of(i)] += f64::from(gs[i]) * y(i);
        }
    }

    // The gradient that can be differentiated again is the composite one.
    for is_composite in [false, true] {
        let x = leaf(&xs, &shape)?;
        let weight = leaf(&ws, if groups.is_some() { &shape[1..2] } else { &shape[1..] })?;
        let y = match groups {
            Some(groups) => x.group_norm(groups, Some(&weight), None, 1e-3)?,
            None => x.rms_norm([channels, pixels], Some(&weight), 1e-3)?,
        };
        let loss = (y * leaf(&gs, &shape)?.detach())?.sum(..)?;
        let gradients = loss.backward_with(BackwardOptions::new().create_graph(is_composite))?;
        assert_close(&gradients.get(&x)?, &of_x, 1e-4);
        assert_close(&gradients.get(&weight)?, &of_weight, 1e-3);
    }
    Ok(())
}

fn check_every_length(device: &Device) -> Result<()> {
    for size in [[2, 1], [6, 7], [4, 64], [6, 1501], [2, 40_000]] {
        check(device, size, None, 0.0)?;
        check(device, size, Some(2), 0.0)?;
    }
    check(device, [4, 33], Some(1), 100.0)
}

on_every_device! {
    fn gradients_are_right_at_any_length(device) {
        check_every_length(device)?;
    }
}

#[test]
fn gradients_are_right_with_the_teams_of_a_hardware_gpu() {
    alone(&[], || {
        plan_as_hardware(&gpu());
        check_every_length(&gpu())
    });
}

#[test]
fn a_norm_keeps_only_its_input_and_its_result_for_the_gradient() {
    alone(&[], || {
        let x = Tensor::rand([256, 1024], "cpu grad")?;
        let weight = Tensor::rand([1024], "cpu grad")?;
        let forward = || x.layer_norm([1024], Some(&weight), Some(&weight), 1e-5);
        let y = forward()?;
        Device::cpu().sync()?;
        assert!(Device::cpu().stats().live_bytes < 5 << 19, "{y:?}");
        let step = cost(x.device(), || forward()?.sum(..)?.backward())?;
        assert!(step.dispatches <= 10, "{step:?}");
        Ok(())
    });
}
