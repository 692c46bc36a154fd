//! Long sums keep their accuracy, intermediates do not overflow, and exact results are exact.
//! The references are f64 arithmetic on the host.

use situ::prelude::*;
use situ::{Kernel, PoolOptions};
use situ_shaders::{Maths, Target};
use situ_tests::*;

/// Equal terms round the same way each time, so their errors pile up fastest.
const TENTH: f64 = 0.1f32 as f64;
const MILLION: usize = 1 << 20;

/// Under WebGPU's limits, a test also gets the kernels of a card.
macro_rules! on_every_kind_of_kernel {
    ($(fn $name:ident($device:ident) $body:block)*) => {
        on_every_device! {$(
            fn $name($device) {
                if is_alone() {
                    plan_as_hardware($device);
                }
                $body
            }
        )*}
    };
}

fn tenths(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::full(shape, 0.1, device)
}

fn on(device: &Device, values: impl IntoIterator<Item = f32>) -> Result<Tensor> {
    Tensor::from_vec(Vec::from_iter(values), -1)?.to(device)
}

/// Asserts that each element is within `tolerance` times its size. `want` is repeated to fit.
#[track_caller]
fn assert_relative(got: &Tensor, want: &[f64], tolerance: f64) {
    let elements = values(got).unwrap();
    assert!(!elements.is_empty() && elements.len().is_multiple_of(want.len()), "{got:?}");
    for (i, (a, &b)) in elements.into_iter().zip(want.iter().cycle()).enumerate() {
        assert!(a == b || (a - b).abs() <= tolerance * b.abs(), "{got:?}[{i}] is {a:e}, not {b:e}");
    }
}

/// The mean, and the sum of squares about it.
fn moments(x: &[f64]) -> (f64, f64) {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    (mean, x.iter().map(|x| (x - mean).powi(2)).sum())
}

