//! First and second derivatives against finite differences in f64.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{AttentionOptions, BackwardOptions, BatchNormOptions, ConvOptions, Interpolation};
use situ::{LossOptions, PadMode, PoolOptions, Slice};
use situ_tests::*;

/// A function of two `[2, 2, 3, 4]` tensors whose elements are from 0.5 to 1.5.
type Case = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>);

macro_rules! cases {
    (|$a:ident, $b:ident| $($body:expr),* $(,)?) => {{
        #[allow(unused_variables)]
        let cases: Vec<Case> = vec![$((stringify!($body), |$a, $b| $body)),*];
        cases
    }};
}

/// Compares the slope along one direction, and the Hessian's product with it, to central differences.
fn check(
    device: &Device,
    name: &str,
    function: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let (start, direction) = (seeded(96, 1), seeded(96, 2));
    let tensor = |values: Vec<f64>| Tensor::from_vec(values, [2, 2, 2, 3, 4])?.to(device);
    let at = |step: f64| -> Result<[Tensor; 3]> {
        let moved = |(&x, &v): (&f32, &f32)| 1.0 + f64::from(x) / 2.0 + step * f64::from(v);
        let x = tensor(start.iter().zip(&direction).map(moved).collect())?.to("grad")?;
        // The sine gives even a linear op a second derivative, which passes through its rule's rule.
        let y = function(&x.i(0)?, &x.i(1)?)?;
        let phases = Tensor::from_vec(seeded(y.numel(), 3), y.shape())?.to(&y)?;
        let loss = (y + phases)?.sin()?.sum(..)?;
        let gradient =
            loss.backward_with(BackwardOptions::new().create_graph(step == 0.0))?.get(&x)?;
        Ok([x, loss, gradient])
    };
    let ([x, _, gradient], ahead, behind) = (at(0.0)?, at(STEP)?, at(-STEP)?);
    let slope = (gradient * tensor(direction.iter().map(|&v| v.into()).collect()))?.sum(..)?;
    let curvature = slope.backward()?.get(&x)?;
    for (order, got) in [(1, slope), (2, curvature)] {
        let ends = values(&ahead[order])?.into_iter().zip(values(&behind[order])?);
        for (got, (ahead, behind)) in values(&got)?.into_iter().zip(ends) {
            let want = (ahead - behind) / (2.0 * STEP);
            let is_close = (got - want).abs() < 1e-6 * (1.0 + want.abs());
            assert!(is_close, "derivative {order} of {name} on {device}: {got}, not {want}");
        }
    }
    Ok(())
}

