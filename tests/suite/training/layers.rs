//! Layers have PyTorch's names, values, gradients and initialisers.

use situ::ConvOptions;
use situ::nn::*;

use super::*;

#[derive(Place)]
struct Cross(#[place(flatten)] MultiheadAttention);

impl Module for Cross {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let keys = x.i((.., ..3))?;
        self.0.attend(x, &keys, &(&keys * 2.0)?, ())
    }
}

fn check(name: &str, mut layer: impl Module, device: &Device) -> Result<()> {
    let part = |part: &str| references(&format!("{name}/{part}"));
    let case = part("")?;
    layer.load_tensors(part("before/")?)?;
    let x = case["x"].to(device)?;
    let y = layer.forward(&x)?;
    assert_eq!(y.shape(), case["train"].shape());
    assert_close(&y, &values(&case["train"])?, 2e-5);

    let (gradients, wanted) = (y.sin()?.sum(..)?.backward()?, part("grad/")?);
    assert_eq!(layer.parameters().len(), wanted.len());
    for (name, parameter) in layer.parameters() {
        assert_close(&gradients.get(&parameter)?, &values(&wanted[&name])?, 1e-4);
    }
    layer.eval();
    assert_close(&layer.forward(&x)?, &values(&case["eval"])?, 2e-5);
    for (name, buffer) in part("after/")? {
        assert_close(&layer.named_tensors()[&name], &values(&buffer)?, 2e-5);
    }
    layer.train();
    assert_close(&layer.forward(&x)?, &values(&case["train"])?, 2e-5);
    Ok(())
}

#[test]
fn each_layer_matches_pytorch_in_training_and_evaluation() -> Result<()> {
    for on in &test_devices() {
        let (strided, padded) = (ConvOptions::new().stride(2), ConvOptions::new().padding(1));
        check("linear", Linear::new(4, 3, on)?, on)?;
        check("embedding", Embedding::new(4, 3, on)?, on)?;
        check("conv1d", Conv1d::new(2, 3, 3, strided.clone(), on)?.without_bias(), on)?;
        check("conv2d", Conv2d::new(4, 6, [2, 3], padded.groups(2), (on, "channels_last"))?, on)?;
        check("conv_transpose2d", ConvTranspose2d::new(4, 2, 3, strided.groups(2), on)?, on)?;
        check("layer_norm", LayerNorm::new([3, 4], on)?, on)?;
        check("rms_norm", RmsNorm::new(4, on)?.eps(0.01), on)?;
        check("group_norm", GroupNorm::new(2, 4, on)?, on)?;
        check("batch_norm", BatchNorm::new(3, on)?.momentum(0.3), on)?;
        check("self_attention", MultiheadAttention::new(8, 2, on)?, on)?;
        check("cross_attention", Cross(MultiheadAttention::new(8, 2, on)?), on)?;
        let layers = Sequential::new().then(Linear::new(4, 3, on)?).then_fn(Tensor::tanh);
        check("sequential", layers.then(BatchNorm::new(3, on)?), on)?;
    }
    Ok(())
}

