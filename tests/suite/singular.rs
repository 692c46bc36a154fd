//! Gradients at singular points, worked out by hand. The corpus's `singular` family has PyTorch's.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{BackwardOptions, PoolOptions};
use situ_tests::*;

const MASKED: f32 = f32::NEG_INFINITY;

fn slope(x: &Tensor, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = x.to("grad")?;
    function(&x)?.sum(..)?.backward()?.get(&x)
}

on_every_device! {
    fn an_ignored_sample_with_no_class_left_adds_nothing_to_a_class_weight(device) {
        let logits = Tensor::new([[0.0, 0.0], [MASKED, MASKED]])?.to((device, "grad"))?;
        let loss = |weight: &Tensor| {
            let options = situ::LossOptions::new().weight(weight).reduction(situ::Reduction::Sum);
            logits.cross_entropy(&Tensor::new([0, -100])?, options)
        };
        assert_close(&slope(&Tensor::ones([2], device)?, loss)?, &[2f64.ln(), 0.0], 1e-6);
    }

    fn ties_over_axes_that_lie_apart_share_equally(device) {
        let x = Tensor::new([[[1.0, 1.0], [0.0, 0.0]], [[1.0, 0.0], [0.0, 5.0]]])?.to(device)?;
        let third = 1.0 / 3.0;
        let shares = [third, third, 0.0, 0.0, third, 0.0, 0.0, 1.0];
        assert_close(&slope(&x, |x| x.max([0, 2]))?, &shares, 1e-6);
    }

    fn atan2_has_no_slope_at_the_origin(device) {
        assert_close(&slope(&Tensor::zeros([1], device)?, |x| x.atan2(x.detach()))?, &[0.0], 0.0);
    }

    fn a_masked_class_with_a_target_of_zero_adds_nothing(device) {
        let logits = Tensor::new([[0.0, 0.0, MASKED]])?.to(device)?;
        let loss = |x: &Tensor| x.cross_entropy(&Tensor::new([[0.75, 0.25, 0.0]])?, ());
        assert_close(&loss(&logits)?, &[2f64.ln()], 1e-6);
        assert_close(&slope(&logits, loss)?, &[-0.25, 0.25, 0.0], 1e-6);
    }
}

#[test]
fn a_constant_gradient_has_a_derivative_of_zero() -> Result<()> {
    let x = Tensor::new([-1.0, 0.0, 2.0])?.to("grad")?;
    for y in [x.relu()?, x.abs()?, x.floor()?, x.max(0)?, x.clamp(0, 1)?, x.clone()] {
        let first = y.sum(..)?.backward_with(BackwardOptions::new().create_graph(true))?.get(&x)?;
        assert_close(&first.sum(..)?.backward()?.get(&x)?, &[0.0; 3], 0.0);
    }
    Ok(())
}

#[test]
fn sums_of_masked_sums_have_finite_gradients() -> Result<()> {
    let x = Tensor::new([[MASKED, MASKED], [0.0, 0.0]])?;
    assert_close(&slope(&x, |x| x.logsumexp(1)?.logsumexp(0))?, &[0.0, 0.0, 0.5, 0.5], 1e-6);
    assert_close(&slope(&Tensor::full([2], 1e30, ())?, |x| x.logsumexp(0))?, &[0.5, 0.5], 1e-6);
    Ok(())
}

#[test]
fn guarding_ignored_labels_costs_no_dispatch_and_no_memory() {
    alone(&[], || {
        let (x, labels) = (Tensor::ones([64, 100], "cpu grad")?, Tensor::zeros([64], "cpu i64")?);
        x.block_until_ready()?;
        labels.block_until_ready()?;
        let unguarded = || {
            let is_ignored = labels.eq(-100)?;
            let index = labels.masked_fill(&is_ignored, 0)?.unsqueeze(1)?;
            let losses = (x.log_softmax(1)?.gather(1, &index)?.squeeze(1)? * -1.0)?;
            let count = Tensor::ones([64], "cpu")?.masked_fill(&is_ignored, 0)?.sum(..);
            losses.masked_fill(&is_ignored, 0)?.sum(..)? / count
        };
        let step = |loss: &dyn Fn() -> Result<Tensor>| {
            let cost = cost(x.device(), || loss()?.backward()?.get(&x)?.block_until_ready())?;
            Result::Ok((cost.dispatches, cost.peak_bytes))
        };
        let (plain, guarded) = (step(&unguarded)?, step(&|| x.cross_entropy(&labels, ()))?);
        assert!(guarded.0 <= plain.0 && guarded.1 <= plain.1, "{guarded:?} against {plain:?}");
        Ok(())
    });
}

proptest! {
    #![proptest_config(seeded_cases(48))]

    #[test]
    fn ties_share_equally_in_any_layout(
        levels in prop::collection::vec(0..3u8, 24),
        order in Just(vec![0usize, 1, 2, 3]).prop_shuffle(),
        axes in prop::sample::subsequence(vec![0usize, 1, 2, 3], 1..=4),
    ) {
        let (shape, strides) = ([2, 3, 2, 2], [12, 4, 2, 1]);
        let meet = |a: usize, b: usize| {
            let place = |at: usize, axis: usize| at / strides[axis] % shape[axis];
            (0..4).all(|axis| axes.contains(&axis) || place(a, axis) == place(b, axis))
        };
        let share = |at: usize| {
            let rivals = || (0..24).filter(|&other| meet(at, other)).map(|other| levels[other]);
            let wins = rivals().all(|level| level <= levels[at]);
            f64::from(wins) / rivals().filter(|&level| level == levels[at]).count() as f64
        };
        let x = Tensor::from_vec(levels.clone(), shape)?.to("cpu f32")?;
        let moved: Vec<usize> = (0..4).filter(|&axis| axes.contains(&order[axis])).collect();
        let got = slope(&x, |x| x.permute(&order[..])?.max(&moved[..]))?;
        assert_close(&got, &(0..24).map(share).collect::<Vec<_>>(), 1e-6);
    }

    #[test]
    fn a_window_of_masked_elements_gives_its_gradient_to_the_first(
        (kernel, padding) in (2..90usize).prop_flat_map(|kernel| (Just(kernel), 1..=kernel / 2)),
        stride in 1..5usize,
        dilation in 1..4usize,
    ) {
        let size = kernel * dilation + 9;
        let mut want = vec![0.0; size];
        for start in (0..size + 2 * padding - (kernel - 1) * dilation).step_by(stride) {
            let first = (start..).step_by(dilation).find(|&at| at >= padding).unwrap();
            want[first - padding] += 1.0;
        }
        let options = PoolOptions::new().stride([1, stride]).padding([0, padding]).dilation(dilation);
        let x = Tensor::full([1, 1, 1, size], MASKED, "cpu")?;
        assert_close(&slope(&x, |x| x.max_pool2d([1, kernel], options.clone()))?, &want, 0.0);
    }
}
