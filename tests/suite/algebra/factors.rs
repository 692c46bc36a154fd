use proptest::prelude::*;
use situ::linalg::{self, Triangle};
use situ::nn::Param;
use situ::optim::Sgd;
use situ::prelude::*;
use situ_tests::{
    alone, assert_close, assert_fails, cost, gpu, on_every_device, seeded, seeded_cases, values,
};

fn matrices(shape: [usize; 3], seed: u64) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), seed), shape)
}

/// The products of a batch, by plain loops.
fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (&[count, m, k], n) = (a.shape(), b.size(2)?) else { panic!("{a:?}") };
    let (a, b) = (values(a)?, values(b)?);
    let entry = |at: usize| {
        (0..k).map(|i| a[at / n * k + i] * b[(at / (m * n) * k + i) * n + at % n]).sum()
    };
    Tensor::from_vec::<f64>((0..count * m * n).map(entry).collect(), [count, m, n])?.to("cpu")
}

fn factors_multiply_back(a: &Tensor) -> Result<()> {
    let want = values(a)?;
    let (p, l, u) = linalg::lu(a)?;
    assert_close(&product(&p, &product(&l, &u)?)?, &want, 1e-4);
    for (q, r) in [linalg::qr(a)?, linalg::qr_complete(a)?] {
        assert_close(&product(&q, &r)?, &want, 1e-4);
    }
    let (u, s, vh) = linalg::svd(a)?;
    assert_close(&product(&(u * s.unsqueeze(1))?, &vh)?, &want, 1e-4);
    let gram = (product(a, &a.t()?)? + Tensor::eye([a.size(1)?; 2], ()))?.to(a)?;
    let (l, (w, v)) = (linalg::cholesky(&gram)?, linalg::eigh(&gram)?);
    assert_close(&product(&l, &l.t()?)?, &values(&gram)?, 1e-4);
    assert_close(&product(&(&v * w.unsqueeze(1))?, &v.t()?)?, &values(&gram)?, 1e-3);
    assert_close(&product(&gram, &linalg::solve(&gram, a)?)?, &want, 1e-3);
    Ok(())
}

proptest! {
    #![proptest_config(seeded_cases(16))]

    #[test]
    fn factors_of_any_shape_multiply_back(count in 1..4usize, rows in 1..80usize, cols in 1..80usize, seed: u64) {
        factors_multiply_back(&matrices([count, rows, cols], seed)?.to("cpu")?)?;
    }
}

#[test]
fn large_matrices_are_factored_across_many_blocks_and_threads() -> Result<()> {
    for (shape, dtype) in [([1, 601, 601], "f32"), ([2, 523, 140], "f64"), ([1, 290, 290], "c64")] {
        let a = matrices(shape, 8)?.to("cpu")?;
        let a = if dtype == "c64" { a.complex(a.flip(1))? } else { a.to(dtype)? };
        // Products have tests of their own.
        let agrees = |got: Result<Tensor>, want: &Tensor| {
            let error = ((got? - want)?.norm(2.0, ..)? / want.norm(2.0, ..))?;
            assert_close(&error, &[0.0], 2e-5);
            Result::Ok(())
        };
        let ((p, l, u), (q, r)) = (linalg::lu(&a)?, linalg::qr(&a)?);
        agrees(p.matmul(&l.matmul(&u)?), &a)?;
        agrees(q.matmul(&r), &a)?;
        let (u, s, vh) = linalg::svd(&a)?;
        agrees((u * s.unsqueeze(1))?.matmul(&vh), &a)?;
        let gram = (a.adjoint()?.matmul(&a)? + Tensor::eye([shape[2]; 2], &a)? * 100.0)?;
        let (l, (w, v)) = (linalg::cholesky(&gram)?, linalg::eigh(&gram)?);
        agrees(l.matmul(&l.adjoint()?), &gram)?;
        agrees((&v * w.unsqueeze(1))?.matmul(&v.adjoint()?), &gram)?;
        agrees(gram.matmul(&linalg::solve(&gram, &l)?), &l)?;
    }
    Ok(())
}