on_every_kind_of_kernel! {
    fn sums_and_means_of_many_terms_do_not_drift(device) {
        let x = tenths(&[MILLION, 3], device)?;
        assert_relative(&x.mean(..)?, &[TENTH], 5e-6);
        assert_relative(&x.sum(0)?, &[TENTH * MILLION as f64], 5e-6);
        let bias = Tensor::zeros([3], (device, "grad"))?;
        let gradients = ((&x + &bias)? * &x)?.sum(..)?.backward()?;
        assert_relative(&gradients.get(&bias)?, &[TENTH * MILLION as f64], 5e-6);
    }

    fn running_sums_keep_their_order_and_their_accuracy(device) {
        // Mostly zeros and tiny steps, with whole stretches of zeros.
        let step = |(i, x): (usize, f32)| if i / 3000 % 3 == 1 { 0.0 } else { x.max(0.0).powi(8) };
        let steps = on(device, seeded(120_000, 1).into_iter().enumerate().map(step))?;
        let mixed = on(device, seeded(120_000, 2))?;
        for (x, inner) in [(&steps, 1), (&steps.neg()?, 1), (&steps, 3), (&mixed, 1)] {
            let (terms, sums) = (values(x)?, values(&x.reshape((-1, inner))?.cumsum(0)?)?);
            let (mut want, mut largest) = (terms.clone(), 0f64);
            for i in inner..terms.len() {
                want[i] += want[i - inner];
                largest = largest.max(want[i].abs());
                let rise = sums[i] - sums[i - inner];
                assert!(rise == 0.0 || rise * terms[i] > 0.0, "{device}: a step of {} gives {rise} at {i}", terms[i]);
                assert!((sums[i] - want[i]).abs() <= 1e-6 * largest, "{device}: {} is not {}", sums[i], want[i]);
            }
        }
    }

    fn scatters_add_many_terms_to_one_element(device) {
        for (count, bins) in [(4000, 2), (4000, 100_000), (MILLION / 8, 2)] {
            let index = Tensor::ones([count], (device, "i32"))?;
            let sums = Tensor::zeros([bins], device)?.scatter_add(0, &index, &tenths(&[count], device)?)?;
            assert_relative(&sums.i(..2)?, &[0.0, TENTH * count as f64], 2e-6);
        }
        // Added one by one to the first, every later term would be lost.
        let (count, table) = (1000, Tensor::zeros([5000, 3], (device, "grad"))?);
        let terms = Tensor::ones([count, 1], device)?.pad([0, 0, 1, 0], 1 << 24)?;
        let rows = Tensor::full([count + 1], 7, device)?.embedding(&table)?;
        let gradient = (rows * terms)?.sum(..)?.backward()?.get(&table)?;
        assert_relative(&gradient.i(7)?, &[f64::from(1 << 24) + 1000.0], 4e-6);
        let infinite = Tensor::ones([count], device)?.pad([1, 0], f64::INFINITY)?;
        let sum = Tensor::zeros([1], device)?.index_add(0, &Tensor::full([count + 1], 0, device)?, &infinite)?;
        assert_relative(&sum, &[f64::INFINITY], 0.0);
    }

    fn deep_products_do_not_drift(device) {
        for (m, k, n) in [(1, MILLION, 1), (1, 8000, 1), (1, MILLION / 4, 5), (5, MILLION / 4 + 3, 6), (4, 16_000, 4)] {
            let product = tenths(&[m, k], device)?.matmul(&Tensor::ones([k, n], device)?)?;
            assert_relative(&product, &[TENTH * k as f64], 1e-5);
        }
        for (channels, side, filters) in [(1, 300, 1), (2, 300, 3), (20_000, 3, 3)] {
            let filters = Tensor::ones([filters, channels, side, side], device)?;
            let y = tenths(&[2, channels, side, side + 1], device)?.conv2d(&filters, None, ())?;
            assert_relative(&y, &[TENTH * (channels * side * side) as f64], 1e-5);
        }
    }

    fn attention_weighs_many_keys(device) {
        // The largest score comes late, so what was summed before it must fade.
        let count = MILLION / 4;
        let keys = Tensor::zeros([count, 1], device)?.pad([0, 0, 0, 1], 12.0)?;
        let v = tenths(&[count, 1], device)?.pad([0, 0, 0, 1], 0.0)?;
        let want = TENTH * count as f64 / (count as f64 + 12f64.exp());
        for queries in [1, 16] {
            assert_relative(&Tensor::ones([queries, 1], device)?.attention(&keys, &v, ())?, &[want], 1e-5);
        }
    }

    fn long_rows_and_large_means_keep_their_digits(device) {
        for len in [4096, MILLION / 2 + 4] {
            let logits = Tensor::zeros([len - 1], device)?.pad([1, 0], 1.0)?;
            let total = 1f64.exp() + (len - 1) as f64;
            assert_relative(&logits.softmax(0)?.i(-1)?, &[1.0 / total], 2e-6);
            assert_relative(&logits.logsumexp(0)?, &[total.ln()], 1e-6);

            let x = on(device, seeded(len, 3).iter().map(|x| x + 1e4))?;
            let (mean, squares) = moments(&values(&x)?);
            assert_relative(&x.var(0)?, &[squares / (len - 1) as f64], 2e-6);
            let spread = (squares / len as f64).sqrt();
            let want = Vec::from_iter(values(&x)?.iter().map(|x| (x - mean) / spread));
            // An ULP of the mean is 1.7e-3 of the spread.
            assert_close(&x.layer_norm(len, None, None, 0.0)?, &want, 4e-3);
            assert_relative(&tenths(&[len], device)?.std(0)?, &[0.0], 0.0);
        }
    }

    fn squares_neither_overflow_nor_vanish(device) {
        let sizes = [1e-25f32, 1.0, 1e20, 5e37];
        let x = on(device, sizes.iter().flat_map(|size| [-3.0 * size, 4.0 * size]))?.reshape([4, 2])?;
        let times = |factor: f64| sizes.map(|size| factor * f64::from(size));
        assert_relative(&x.std(1)?, &times(24.5f64.sqrt()), 1e-6);
        assert_relative(&x.norm(2.0, 1)?, &times(5.0), 1e-6);
        assert_relative(&x.norm(3.0, 1)?, &times(91f64.cbrt()), 1e-6);
        assert_relative(&x.norm(-2.0, 1)?, &times(2.4), 1e-6);
        assert_relative(&x.norm(1000.0, 1)?, &times(4.0), 1e-6);
        assert_relative(&on(device, [-1e19, 1e19].repeat(50))?.var(0)?, &[1e38 / 0.99], 1e-6);
        for repeats in [1, 128] {
            let (rows, len) = (x.repeat([1, repeats])?, 2 * repeats);
            assert_relative(&rows.layer_norm(len, None, None, 0.0)?, &[-1.0, 1.0], 1e-6);
            assert_relative(&rows.rms_norm(len, None, 0.0)?, &[-3.0, 4.0].map(|x| x / 12.5f64.sqrt()), 1e-6);
            assert_relative(&rows.layer_norm(len, None, None, 1e-4)?.i(0)?, &[-3.5e-23, 3.5e-23], 1e-6);
            assert_relative(&Tensor::full([len], 1e30, device)?.layer_norm(len, None, None, 1e-5)?, &[0.0], 0.0);
        }
        let leaf = x.to("grad")?;
        assert_relative(&leaf.norm(2.0, 1)?.sum(..)?.backward()?.get(&leaf)?, &[-0.6, 0.8], 1e-6);
    }
}

