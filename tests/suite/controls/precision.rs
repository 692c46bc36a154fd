//! Mixed precision changes the dtypes that it says it does, and nothing else.

use situ::nn::{BatchNorm, Conv2d, Lstm, Sequential};
use situ::{Replay, autocast, linalg};
use situ_conformance::{Family, Outcome};

use super::*;

type Op = fn(&Tensor) -> Result<Tensor>;

#[test]
fn products_are_rounded_and_sums_are_widened() -> Result<()> {
    let rounded: [Op; 6] = [
        |x| x.matmul(&x.to("f32")?),
        |x| x.linear(&x.i((0, 0))?.to("f32")?, Some(&x.i((0, 0, 0))?)),
        |x| x.conv2d(x, None, ()),
        |x| x.conv_transpose2d(x, None, ()),
        |x| x.attention(x, x, ()),
        |x| Tensor::einsum("abij,abjk->ik", [x, x]),
    ];
    let widened: [Op; 17] = [
        |x| x.softmax(-1),
        |x| x.log_softmax(-1),
        |x| x.layer_norm(2, None, None, 1e-5),
        |x| x.rms_norm(2, None, 1e-5),
        |x| x.group_norm(1, None, None, 1e-5),
        |x| x.mse_loss(x, ()),
        |x| x.cross_entropy(x, ()),
        |x| x.sum(..),
        |x| x.sum_keepdim(0),
        |x| x.cumprod(0),
        Tensor::exp,
        Tensor::log,
        |x| x.pow(2),
        |x| x.pow(x),
        |x| x.prelu(&Tensor::ones([1], ())?),
        |x| x.grid_sample(&x.to("f32")?, ()),
        |x| Lstm::new(2, 2, (), "cpu")?.forward(&x.i(0)?),
    ];
    let others: [Op; 4] = [Tensor::gelu, |x| x + x, |x| x.max(0), |x| x.mean(0)];
    for half in [DType::F16, DType::BF16] {
        for dtype in [DType::F16, DType::BF16, DType::F32] {
            let x = Tensor::ones([2; 4], ("cpu", dtype))?;
            for (ops, want) in [(&rounded[..], half), (&widened, DType::F32), (&others, dtype)] {
                for (place, op) in ops.iter().enumerate() {
                    assert_eq!(autocast(half, || op(&x))?.dtype(), want, "op {place} of {dtype}");
                }
            }
        }
        for dtype in [DType::F64, DType::I32, DType::C64] {
            let x = Tensor::ones([2, 2], ("cpu", dtype))?;
            assert_eq!(autocast(half, || x.matmul(&x))?.dtype(), dtype);
        }
    }
    Ok(())
}

#[test]
fn it_nests_and_ends_with_its_closure() -> Result<()> {
    let x = Tensor::ones([2, 2], "cpu")?;
    let product = || x.matmul(&x).map(|y| y.dtype());
    let inside = autocast(DType::F16, || {
        let elsewhere = std::thread::scope(|scope| scope.spawn(product).join().unwrap())?;
        Ok([autocast(DType::BF16, product)?, autocast(DType::F32, product)?, product()?, elsewhere])
    })?;
    assert_eq!(inside, [DType::BF16, DType::F32, DType::F16, DType::F32]);
    assert_fails(autocast(DType::F16, || x.sum(7)), ErrorKind::Axis, &[]);
    assert_eq!(product()?, DType::F32);
    assert_fails(autocast(DType::I8, product), ErrorKind::DType, &["autocast", "i8"]);

    let mut replay = Replay::new((), |(), [x]| Ok([x.matmul(x)?]));
    (0..4).try_for_each(|_| replay.run([&x]).map(drop))?;
    assert_eq!(autocast(DType::F16, || replay.run([&x]))?[0].dtype(), DType::F16);
    Ok(())
}

