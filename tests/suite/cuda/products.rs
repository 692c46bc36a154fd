//! Matmul through cuBLAS.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::*;

/// `a × b` by plain loops, for `[batch.., m, k]` and `[batch.., k, n]` of one batch shape.
fn naive(a: &Tensor, b: &Tensor) -> Result<Vec<f64>> {
    let (m, k, n) = (a.size(-2)?, a.size(-1)?, b.size(-1)?);
    let (a, b) = (values(a)?, values(b)?);
    let element = |i: usize| {
        let (row, column) = (i / n, i % n);
        (0..k).map(|j| a[row * k + j] * b[(row / m * k + j) * n + column]).sum()
    };
    Ok((0..a.len() / k * n).map(element).collect())
}

/// The same `[2, 3, rows, columns]` view on the CPU and on the card. The bits of `style` transpose
/// it, swap its batch axes, repeat one of them, and cut it from a wider tensor.
fn operand([rows, columns]: [usize; 2], style: u8, dtype: DType) -> Result<[Tensor; 2]> {
    let [transposed, swapped, repeated, cut] = [1, 2, 4, 8].map(|bit| style & bit != 0);
    let mut shape = [if repeated { 1 } else { 2 }, 3, rows, columns];
    let order =
        [swapped as usize, !swapped as usize, 2 + transposed as usize, 3 - transposed as usize];
    shape = order.map(|axis| shape[axis]);
    shape[3] += usize::from(cut);
    let whole = stored(&shape, style.into(), &Device::cpu())?.to(dtype)?;
    let view = |x: Tensor| {
        x.i((.., .., .., usize::from(cut)..))?.permute(order)?.expand([2, 3, rows, columns])
    };
    Ok([view(whole.clone())?, view(whole.to("cuda:0")?)?])
}

#[test]
fn strided_and_batched_products_of_every_float_need_no_copy() {
    on_cuda(|| {
        let dtypes =
            [(DType::F16, 1e-3), (DType::BF16, 8e-3), (DType::F32, 1e-5), (DType::F64, 1e-13)];
        let size = || prop::sample::select(vec![1, 2, 8, 17]);
        let cases =
            (size(), size(), size(), 0..16u8, 0..16u8, prop::sample::select(dtypes.to_vec()));
        let checked = TestRunner::new(seeded_cases(400)).run(
            &cases,
            |(m, k, n, left, right, (dtype, tolerance))| {
                let (a, b) = (operand([m, k], left, dtype)?, operand([k, n], right, dtype)?);
                assert_close(&a[1].matmul(&b[1])?, &naive(&a[0], &b[0])?, tolerance);
                Ok(())
            },
        );
        checked.unwrap();
        assert_eq!(Device::cuda(0)?.stats().pipelines, 0, "cuBLAS did all the work");
        Ok(())
    });
}

#[test]
fn an_epilogue_is_one_more_kernel_and_sees_unrounded_sums() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let half =
            |values: &[f32]| Tensor::from_vec(values.to_vec(), -1)?.to("cpu f16")?.to(&device);
        // The sums are 2049 and -1, and f16 has no 2049.
        let (x, bias) = (half(&[2048.0, 1.0])?, half(&[-2048.0, 0.0])?);
        let weight = half(&[1.0, 1.0, 0.0, -1.0])?.reshape([2, 2])?;
        let y = cost(&device, || {
            assert_close(&x.linear(&weight, Some(&bias))?.relu()?, &[1.0, 0.0], 0.0);
            Ok(())
        })?;
        assert_eq!((y.dispatches, y.pipelines), (2, 1));
        Ok(())
    });
}

#[test]
fn what_cublas_cannot_do_falls_to_the_translated_kernels() {
    on_cuda(|| {
        let [first, second] = two_cudas()?;
        let host = stored(&[6, 6, 2], 1, &Device::cpu())?;
        let (spaced, half) = (host.to(&first)?.i((.., .., 0))?, host.i((.., .., 0))?.to("bf16")?);
        assert_close(&spaced.matmul(&spaced)?, &naive(&spaced, &spaced)?, 1e-5);
        // The stand-in's second card is too old for bf16.
        assert_close(&half.to(&second)?.matmul(&half.to(&second)?)?, &naive(&half, &half)?, 8e-3);
        assert!(first.stats().pipelines > 0 && (is_real() || second.stats().pipelines == 1));
        Ok(())
    });
}

#[test]
fn a_large_operand_with_no_contiguous_axis_is_packed_once() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let spaced = stored(&[256, 128, 2], 1, &device)?.i((.., .., 1))?.expand([2, 256, 128])?;
        let repeated = stored(&[2, 1, 1], 2, &device)?.expand([2, 128, 256])?;
        let (y, before) = (spaced.matmul(&repeated)?, device.stats().live_bytes);
        y.block_until_ready()?;
        let peak = before + 4 * (256 * 128 + 2 * 128 * 256 + 2 * 256 * 256);
        assert_eq!((device.stats().dispatches, device.stats().peak_bytes), (3, peak));
        assert_close(&y.i((.., -2..))?, &naive(&spaced.i((.., -2..))?, &repeated)?, 1e-5);
        Ok(())
    });
}

#[test]
fn tf32_is_used_only_on_request() {
    on_cuda(|| {
        // Each needs 13 bits of fraction, and TF32 keeps 10.
        let fine = 1.0 + 1.0 / 8192.0;
        let x = Tensor::from_vec(vec![fine; 256 * 256], [256, 256])?.to("cuda")?;
        let ones = Tensor::from_vec(vec![1f32; 256 * 256], [256, 256])?;
        for (allowed, want) in
            [(None, 256.0 * fine), (Some(true), 256.0), (Some(false), 256.0 * fine)]
        {
            allowed.into_iter().for_each(situ::cuda::set_tf32);
            assert_eq!(x.matmul(&ones)?.to_vec::<f32>()?[77], want, "{allowed:?}");
        }
        Ok(())
    });
}