on_every_device! {
    fn pooling_sums_long_windows_as_trees(device) {
        let x = tenths(&[1, 1, 1, MILLION / 4 + 1], device)?;
        assert_relative(&x.avg_pool2d([1, MILLION / 4], ())?, &[TENTH], 1e-6);
        assert_relative(&x.adaptive_avg_pool2d([1, 3])?, &[TENTH], 5e-6);

        let whole = Vec::from_iter(seeded(400, 4).iter().map(|x| (x * 100.0).round()));
        let x = on(device, whole.clone())?.reshape([1, 1, 1, 400])?;
        for (kernel, stride, dilation) in [(67, 3, 1), (131, 4, 2)] {
            let options = || PoolOptions::new().stride(stride).dilation(dilation).padding([0, 9]);
            let reach = (kernel - 1) * dilation + 1;
            let taps = |start: usize| (start..start + reach).step_by(dilation).filter_map(|at| whole.get(at.checked_sub(9)?));
            let each = |of: &dyn Fn(usize) -> f32| Vec::from_iter((0..=418 - reach).step_by(stride).map(of));
            let means = each(&|start| taps(start).sum::<f32>() / taps(start).count() as f32);
            assert_eq!(x.avg_pool2d([1, kernel], options().count_include_pad(false))?.to_vec::<f32>()?, means);
            let peaks = each(&|start| taps(start).fold(f32::MIN, |a, &b| a.max(b)));
            assert_eq!(x.max_pool2d([1, kernel], options())?.to_vec::<f32>()?, peaks);
        }
        // Dividing once for each axis would round in between.
        let x = on(device, [8.0, 9.0, 6.0, 0.0, 1.0, 4.0, 2.0, 7.0, 26.0])?.reshape([1, 1, 3, 3])?;
        assert_relative(&Tensor::cat([x.avg_pool2d(3, ())?, x.adaptive_avg_pool2d(1)?], 0)?, &[7.0], 0.0);
    }

    fn exact_results_are_exact(device) {
        let whole = Vec::from_iter((1..200).map(f64::from));
        let n = on(device, whole.iter().map(|&n| n as f32))?;
        let squares = (&n * &n)?;
        for root in [squares.pow(Tensor::full([199], 0.5, device)?), squares.sqrt(), &squares / &n] {
            assert_relative(&root?, &whole, 0.0);
        }
        // A third is a little more in f32, so no root may come out less.
        assert_relative(&(squares * &n)?.pow(1.0 / 3.0)?.floor()?, &whole, 0.0);
        let zero = on(device, [0.0])?;
        assert_relative(&Tensor::cat([zero.exp()?, zero.cos()?, (zero.exp()?.log()? + 1.0)?], 0)?, &[1.0], 0.0);
        assert_relative(&on(device, [3.0, 4.0, 12.0])?.norm(2.0, 0)?, &[13.0], 0.0);
    }

    fn ranges_are_exact_at_any_size(device) {
        let range = |start: i64, end: i64, step: i64| Tensor::arange_step(start, end, step, device)?.to_vec::<i64>();
        assert_eq!(range(0, (1 << 60) + 1, 1 << 59)?, [0, 1 << 59, 1 << 60]);
        assert_eq!(range(i64::MAX - 2, i64::MAX, 1)?, [i64::MAX - 2, i64::MAX - 1]);
        assert_eq!(range(i64::MAX, i64::MIN, -i64::MAX)?, [i64::MAX, 0, -i64::MAX]);
        assert_fails(range(i64::MAX, i64::MAX - 1, 1), ErrorKind::Argument, &["9223372036854775806"]);
        assert_fails(Tensor::arange(300, (device, "u8")), ErrorKind::Argument, &["299 does not fit in u8"]);
        assert_fails(Tensor::arange_step(-3, 3, 1, (device, "u32")), ErrorKind::Argument, &["-3"]);
        let odd = (1i64 << 60) + 1;
        assert_eq!((Tensor::full([1], odd, device)? + odd)?.to_vec::<i64>()?, [2 * odd]);

        for (start, end, step) in [(-1.0, 1.05, 0.1), (-1e4, 1.0, 0.1), (1e-30, 1.0, 0.3), (3e38, -3e38, -7e37)] {
            let got = Tensor::arange_step(start, end, step, device)?;
            let want = (0..f64::ceil((end - start) / step) as u32).map(|i| start + f64::from(i) * step);
            assert_relative(&got, &Vec::from_iter(want), 6.1e-8);
        }
        for (start, end, steps) in [(1.0, 0.0, 50), (0.3, 1e-30, 7), (-3e38, 3e38, 4), (0.1, 7.0, 1)] {
            let want = (0..steps).map(|i| f64::from(i) / f64::from(steps - 1).max(1.0));
            let want = Vec::from_iter(want.map(|share| start * (1.0 - share) + end * share));
            assert_relative(&Tensor::linspace(start, end, steps, device)?, &want, 6.1e-8);
        }
    }

    fn the_smallest_weight_is_drawn_before_a_zero(device) {
        let drawn = on(device, [0.0, 1e30, 0.0, 1e-30])?.multinomial(2, false)?;
        assert_eq!(drawn.to_vec::<i64>()?, [1, 3]);
    }
}

