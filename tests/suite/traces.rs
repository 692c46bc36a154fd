//! A traced function against the same function as plain code.

use situ::prelude::*;
use situ::{Replay, Trace};
use situ_tests::{alone, cost, on_every_device, seeded};

fn noise(seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(12, seed), [3, 4])?.to(device)
}

fn traced(x: &Tensor, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Option<Trace>> {
    Ok(Trace::record(std::slice::from_ref(x), |x| Ok(vec![function(&x[0])?]))?.1)
}

on_every_device! {
    fn a_replay_gives_the_bits_of_plain_code_and_leaves_earlier_results_alone(device) {
        let weight = noise(0, device)?;
        let function = |x: &[Tensor]| {
            // Reading a constant is allowed, and a write must not reach one.
            let scale = weight.sum(..)?.item::<f32>()?;
            let written = weight.scatter(0, &Tensor::zeros([1, 4], (device, DType::I64))?, &x[1].i(..1)?)?;
            let y = (x[0].matmul(&written.t()?)? * scale)?.copysign(&x[1].i((.., ..3))?)?;
            Ok(vec![y, x[0].t()?, weight.clone(), (&x[0] + Tensor::new([1.0_f32, 2.0, 3.0, 4.0])?)?])
        };
        // The recorded inputs are also the weight, and each other.
        let (first, trace) = Trace::record(&[weight.clone(), weight.clone()], function)?;
        let mut runs = vec![(first, [weight.clone(), weight.clone()])];
        for seed in 1..4 {
            let inputs = [noise(seed, device)?, noise(seed + 9, device)?];
            runs.push((trace.as_ref().unwrap().replay(&inputs)?.unwrap(), inputs));
        }
        for (results, inputs) in runs {
            for (got, want) in results.iter().zip(function(&inputs)?) {
                assert_eq!((got.shape(), got.to_bytes()?), (want.shape(), want.to_bytes()?));
            }
        }
    }

    fn what_a_replay_could_not_repeat_gives_no_trace(device) {
        let x = noise(1, device)?;
        assert!(traced(&x, |x| x * x.max(..)?.item::<f32>()?)?.is_none());
        assert!(traced(&x, |x| x.gt(0)?.nonzero())?.is_none());
        assert!(traced(&x, |x| x + Tensor::rand([4], device)?)?.is_none());
        assert!(traced(&x, |x| x * Tensor::rand([1], device)?.item::<f32>()?)?.is_none());
        assert!(traced(&x.to("grad")?, Tensor::exp)?.is_none());
        let other = if device.kind() == situ::DeviceKind::Cpu { "gpu" } else { "cpu" };
        assert!(traced(&x, |x| x.to(other)?.exp()?.to(device))?.is_none());
        let inner = traced(&x, Tensor::exp)?.unwrap();
        assert!(traced(&x, |x| inner.replay(&[x.neg()?])?.unwrap()[0].sin())?.is_none());
        assert!(inner.replay(&[x.t()?])?.is_none() && inner.replay(&[x.to("f16")?])?.is_none());
    }

    fn a_bad_index_fails_only_its_own_replay(device) {
        let (table, index) = (noise(1, device)?, |i: i64| Tensor::new([i])?.to(device));
        let trace = traced(&index(0)?, |i| table.index_select(0, i))?.unwrap();
        let row = |i| trace.replay(&[index(i)?])?.unwrap()[0].to_vec::<f32>();
        assert_eq!(row(3).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(row(2)?, seeded(12, 1)[8..]);
    }

    fn a_step_that_reinterprets_bits_is_replayed(device) {
        let mut step = Replay::new(noise(0, device)?, |weight, [x]| Ok([weight.copysign(x)?]));
        for seed in 1..6 {
            let want = seeded(12, 0).into_iter().zip(seeded(12, seed)).map(|(a, b)| a.copysign(b));
            assert_eq!(step.run([&noise(seed, device)?])?[0].to_vec::<f32>()?, Vec::from_iter(want));
        }
        assert_eq!(step.replays(), 3);
    }
}

#[test]
fn a_long_loop_is_not_traced() -> Result<()> {
    let chain = |x: &Tensor| (0..5000).try_fold(x.clone(), |x, _| x.softmax(0));
    assert!(traced(&noise(1, &Device::cpu())?, chain)?.is_none());
    Ok(())
}

#[test]
fn a_replay_allocates_nothing() {
    alone(&[], || {
        let (cpu, chain) =
            (Device::cpu(), |x: &Tensor| (0..9).try_fold(x.clone(), |x, _| x.softmax(0)));
        let x = noise(1, &cpu)?;
        let trace = traced(&x, chain)?.unwrap();
        let spent = cost(&cpu, || trace.replay(std::slice::from_ref(&x)))?;
        assert_eq!(spent.allocations, 0);
        Ok(())
    });
}
