//! Work that is pending holds a bounded amount of memory, and takes a bounded time to plan.

use situ::prelude::*;
use situ_tests::*;

/// 16 MiB of f32.
const LEN: usize = 1 << 22;

#[test]
fn an_accumulating_loop_does_not_keep_all_its_terms() {
    alone(&[], || {
        let (cpu, before) = (Device::cpu(), resident_bytes());
        let mut total = Tensor::zeros([LEN], &cpu)?;
        for step in 0..200 {
            let term = Tensor::from_vec(vec![1.0f32; LEN], [LEN])?;
            // First host data, then results that have been read.
            let term = if step < 100 { term } else { term.to(&cpu)?.abs()? };
            assert_eq!(term.i(0)?.item::<f32>()?, 1.0);
            total = (total + term)?;
            assert!(
                cpu.stats().live_bytes.max(resident_bytes().saturating_sub(before) / 2)
                    < 1200 << 20
            );
        }
        assert_eq!(total.i(-1)?.item::<f32>()?, 200.0);
        Ok(())
    });
}

#[test]
fn a_kept_scalar_lets_go_of_its_large_input() {
    alone(&[], || {
        let mut history = Vec::new();
        for _ in 0..5 {
            let mean = Tensor::from_vec(vec![4.0f32; LEN], [LEN])?.to("cpu")?.mean(..)?;
            assert_eq!(mean.sqrt()?.item::<f32>()?, 2.0);
            history.push(mean);
        }
        Device::cpu().sync()?;
        assert!(Device::cpu().stats().live_bytes < 4096);
        Ok(())
    });
}

#[test]
fn chains_side_by_side_are_evaluated_in_few_batches() {
    alone(&[], || {
        let mut chains = vec![Tensor::new([0.0])?.to("cpu")?; 40];
        let one = Tensor::new([1.0])?.to("cpu")?;
        for step in 0..4000 {
            chains[step % 40] = (&chains[step % 40] + &one)?;
        }
        assert!(Device::cpu().stats().submits < 20);
        assert_close(&Tensor::cat(chains, 0)?, &[100.0; 40], 0.0);
        Ok(())
    });
}

#[test]
fn an_expression_larger_than_any_buffer_still_fuses_into_its_reduction() {
    alone(WEBGPU_LIMITS, || {
        let points = Tensor::arange(16_000, "gpu f32")?;
        let farthest = (points.unsqueeze(1)? - &points)?.abs()?.max(-1)?;
        let want: Vec<f64> = (0..16_000).map(|i| f64::from(i.max(15_999 - i))).collect();
        assert_close(&farthest, &want, 0.0);
        Ok(())
    });
}
