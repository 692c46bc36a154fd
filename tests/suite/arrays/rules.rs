//! What holds for all of these ops: where they run, what they cost and what they refuse.

use situ::ScatterReduce;
use situ::prelude::*;
use situ_tests::*;

type Job = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>);

macro_rules! jobs {
    (|$x:ident, $i:ident| $($body:expr),* $(,)?) => {{
        #[allow(unused_variables)]
        let jobs: Vec<Job> = vec![$((stringify!($body), |$x, $i| $body)),*];
        jobs
    }};
}

/// Ops that only move the elements of a matrix `x`, given a vector `i` of 0s and 1s as long as it.
fn moves() -> Vec<Job> {
    jobs![
        |x, i| x.i((i, i)),
        x.i((.., i.gt(0)?)),
        x.index_put((i, ..1), x.i((.., 1..2))?, true),
        x.take(i),
        x.take_along_dim(&i.unsqueeze(0)?, 1),
        x.index_copy(1, &i.i(..1)?, &x.i((.., 1..2))?),
        x.masked_scatter(&i.gt(0)?, x),
        x.index_fill(0, i, 0),
        x.tile(2),
        Tensor::hstack([x, x]),
        x.repeat_interleave(2, 0)?.contiguous(),
        x.repeat_interleave_by(i, 1),
        x.rot90(1, [0, 1]),
        x.diff(1, 0),
        x.nan_to_num(),
        x.unique_along(0).map(|found| found.values),
        x.unique_consecutive().map(|found| found.values),
        x.pad([1, 2], situ::PadMode::Circular),
    ]
}

/// The same, for ops that take only real numbers.
fn statistics() -> Vec<Job> {
    jobs![
        |x, i| x.median(..),
        x.quantile(i.to(x.dtype())? * 0.3, 0, ()),
        x.kthvalue(1, 0).map(|found| found.0),
        x.mode(0).map(|found| found.0),
        x.cummax(1).map(|found| found.0),
        x.index_reduce(0, i, x, ScatterReduce::Max, false),
        x.index_reduce(0, i, x, ScatterReduce::Prod, true),
        x.index_reduce(0, i, x, ScatterReduce::Mean, false),
        i.bincount(Some(&x.i(0)?), 0),
        x.nanmean(0),
        x.cov(),
        x.trapezoid(i, 0),
        x.logcumsumexp(1),
        x.hypot(i),
        x.copysign(i),
        x.lerp(1.0, i),
        x.clamp(i, None),
        x.nextafter(i),
        x.searchsorted(x, true),
        x.isin(i),
        x.histc(3, 0.0, 0.0),
    ]
}

#[test]
fn complex_numbers_move_as_their_parts_do_or_are_refused() -> Result<()> {
    let (x, i) = (Tensor::arange(9, "cpu f32")?.reshape([3, 3])?.t()?, Tensor::new([1, 0, 1])?);
    let z = x.complex(&x * -2)?;
    for (name, job) in moves() {
        let want = job(&x, &i)?;
        assert!(job(&z, &i)?.equal(&want.complex(&want * -2)?)?, "{name}");
    }
    for (_, job) in statistics() {
        assert_fails(job(&z, &i), ErrorKind::DType, &["complex"]);
    }
    assert_fails(x.index_put(0, z.i(0), false), ErrorKind::DType, &["index_put", "complex"]);
    assert_eq!(z.count_nonzero(..)?.item::<i64>()?, 8);
    assert!(z.allclose(&(&z * 1.000_001)?, ())? && !z.allclose(&z.conj()?, ())?);
    Ok(())
}

#[test]
fn results_and_gradients_stay_with_their_operands() -> Result<()> {
    let (cpu, loose) = (Device::cpu(), || Tensor::new([[3.0, 1.0], [2.0, 5.0]])?.to("grad"));
    for (name, job) in [moves(), statistics()].concat() {
        let (x, i) =
            situ::with_default_device(&cpu, || Ok::<_, Error>((loose()?, Tensor::new([1, 0])?)))?;
        let y = situ::with_default_device(&cpu, || job(&x, &i))?;
        assert_eq!((y.device(), y.is_committed()), (&cpu, false), "{name}");
        if y.requires_grad() {
            let loss = situ::with_default_device(&cpu, || y.sum(..))?;
            let slope = situ::with_default_device(&gpu(), || loss.backward()?.get(&x))?;
            assert_eq!(slope.device(), &cpu, "{name}");
        }
        let y = situ::with_default_device(&gpu(), || job(&x.to(&cpu)?, &i.to(&cpu)?))?;
        assert_eq!((y.device(), y.is_committed()), (&cpu, true), "{name}");
    }
    let (x, i) = (loose()?.to(&cpu)?, Tensor::new([1, 0])?.to(gpu())?);
    assert_fails(x.i(&i), ErrorKind::IncompatibleDevices, &["i:"]);
    assert_fails(x.isin(&i), ErrorKind::IncompatibleDevices, &["isin"]);

    // A future keeps the device of its call.
    let (x, i) =
        situ::with_default_device(&cpu, || Ok::<_, Error>((loose()?, Tensor::new([1, 0])?)))?;
    let (a, b, c, d) = situ::with_default_device(&cpu, || {
        let mask = i.gt(0).unwrap();
        let put = x.index_put_async((mask.clone(), i.clone()), 1, false);
        (x.unique_async(), x.i_async((mask, &i)), i.bincount_async(None, 0), put)
    });
    let all = async { Ok::<_, Error>([a.await?.inverse, b.await?, c.await?, d.await?]) };
    for y in situ::with_default_device(&gpu(), || pollster::block_on(all))? {
        assert_eq!((y.device(), y.is_committed()), (&cpu, false));
    }
    Ok(())
}

