//! Numbers that drivers and other engines get wrong.

use situ::prelude::*;
use situ_tests::*;

const NAN: f64 = f64::NAN;

fn on(device: &Device, values: &[f32]) -> Result<Tensor> {
    Tensor::new(values)?.to(device)
}

on_every_device! {
    fn activations_saturate(device) {
        assert_close(&on(device, &[44.0, 50.0, 1000.0, -1e30])?.tanh()?, &[1.0, 1.0, 1.0, -1.0], 0.0);
        let x = on(device, &[-13.24, 20.625, -1e20, 1e20])?;
        let want = [0.0, 20.625, 0.0, 1e20];
        for y in [x.gelu_tanh()?, x.gelu()?] {
            assert_close(&y, &want, 1e-6);
        }
        assert_close(&on(device, &[-200.0, 200.0])?.sigmoid()?, &[0.0, 1.0], 1e-30);
    }

    fn pow_handles_zero_and_negative_bases(device) {
        let (base, exponent) = (on(device, &[-3.0, -4.0, 0.0, -2.0])?, on(device, &[2.0, 1.5, 0.0, 3.0])?);
        assert_close(&base.pow(&exponent)?, &[9.0, NAN, 1.0, -8.0], 1e-6);
        assert_close(&base.pow(3)?, &[-27.0, -64.0, 0.0, -8.0], 1e-6);
    }

    fn nan_is_seen_and_wins(device) {
        let x = on(device, &[1.0, f32::NAN, 3.0])?;
        assert_eq!(x.isnan()?.to_vec::<bool>()?, [false, true, false]);
        assert_close(&x.maximum(1.0)?, &[1.0, NAN, 3.0], 0.0);
        assert_close(&Tensor::ones([3], device)?.minimum(&x)?, &[1.0, NAN, 1.0], 0.0);
        assert_close(&Tensor::stack([x.max(..)?, x.min(..)?], 0)?, &[NAN, NAN], 0.0);
        assert_eq!([x.argmax(..)?.item::<i64>()?, x.argmin(..)?.item()?], [1, 1]);
    }

    fn small_and_large_arguments_keep_their_digits(device) {
        let tiny = on(device, &[1e-10])?;
        assert_close(&(Tensor::cat([tiny.log1p()?, tiny.expm1()?], 0)? * 1e10)?, &[1.0, 1.0], 1e-6);
        let angles = [100_000.0, -3e9, 1e30];
        assert_close(&on(device, &angles)?.sin()?, &angles.map(|x| f64::from(x).sin()), 1e-6);
        assert_close(&on(device, &angles)?.cos()?, &angles.map(|x| f64::from(x).cos()), 1e-6);
    }

    fn sums_do_not_stall_when_the_total_outgrows_the_terms(device) {
        let halves = Tensor::ones([5000], (device, "f16"))?;
        assert_close(&Tensor::stack([halves.sum(..)?, halves.matmul(&halves)?], 0)?, &[5000.0; 2], 0.0);
        assert_close(&halves.cumsum(0)?.i(-1)?, &[5000.0], 0.0);
        assert_close(&Tensor::ones([1 << 25, 2], device)?.sum(0)?, &[f64::from(1 << 25); 2], 0.0);
        // Added one by one after the large term, every small one would be lost.
        let mixed = Tensor::ones([1 << 20], device)?.pad([1, 0], 1e8)?;
        assert_close(&mixed.sum(..)?, &[1e8 + f64::from(1 << 20)], 2e-5);
    }

    fn half_types_compute_in_f32(device) {
        let x = on(device, &[-800.0, 800.0])?.to("f16")?;
        assert_close(&x.layer_norm(2, None, None, 1e-5)?, &[-1.0, 1.0], 0.0);
        assert_close(&x.std(..)?, &[1131.0], 0.0);
        assert_eq!((&x * 100.0)?.isinf()?.to_vec::<bool>()?, [true, true]);
        let y = on(device, &[1.5, -3.0, 1e30])?.to("bf16")?;
        assert_close(&(&y + &y)?, &values(&y)?.iter().map(|y| 2.0 * y).collect::<Vec<_>>(), 0.0);
    }

    fn a_wider_scalar_or_mask_is_not_rounded_to_a_half(device) {
        let x = on(device, &[0.5, 50_000.0])?.to("f16")?;
        assert_close(&(&x * Tensor::new(1e5)?)?, &[49_984.0, f64::INFINITY], 0.0);
        assert_close(&(&x / Tensor::new(1e5)?)?.i(1)?, &[0.5], 1e-3);

        let (zeros, v) = (Tensor::zeros([2, 1], (device, "bf16"))?, Tensor::new([[0.0], [1.0]])?.to("bf16")?);
        let mask = situ::AttentionOptions::new().mask(&Tensor::new([1000.0, 1001.5])?);
        assert_close(&zeros.attention(&zeros, &v, mask)?, &[1.0 / (1.0 + (-1.5f64).exp()); 2], 3e-3);
    }

    fn whole_steps_count_exactly_past_what_f32_holds(device) {
        let last = Tensor::arange_step(2e7 - 3.0, 2e7, 1.0, (device, "i32"))?;
        assert_eq!(last.to_vec::<i32>()?, [19_999_997, 19_999_998, 19_999_999]);
    }

    fn f64_is_accurate_or_refused(device) {
        let points = [-3.7, 0.1, 1.0, 30.0];
        let x = Tensor::from_vec(points.to_vec(), [4])?;
        if device.supports(DType::F64) {
            assert_close(&x.to(device)?.exp()?, &points.map(f64::exp), 1e-15);
            assert_close(&x.to(device)?.tanh()?, &points.map(f64::tanh), 1e-15);
        } else {
            assert_fails(x.to(device), ErrorKind::Unsupported, &["f64", "f32"]);
            assert_fails(&x + Tensor::ones([4], device), ErrorKind::Unsupported, &["f64"]);
            assert_close(&x.to((device, "f32"))?, &points, 1e-7);
            assert_eq!(x.to("cpu")?.to((device, "i64"))?.to_vec::<i64>()?, [-3, 0, 1, 30]);
            // Host data can still be read and sent on from a default device that could not hold it.
            let grid = situ::with_default_device(device, || Tensor::from_vec(points.to_vec(), [2, 2]))?;
            grid.sync()?;
            assert_eq!(grid.t()?.to_vec::<f64>()?, [-3.7, 1.0, 0.1, 30.0]);
            assert_close(&grid.i((.., 0))?.to("f32")?, &[-3.7, 1.0], 1e-7);
        }
    }

    fn integer_division_follows_python(device) {
        for dtype in ["i32", "i64"] {
            let a = Tensor::new([-1, 1, -7, i32::MIN, 5])?.to((device, dtype))?;
            let b = Tensor::new([768, -768, 2, 2, 0])?.to(&a)?;
            assert_close(&(&a % &b)?, &[767.0, -767.0, 1.0, 0.0, 0.0], 0.0);
            assert_close(&a.floor_divide(&b)?, &[-1.0, -1.0, -4.0, -1073741824.0, 0.0], 0.0);
        }
    }

    fn a_number_too_wide_for_the_dtype_is_compared_whole_or_refused(device) {
        let x = Tensor::new([0u8, 44, 255])?.to(device)?;
        assert_eq!(x.eq(300)?.to_vec::<bool>()?, [false; 3]);
        assert_eq!(x.gt(-1)?.to_vec::<bool>()?, [true; 3]);
        assert_eq!((&x + 300)?.to_vec::<u8>()?, [44, 88, 43]);
        assert_fails(x.clamp(0, 300), ErrorKind::Argument, &["does not fit in u8"]);
    }
}