/// An op that is made of products or sums must not round inside.
#[test]
fn the_ops_that_it_does_not_list_still_pass_the_corpus() -> Result<()> {
    // The cases of the last two multiply the factors, so those ops are checked below.
    let products = ["matmul", "linear", "einsum", "tensordot", "attention", "conv", "svd", "eigh"];
    let widened = ["softmax", "log_softmax", "layer_norm", "rms_norm", "group_norm", "sum", "prod"];
    let more = ["softmin", "cumsum", "cumprod", "dot", "exp", "log", "pow", "kl_div"];
    let mixed = ["lstm", "gru", "prelu", "grid_sample", "cross", "vecdot", "scatter_add"];
    let mut failures = Vec::new();
    for family in &Family::built_in()? {
        for case in &family.cases {
            let op = case.name.split('/').next().unwrap();
            let is_listed = products.iter().any(|product| op.starts_with(product))
                || widened.iter().chain(&more).chain(&mixed).any(|name| op == *name)
                || op.ends_with("_loss")
                || op.contains("cross_entropy");
            let run = || Ok(pollster::block_on(family.run(case, &Device::cpu())));
            if !is_listed && let Outcome::Failed(why) = autocast(DType::BF16, run)? {
                failures.push(format!("{}: {why}", case.name));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");

    let x = wave(&[40, 40], 0, &Device::cpu())?.pow(3)?;
    let factors = || bits(&(linalg::svd(&x)?, linalg::eigh(&x)?));
    assert!(autocast(DType::BF16, factors)? == factors()?);
    Ok(())
}

on_every_device! {
    fn f32_weights_get_f32_gradients_near_the_exact_ones(device) {
        let kernel = Param::new(&wave(&[2, 1, 3, 3], 0, device)?)?;
        let model = Sequential::new()
            .then(Conv2d::from_weights(kernel, None, ())?)
            .then(BatchNorm::new(2, device)?)
            .then_fn(|x| x.tanh()?.flatten(1, -1))
            .then(layer(8, 3, 1, device)?);
        let (x, labels) = (wave(&[4, 1, 4, 4], 2, device)?.pow(3)?, Tensor::new([0, 2, 1, 0])?);
        let loss = || model.forward(&x)?.cross_entropy(&labels, ());
        let (exact, outside) = (loss()?.backward()?, autocast(DType::F16, loss)?.backward()?);
        let inside = autocast(DType::F16, || loss()?.backward())?;
        for (_, weight) in model.parameters() {
            let got = outside.get(&weight)?;
            assert_eq!((got.dtype(), values(&got)?), (DType::F32, values(&inside.get(&weight)?)?));
            assert_ne!(values(&got)?, values(&exact.get(&weight)?)?);
            assert_close(&got, &values(&exact.get(&weight)?)?, 5e-3);
        }
    }
}

#[test]
fn a_weight_in_a_loop_is_rounded_once_for_each_of_its_values() {
    alone(&[], || {
        let cpu = Device::cpu();
        let (mut model, x) = (layer(256, 256, 0, &cpu)?, wave(&[256], 0, &cpu)?);
        let unrolled =
            |model: &Linear| (0..50).try_fold(x.clone(), |x, _| model.forward(&x)?.tanh());
        autocast(DType::BF16, || {
            let y = unrolled(&model)?;
            y.block_until_ready()?;
            assert!(cpu.stats().live_bytes < 3 * 4 * 256 * 256, "{:?}", cpu.stats());
            model.weight.set(&model.weight.zeros_like()?)?;
            let bias = model.bias.as_ref().unwrap().to("bf16")?;
            assert_close(&model.forward(&x)?, &values(&bias)?, 0.0);
            y.sum(..)?.backward().map(drop)
        })
    });
}

#[test]
fn a_products_halves_can_meet_f32_in_ops_of_one_dtype() -> Result<()> {
    let (x, index) = (Tensor::ones([3, 3], "cpu")?, Tensor::zeros([3, 3], "i64")?);
    situ::autocast(DType::F16, || {
        let half = x.matmul(&x)?;
        assert_close(&situ::linalg::cross(&half, &x, 1)?, &[0.0; 9], 0.0);
        assert_close(&situ::linalg::vecdot(&half, &x, 1)?, &[9.0; 3], 0.0);
        assert_close(&x.scatter_add(0, &index, &half)?.i(0)?, &[10.0; 3], 0.0);
        Ok(())
    })
}
