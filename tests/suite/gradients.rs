//! What is recorded, where gradients come back to, and what a backward pass frees.

use situ::prelude::*;
use situ::{BackwardOptions, no_grad};
use situ_tests::*;

#[test]
fn a_gradient_comes_back_through_moves_to_its_leafs_device_and_dtype() {
    alone(TWO_GPUS, || {
        for start in ["cpu f64", "gpu:0 f16", "gpu:1 bf16"] {
            let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to((start, "grad"))?;
            let far = x.t()?.i(1)?.to("gpu:1 f32")?.pow(2)?.to("gpu:0 f16")?.to("cpu f32")?;
            let loss = (far.sum(..)? + x.to("cpu f32")?.sum(..))?;
            let gradient = loss.backward()?.get(&x)?;
            assert_eq!((gradient.device(), gradient.dtype()), (x.device(), x.dtype()));
            assert_close(&gradient, &[1.0, 5.0, 1.0, 9.0], 0.0);
        }
        Ok(())
    });
}

#[test]
fn a_gradient_comes_back_through_the_implicit_copy_of_an_uncommitted_leaf() -> Result<()> {
    let x = Tensor::new([1.0, 2.0])?.to("grad")?;
    // The copies are cached, and this first one has no history.
    no_grad(|| Tensor::ones([2], gpu())? * &x)?.block_until_ready()?;
    for device in [gpu(), gpu(), Device::cpu()] {
        let y = (Tensor::new([3.0, 5.0])?.to(&device)? * &x)?;
        let gradient = (y * x.i(1)?)?.sum(..)?.backward()?.get(&x)?;
        assert_eq!((gradient.device(), gradient.is_committed()), (x.device(), false));
        assert_close(&gradient, &[6.0, 23.0], 0.0);
    }
    Ok(())
}

#[test]
fn no_grad_detach_and_integers_stop_the_recording() -> Result<()> {
    let (x, unused) = (Tensor::new([2.0, 3.0])?.to("grad")?, Tensor::ones([1], "grad")?);
    for stopped in [x.detach(), x.to("nograd")?, no_grad(|| x.i(..))?, x.to("i32")?.to("f32")?] {
        assert!(!stopped.requires_grad());
        assert_fails(stopped.sum(..)?.backward(), ErrorKind::Argument, &["nothing was recorded"]);
        let gradients = (&x * stopped)?.sum(..)?.backward()?;
        assert_close(&gradients.get(&x)?, &[2.0, 3.0], 0.0);
        assert!(gradients.contains(&x) && !gradients.contains(&unused));
        assert_close(&gradients.get(&unused)?, &[0.0], 0.0);
        assert_fails(gradients.get(&x.exp()?), ErrorKind::Argument, &["not a leaf"]);
    }
    let elsewhere = no_grad(|| std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap()));
    assert!(elsewhere?.requires_grad());
    assert_fails(x.backward(), ErrorKind::Shape, &["sum or mean"]);
    assert_fails(Tensor::zeros([1], "i32 grad"), ErrorKind::DType, &["grad"]);
    Ok(())
}

#[test]
fn a_norm_has_no_slope_at_zeros_and_ties_share_theirs() -> Result<()> {
    let x = Tensor::new([[0.0, 0.0], [0.0, -2.0]])?.to("grad")?;
    for p in [0.5, 1.0, 1.5, 2.0, 3.0] {
        assert_close(&x.norm(p, 1)?.sum(..)?.backward()?.get(&x)?, &[0.0, 0.0, 0.0, -1.0], 1e-6);
    }
    let slopes = |y: Tensor| y.sum(..)?.backward()?.get(&x);
    assert_close(&slopes(x.max(1)?)?, &[0.5, 0.5, 1.0, 0.0], 0.0);
    assert_close(&slopes(x.clamp(0.0, None)?)?, &[0.0; 4], 0.0);
    assert_close(&slopes(x.maximum(0.0)?)?, &[0.5, 0.5, 0.5, 0.0], 0.0);
    assert_close(&slopes((x.relu()? + x.abs())?)?, &[0.0, 0.0, 0.0, -1.0], 0.0);
    Ok(())
}

#[test]
fn max_pooling_gives_the_gradient_to_the_first_of_equals() -> Result<()> {
    let x = Tensor::new([[[[0.0, 1.0, 2.0, f32::NAN], [1.0, 1.0, 3.0, 0.0]]]])?.to("grad")?;
    let y = x.max_pool2d(2, ())?;
    assert_close(&y, &[1.0, f64::NAN], 0.0);
    assert_close(&y.sum(..)?.backward()?.get(&x)?, &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0], 0.0);
    Ok(())
}

#[test]
fn a_bad_label_is_blamed_on_the_loss_in_its_gradients_too() -> Result<()> {
    for device in test_devices() {
        let x = Tensor::zeros([1, 2], (&device, "grad"))?;
        let gradient = x.cross_entropy(&Tensor::new([5])?, ())?.backward()?.get(&x)?;
        assert_fails(gradient.block_until_ready(), ErrorKind::Index, &["cross_entropy", "0..2"]);
    }
    Ok(())
}

#[test]
fn a_second_pass_needs_retain_graph() -> Result<()> {
    let x = Tensor::new(3.0)?.to("grad")?;
    let loss = (&x * &x)?;
    let mut gradients = loss.backward_with(BackwardOptions::new().retain_graph(true))?;
    gradients.accumulate(&loss.backward()?)?;
    assert_close(&gradients.get(&x)?, &[12.0], 0.0);
    assert!(!gradients.get(&x)?.requires_grad());
    assert_fails(loss.backward(), ErrorKind::Argument, &["retain_graph"]);
    Ok(())
}

#[test]
fn saved_values_are_freed_as_the_backward_pass_goes() {
    alone(&[], || {
        const LAYER: u64 = 4 << 16;
        for device in [Device::cpu(), gpu()] {
            let x = Tensor::rand([4096, 16], (&device, "grad"))?;
            let mixer = Tensor::eye(16, &device)?;
            let deep = (0..20).try_fold(x.clone(), |h, _| h.matmul(&mixer)?.tanh())?;
            let loss = { deep }.sum(..)?;
            loss.sync()?;
            let forward = device.stats();
            assert!(forward.live_bytes >= 20 * LAYER, "{forward:?}");
            let gradients = loss.backward()?;
            device.sync()?;
            let backward = device.stats();
            assert!(backward.peak_bytes <= forward.peak_bytes + 4 * LAYER, "{backward:?}");
            assert!(backward.live_bytes < 3 * LAYER, "{backward:?}");
            assert!(gradients.contains(&x) && loss.requires_grad());
        }
        Ok(())
    });
}

#[test]
fn a_very_long_history_neither_walks_nor_drops_recursively() {
    let work = || -> Result<()> {
        let x = Tensor::new(1.0)?.to("cpu grad")?;
        let chain = || (0..10_000).try_fold(x.clone(), |sum, _| sum + &x);
        drop(chain()?);
        assert_close(&chain()?.backward()?.get(&x)?, &[10_001.0], 0.0);
        Ok(())
    };
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    small_stack.spawn(work).unwrap().join().unwrap().unwrap();
}
