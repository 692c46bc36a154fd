//! Random graphs of ops, views and dtypes give one answer, fused or not, on every device.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use situ::prelude::*;
use situ::{PadMode, Slice};
use situ_tests::*;

const DTYPES: [&str; 9] = ["bool", "u8", "i8", "i32", "u32", "i64", "f16", "bf16", "f32"];
const OPS: usize = 30;

/// An op, the two earlier tensors that it takes, and a number that fills its other arguments.
type Step = (usize, usize, usize, usize);

/// Floats stay small integers, which every dtype holds and every order of sums gives exactly. So
/// results can be compared bit for bit, and any difference is a fault.
fn tamed(x: Tensor) -> Result<Tensor> {
    if x.dtype().is_float() { x.clamp(-6, 6)? + 0.0 } else { Ok(x) }
}

fn apply(op: usize, a: &Tensor, b: &Tensor, n: usize) -> Result<Tensor> {
    let axis = n % a.rank().max(1);
    let size = a.size(axis)?;
    let index = || Tensor::from_vec((0..4).map(|i| ((i * n) % size.max(1)) as i32).collect(), [4]);
    tamed(match op {
        0 => a + b,
        1 => a - b,
        2 => a * b,
        3 => a.maximum(b),
        4 => a.lt(b),
        5 => a.gt(1)?.where_cond(b, a),
        6 => a * (n % 5),
        7 => a.abs()?.sign(),
        8 => a ^ b,
        9 | 10 => a.abs()?.to(DTYPES[n % 9]),
        11 | 12 => a.transpose(axis, -1),
        13 => a.slice(axis, Slice::from(n % 2..).step(1 + n % 3)),
        14 => a.reshape([[6, -1], [-1, 2], [3, -1]][n % 3]),
        15 => a.unsqueeze(axis)?.expand([&a.shape()[..axis], &[2], &a.shape()[axis..]].concat()),
        16 => a.contiguous(),
        17 => a.sum_keepdim(axis),
        18 => a.max(axis),
        19 => a.argmin_keepdim(axis),
        20 => a.matmul(&tamed(b.to(a)?)?.t()?),
        21 => Tensor::cat([a, b], axis),
        22 => a.index_select(axis, &index()?),
        23 => a.index_add(axis, &index()?, &a.index_select(axis, &index()?)?),
        24 => a.slice_assign(axis, 1.., &a.slice(axis, ..-1)?),
        25 => a.cumsum(axis),
        26 => a.argsort(axis, n.is_multiple_of(2)),
        27 => {
            a.pad([1, 2], if n.is_multiple_of(2) { PadMode::from(1) } else { PadMode::Replicate })
        }
        28 => a.flip(axis),
        _ => a.tril(n as i64 % 3 - 1),
    }?)
}

/// The last few tensors of the graph. A step that its operands do not suit is left out.
fn run(steps: &[Step], dtypes: [usize; 2], device: &Device) -> Result<Vec<String>> {
    let leaf = |shape: &[usize], dtype: usize| {
        let numbers =
            seeded(shape.iter().product(), dtype as u64).into_iter().map(|x| (x * 4.0) as i32);
        Tensor::from_vec(numbers.collect(), shape)?.to((device, DTYPES[dtype]))
    };
    let mut tensors =
        vec![leaf(&[6], dtypes[1])?, leaf(&[6, 6], dtypes[1])?, leaf(&[3, 6, 6], dtypes[0])?];
    for &(op, a, b, n) in steps {
        let recent = |back: usize| &tensors[tensors.len() - 1 - back % tensors.len()];
        tensors.extend(apply(op, recent(a), recent(b), n).ok().filter(|x| x.numel() < 5000));
    }
    let last = tensors.split_off(tensors.len() - 3);
    drop(tensors);
    last.iter()
        .rev()
        .map(|x| Ok(format!("{}{:?} {:?}", x.dtype(), x.shape(), values(x)?)))
        .collect()
}

fn agree(cases: u32, configurations: &[(Device, bool)]) -> Result<()> {
    let steps = prop::collection::vec((0..OPS, 0..2usize, 0..8usize, 0..60usize), 1..14);
    let run_with = |steps: &[Step], dtypes, (device, fuses): &(Device, bool)| {
        situ::__private::engine(device)?.set_fusion(*fuses);
        run(steps, dtypes, device)
    };
    let outcome =
        TestRunner::new(seeded_cases(cases)).run(&(steps, [0..9usize, 0..9]), |(steps, dtypes)| {
            let unfused = run_with(&steps, dtypes, &(Device::cpu(), false))?;
            for configuration in configurations {
                prop_assert_eq!(
                    &run_with(&steps, dtypes, configuration)?,
                    &unfused,
                    "{:?}",
                    configuration
                );
            }
            Ok(())
        });
    outcome.unwrap();
    Ok(())
}

#[test]
fn fusion_changes_nothing_on_the_cpu() {
    alone(&[], || agree(3000, &[(Device::cpu(), true)]));
}

#[test]
fn the_gpu_agrees_with_the_cpu_fused_or_not() {
    alone(&[], || agree(50, &[(gpu(), true), (gpu(), false)]));
}

#[test]
fn the_gpu_agrees_with_the_cpu_as_a_phone_would_run_it() {
    alone(WEBGPU_LIMITS, || {
        plan_as_hardware(&gpu());
        agree(60, &[(gpu(), true)])
    });
}
