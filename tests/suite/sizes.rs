//! Tensors larger than one binding, and larger than any buffer.

use situ::prelude::*;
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

    fn a_tensor_past_the_largest_buffer_names_the_limit(device) {
        let limit = device.info().max_buffer_bytes;
        let huge = Tensor::zeros([limit.max(64 << 30) as usize / 4 + 1], device)?;
        assert_fails(huge.block_until_ready(), ErrorKind::OutOfMemory, &["largest buffer"]);
        assert_fails(Tensor::zeros([1i64 << 40; 2], device), ErrorKind::OutOfMemory, &["address"]);
        assert_close(&Tensor::ones([2], device)?, &[1.0; 2], 0.0);
    }
}
