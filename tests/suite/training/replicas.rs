//! Replicas share their parameters, and nothing that is drawn or observed.

use situ::nn::{BatchNorm, Dropout};
use situ::parallel::Group;

use super::*;

#[test]
fn replicas_drop_different_units_even_after_a_new_seed() {
    alone(&[], || {
        let group = Group::new(["cpu", "gpu"])?;
        situ::set_seed(1);
        let replicas = group.replicate(&Dropout::new(0.5)?)?;
        let noise = |device: &Device| values(&Tensor::rand([8], device)?);
        assert_ne!(noise(&Device::cpu())?, noise(&gpu())?);

        situ::set_seed(1);
        let parts = group.split(&Tensor::ones([2, 4096], "cpu")?)?;
        let masks = [0, 1].map(|i| values(&replicas[i].forward(&parts[i])?));
        let agreeing =
            masks[0].iter().flatten().zip(masks[1].iter().flatten()).filter(|(a, b)| a == b);
        assert!((1900..2200).contains(&agreeing.count()));

        situ::set_seed(1);
        let kept = Tensor::rand([4096], "cpu")?.ge(0.5)?.where_cond(2.0, 0.0)?;
        assert_close(&kept, masks[0].as_ref().unwrap(), 0.0);
        Ok(())
    });
}

#[test]
fn a_value_given_to_one_replica_reaches_all_but_statistics_stay_apart() {
    alone(&[], || {
        let model = BatchNorm::new(1, "cpu")?.momentum(1.0);
        let mut replicas = Group::new(["cpu", "gpu"])?.replicate(&model)?;
        replicas[1].bias.set(&Tensor::new([3.0])?)?;
        assert_close(&replicas[1].forward(&Tensor::new([[1.0], [3.0]])?)?, &[2.0, 4.0], 1e-4);
        for (norm, mean) in [(&model, 0.0), (&replicas[0], 0.0), (&replicas[1], 2.0)] {
            assert_close(&norm.bias, &[3.0], 0.0);
            assert_close(&norm.running_mean(), &[mean], 1e-6);
        }
        assert!(is_on(&model, &Device::cpu()) && is_on(&replicas[1], &gpu()));
        Ok(())
    });
}

#[test]
fn many_gradients_of_a_half_add_up() -> Result<()> {
    for (device, dtype) in test_devices().into_iter().zip([DType::BF16, DType::F16]) {
        let weight = Tensor::ones([2], (&device, dtype, "grad"))?;
        let one = (&weight * 0.125)?.sum(..)?.backward()?;
        let mut sum = (&weight * 256.0)?.sum(..)?.backward()?;
        (0..64).try_for_each(|_| sum.accumulate(&one))?;
        assert_eq!(sum.get(&weight)?.dtype(), dtype);
        assert_close(&sum.get(&weight)?, &[264.0; 2], 0.0);
    }
    Ok(())
}
