//! Complex tensors outside the corpus: getting them in and out, and where they must be refused.

use situ::prelude::*;
use situ::{Complex, files};
use situ_tests::{assert_close, assert_fails, on_every_device};

const NUMBERS: [Complex<f32>; 4] = [
    Complex::new(1.0, 2.0),
    Complex::new(-3.0, 0.5),
    Complex::new(0.0, -1.0),
    Complex::new(4.0, 0.0),
];

fn numbers(device: &Device) -> Result<Tensor> {
    Tensor::from_vec(NUMBERS.to_vec(), [2, 2])?.to(device)
}

on_every_device! {
    fn complex_numbers_go_in_and_come_out(device) {
        let z = numbers(device)?;
        assert_eq!((z.dtype(), z.shape(), z.numel()), (DType::C64, &[2, 2][..], 4));
        assert_eq!(z.to("cpu")?.to_vec::<Complex<f32>>()?, NUMBERS);
        assert_eq!(z.t()?.i((0, 1))?.item::<Complex<f32>>()?, NUMBERS[2]);
        assert_eq!(Tensor::from_bytes(&z.to_bytes()?, DType::C64, [4], device)?.to_vec::<Complex<f32>>()?, NUMBERS);
        assert_eq!((&z * Complex::new(0.0, 1.0))?.to_vec::<Complex<f32>>()?, NUMBERS.map(|z| z * Complex::i()));
        assert_eq!(z.to("cpu")?.to("c128")?.to_vec::<Complex<f64>>()?[1], Complex::new(-3.0, 0.5));
        assert!(z.to_string().contains("-3. +0.5j"), "{z}");
        let filled = Tensor::eye([2, 2], (device, DType::C64))?;
        assert_close(&filled.view_as_real()?, &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0], 0.0);
    }

    fn complex_noise_has_a_variance_of_one(device) {
        let z = Tensor::randn([20_000], (device, DType::C64))?;
        assert_close(&z.view_as_real()?.var(0)?, &[0.5, 0.5], 0.03);
    }

    fn complex_tensors_survive_files(device) {
        let (z, folder) = (numbers(device)?.t()?, tempfile::tempdir().unwrap());
        for name in ["z.safetensors", "z.npz"] {
            files::save(folder.path().join(name), [("z", &z)])?;
            let loaded = &files::load(folder.path().join(name), device)?["z"];
            assert_eq!(loaded.t()?.to_vec::<Complex<f32>>()?, NUMBERS);
        }
        let wide = z.to("cpu")?.to("c128")?;
        assert_fails(files::save(folder.path().join("z.safetensors"), [("z", &wide)]), ErrorKind::DType, &["npz"]);
    }

    fn a_quotient_near_the_largest_float_is_finite(device) {
        let z = Tensor::from_vec(vec![Complex::new(3e38_f32, 3e38)], 1)?.to(device)?;
        let quotient = (z / Tensor::from_vec(vec![Complex::new(1.0_f32, 1.0)], 1)?)?;
        assert_close(&(quotient.view_as_real()? / 1e30)?, &[3e8, 0.0], 1e-6);
    }

    fn infinite_divisors_and_far_sigmoids_have_their_limits(device) {
        let z = Tensor::new([f32::INFINITY, 2.0])?.to(device)?.complex(Tensor::new([1.0, f32::NEG_INFINITY])?)?;
        assert_close(&(1.0 / z)?.view_as_real()?, &[0.0; 4], 0.0);
        let far = Tensor::new([-20.0, -200.0, 200.0])?.to((device, DType::C64))?.sigmoid()?.real()?;
        assert_close(&(far * Tensor::new([20f32.exp(), 1.0, 1.0])?)?, &[1.0, 0.0, 1.0], 1e-5);
    }

    fn a_complex_leaf_has_pytorchs_gradient(device) {
        let z = numbers(device)?.to("grad")?;
        let gradient = z.abs()?.pow(2)?.sum(..)?.backward()?.get(&z)?;
        assert_close(&gradient.view_as_real()?, &[2.0, 4.0, -6.0, 1.0, 0.0, -2.0, 8.0, 0.0], 1e-6);
        assert_fails(z.sum(..)?.backward(), ErrorKind::DType, &["backward", "complex"]);
    }
}

#[test]
fn no_op_treats_complex_numbers_as_reals_in_silence() -> Result<()> {
    let z = numbers(&Device::cpu())?;
    let (images, real) = (z.reshape([1, 1, 2, 2])?, z.real()?);
    let refused = [
        z.to("f32"),
        z.clamp(0, 1),
        z.atan2(&z),
        z.logsumexp(..),
        z.log_softmax(0),
        z.argsort(0, false),
        z.topk(1, 0, true).map(|top| top.0),
        z.bitwise_and(&z),
        z.one_hot(2),
        z.layer_norm([2], None, None, 1e-5),
        z.rms_norm([2], None, 1e-5),
        z.attention(&z, &z, ()),
        z.mse_loss(&z, ()),
        z.cross_entropy(&z, ()),
        real.linear(&z, None),
        real.matmul(&z),
        real.index_select(0, &z.i(0)?),
        real.slice_assign(0, .., &z),
        images.conv2d(&images, None, ()),
        images.max_pool2d(2, ()),
        images.avg_pool2d(2, ()),
        images.interpolate([3, 3], situ::Interpolation::Bilinear),
        images.group_norm(1, None, None, 1e-5),
    ];
    for (place, result) in refused.into_iter().enumerate() {
        assert_eq!(
            result.map_err(|error| error.kind()).err(),
            Some(ErrorKind::DType),
            "op {place}"
        );
    }
    assert!(z.to_vec::<f32>().is_err() && real.to_vec::<Complex<f32>>().is_err());
    Ok(())
}

#[test]
fn a_complex_layer_takes_only_complex_dtypes() -> Result<()> {
    let mut layer = situ::nn::Linear::new(2, 2, "cpu c64")?;
    layer.move_to("f64")?;
    assert_eq!(layer.weight.dtype(), DType::C64);
    layer.move_to("c128")?;
    assert_eq!((layer.weight.dtype(), layer.weight.is_frozen()), (DType::C128, false));
    Ok(())
}