fn check_all(device: &Device, cases: Vec<Case>) {
    for (name, function) in cases {
        check(device, name, function).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

/// Positions along an axis of 3 or more, with repeats.
fn index(shape: &[usize]) -> Result<Tensor> {
    Tensor::from_vec(
        (0..shape.iter().product::<usize>() as i64).map(|i| i * i % 3).collect(),
        shape,
    )
}

#[test]
fn of_elementwise_functions() {
    let cases = cases![
        |a, b| -a,
        (a - b)?.abs(),
        a.floor()? * b,
        a.ceil()? * b,
        a.round()? * b,
        a.trunc()? * b,
        a.sqrt(),
        a.rsqrt(),
        a.exp(),
        a.exp2(),
        a.expm1(),
        a.log(),
        a.log2(),
        a.log1p(),
        a.sin(),
        a.cos(),
        a.tanh(),
        a.erf(),
        (a - b)?.gelu(),
        (a - b)?.gelu_tanh(),
        (a - b)?.relu(),
        (a - b)?.sigmoid(),
        (a - b)?.silu(),
        a + b,
        a * b,
        a / b,
        a.remainder(b),
        a.pow(b),
        a.pow(3),
        a.atan2(b),
        a.maximum(b),
        a.minimum(b),
        a.clamp(0.8, 1.2),
        a.gt(1.0)?.where_cond(a, b),
        a * b.i((0, .., ..1)),
        a.to("gpu")?.to("cpu")? * b
    ];
    check_all(&Device::cpu(), cases);
}

#[test]
fn of_reductions_and_rows() {
    let cases = cases![
        |a, b| a.sum([0, 2]),
        a.mean(..),
        a.prod(2),
        a.max(-1),
        a.min([1, 3]),
        a.cumsum(2),
        a.cumprod(-1),
        a.softmax(1),
        a.log_softmax(-1),
        a.logsumexp(2),
        a.var(-1),
        a.std(2),
        a.layer_norm([4], Some(&b.i((0, 0, 0))?), Some(&b.i((1, 1, 1))?), 1e-2),
        a.rms_norm([3, 4], Some(&b.i((0, 1))?), 1e-2),
        a.group_norm(2, None, None, 1e-2),
        a.batch_norm(BatchNormOptions::new().training(true)),
        a.mse_loss(b, ()),
        a.binary_cross_entropy_with_logits(&(b - 0.5)?, ()),
        a.reshape([12, 4])?.cross_entropy(&index(&[12])?, LossOptions::new().label_smoothing(0.1))
    ];
    check_all(&Device::cpu(), cases);
}

#[test]
fn of_products_and_windows() {
    let cases = cases![
        |a, b| a.matmul(&b.t()?),
        a.t()?.matmul(&b.i((0, 0))?),
        a.matmul(&b.i((0, 0, 0))?),
        Tensor::einsum("abij,bcik->acjk", [a, b]),
        a.conv2d(b, None, ConvOptions::new().padding(1)),
        a.conv2d(
            &b.i((.., ..1, ..2, ..2))?,
            None,
            ConvOptions::new().groups(2).stride(2).padding(1)
        ),
        a.to("channels_last")?.conv2d(
            &b.i((.., .., ..2, ..2))?,
            None,
            ConvOptions::new().dilation(2)
        ),
        a.conv_transpose2d(b, Some(&b.i((.., 0, 0, 0))?), ConvOptions::new().stride(2).padding(1)),
        a.i(0)?.conv1d(&b.i((0, .., .., ..2))?, None, ()),
        a.attention(b, &(a * b)?, ()),
        a.attention(&b.i((.., ..1))?, &b.i((.., 1..))?, AttentionOptions::new().causal(true)),
        a.attention(a, b, AttentionOptions::new().mask(&b.i((0, 0, .., ..3))?)),
        a.max_pool2d(2, PoolOptions::new().stride(1)),
        a.avg_pool2d(2, PoolOptions::new().padding(1)),
        a.adaptive_avg_pool2d([2, 3]),
        a.interpolate([4, 7], Interpolation::Bilinear)
    ];
    check_all(&Device::cpu(), cases);
}

#[test]
fn of_the_ops_for_vision_and_audio() {
    use situ::{GridMode, GridOptions, GridPadding, RnnOptions};
    fn grid(x: &Tensor) -> Result<Tensor> {
        (x.i((.., .., .., ..2))? * 3.0)? - 3.0
    }
    fn weights(x: &Tensor, rows: usize) -> Result<[Tensor; 2]> {
        let all = (x.reshape([12, 4])?.i(..rows)? - 1.0)?;
        Ok([all.clone(), all.i((.., 1..3))?])
    }
    let cases = cases![
        |a, b| (a - b)?.mish()?.elu(0.5)?.prelu(&b.i((0, .., 0, 0))?)?.glu(-1),
        a.cosine_similarity(&b.normalize(3.0, 2, 1e-12)?, -1, 1e-8),
        a.instance_norm(Some(&b.i((0, .., 0, 0))?), None, 1e-5),
        (a / 2.0)?.binary_cross_entropy(&(b / 2.0)?, ()),
        a.huber_loss(b, 0.2, ())? + a.kl_div(b, ()),
        a.unsqueeze(0)?.conv3d(&b.unsqueeze(0)?, None, ConvOptions::new().padding(1)),
        a.unsqueeze(0)?.conv_transpose3d(&b.unsqueeze(1)?, None, ConvOptions::new().padding(1)),
        a.unfold2d(2, ())?.sin()?.fold2d([3, 4], 2, ()),
        a.interpolate([2, 7], Interpolation::BicubicAntialiased),
        a.grid_sample(&grid(b)?, ()),
        a.grid_sample(
            &grid(b)?,
            GridOptions::new().mode(GridMode::Bicubic).padding(GridPadding::Reflection)
        ),
        a.reshape([6, 2, 4])?.log_softmax(2)?.ctc_loss(
            &Tensor::new([1, 1, 3])?,
            [6, 4],
            [2, 1],
            ()
        ),
        Ok(a.i(0)?.lstm(&weights(b, 8)?, None, None, RnnOptions::new().bias(false))?.0),
        Ok(a.i(0)?.gru(&weights(b, 6)?, None, None, RnnOptions::new().bias(false))?.0),
    ];
    check_all(&Device::cpu(), cases);
}

#[test]
fn of_views_lookups_and_writes() {
    let cases = cases![
        |a, b| a.permute([3, 0, 2, 1])?.reshape([8, 6]),
        a.i((.., ..1))?.expand([3, 2, 5, 3, 4]),
        a.slice(3, Slice::from(1..).step(2))? * a.slice(3, 1..3),
        a.flip([0, 3]),
        a.roll(1, 2),
        a.repeat([1, 2, 1, 2]),
        Tensor::cat([a, b, &a.i((.., .., ..0))?, a], 2),
        Tensor::stack([a, b], -1),
        a.slice_assign(2, 1..2, &b.i((.., .., 2..))?),
        a.pad([1, 2, -1, 0], 1.0),
        a.pad([2, 1], PadMode::Reflect),
        a.tril(0),
        a.gather(2, &index(&[2, 1, 5, 4])?),
        a.index_select(3, &index(&[5])?),
        index(&[2, 3])?.embedding(&a.i((0, 0))?),
        a.scatter(3, &b.detach().argsort(3, false)?.i((.., .., .., ..2))?, b),
        a.scatter_add(2, &index(&[2, 2, 3, 4])?, b),
        a.index_add(2, &index(&[3])?, b),
        Ok(a.sort(3, true)?.0),
        Ok(a.topk(2, 2, true)?.0),
        a.masked_select(&b.gt(1.0)?)
    ];
    check_all(&Device::cpu(), cases);
}

#[test]
fn on_the_gpu() {
    let cases = cases![|a, b| a.matmul(&b.t()?)?.softmax(-1), a.index_select(3, &index(&[5])?)];
    check_all(&gpu(), cases);
}

/// One of the smooth ops whose gradients depend on how their operands lie in memory.
fn smooth_op(op: usize, a: &Tensor, b: &Tensor, n: usize) -> Result<Tensor> {
    let axis = n % a.rank().max(1);
    match op {
        0 => a + b,
        1 => (a * b)?.sin(),
        2 | 3 => a.transpose(axis, -1),
        4 => a.slice(axis, Slice::from(n % 2..).step(1 + n % 3)),
        5 => a.reshape([[6, -1], [-1, 2], [3, -1]][n % 3]),
        6 => a.sum_keepdim(axis)?.expand(a.shape()),
        7 => a.unsqueeze(axis)?.expand([&a.shape()[..axis], &[2], &a.shape()[axis..]].concat()),
        8 => a.matmul(&b.t()?)?.sin(),
        9 => Tensor::cat([a, b, a], axis),
        10 => a.index_select(axis, &(index(&[4])? % a.size(axis)?)?),
        11 => a.index_add(axis, &Tensor::zeros([a.size(axis)?], "i64")?, b),
        12 => a.slice_assign(axis, 1.., &b.slice(axis, ..-1)?),
        13 => a.cumsum(axis),
        14 => a.softmax(axis),
        15 => a.pad([1, 2], PadMode::Replicate),
        16 => a.flip(axis),
        17 => a.conv2d(b, None, ConvOptions::new().padding(n % 2).stride(1 + n % 3))?.sin(),
        18 => a.attention(b, b, AttentionOptions::new().causal(n.is_multiple_of(2))),
        19 => a.layer_norm(a.size(-1)?, None, None, 0.5),
        20 => Tensor::einsum("...ii->...i", [a]),
        _ => a.gather(axis, &Tensor::zeros(b.shape(), "i64")?),
    }
}

proptest! {
    #![proptest_config(seeded_cases(150))]

    #[test]
    fn of_random_graphs(steps in prop::collection::vec((0..22usize, 0..2usize, 0..4usize, 0..60usize), 1..9)) {
        check(&Device::cpu(), "the graph", |a, b| {
            let mut tensors = vec![a.clone(), b.clone()];
            for &(op, a, b, n) in &steps {
                let recent = |back: usize| &tensors[tensors.len() - 1 - back % tensors.len()];
                // A step that its operands do not suit is left out.
                let y = smooth_op(op, recent(a), recent(b), n).ok();
                tensors.extend(y.filter(|y| (1..400).contains(&y.numel())));
            }
            let last = tensors[tensors.len() - 2..].iter().map(|y| y.reshape(-1));
            Tensor::cat(last.collect::<Result<Vec<_>>>()?, 0)? / 8.0
        })?;
    }
}
