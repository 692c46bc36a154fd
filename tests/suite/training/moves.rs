//! Modules and optimizers move as one, and keep learning.

use situ::nn::{BatchNorm, Conv2d, Sequential};
use situ::optim::Adam;

use super::*;

#[test]
fn tied_weights_stay_one_through_moves_and_state_follows_them() -> Result<()> {
    let (mut model, tokens) = (Tied::new("cpu")?, Tensor::new([1, 4, 4])?);
    let (mut unmoved, [mut optimizer, mut other]) = (model.deep_clone(), [0.1; 2].map(Adam::new));
    for options in ["gpu", "cpu f64", "gpu f32", "cpu"] {
        model.move_to(options)?;
        model.assert_tied();
        descend(&mut model, &mut optimizer, &tokens)?;
        descend(&mut unmoved, &mut other, &tokens)?;
        model.assert_tied();
        assert!(is_on(&optimizer, model.head.weight.device()));
        assert_eq!(optimizer.devices().len(), 4);
        assert_close(&model.head.weight, &values(&unmoved.head.weight)?, 1e-4);
    }
    Ok(())
}

#[test]
fn a_move_that_fails_half_way_changes_nothing() {
    alone(&[], || {
        let small = Sequential::new().then(Linear::new(2, 600, "cpu")?);
        let mut all = (small.then(Linear::new(600, 600, "cpu")?), Adam::new(0.1));
        let x = Tensor::ones([2], "cpu")?;
        descend(&mut all.0, &mut all.1, &x)?;
        let outline = |all: &dyn Place| -> Vec<_> {
            all.named_tensors().values().map(|x| (x.storage_id(), x.options())).collect()
        };
        let before = outline(&all);
        gpu().set_memory_budget(2 << 20);
        assert_fails(all.move_to("gpu"), ErrorKind::OutOfMemory, &["budget"]);
        assert!(gpu().stats().peak_bytes > 1 << 20, "the first tensors had found room");
        assert_fails(all.move_to("i32"), ErrorKind::DType, &["i32"]);
        assert_eq!(outline(&all), before);
        descend(&mut all.0, &mut all.1, &x)?;
        gpu().sync()?;
        assert_eq!(gpu().stats().live_bytes, 0);
        Ok(())
    });
}

#[test]
fn a_dtype_reaches_only_floats_and_a_format_only_images() -> Result<()> {
    let model = Sequential::new().then(Conv2d::new(2, 3, 2, (), ())?).then(BatchNorm::new(3, ())?);
    let (mut all, x) = ((model, Adam::new(0.1)), Tensor::rand([2, 2, 3, 3], ())?);
    descend(&mut all.0, &mut all.1, &x)?;
    all.move_to("gpu f16 channels_last")?;
    for _ in 0..2 {
        pollster::block_on(all.sync_async())?;
        assert!(is_on(&all, &gpu()));
        for (name, x) in all.named_tensors() {
            let float = if name.starts_with("1.") { DType::F32 } else { DType::F16 };
            assert_eq!(x.dtype(), if name.ends_with("tracked") { DType::I64 } else { float });
            assert!(x.is_ready() && (x.rank() != 4 || x.strides()[1] == 1), "{name}");
        }
        descend(&mut all.0, &mut all.1, &x.to("f16")?)?;
    }
    Ok(())
}

#[test]
fn batch_norm_stays_on_one_device_wherever_its_batch_is() -> Result<()> {
    let mut norm = BatchNorm::new(1, ())?;
    for device in test_devices().iter().rev() {
        descend(&mut norm, &mut Adam::new(0.1), &Tensor::new([[1.0], [3.0]])?.to(device)?)?;
        assert!(is_on(&norm, &situ::default_device()?));
        assert!(norm.named_tensors().values().all(|x| !x.is_committed()));
    }
    assert_close(
        &norm.running_mean(),
        &[2.0 - 2.0 * 0.9f64.powi(test_devices().len() as i32)],
        1e-6,
    );
    Ok(())
}

#[test]
fn sync_waits_for_every_device_of_a_model() -> Result<()> {
    let model = [Linear::new(300, 300, "cpu")?, Linear::new(300, 300, "gpu")?];
    model.sync()?;
    assert!(model.named_tensors().values().all(Tensor::is_ready));
    assert_eq!(model.devices()[3], ("1.bias".to_string(), gpu()));
    Ok(())
}
