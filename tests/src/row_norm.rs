//! A user's kernel with workgroup memory, two outputs and a gradient rule, for any GPU back end.

use situ::Kernel;
use situ::prelude::*;

use crate::{assert_close, seeded};

/// The rows of the matrix `x` at unit length, and their lengths before.
pub fn row_norm(x: &Tensor) -> Result<[Tensor; 2]> {
    let kernel = Kernel::builder("row_norm", include_str!("../kernels/row_norm.wgsl"));
    let kernel = kernel.input("x", "f32").output("y", "f32").output("norms", "f32");
    let (rows, cols) = (x.size(0)?, x.size(1)?);
    let call = kernel.param("cols", "u32").build()?.call([x]).param("cols", cols);
    let call = call.output([rows, cols]).output([rows, 1]).workgroups(rows);
    let rule = |_: &[Tensor], outputs: &[Tensor], grads: &[Tensor]| {
        let (y, norms) = (&outputs[0], &outputs[1]);
        let along = (&grads[0] * y)?.sum_keepdim(-1)?;
        Ok([(((&grads[0] - (y * along)?)? / norms)? + &grads[1] * y)?])
    };
    call.gradient(rule).run()
}

/// Checks the values of [`row_norm`] against plain loops, and its gradient against differences.
pub fn check_row_norm(device: &Device) -> Result<()> {
    for (rows, cols) in [(1, 1), (3, 63), (5, 200)] {
        let (data, weights) = (seeded(rows * cols, 1), seeded(rows * cols, 2));
        let x = Tensor::from_vec(data.clone(), [rows, cols])?.to((device, "grad"))?;
        let [y, norms] = row_norm(&x)?;
        let weighted = (&y * Tensor::from_vec(weights.clone(), [rows, cols])?)?;
        let gradient = (weighted.sum(..)? + norms.sum(..)? * 3.0)?.backward()?.get(&x)?;

        let data: Vec<f64> = data.into_iter().map(f64::from).collect();
        let norm = |row: &[f64]| row.iter().map(|x| x * x).sum::<f64>().sqrt();
        let want_norms: Vec<f64> = data.chunks(cols).map(norm).collect();
        let want: Vec<f64> = (0..data.len()).map(|i| data[i] / want_norms[i / cols]).collect();
        let loss = |i: usize, step: f64| {
            let first = i / cols * cols;
            let mut row = data[first..first + cols].to_vec();
            row[i % cols] += step;
            let dot: f64 = row.iter().zip(&weights[first..]).map(|(x, &w)| x * f64::from(w)).sum();
            dot / norm(&row) + 3.0 * norm(&row)
        };
        let slopes: Vec<f64> =
            (0..data.len()).map(|i| (loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6).collect();
        assert_close(&y, &want, 1e-5);
        assert_close(&norms, &want_norms, 1e-5);
        assert_close(&gradient, &slopes, 1e-5);
    }
    Ok(())
}
