//! Random tensors have the right ranges and distributions.

use situ::prelude::*;
use situ_tests::*;

const DRAWS: usize = 20_000;

/// Asserts that the share of `draws` below each point is within five standard errors of its due.
#[track_caller]
fn assert_distribution(draws: &Tensor, shares_below: &[(f64, f64)]) {
    let draws = values(draws).unwrap();
    for &(point, want) in shares_below {
        let share = draws.iter().filter(|&&x| x < point).count() as f64 / draws.len() as f64;
        let error = (want * (1.0 - want) / draws.len() as f64).sqrt();
        assert!((share - want).abs() <= 5.0 * error, "{share} are below {point}, not {want}");
    }
}

#[test]
fn draws_follow_their_distributions() {
    alone(&[], || {
        for device in &test_devices() {
            for dtype in device.dtypes().into_iter().filter(|dtype| dtype.is_float()) {
                let uniform = [(0.0, 0.0), (0.25, 0.25), (0.875, 0.875), (1.0, 1.0)];
                assert_distribution(&Tensor::rand([DRAWS], (device, dtype))?, &uniform);
                let normal = [(-7.0, 0.0), (-2.0, 0.02275), (0.0, 0.5), (1.0, 0.84134), (7.0, 1.0)];
                assert_distribution(&Tensor::randn([DRAWS], (device, dtype))?, &normal);
            }
            let dice = [(-2.0, 0.0), (-1.0, 0.2), (2.0, 0.8), (3.0, 1.0)];
            assert_distribution(&Tensor::randint(-2, 3, [DRAWS], (device, "i8"))?, &dice);
            assert_distribution(
                &Tensor::randint(0, 1i64 << 50, [DRAWS], device)?,
                &[(2f64.powi(48), 0.25)],
            );
            let coins = Tensor::full([DRAWS], 0.3, device)?.bernoulli()?;
            assert_distribution(&coins, &[(0.0, 0.0), (0.5, 0.7), (1.0, 0.7), (1.5, 1.0)]);

            let weights = Tensor::new([0.0, 1.0, 0.0, 3.0])?.to(device)?;
            let classes = [(1.0, 0.0), (2.0, 0.25), (3.0, 0.25), (4.0, 1.0)];
            assert_distribution(&weights.multinomial(DRAWS, true)?, &classes);
            let pairs = weights.expand([DRAWS, 4])?.multinomial(2, false)?;
            assert_distribution(&pairs.i((.., 0))?, &classes);
            assert_close(&pairs.sum(1)?, &[4.0; DRAWS], 0.0);
        }
        Ok(())
    });
}

#[test]
fn one_seed_gives_the_same_integers_on_every_device() {
    alone(WEBGPU_LIMITS, || {
        let draw = |device: &Device| {
            device.set_seed(3);
            Tensor::cat(
                [Tensor::randperm(1000, device)?, Tensor::randint(-9, 1i64 << 40, [9], device)?],
                0,
            )?
            .to_vec::<i64>()
        };
        let mut draws = draw(&Device::cpu())?;
        assert_eq!(draw(&gpu())?, draws);
        draws.truncate(1000);
        assert!(!draws.is_sorted());
        draws.sort();
        assert!(draws.into_iter().eq(0..1000));
        Ok(())
    });
}

#[test]
fn a_class_of_almost_no_weight_is_not_drawn_however_many_there_are() -> Result<()> {
    let weights = Tensor::full([1 << 16], 1e-20, "cpu")?.pad([1, 0], 1.0)?;
    assert_close(&weights.expand([1 << 10, -1])?.multinomial(1, false)?.max(..)?, &[0.0], 0.0);
    assert_close(&weights.multinomial(1 << 16, true)?.max(..)?, &[0.0], 0.0);
    Ok(())
}

#[test]
fn integers_that_the_dtype_would_round_are_refused() {
    assert_fails(Tensor::randint(0, 1000, [1], "bf16"), ErrorKind::Argument, &["bf16", "999"]);
    assert_fails(Tensor::randperm(5000, "f16"), ErrorKind::Argument, &["f16", "4999"]);
}

on_every_device! {
    fn a_probability_outside_0_to_1_is_an_error(device) {
        for bad in [2.0, -1.0, f32::NAN] {
            let drawn = Tensor::new([0.5, bad])?.to(device)?.bernoulli()?;
            assert_fails(drawn.to_vec::<f32>(), ErrorKind::Index, &["probabilities"]);
        }
    }

    fn weights_that_cannot_be_drawn_from_are_an_error(device) {
        for weights in [[0.0, 0.0, 0.0], [1.0, -1.0, 1.0], [1.0, 1.0, f32::NAN], [0.0, 1.0, 0.0]] {
            let drawn = Tensor::new(weights)?.to(device)?.multinomial(2, false)?;
            assert_fails(drawn.to_vec::<i64>(), ErrorKind::Index, &["multinomial", "weights"]);
        }
    }
}