on_every_device! {
    fn many_small_matrices_and_a_few_larger_ones_multiply_back(device) {
        for shape in [[700, 3, 3], [2, 35, 41]] {
            factors_multiply_back(&matrices(shape, 1)?.to(device)?)?;
        }
    }

    fn iterations_converge_on_values_that_cluster_repeat_or_fade(device) {
        let spectra: [fn(usize) -> f64; 5] = [
            |_| 1.0,
            |i| (i % 2) as f64,
            |i| 1.0 + i as f64 * 1e-7,
            |i| 0.05f64.powi(i as i32),
            |i| if i == 0 { 1.0 } else { 1e-6 },
        ];
        let (count, n) = (300, 9);
        let all = Vec::from_iter((0..count * n).map(|at| spectra[at / n % 5](at % n)));
        let s = Tensor::from_vec(all, [count, 1, n])?.to("cpu")?;
        let [u, v] = [6, 7].map(|seed| linalg::qr(&matrices([count, n, n], seed)?.to("cpu f64")?));
        let (u, v) = (u?.0, v?.0);
        let (general, hermitian) = (product(&(&u * &s)?, &v)?, product(&(&u * &s)?, &u.t()?)?);
        let want = values(&s.sort(-1, false)?.0)?;
        for dtype in [DType::F32, DType::F64].into_iter().filter(|&dtype| device.supports(dtype)) {
            let (on, error) = (|a: &Tensor| a.to((device, dtype)), 20.0 * situ::finfo(dtype)?.eps);
            assert_close(&linalg::svdvals(&on(&general)?)?.flip(-1)?, &want, error);
            assert_close(&linalg::eigvalsh(&on(&hermitian)?)?, &want, error);
            assert_close(&linalg::eigvals(&on(&hermitian)?)?.real()?.sort(-1, false)?.0, &want, error);
        }
    }

    fn a_singular_matrix_is_an_error_that_names_the_way_out(device) {
        let read = |x: Result<Tensor>| x?.to_vec::<f32>();
        // Rounding leaves the last pivot of the first just off zero.
        let counting = Tensor::arange_step(1.0, 10.0, 1.0, device)?.reshape([3, 3])?;
        let twin_rows = matrices([1, 70, 70], 2)?.to(device)?.i((0, 1..))?;
        for a in [counting, Tensor::zeros([2, 2], device)?, Tensor::cat([twin_rows.i(..1)?, twin_rows], 0)?] {
            let b = a.i(0)?;
            assert_fails(read(linalg::solve(&a, &b)), ErrorKind::Numerical, &["solve", "singular", "lstsq"]);
            assert_fails(read(linalg::inv(&a)?.sum(..)), ErrorKind::Numerical, &["inv", "singular"]);
            assert_fails(read(linalg::cholesky(&a)), ErrorKind::Numerical, &["positive definite"]);
            assert!(read(linalg::lstsq(&a, &b, None))?.iter().all(|x| x.is_finite()));
        }
        let (a, b) = (Tensor::new([[1.0, 0.0], [1.0, 0.0]])?.to(device)?, Tensor::ones([2], device)?);
        assert_fails(read(linalg::solve_triangular(&a, &b, Triangle::Lower)), ErrorKind::Numerical, &["singular"]);
        assert_fails(read(linalg::eigvalsh(&(a / 0.0)?)), ErrorKind::Numerical, &["NaN"]);
        // Scale alone makes nothing singular.
        let graded = Tensor::new([[1e20, 0.0], [1.0, 1e-20]])?.to(device)?;
        assert_close(&(linalg::solve(&graded, &b)? / 1e20)?, &[0.0, 1.0], 1e-6);
    }

    fn a_singular_matrix_spoils_only_what_depends_on_it(device) {
        let mut weight = Param::new(&Tensor::ones([2, 2], device)?)?;
        let moved = linalg::inv(&weight)?.to("cpu")?;
        device.sync()?;
        assert_fails(moved.to_vec::<f32>(), ErrorKind::Numerical, &["singular"]);

        let gradients = linalg::inv(&weight)?.sum(..)?.backward()?;
        let stepped = Sgd::new(0.1).step(&mut weight, &gradients);
        assert_fails(stepped.and_then(|()| device.sync()), ErrorKind::Numerical, &["singular"]);
        assert_close(&weight, &[1.0; 4], 0.0);
    }

    fn the_slope_of_a_singular_determinant_is_its_cofactors(device) {
        let a = Tensor::new([[1.0, 2.0], [2.0, 4.0]])?.to(device)?.to("grad")?;
        assert_close(&linalg::det(&a)?.backward()?.get(&a)?, &[4.0, -2.0, -2.0, 1.0], 1e-5);
    }
}

#[test]
fn factorisations_have_second_derivatives() -> Result<()> {
    let ops: [fn(&Tensor) -> Result<Tensor>; 9] = [
        linalg::inv,
        linalg::det,
        |a| linalg::solve(a, &a.sin()?),
        |a| linalg::cholesky(&a.matmul(&a.t()?)?),
        |a| Ok(linalg::lu(a)?.1),
        |a| Ok(linalg::qr(a)?.0),
        |a| Ok(linalg::eigh(&(a + a.t())?)?.1),
        |a| Ok(linalg::svd(a)?.0),
        |a| linalg::pinv(&a.narrow(2, 0, 2)?, None),
    ];
    let [a, direction] = [3, 4].map(|seed| matrices([1, 3, 3], seed)?.to("cpu f64"));
    let (a, direction, step) = (a?, direction?, 1e-6);
    for op in ops {
        let slope = |a: &Tensor| {
            let loss = op(a)?.cos()?.sum(..)?;
            loss.backward_with(situ::BackwardOptions::new().create_graph(true))?.get(a)
        };
        let moved = |by: f64| values(&slope(&(&a + &direction * by)?.to("grad")?)?);
        let (ahead, behind) = (moved(step)?, moved(-step)?);
        let want: Vec<f64> =
            ahead.iter().zip(behind).map(|(a, b)| (a - b) / (2.0 * step)).collect();
        let leaf = a.to("grad")?;
        assert_close(&(slope(&leaf)? * &direction)?.sum(..)?.backward()?.get(&leaf)?, &want, 1e-5);
    }
    Ok(())
}

#[test]
fn nothing_goes_through_the_host() {
    alone(&[], || {
        let gpu = gpu();
        for shape in [[50, 4, 4], [1, 40, 40]] {
            let a = matrices(shape, 5)?.to(&gpu)?;
            let spent = cost(&gpu, || {
                let gram = a.matmul(&a.t()?)?;
                let results = [
                    linalg::solve(&a, &a)?,
                    linalg::cholesky(&gram)?,
                    linalg::qr(&a)?.0,
                    linalg::eigh(&gram)?.1,
                    linalg::eigvals(&a)?,
                    linalg::pinv(&a, None)?,
                    situ::fft::ifft2(&situ::fft::rfft(&a, ())?, ())?,
                ];
                results.iter().try_for_each(Tensor::block_until_ready)
            })?;
            assert_eq!((spent.bytes_in, spent.bytes_out), (0, 0), "{shape:?}");
        }
        Ok(())
    });
}