#[test]
fn layers_made_from_pytorchs_weights_give_its_values() -> Result<()> {
    let all = references("")?;
    let param = |name: &str| Param::new(&all[&name.replacen('.', "/before/", 1)]).unwrap();
    let weight = |layer: &str| param(&format!("{layer}.weight"));
    let bias = |layer: &str| param(&format!("{layer}.bias"));
    let linear = |[weight, bias]: [&str; 2]| Linear::from_weights(param(weight), Some(param(bias)));
    let (strided, up) = (ConvOptions::new().stride(2), "conv_transpose2d");
    let (mean, var) = (param("batch_norm.running_mean"), param("batch_norm.running_var"));
    let in_proj = linear(["self_attention.in_proj_weight", "self_attention.in_proj_bias"])?;
    let out_proj = linear(["self_attention.out_proj.weight", "self_attention.out_proj.bias"])?;
    let layers: [(&str, &mut dyn Module); 8] = [
        ("linear", &mut linear(["linear.weight", "linear.bias"])?),
        ("embedding", &mut Embedding::from_weights(weight("embedding"))?),
        ("conv1d", &mut Conv1d::from_weights(weight("conv1d"), None, strided.clone())?),
        (up, &mut ConvTranspose2d::from_weights(weight(up), Some(bias(up)), strided.groups(2))?),
        (
            "layer_norm",
            &mut LayerNorm::from_weights(weight("layer_norm"), Some(bias("layer_norm")))?,
        ),
        ("group_norm", &mut GroupNorm::from_weights(2, weight("group_norm"), bias("group_norm"))?),
        (
            "batch_norm",
            &mut BatchNorm::from_weights(weight("batch_norm"), bias("batch_norm"), &mean, &var)?
                .momentum(0.3),
        ),
        ("self_attention", &mut MultiheadAttention::from_weights(2, in_proj, out_proj)?),
    ];
    for (name, layer) in layers {
        for mode in ["train", "eval"] {
            let y = layer.forward(&all[&format!("{name}/x")])?;
            assert_close(&y, &values(&all[&format!("{name}/{mode}")])?, 2e-5);
            layer.eval();
        }
    }
    Ok(())
}

#[test]
fn attention_without_biases_is_as_with_zeros() -> Result<()> {
    let (zeros, x) = (MultiheadAttention::new(4, 2, "cpu")?, Tensor::rand([3, 4], ())?);
    let (bare, want) = (zeros.clone().without_bias(), values(&zeros.forward(&x)?)?);
    assert!(bare.named_tensors().keys().eq(["in_proj_weight", "out_proj.weight"]));
    assert_close(&bare.forward(&x)?, &want, 1e-6);
    assert_close(&bare.attend(&x, &x, &x, ())?, &want, 1e-6);
    Ok(())
}

#[test]
fn rms_norm_has_pytorchs_small_default_eps() -> Result<()> {
    let y = RmsNorm::new(1, ())?.forward(&Tensor::new([1e-3])?)?;
    assert_close(&y, &[1e-3 / (1e-6 + 2f64.powi(-23)).sqrt()], 1e-6);
    Ok(())
}

#[test]
fn initial_values_fill_pytorchs_ranges() -> Result<()> {
    let fills = |x: &Tensor, bound: f64| {
        let all = values(x).unwrap();
        let [least, most] = [f64::min, f64::max].map(|pick| all.iter().copied().fold(0.0, pick));
        let reach = 0.8 * bound..=1.001 * bound;
        assert!(reach.contains(&most) && reach.contains(&-least), "{least}..{most}, not {bound}");
    };
    let linear = Linear::new(16, 400, "cpu f16")?;
    fills(&linear.weight, 0.25);
    fills(linear.bias.as_ref().unwrap(), 0.25);
    fills(&Conv1d::new(5, 40, 5, (), "cpu")?.weight, 0.2);
    fills(&Conv2d::new(8, 40, 5, ConvOptions::new().groups(2), "cpu")?.weight, 0.1);
    fills(&ConvTranspose2d::new(40, 4, 5, (), "cpu")?.weight, 0.1);
    let attention = MultiheadAttention::new(24, 2, "cpu")?;
    fills(&attention.in_proj_weight, 0.25);
    fills(attention.in_proj_bias.as_ref().unwrap(), 0.0);
    fills(attention.out_proj.bias.as_ref().unwrap(), 0.0);
    let table = Embedding::new(200, 200, "cpu")?.weight;
    assert_close(&Tensor::stack([table.mean(..)?, table.std(..)?], 0)?, &[0.0, 1.0], 0.03);

    let norms = (LayerNorm::new(2, ())?, RmsNorm::new(2, ())?, GroupNorm::new(1, 2, ())?);
    for (name, x) in (norms, BatchNorm::new(2, ())?).named_tensors() {
        let is_one = name.ends_with("weight") || name.ends_with("var");
        assert_close(&x, &vec![f64::from(is_one); x.numel()], 0.0);
    }
    Ok(())
}