#[test]
fn nothing_is_read_back_unless_a_shape_depends_on_it() {
    alone(&[], || {
        let (x, i) = (Tensor::rand([2, 2], gpu())?, Tensor::new([1, 0])?.to(gpu())?);
        for (name, job) in [moves(), statistics()].concat() {
            let waits =
                ["unique", "_by", "bincount", "x.i((.., i.gt"].iter().any(|x| name.contains(x));
            assert_eq!(
                cost(&gpu(), || job(&x, &i))?.bytes_out,
                if waits { 8 } else { 0 },
                "{name}"
            );
        }
        Ok(())
    });
}

#[test]
fn costs_grow_no_faster_than_the_job() {
    const LEN: usize = 1 << 16;
    alone(&[], || {
        for device in test_devices() {
            let x = Tensor::arange(LEN, (&device, "f32"))?;
            let i = Tensor::new([5, 1, 9])?.to(&device)?;
            x.block_until_ready()?;
            // The most dispatches, and the highest peak so far in units of the input's size.
            let bounds = [(7, 1.1), (2, 1.3), (1, 2.3), (2, 2.3), (1, 2.3), (4, 2.3), (18, 4.1)];
            let jobs = jobs![
                |x, i| x.reshape([16, 16, -1])?.i((i, ..4, i)),
                x.reshape([16, -1])?.i(i),
                x.bitcast(DType::I32)? + 1,
                x.hypot(x * 2.0)?.asinh(),
                x.logaddexp(1.0)?.lerp(x, 0.5),
                x.cummax(0).map(|found| found.0),
                x.searchsorted(x, false),
            ];
            for ((name, job), (dispatches, inputs)) in jobs.into_iter().zip(bounds) {
                let spent = cost(&device, || job(&x, &i)?.block_until_ready())?;
                let peak = spent.peak_bytes as f64 / (4 * LEN) as f64;
                assert!(spent.dispatches <= dispatches, "{name} on {device}: {}", spent.dispatches);
                assert!(peak <= inputs, "{name} on {device}: {peak}");
            }
        }
        Ok(())
    });
}

#[test]
fn absurd_sizes_are_refused_at_once() -> Result<()> {
    let (x, huge) = (Tensor::ones([2, 2], "cpu")?, i64::MAX);
    let wide = Tensor::ones([1], "cpu i64")?.expand([1i64 << 40])?;
    let too_large = [
        ("tile", x.tile([huge, 2])),
        ("repeat_interleave", x.repeat_interleave(huge, 0)),
        ("repeat_interleave_by", x.repeat_interleave_by(&Tensor::new([huge, huge])?, 0)),
        ("bincount", Tensor::new([huge])?.bincount(None, 0)),
        ("bincount", Tensor::new([1])?.bincount(None, huge)),
        ("histc", x.histc(huge, 0.0, 1.0)),
        ("meshgrid", Tensor::meshgrid([&wide, &wide], "ij").map(|_| x.clone())),
        ("i", x.i((wide.unsqueeze(1)?, &wide))),
    ];
    for (op, result) in too_large {
        assert_fails(result, ErrorKind::OutOfMemory, &[op]);
    }
    assert_fails(wide.unbind(0), ErrorKind::Argument, &["unbind", "limit"]);
    assert_fails(x.tensor_split(huge, 0), ErrorKind::Argument, &["tensor_split", "limit"]);
    assert_fails(x.to("i32")?.fmod(huge), ErrorKind::Argument, &["fmod", "does not fit"]);
    assert_fails(x.to("u8")?.index_put(0, 256, false), ErrorKind::Argument, &["index_put", "256"]);
    assert_eq!(x.diff(huge, 0)?.shape(), [0, 2]);
    assert_eq!(Tensor::ones([0, 2], "cpu")?.repeat_interleave(huge, 0)?.shape(), [0, 2]);
    assert_eq!(Tensor::ones([0, 1i64 << 40], "cpu")?.unique_along(0)?.values.numel(), 0);
    Ok(())
}

#[test]
fn no_shape_or_dtype_makes_an_op_panic_or_fail_late() -> Result<()> {
    let shapes: [&[usize]; 7] = [&[], &[0], &[2], &[0, 2], &[2, 0], &[1, 1], &[2, 2, 0]];
    let more = jobs![
        |x, i| x.take_along_dim(i, 0),
        x.i(i.eq(0)?),
        x.index_put(i, x, true),
        x.unique().map(|found| found.inverse),
        x.scatter_reduce(-1, i, x, ScatterReduce::Min, false),
        x.nanquantile_keepdim(i, .., ()),
        x.nanmedian_keepdim(-1),
        x.bucketize(i, true),
        x.corrcoef(),
        x.bitcast(DType::U8),
        x.bitcast(DType::C128),
        x.fmod(i),
        x.isclose(i, ()),
        x.lgamma()?.erfinv(),
    ];
    for (name, job) in [moves(), statistics(), more].concat() {
        for (own, other) in shapes.iter().flat_map(|own| shapes.map(|other| (own, other))) {
            for options in ["cpu bool", "cpu u8", "cpu u32", "cpu bf16 grad", "cpu c64 grad"] {
                let x = Tensor::ones(own, options)?;
                let Ok(y) = job(&x, &Tensor::zeros(other, "cpu i64")?) else { continue };
                let late = || {
                    if y.requires_grad() {
                        y.real()?.sum(..)?.backward()?.get(&x)?.to_bytes()?;
                    }
                    y.to_bytes()
                };
                assert_eq!(late().err(), None, "{name} of {x:?} and {other:?}");
            }
        }
    }
    Ok(())
}
