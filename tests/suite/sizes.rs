//! Tensors larger than one binding, and larger than any buffer, and empty ones with huge axes.

use situ::prelude::*;
use situ::{
    AttentionOptions, BatchNormOptions, Interpolation, LossOptions, PadMode, PoolOptions, Reduction,
};
use situ_tests::*;

/// 200 MiB of i32 or f32, where a binding may hold 128.
const ROWS: usize = 51_200;
const COLS: usize = 1024;

/// Row `r` holds `r`, in memory.
fn table(device: &Device) -> Result<Tensor> {
    let table =
        Tensor::arange(ROWS, (device, "f32"))?.unsqueeze(1)?.expand([ROWS, COLS])?.contiguous()?;
    table.block_until_ready()?;
    Ok(table)
}

fn each_row(value: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..ROWS).map(|row| value(row as f64)).collect()
}

on_every_device! {
    fn elementwise_ops_and_reductions_span_bindings(device) {
        let x = table(device)?;
        let doubled = (&x + &x)?;
        doubled.block_until_ready()?;
        assert_close(&doubled.i((.., -1))?, &each_row(|row| 2.0 * row), 0.0);
        let chosen = x.lt(&doubled)?.where_cond(&doubled - &x, x.flip(0))?;
        assert_close(&chosen.max(1)?, &each_row(|row| if row == 0.0 { 51_199.0 } else { row }), 0.0);
        let column = (ROWS * (ROWS - 1) / 2) as f64;
        assert_close(&x.sum(0)?, &[column; COLS], 1e-6);
        assert_close(&x.sum(..)?, &[column * COLS as f64], 1e-6);
        assert_eq!(x.argmax(..)?.item::<i64>()? as usize, (ROWS - 1) * COLS);
    }

    fn lookups_and_products_span_bindings(device) {
        let x = table(device)?;
        let rows = [0, 32_767, 32_768, 51_199];
        assert_close(&Tensor::new(rows)?.embedding(&x)?.mean(1)?, &rows.map(f64::from), 1e-6);
        // With four terms to a row every sum is exact, in any order.
        let picks = (Tensor::arange(COLS, device)? % 256)?.eq(255)?.to("f32")?.repeat([3, 1])?;
        assert_close(&picks.i(0)?.linear(&x, None)?, &each_row(|row| 4.0 * row), 0.0);
        assert_close(&x.matmul(&picks.t()?)?.i((.., 2))?, &each_row(|row| 4.0 * row), 0.0);
        let outer = x.i((.., ..1))?.matmul(&Tensor::ones([1, COLS], device)?)?;
        outer.block_until_ready()?;
        assert!(outer.eq(&x)?.all(..)?.item::<bool>()?);
    }

    fn copies_and_joins_span_bindings(device) {
        let x = table(device)?;
        let swapped = Tensor::cat([x.i(100..)?, x.i(..100)?], 0)?;
        assert_close(&swapped.i((.., 7))?, &each_row(|row| (row + 100.0) % ROWS as f64), 0.0);
        drop(swapped);
        assert_close(&x.t()?.contiguous()?.i(-1)?, &each_row(|row| row), 0.0);
        let returned = Tensor::from_bytes(&x.to_bytes()?, DType::F32, x.shape(), device)?;
        assert!(returned.eq(&x)?.all(..)?.item::<bool>()?);
    }

    fn an_empty_tensor_costs_nothing_however_large_its_other_axes(device) {
        const HUGE: usize = 1 << 40;
        let padded = || PoolOptions::new().stride(1).padding(1).count_include_pad(false);
        type Op<'a> = (&'a str, &'a dyn Fn(&Tensor) -> Result<Tensor>);
        let none = Tensor::zeros([0], (device, "i64"))?;
        let filters = Tensor::ones([2, 2, 3, 3], device)?;
        let ops: &[Op] = &[
            ("avg_pool2d", &|x| x.avg_pool2d(2, ())),
            ("padded avg_pool2d", &|x| x.avg_pool2d(3, padded())),
            ("max_pool2d", &|x| x.max_pool2d(3, padded())),
            ("long avg_pool2d", &|x| x.avg_pool2d([1 << 24, 1], ())),
            ("long max_pool2d", &|x| x.max_pool2d([1 << 24, 1], ())),
            ("adaptive_avg_pool2d", &|x| x.adaptive_avg_pool2d(7)),
            ("nearest", &|x| x.interpolate(1 << 24, Interpolation::Nearest)),
            ("bilinear", &|x| x.interpolate(1 << 24, Interpolation::Bilinear)),
            ("conv2d", &|x| x.conv2d(&filters, None, ())),
            ("conv_transpose2d", &|x| x.conv_transpose2d(&filters, None, ())),
            ("pad", &|x| x.pad([1, 1, 1, 1], PadMode::Reflect)),
            ("tril", &|x| x.tril(0)),
            ("flip", &|x| x.flip(2)),
            ("roll", &|x| x.roll(5, 2)),
            ("repeat", &|x| x.repeat([1, 2, 2, 2])),
            ("cat", &|x| Tensor::cat([x, x], 2)),
            ("cumsum", &|x| x.cumsum(2)),
            ("cumprod", &|x| x.cumprod(2)),
            ("prod", &|x| x.prod(2)),
            ("max", &|x| x.max(2)),
            ("std", &|x| x.std(2)),
            ("norm", &|x| x.norm(3.0, 2)),
            ("logsumexp", &|x| x.logsumexp(2)),
            ("softmax", &|x| x.softmax(2)),
            ("layer_norm", &|x| x.layer_norm([HUGE, 3], None, None, 1e-5)),
            ("group_norm", &|x| x.group_norm(2, None, None, 1e-5)),
            ("batch_norm", &|x| x.batch_norm(BatchNormOptions::new().training(true))),
            ("sort", &|x| Ok(x.sort(2, false)?.0)),
            ("topk", &|x| Ok(x.topk(HUGE / 2, 2, true)?.0)),
            ("matmul", &|x| x.t()?.matmul(x)),
            ("einsum", &|x| Tensor::einsum("bcij,bcik->bjk", [x, x])),
            ("attention", &|x| x.i((.., .., ..5))?.attention(x, x, AttentionOptions::new().causal(true))),
            ("cross_entropy", &|x| x.cross_entropy(x, LossOptions::new().reduction(Reduction::None))),
            ("index_select", &|x| x.index_select(2, &none)),
            ("index_add", &|x| x.index_add(0, &none, x)),
            ("gather", &|x| x.gather(2, &x.detach().to("i64")?)),
            ("scatter_add", &|x| x.scatter_add(2, &x.detach().to("i64")?, x)),
            ("masked_select", &|x| x.masked_select(&x.gt(0)?)),
            ("nonzero", &|x| x.nonzero()),
            ("one_hot", &|_| none.one_hot(HUGE)),
            ("eye", &|_| Tensor::eye([0, HUGE], device)),
            ("bernoulli", &|x| x.bernoulli()),
            ("multinomial", &|x| x.t()?.multinomial(HUGE, true)),
        ];
        let x = Tensor::zeros([0, 2, HUGE, 3], (device, "grad"))?;
        for (name, op) in ops {
            let run = || -> Result<()> {
                let y = op(&x)?;
                assert!(y.to_bytes()?.is_empty() && y.to_string().starts_with("[]"), "{name}");
                if y.requires_grad() {
                    assert!(y.sum(..)?.backward()?.get(&x)?.to_bytes()?.is_empty(), "{name}");
                }
                Ok(())
            };
            run().unwrap_or_else(|error| panic!("{name}: {error}"));
        }
        // These results are not empty, and no device holds them.
        assert_fails(x.sum(0)?.to_bytes(), ErrorKind::OutOfMemory, &[]);
        let repeated = Tensor::ones([1], device)?.expand([1, 1, HUGE, 3])?;
        assert_fails(repeated.avg_pool2d(3, padded())?.to_bytes(), ErrorKind::OutOfMemory, &[]);
        assert_fails(repeated.adaptive_avg_pool2d(7)?.to_bytes(), ErrorKind::OutOfMemory, &[]);
    }

    fn a_tensor_past_the_largest_buffer_names_the_limit(device) {
        let limit = device.info().max_buffer_bytes;
        let huge = Tensor::zeros([limit.max(64 << 30) as usize / 4 + 1], device)?;
        assert_fails(huge.block_until_ready(), ErrorKind::OutOfMemory, &["largest buffer"]);
        assert_fails(Tensor::zeros([1i64 << 40; 2], device), ErrorKind::OutOfMemory, &["address"]);
        assert_close(&Tensor::ones([2], device)?, &[1.0; 2], 0.0);
    }
}
