//! Ops that only change where an element is read, against plain loops over coordinates.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use situ::prelude::*;
use situ::{DeviceKind, Interpolation, PadMode};
use situ_tests::*;

/// For each element of a result, which element of the first tensor it is, or none for padding.
#[derive(Clone)]
struct Sources {
    shape: [usize; 4],
    of: Vec<Option<usize>>,
}

impl Sources {
    /// Each element of `axis`, which becomes `len` long, comes from the place that `from` gives.
    fn moved(&self, axis: usize, len: usize, from: impl Fn(i64, i64) -> i64) -> Sources {
        let (size, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product::<usize>());
        let mut shape = self.shape;
        shape[axis] = len;
        let source = |i: usize| {
            let place = usize::try_from(from((i / inner % len) as i64, size as i64)).ok();
            self.of[(i / inner / len * size + place.filter(|&at| at < size)?) * inner + i % inner]
        };
        Sources { shape, of: (0..shape.iter().product()).map(source).collect() }
    }
}

fn step(
    x: &Tensor,
    sources: &Sources,
    (op, axis, n): (usize, usize, usize),
) -> Result<(Tensor, Sources)> {
    let (size, shift) = (x.shape()[axis], (n % x.shape()[axis]) as i64);
    let widths =
        |before: i64, after: i64| [&vec![0; 2 * (3 - axis)][..], &[before, after]].concat();
    let (padded, last) = (size + shift as usize + size / 2, size as i64 - 1);
    let pad = |mode: PadMode| x.pad(widths(shift, size as i64 / 2), mode);
    Ok(match op {
        0 => (
            x.roll(n as i64 - 9, axis)?,
            sources.moved(axis, size, |i, size| (i + 9 - n as i64).rem_euclid(size)),
        ),
        1 => (x.flip(axis)?, sources.moved(axis, size, |i, _| last - i)),
        2 => (pad(0.into())?, sources.moved(axis, padded, |i, _| i - shift)),
        3 => (
            pad(PadMode::Replicate)?,
            sources.moved(axis, padded, |i, _| (i - shift).clamp(0, last)),
        ),
        4 => (
            pad(PadMode::Reflect)?,
            sources.moved(axis, padded, |i, _| last - (last - (i - shift).abs()).abs()),
        ),
        5 => {
            let parts = [x.slice(axis, shift..)?].into_iter().chain(vec![x.clone(); n % 5]);
            let len = size - shift as usize + n % 5 * size;
            (Tensor::cat(parts, axis)?, sources.moved(axis, len, |i, size| (i + shift) % size))
        }
        6 => (
            x.pad(widths(-shift, 2), 0)?,
            sources.moved(axis, size + 2 - shift as usize, |i, _| i + shift),
        ),
        _ => {
            let sizes = [n + 1, 2 * x.shape()[3]];
            let nearest = |len: usize| {
                move |i: i64, size: i64| (i as f32 * (size as f32 / len as f32)) as i64
            };
            let resized =
                sources.moved(2, sizes[0], nearest(sizes[0])).moved(3, sizes[1], nearest(sizes[1]));
            (x.interpolate(sizes, Interpolation::Nearest)?, resized)
        }
    })
}

on_every_device! {
    fn chains_of_index_maps_move_values_and_gradients_as_plain_loops_do(device) {
        let sizes = [1..3usize, 1..6, 1..12, 1..40];
        let steps = prop::collection::vec((0..8usize, 0..4usize, 0..19usize), 1..4);
        let dtypes = prop::sample::select(vec![DType::F32, DType::F32, DType::F16, DType::I8, DType::I64]);
        let cases = if device.kind() == DeviceKind::Cpu { 400 } else { 25 };
        let check = |(shape, steps, dtype, is_turned): ([usize; 4], Vec<_>, DType, bool)| -> Result<()> {
            let count: usize = shape.iter().product();
            let numbers: Vec<f32> = (0..count).map(|i| (i % 101) as f32 + 1.0).collect();
            let x = Tensor::from_vec(numbers.clone(), shape)?.to((device, dtype))?;
            let x = if is_turned { x.transpose(1, 3)?.contiguous()?.transpose(1, 3)? } else { x };
            let x = if dtype == DType::F32 { x.to("grad")? } else { x };
            let start = (x.neg()?, Sources { shape, of: (0..count).map(Some).collect() });
            let (y, sources) = steps.into_iter().try_fold(start, |(y, so_far), next| step(&y, &so_far, next))?;
            let want: Vec<_> = sources.of.iter().map(|at| at.map_or(0.0, |at| -f64::from(numbers[at]))).collect();
            assert_eq!(y.shape(), sources.shape);
            assert_close(&y, &want, 0.0);
            if x.requires_grad() {
                let (weights, mut slopes) = (seeded(y.numel(), 2), vec![0.0; count]);
                for (at, &weight) in sources.of.iter().zip(&weights) {
                    at.iter().for_each(|&at| slopes[at] -= f64::from(weight));
                }
                let loss = (&y * Tensor::from_vec(weights, y.shape())?)?.sum(..)?;
                assert_close(&loss.backward()?.get(&x)?, &slopes, 1e-4);
            }
            Ok(())
        };
        TestRunner::new(seeded_cases(cases)).run(&(sizes, steps, dtypes, any::<bool>()), |case| Ok(check(case)?)).unwrap();
    }
}
