//! Shapes, values and settings at which a transform or a solver could go wrong in silence.

use situ::fft::{self, FftOptions, StftOptions};
use situ::linalg::{self, Triangle};
use situ::prelude::*;
use situ_tests::{alone, assert_close, assert_fails, cost, gpu, seeded};

#[test]
fn a_triangles_right_side_is_a_matrix_even_if_it_has_a_row_for_each_in_the_batch() -> Result<()> {
    let l = Tensor::new([[[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 4.0]]])?.to("cpu")?;
    let b = Tensor::eye([2, 2], ())?;
    let inverses = [1.0, 0.0, 0.0, 1.0, 0.5, 0.0, 0.0, 0.25];
    assert_close(&linalg::solve_triangular(&l, &b, Triangle::Lower)?, &inverses, 0.0);
    assert_close(&linalg::cholesky_solve(&b, &l)?, &inverses.map(|x| x * x), 0.0);
    assert_close(&linalg::solve(&l, &b)?, &[1.0, 0.0, 0.0, 0.25], 0.0);
    Ok(())
}

#[test]
fn a_singular_matrix_of_several_scales_has_its_cofactors_as_its_gradient() -> Result<()> {
    let a = Tensor::new([1e6, 1e-3, 0.0])?.diag(0)?.to("cpu grad")?;
    let slope = linalg::det(&a)?.backward()?.get(&a)?;
    assert_close(&(slope / 1e3)?, &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0], 1e-6);
    Ok(())
}

#[test]
fn a_matrix_with_many_zero_pivots_has_its_cofactors_as_its_gradient() -> Result<()> {
    for options in ["cpu grad", "gpu grad", "cpu f64 grad"] {
        // Only the corner that would close this cycle has a cofactor: the product, with its sign.
        let weights = Tensor::new([2.0, 1.0, 3.0, 1.0, 0.5, 1.0, 1.0, 2.0, 1.0])?;
        let a = weights.diag(1)?.to(options)?;
        let mut cofactors = [0.0; 100];
        cofactors[90] = -6.0;
        assert_close(&linalg::det(&a)?.backward()?.get(&a)?, &cofactors, 1e-6);

        let a =
            Tensor::new([[0., 2., 1., 4.], [0., 0., 3., 1.], [0., 0., 6., 5.], [0., 0., 0., 7.]])?;
        let a = a.flip(0)?.to(options)?;
        let mut cofactors = [0.0; 16];
        (cofactors[0], cofactors[4], cofactors[8]) = (-18.0, 42.0, -84.0);
        assert_close(&linalg::det(&a)?.backward()?.get(&a)?, &cofactors, 1e-4);
    }
    Ok(())
}

#[test]
fn gradients_stay_beside_their_matrix_when_the_default_device_changes() {
    alone(&[], || {
        let jobs: [fn(&Tensor) -> Result<Tensor>; 4] = [
            |a| linalg::solve(a, &a.cos()?),
            linalg::det,
            |a| Ok(linalg::slogdet(a)?.1),
            |a| Ok(linalg::lu(a)?.2),
        ];
        for (job, options) in jobs.iter().flat_map(|job| [(job, "f32 grad"), (job, "c64 grad")]) {
            let loss = situ::with_default_device(&Device::cpu(), || {
                job(&Tensor::from_vec(seeded(9, 1), [3, 3])?.to(options)?)?.abs()?.sum(..)
            })?;
            let spent = cost(&gpu(), || situ::with_default_device(&gpu(), || loss.backward()))?;
            assert_eq!((spent.bytes_in, spent.dispatches), (0, 0));
        }
        Ok(())
    });
}

#[test]
fn a_length_of_minus_one_is_the_default_one() -> Result<()> {
    let x = Tensor::ones([2, 3], "cpu")?;
    assert_eq!(fft::fftn(&x, FftOptions::new().length([-1, 4]))?.shape(), [2, 4]);
    assert_eq!(fft::irfftn(&x, FftOptions::new().length([-1, -1]))?.shape(), [2, 4]);
    Ok(())
}

#[test]
fn errors_name_the_function_that_was_called() -> Result<()> {
    let (x, endless) = (Tensor::ones([4, 3], "cpu")?, StftOptions::new().length(usize::MAX));
    assert_fails(fft::stft(&x, usize::MAX, ()), ErrorKind::OutOfMemory, &["stft"]);
    assert_fails(fft::istft(&x.to("c64")?, 6, endless), ErrorKind::OutOfMemory, &["istft"]);
    assert_fails(linalg::cross(&x.gt(0)?, &x.gt(0)?, 1), ErrorKind::DType, &["cross", "bools"]);
    Ok(())
}
