//! Views, aliases, empty tensors and odd sizes, which drivers and other engines get wrong.

use situ::PoolOptions;
use situ::prelude::*;
use situ_tests::*;

fn input(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), seed), shape)?.to(device)
}

/// `[batch, m, k]` by `[k, n]`.
fn naive_product(a: &Tensor, b: &Tensor) -> Result<Vec<f64>> {
    let (k, n, b) = (b.shape()[0], b.shape()[1], values(b)?);
    let row = |row: &[f64]| {
        (0..n).map(|j| (0..k).map(|i| row[i] * b[i * n + j]).sum()).collect::<Vec<_>>()
    };
    Ok(values(a)?.chunks(k).flat_map(row).collect())
}

on_every_device! {
    fn updating_a_transposed_view_is_right(device) {
        let ones = Tensor::ones([2, 3], device)?.t()?;
        let sum = (&ones + &ones / &ones)?;
        assert_close(&sum, &[2.0; 6], 0.0);
        let row = Tensor::new([[5.0, 6.0]])?;
        assert_close(&sum.slice_assign(0, 1..2, &row)?, &[2.0, 2.0, 5.0, 6.0, 2.0, 2.0], 0.0);
    }

    fn a_permuted_convolution_weight_acts_as_its_dense_copy(device) {
        let (x, weight) = (input(&[1, 3, 6, 5], 1, device)?, input(&[2, 3, 3, 4], 2, device)?.permute([3, 1, 0, 2])?);
        let dense = Tensor::from_vec(weight.to_vec::<f32>()?, weight.shape())?;
        assert_close(&x.conv2d(&weight, None, ())?, &values(&x.to("cpu")?.conv2d(&dense, None, ())?)?, 1e-5);
    }

    fn pooling_a_long_axis_is_right_at_its_padded_ends(device) {
        for (size, kernel, stride, format) in [(40, 3, 1, "contiguous"), (66, 3, 2, "channels_last"), (131, 5, 2, "contiguous")] {
            let x = input(&[1, 2, 1, size], 1, device)?.to(format)?.to("grad")?;
            let (image, half) = (values(&x)?, kernel / 2);
            let options = PoolOptions::new().stride(stride).padding([0, half]);
            let (mut largest, mut means, mut wins) = (vec![], vec![], vec![0.0; 2 * size]);
            for (row, centre) in [0, size].into_iter().flat_map(|row| (0..size).step_by(stride).map(move |i| (row, i))) {
                let window = row + centre.saturating_sub(half)..row + size.min(centre + half + 1);
                let winner = window.clone().max_by(|&i, &j| image[i].total_cmp(&image[j])).unwrap();
                largest.push(image[winner]);
                wins[winner] += 1.0;
                means.push(image[window].iter().sum::<f64>() / kernel as f64);
            }
            let pooled = x.max_pool2d([1, kernel], options.clone())?;
            assert_close(&pooled, &largest, 0.0);
            assert_close(&pooled.sum(..)?.backward()?.get(&x)?, &wins, 0.0);
            assert_close(&x.avg_pool2d([1, kernel], options)?, &means, 1e-6);
        }
    }

    fn a_reduction_of_a_permuted_expression_is_right(device) {
        let x = (Tensor::arange(1024, (device, "f32"))?.reshape([2, 2, 256])? + 1.0)?.permute([2, 0, 1])?;
        let want: Vec<f64> = (0..512).map(|i| f64::from(2 * (i / 2 + i % 2 * 256 + 1) + 512)).collect();
        assert_close(&x.sum(1)?, &want, 0.0);
    }

    fn batched_and_broadcast_products_are_right(device) {
        for (batch, m, k, n) in [(8, 512, 512, 32), (3, 64, 128, 45)] {
            let (a, b) = (input(&[1, batch, m, k], 1, device)?, input(&[k, n], 2, device)?);
            let want = naive_product(&a, &b)?;
            assert_close(&a.matmul(&b.expand([1, batch, k, n])?)?, &want, 2e-5);
            assert_close(&a.matmul(&b.repeat([1, batch, 1, 1])?)?, &want, 2e-5);
        }
        let ones = Tensor::ones([512, 512], device)?;
        assert!(ones.matmul(&ones)?.to_vec::<f32>()?.iter().all(|&x| x == 512.0));
    }

    fn a_repeated_product_gives_the_same_bits_every_time(device) {
        let (a, b) = (input(&[1500, 384], 1, device)?, input(&[384, 384], 2, device)?);
        let first = a.matmul(&b)?;
        assert_close(&first.i(-9..)?, &naive_product(&a.i(-9..)?, &b)?, 2e-5);
        for _ in 0..60 {
            assert!(a.matmul(&b)?.eq(&first)?.all(..)?.item::<bool>()?);
        }
    }

    fn many_inputs_are_split_over_kernels(device) {
        let parts: Vec<Tensor> = (0..32).map(|i| Tensor::new([i, -i])?.to(device)).collect::<Result<_>>()?;
        let want: Vec<i32> = (0..32).flat_map(|i| [i, -i]).collect();
        assert_eq!(Tensor::cat(&parts, 0)?.to_vec::<i32>()?, want);
        let sum = parts.iter().try_fold(parts[0].clone(), |sum, part| sum + part)?;
        assert_eq!(sum.to_vec::<i32>()?, [496, -496]);
    }

    fn one_tensor_may_be_several_operands(device) {
        let x = Tensor::new([1, 2, 3])?.to(device)?;
        assert_eq!(Tensor::cat([&x, &x], 0)?.to_vec::<i32>()?, [1, 2, 3, 1, 2, 3]);
        let mut y = (&x - 1)?;
        y = y.slice_assign(0, 1.., &y.i(..2)?)?;
        y = y.scatter_add(0, &y, &y)?;
        assert_eq!(y.to_vec::<i32>()?, [0, 1, 1]);
    }

    fn empty_tensors_work(device) {
        let empty = |shape: &[usize]| Tensor::ones(shape, device);
        assert_eq!(Tensor::zeros([3], device)?.nonzero()?.shape(), [0, 1]);
        assert_close(&empty(&[0])?.sum(..)?, &[0.0], 0.0);
        assert_close(&empty(&[2, 0])?.matmul(&empty(&[0, 3])?)?, &[0.0; 6], 0.0);
        assert_close(&empty(&[0, 3])?.softmax(-1)?.to("cpu")?, &[], 0.0);
    }

    fn a_copy_may_need_more_workgroups_than_one_axis_has(device) {
        for len in [4_194_241, 17_000_003] {
            let x = Tensor::arange(len, (device, "i32"))?;
            x.block_until_ready()?;
            assert!(x.copy_to(())?.to_vec::<i32>()?.into_iter().eq(0..len));
        }
    }

    fn equal_constants_stay_on_their_own_devices(device) {
        let (here, there) = (Tensor::ones([1], "cpu")?, Tensor::ones([1], device)?);
        assert_eq!((here.device(), there.device()), (&Device::cpu(), device));
        assert_ne!(here.storage_id(), there.storage_id());
    }
}