#[test]
fn dropout_scales_what_it_keeps_and_rests_in_evaluation() -> Result<()> {
    for device in test_devices() {
        let (x, mut dropout) = (Tensor::ones([20_000], (&device, "grad"))?, Dropout::new(0.75)?);
        let y = dropout.forward(&x)?;
        assert_close(&y.sum(..)?.backward()?.get(&x)?, &values(&y)?, 0.0);
        assert!(values(&y)?.iter().all(|y| [0.0, 4.0].contains(y)));
        assert_close(&y.mean(..)?, &[1.0], 0.04);
        assert_close(&Dropout::new(1.0)?.forward(&x)?.sum(..)?, &[0.0], 0.0);
        dropout.eval();
        assert_eq!(dropout.forward(&x)?.storage_id(), x.storage_id());
    }
    Ok(())
}

#[test]
fn senseless_layers_and_inputs_are_errors() -> Result<()> {
    use ErrorKind::{Argument, Shape};
    assert_fails(Dropout::new(f64::NAN), Argument, &["0 to 1"]);
    assert_fails(GroupNorm::new(0, 4, ()), Argument, &["0 groups"]);
    assert_fails(MultiheadAttention::new(8, 0, ()), Argument, &["0 heads"]);
    assert_fails(Conv2d::new(3, 4, 1, ConvOptions::new().groups(2), ()), Argument, &["2 groups"]);
    assert_fails(Linear::new(2, 2, "i32"), ErrorKind::DType, &["i32"]);
    assert!(Linear::new(usize::MAX, 2, ()).is_err());
    assert!(MultiheadAttention::new(usize::MAX, 1, ()).is_err());
    let ones = |shape: &[usize]| Param::new(&Tensor::ones(shape, ()).unwrap()).unwrap();
    assert_fails(Linear::from_weights(ones(&[]), None), Shape, &["outputs, inputs"]);
    assert_fails(Linear::from_weights(ones(&[2, 3]), Some(ones(&[1]))), Shape, &["bias"]);
    assert_fails(Conv2d::from_weights(ones(&[2, 2, 2]), None, ()), Shape, &["weight"]);
    assert_fails(GroupNorm::from_weights(1, ones(&[2]), ones(&[3])), Shape, &["bias"]);
    let square = Linear::new(2, 2, ())?;
    assert_fails(MultiheadAttention::from_weights(1, square.clone(), square), Shape, &["[6, 2]"]);
    let (norm, row) = (BatchNorm::new(2, ())?, Tensor::ones([1, 2], ())?);
    let rows = row.repeat([2, 1])?;
    assert_fails(norm.clone().momentum(f64::NAN).forward(&rows), Argument, &["momentum"]);
    assert_fails(norm.clone().eps(-1.0).forward(&rows), Argument, &["eps"]);
    assert_fails(LayerNorm::new(2, ())?.eps(f64::NAN).forward(&rows), Argument, &["eps"]);
    assert_fails(norm.forward(&row), Shape, &["eval"]);
    assert_fails(norm.forward(&row.t()?), Shape, &["[batch, 2, ..]"]);
    assert!(MultiheadAttention::new(2, 1, ())?.forward(&row.i(0)?).is_err());
    Ok(())
}

#[test]
fn a_batch_norm_without_weights_is_one_with_its_first_weights() -> Result<()> {
    let mut plain = situ::nn::PlainBatchNorm::new(2, "cpu")?.momentum(0.5).eps(0.1);
    let mut whole = situ::nn::BatchNorm::new(2, "cpu")?.momentum(0.5).eps(0.1);
    let x = Tensor::from_vec(situ_tests::seeded(12, 1), [3, 2, 2])?.to("grad")?;
    let slope = |layer: &dyn Module| layer.forward(&x)?.exp()?.sum(..)?.backward()?.get(&x);
    assert!(slope(&plain)?.allclose(&slope(&whole)?, ())?);
    plain.eval();
    whole.eval();
    assert!(plain.forward(&x)?.allclose(&whole.forward(&x)?, ())?);
    let names = Vec::from_iter(plain.named_tensors().into_keys());
    assert_eq!(names, ["num_batches_tracked", "running_mean", "running_var"]);
    assert!(plain.parameters().is_empty() && whole.named_tensors().contains_key("running_var"));
    Ok(())
}
