//! Random programs of views, ops and gradients give the same bits, whatever is read and when.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use situ::prelude::*;
use situ::{BackwardOptions, Slice};
use situ_tests::*;

const DTYPES: [DType; 4] = [DType::F32, DType::F32, DType::F16, DType::BF16];
const OPS: usize = 32;
const GRADIENT: usize = OPS - 3;

/// An op, the two earlier tensors that it takes, and a number that fills its other arguments.
type Step = (usize, usize, usize, usize);

/// When a program's tensors are computed.
#[derive(Clone, Copy, Debug)]
enum Reads {
    /// Each as it is made, so that nothing fuses across ops.
    AtOnce,
    /// All at the end, from the last to the first, so that most fuses and is computed again.
    Backwards,
    /// As the bits of this number say, through every call that starts work.
    Scattered(u64),
}

/// No op is steep, so devices that differ in the last digit still end close together.
fn apply(op: usize, a: &Tensor, b: &Tensor, n: usize) -> Result<Tensor> {
    let axis = n % a.rank().max(1);
    let index =
        || Tensor::from_vec((0..4).map(|i| (i * n % a.shape()[axis]) as i32).collect(), [4]);
    match op {
        0 | 1 => a + b,
        2 => a - b,
        3 | 4 => a * b,
        5 => a / ((b * b)? + 1.0)?,
        6 => (a * 0.3)? + 0.7,
        7 => (a + 3.0)? - 3.0,
        8 => a.tanh(),
        9 => a.gelu(),
        10 => a.sigmoid(),
        11 => a.maximum(b),
        12 | 13 => a.to(DTYPES[n % 4]),
        14 | 15 => a.transpose(axis, -1),
        16 => a.slice(axis, Slice::from(n % 2..).step(1 + n % 3)),
        17 => a.reshape([[6, -1], [-1, 2], [3, -1]][n % 3]),
        18 => a.unsqueeze(0)?.expand([&[2], a.shape()].concat()),
        19 => a.sum_keepdim(axis),
        20 => a.mean(axis),
        21 => a.softmax(axis),
        22 => a.logsumexp(axis),
        23 => a.cumsum(axis)? * 0.25,
        24 => a.matmul(&b.to(a)?.t()?)? * 0.25,
        25 => Tensor::cat([a, b], axis),
        26 if a.rank() > 0 => a.index_select(axis, &index()?),
        27 => a.slice_assign(axis, 1.., &a.slice(axis, ..-1)?),
        _ => a.flip(axis),
    }
}

/// The elements of each tensor that the program makes. A step that its operands do not suit is left out.
fn run(
    steps: &[Step],
    (side, dtype): (usize, DType),
    device: &Device,
    reads: Reads,
) -> Result<Vec<Vec<f64>>> {
    let leaf = |shape: &[usize]| {
        let count = shape.iter().product();
        Tensor::from_vec(seeded(count, count as u64), shape)?
            .to((device, dtype))?
            .detach()
            .to("grad")
    };
    let mut tensors = vec![leaf(&[side])?, leaf(&[side, side])?, leaf(&[3, side, side])?];
    for (place, &(op, a, b, n)) in steps.iter().enumerate() {
        let recent = |back: usize| &tensors[tensors.len() - 1 - back % tensors.len()];
        let options = BackwardOptions::new().retain_graph(true).create_graph(n % 2 == 0);
        let made = match op {
            GRADIENT.. => recent(a)
                .sin()?
                .sum(..)?
                .backward_with(options)
                .and_then(|x| x.get(&tensors[n % 3])),
            _ => apply(op, recent(a), recent(b), n),
        };
        tensors.extend(made.ok().filter(|x| (1..=24 * side * side).contains(&x.numel())));
        let last = tensors.len() - 1;
        match reads {
            Reads::AtOnce => tensors[last].block_until_ready()?,
            Reads::Backwards => {}
            Reads::Scattered(bits) => match (bits >> (4 * place) & 15) as usize {
                back @ 0..4 => drop(values(&tensors[last.saturating_sub(back)])?),
                4 => device.sync()?,
                5 => tensors[last - 2..].sync()?,
                _ => {}
            },
        }
    }
    tensors.iter().rev().map(values).collect()
}

fn bits(results: &[Vec<f64>]) -> Vec<Vec<u64>> {
    results.iter().map(|elements| elements.iter().map(|x| x.to_bits()).collect()).collect()
}

/// `sides` are the sizes of the first tensors. Larger ones get other kernels, and several passes.
fn agree(cases: u32, sides: &[usize], device: &Device) -> Result<()> {
    let steps = prop::collection::vec((0..OPS, 0..2usize, 0..6usize, 0..60usize), 4..14);
    let programs = (steps, prop::sample::select(sides.to_vec()), 0..DTYPES.len(), any::<u64>());
    let outcome =
        TestRunner::new(seeded_cases(cases)).run(&programs, |(steps, side, dtype, order)| {
            let run = |device: &Device, reads| run(&steps, (side, DTYPES[dtype]), device, reads);
            let eager = run(device, Reads::AtOnce)?;
            for reads in [Reads::Backwards, Reads::Scattered(order)] {
                let lazy = bits(&run(device, reads)?);
                let differing = lazy.iter().zip(bits(&eager)).rposition(|(a, b)| *a != b);
                prop_assert_eq!((lazy.len(), differing), (eager.len(), None), "{:?}", reads);
            }
            // Devices may add in other orders, and a half may then round the other way.
            let has_halves = dtype > 1 || steps.iter().any(|step| matches!(step.0, 12 | 13));
            let tolerance = if has_halves { 3e-2 } else { 2e-5 };
            for (got, want) in eager.iter().zip(run(&Device::cpu(), Reads::AtOnce)?) {
                let slack = tolerance * want.iter().fold(1.0, |most, x| x.abs().max(most));
                let is_close = |(a, b): &(&f64, &f64)| {
                    (*a - *b).abs() <= slack || a.to_string() == b.to_string()
                };
                prop_assert_eq!(
                    (got.len(), got.iter().zip(&want).find(|x| !is_close(x))),
                    (want.len(), None)
                );
            }
            Ok(())
        });
    outcome.unwrap();
    Ok(())
}

#[test]
fn the_order_of_reads_changes_nothing_on_the_cpu() {
    alone(&[], || {
        agree(300, &[6], &Device::cpu()).and_then(|()| agree(30, &[48, 126], &Device::cpu()))
    });
}

#[test]
fn the_order_of_reads_changes_nothing_on_the_gpu() {
    alone(&[], || agree(20, &[6, 48], &gpu()));
}

#[test]
fn the_order_of_reads_changes_nothing_as_a_phone_would_run_it() {
    alone(WEBGPU_LIMITS, || {
        plan_as_hardware(&gpu());
        agree(20, &[6, 48], &gpu())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_order_of_reads_changes_nothing_on_cuda() {
    cuda::on_cuda(|| agree(if cuda::is_real() { 100 } else { 2 }, &[6], &Device::cuda(0)?));
}

on_every_device! {
    fn a_half_overflows_whether_or_not_it_is_stored(device) {
        let x = Tensor::new([300.0, 3.0])?.to((device, DType::F16))?;
        let square = (&x * &x)?;
        assert_close(&(&square / &x)?, &[f64::INFINITY, 3.0], 0.0);
        square.block_until_ready()?;
        assert_close(&(&square / &x)?, &[f64::INFINITY, 3.0], 0.0);
    }
}