#[test]
fn a_running_sum_of_f64_does_not_drift() -> Result<()> {
    let want = Vec::from_iter((1..=MILLION / 4).map(|n| n as f64 * 0.1));
    for device in test_devices().iter().filter(|device| device.supports(DType::F64)) {
        assert_relative(
            &Tensor::full([want.len()], 0.1, (device, "f64"))?.cumsum(0)?,
            &want,
            1e-14,
        );
    }
    Ok(())
}

/// A software adapter divides exactly, so this gives the library the error that WGSL allows a card.
#[test]
fn an_inexact_quotient_or_root_is_corrected() -> Result<()> {
    let main = "@compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = corrected_f32(x[id.x].x, x[id.x].y, x[id.x].z, x[id.x].w);
        }";
    let maths = Maths::new(&Target::WEBGPU);
    maths.require(main);
    let kernel = Kernel::builder("corrected", maths.finish().1 + main)
        .input("x", "vec4<f32>")
        .output("y", "f32")
        .build()?;
    let (mut cases, mut want) = (Vec::new(), Vec::new());
    for exact in [0.5f32, -1.0, 0.99999994, 1.0000001, 3.0, 49.0, 4095.0, 3.0 * 2f32.powi(-120)] {
        for error in -3..=3 {
            let near = f32::from_bits(exact.to_bits().wrapping_add_signed(error));
            let divisors = [1.0, 3.0, -7.0, 41.0, exact].into_iter();
            for b in divisors.filter(|&b| f64::from(exact * b) == f64::from(exact) * f64::from(b)) {
                cases.extend([exact * b, b, near, 1.0]);
                want.push(exact);
                if b == exact {
                    cases.extend([exact * exact, near, near, 0.49999997]);
                    want.push(exact);
                }
            }
        }
    }
    let x = on(&gpu(), cases)?;
    let [y] = kernel.call([&x]).output([want.len()]).workgroups(want.len()).run()?;
    assert_eq!(y.to_vec::<f32>()?, want);
    Ok(())
}
