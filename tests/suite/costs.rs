//! What plain code costs, by `stats()`.

use situ::prelude::*;
use situ_tests::*;

fn input(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), 1), shape)?.to(device)
}

fn dispatches(device: &Device, work: impl FnOnce() -> Result<Tensor>) -> Result<u64> {
    Ok(cost(device, || work()?.to_bytes())?.dispatches)
}

fn gelu_chain(a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Tensor> {
    ((a * b)? + c)?.gelu()? * 0.5
}

#[test]
fn an_elementwise_chain_is_one_dispatch_however_it_is_written() {
    alone(&[], || {
        for device in test_devices() {
            let [a, b, c] =
                [1.0, 2.0, -1.0].map(|x| Tensor::new([x; 1000]).unwrap().to(&device).unwrap());
            let shadowed = || {
                let h = (&a * &b)?;
                let h = (&h + &c)?;
                let h = h.gelu()?;
                let h = (&h * 0.5)?;
                device.sync()?;
                h.to_bytes()
            };
            assert_eq!(cost(&device, shadowed)?.dispatches, 1);
            assert_eq!(dispatches(&device, || gelu_chain(&a, &b, &c))?, 1);
            // Half of gelu(1), from the normal distribution's table.
            assert_close(&gelu_chain(&a, &b, &c)?, &[0.841_344_746 / 2.0; 1000], 1e-6);
        }
        Ok(())
    });
}

#[test]
fn neighbours_fuse_into_matmul_reductions_and_norms() {
    alone(&[], || {
        for device in test_devices() {
            let (x, w, b) =
                (input(&[2, 33, 48], &device)?, input(&[48, 48], &device)?, input(&[48], &device)?);
            let shadowed = cost(&device, || {
                let h = x.matmul(&w)?;
                let h = (&h + &b)?;
                let h = h.relu()?;
                h.to_bytes()
            })?;
            assert_eq!(shadowed.dispatches, 1);
            assert_eq!(dispatches(&device, || x.linear(&w, Some(&b))?.gelu()? + &x)?, 1);
            assert_eq!(dispatches(&device, || (&x * &x)?.mean(-1)?.sqrt())?, 1);
            assert_eq!(dispatches(&device, || ((&x * 0.125)? + &b)?.softmax(-1)?.to("f16"))?, 1);
            assert_eq!(
                dispatches(&device, || (&x + &b)?.layer_norm(48, Some(&b), Some(&b), 1e-5))?,
                1
            );
            assert_eq!(
                dispatches(&device, || x.exp()?.t()?.sin()?.reshape([2, 48, 3, 11])?.sum(1))?,
                1
            );
        }
        Ok(())
    });
}

#[test]
fn a_value_that_was_fused_away_is_right_and_is_stored_when_it_is_used_again() {
    alone(&[], || {
        for device in test_devices() {
            let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to(&device)?;
            let product = x.matmul(&x)?;
            (&product + 1)?.block_until_ready()?;
            let counts = [2, 3].map(|i| dispatches(&device, || &product + i).unwrap());
            assert_eq!(counts, [2, 1]);
            assert_eq!(dispatches(&device, || Ok(product.clone()))?, 0);
            assert_eq!(product.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
        }
        Ok(())
    });
}

#[test]
fn a_remembered_plan_takes_the_sizes_values_and_views_of_each_graph() {
    for device in test_devices() {
        for (len, shift, scale) in
            [(4, 0, 2.0), (9, 0, -3.0), (9, 2, 0.5), (5, 1, 7.0), (4, 0, 1.0)]
        {
            let x = Tensor::from_vec((0..12).map(|i| i as f32).collect(), [12]).unwrap();
            let x = x.to(&device).unwrap();
            // With no shift the two views are one, which the kernel binds once.
            let [a, b] = [0, shift].map(|start| x.narrow(0, start, len).unwrap());
            let want: Vec<f64> = (0..len).map(|i| i as f64 * scale + (i + shift) as f64).collect();
            assert_close(&(a * scale + b).unwrap(), &want, 0.0);
        }
    }
}

#[test]
fn a_new_length_or_scalar_compiles_no_pipeline() {
    alone(&[], || {
        let (w, b) = (input(&[24, 24], &gpu())?, input(&[24], &gpu())?);
        let run = |len: usize| {
            let (a, rows) = (input(&[len], &gpu())?, input(&[len, 24], &gpu())?);
            (gelu_chain(&a, &a.exp()?, &a)? * len as f64)?.to_bytes()?;
            rows.linear(&w, Some(&b))?
                .gelu()?
                .layer_norm(24, Some(&b), None, 1e-5)?
                .softmax(-1)?
                .to_bytes()
        };
        assert!(cost(&gpu(), || run(64))?.pipelines > 0);
        for len in [37, 100, 255, 1001] {
            assert_eq!(cost(&gpu(), || run(len))?.pipelines, 0, "length {len}");
        }
        Ok(())
    });
}

#[test]
fn a_repeated_forward_pass_allocates_and_compiles_nothing() {
    alone(&[], || {
        for device in test_devices() {
            let (table, w) = (Tensor::randn([50, 32], &device)?, Tensor::randn([32, 32], &device)?);
            let forward = || {
                let mut h = Tensor::new([[3, 1, 4, 1, 5]])?.embedding(&table)?;
                for _ in 0..4 {
                    let mixed = h.attention(&h, &h, ())?.linear(&w, None)?.gelu()?;
                    h = (mixed + &h)?.layer_norm(32, None, None, 1e-5)?;
                }
                h.mean(1)?.to_vec::<f32>()
            };
            let first = forward()?;
            let again =
                cost(&device, || (0..5).try_for_each(|_| forward().map(|y| assert_eq!(y, first))))?;
            assert_eq!((again.allocations, again.pipelines), (0, 0));
        }
        Ok(())
    });
}

#[test]
fn to_the_same_device_and_views_move_no_bytes() {
    alone(&[], || {
        for device in test_devices() {
            let x = input(&[8, 8], &device)?;
            let free = cost(&device, || {
                let same = x.to(&device)?.to(&x)?.to(x.options())?.contiguous()?;
                let view = same.reshape([2, -1])?.t()?.i(1..)?.unsqueeze(0)?.expand([3, -1, -1])?;
                assert_eq!(view.storage_id(), x.storage_id());
                view.block_until_ready()
            })?;
            assert_eq!([free.bytes_in, free.bytes_out, free.dispatches, free.allocations], [0; 4]);
        }
        Ok(())
    });
}

#[test]
fn slice_assign_works_in_place_unless_the_old_tensor_is_held() {
    alone(&[], || {
        for device in test_devices() {
            let (mut cache, row) =
                (Tensor::zeros([64, 256], &device)?, Tensor::ones([1, 256], &device)?);
            let step = cost(&device, || {
                cache = cache.slice_assign(0, 5..6, &row)?;
                cache.block_until_ready()
            })?;
            assert_eq!((step.dispatches, step.allocations), (1, 0));
            let changed = cache.slice_assign(0, 6..7, &row)?;
            assert_eq!([changed.sum(..)?.item::<f32>()?, cache.sum(..)?.item()?], [512.0, 256.0]);
        }
        Ok(())
    });
}

#[test]
fn a_million_dependent_adds_finish_with_flat_memory_on_a_small_stack() {
    alone(&[], || {
        let add_up = |device: Device| {
            let (mut x, one) =
                (Tensor::zeros([16], &device)?, Tensor::new([1.0; 16])?.to(&device)?);
            let mut early = None;
            for i in 0..1_000_000 {
                x = (&x + &one)?;
                if i == 100_000 {
                    early = Some((device.stats(), resident_bytes()));
                }
            }
            assert_eq!(x.to_vec::<f32>()?, [1e6; 16]);
            let (late, (early, resident)) = (device.stats(), early.unwrap());
            assert!(late.peak_bytes <= 1024 && late.allocations == early.allocations, "{late:?}");
            assert!(resident_bytes() < resident + (32 << 20));
            Ok(())
        };
        let small_stack = || std::thread::Builder::new().stack_size(512 << 10);
        test_devices().into_iter().try_for_each(|device| {
            Tensor::ones([1], &device)?.block_until_ready()?;
            small_stack().spawn(move || add_up(device)).unwrap().join().unwrap()
        })
    });
}
