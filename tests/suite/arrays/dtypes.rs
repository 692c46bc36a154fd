//! What dtypes hold and how they mix, and new tensors that take after others.

use situ::prelude::*;
use situ::{Complex, f16};
use situ_tests::*;

#[test]
fn dtypes_tell_their_limits_and_how_they_mix() -> Result<()> {
    use DType::*;
    let integers = [(U8, 0, 255), (I8, -128, 127), (U32, 0, u32::MAX.into())];
    let longer = [(I32, i32::MIN.into(), i32::MAX.into()), (I64, i64::MIN, i64::MAX)];
    for (dtype, min, max) in integers.into_iter().chain(longer) {
        let limits = situ::iinfo(dtype)?;
        assert_eq!((limits.min, limits.max, limits.bits), (min, max, 8 * dtype.size()));
    }
    for (dtype, bits, digits, exponent) in
        [(F16, 16, 10, 15), (BF16, 16, 7, 127), (C64, 32, 23, 127), (F64, 64, 52, 1023)]
    {
        let (limits, eps) = (situ::finfo(dtype)?, 0.5f64.powi(digits));
        assert_eq!((limits.bits, limits.eps, limits.min), (bits, eps, -limits.max));
        assert_eq!(
            (limits.max, limits.smallest_normal),
            ((2.0 - eps) * 2f64.powi(exponent), 0.5f64.powi(exponent - 1))
        );
    }
    assert_fails(situ::iinfo(Bool), ErrorKind::DType, &["iinfo"]);
    assert_fails(situ::finfo(I32), ErrorKind::DType, &["finfo"]);

    for (a, b, both) in
        [(Bool, U8, U8), (I64, F16, F16), (F16, BF16, F32), (I64, C64, C64), (F64, C64, C128)]
    {
        assert_eq!([situ::promote_types(a, b), situ::promote_types(b, a)], [both; 2]);
        assert!(situ::can_cast(a, both) && !situ::can_cast(both, a));
    }
    assert_eq!(situ::result_type(Tensor::ones([2], "cpu i8"), Tensor::ones((), "cpu i64"))?, I8);
    assert_eq!(situ::broadcast_shapes(&[&[4, 1, 0], &[], &[3, 1]])?, [4, 3, 0]);
    assert_fails(situ::broadcast_shapes(&[&[2], &[3]]), ErrorKind::Shape, &["broadcast_shapes"]);
    Ok(())
}

#[test]
fn new_tensors_take_after_others_and_hold_short_samples() -> Result<()> {
    let like = Tensor::rand([2, 1], (gpu(), "f16 grad"))?;
    let made = [like.zeros_like()?, like.ones_like()?, like.full_like(2)?, like.empty_like()?];
    for (x, value) in made.iter().zip([0.0, 1.0, 2.0, 0.0]) {
        assert_eq!((x.shape(), x.device(), x.requires_grad()), (like.shape(), &gpu(), false));
        assert_eq!(x.to_vec::<f16>()?, [f16::from_f32(value); 2]);
    }
    assert_eq!(
        Tensor::empty([1], "cpu c64")?.ones_like()?.item::<Complex<f32>>()?,
        Complex::new(1.0, 0.0)
    );
    for x in [like.rand_like()?, like.randn_like()?] {
        assert_eq!((x.shape(), x.dtype(), x.device()), (like.shape(), DType::F16, &gpu()));
    }
    assert_fails(Tensor::new([1u8])?.full_like(256), ErrorKind::Argument, &["full_like"]);
    assert_eq!(Tensor::from_vec(vec![i16::MIN, i16::MAX], -1)?.to_vec::<i32>()?, [-32768, 32767]);
    assert_eq!(Tensor::from_vec(vec![0, u16::MAX], [2, 1])?.to_vec::<i32>()?, [0, 65535]);
    Ok(())
}
