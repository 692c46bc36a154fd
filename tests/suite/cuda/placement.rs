//! The placement rules of docs/placement.md, with `cuda:0` and `cuda:1`. Pins are in `copies`.

use std::collections::BTreeMap;

use situ::nn::Linear;
use situ::optim::Sgd;
use situ::{Api, DeviceKind, Guard, MemoryFormat};

use super::*;
use crate::waiting::{eventually, run_when_woken};

#[test]
fn p1_to_p4_devices_are_named_listed_and_chosen() {
    on_cuda(|| {
        let [first, second] = two_cudas()?;
        assert_eq!(
            [" CUDA ".parse::<Device>()?, "Cuda:1".parse()?],
            [first.clone(), second.clone()]
        );
        assert_eq!(
            (second.info().api, second.kind(), second.index()),
            (Api::Cuda, DeviceKind::Cuda, 1)
        );
        let words = ["cuda:99", "the last cuda has index", "cuda:0, cuda:1"];
        assert_fails(Device::cuda(99), ErrorKind::NoSuchDevice, &words);
        assert!(situ::devices().ends_with(&situ::devices_of(DeviceKind::Cuda)));
        assert_eq!((first.dtypes().len(), calls("cuCtxCreate_v2")), (12, 0));

        assert_eq!(situ::default_device()?, first);
        let before = Tensor::new([1.0])?.to("cuda")?;
        situ::set_current_device("cuda:1")?;
        assert_eq!((before.device(), before.to("cuda")?.device()), (&first, &second));
        assert_eq!(
            [situ::current_device(DeviceKind::Gpu)?, situ::default_device()?],
            [gpu(), first]
        );
        assert_fails(situ::set_current_device("cuda"), ErrorKind::Argument, &["index"]);
        Ok(())
    });
}

#[test]
fn p5_to_p7_and_p17_an_op_runs_beside_its_committed_operands() {
    on_cuda(|| {
        let [first, second] = two_cudas()?;
        let (host, fixed) = (Tensor::new([1.0, 2.0])?, Tensor::new([10.0, 20.0])?.to(&second)?);
        assert_eq!((host.device(), host.is_committed()), (&first, false));
        assert_eq!((&host + &fixed)?.to_vec::<f32>()?, [11.0, 22.0]);
        assert_eq!(first.stats(), Default::default());
        let stats = second.stats();
        assert_eq!(
            [stats.dispatches, stats.pipelines, stats.submits, stats.allocations],
            [1, 1, 1, 3]
        );
        assert_eq!([stats.bytes_in, stats.bytes_out], [16, 8]);

        let free = (&host + Tensor::new([1.0, 1.0]))?;
        let refused = situ::with_transfer_guard(Guard::Deny, || &free + &fixed);
        assert_fails(refused, ErrorKind::Transfer, &["f32[2] on cuda:0", "cuda:1"]);
        let copied = cost(&second, || {
            for _ in 0..3 {
                let sum = (&free + &fixed)?;
                assert_eq!((sum.device(), sum.to_vec::<f32>()?), (&second, vec![12.0, 23.0]));
            }
            Ok(())
        })?;
        assert_eq!((copied.bytes_in, free.device(), free.is_committed()), (8, &first, false));
        let words = ["left is f32[2] on cuda:0", "right is f32[2] on cuda:1"];
        assert_fails(free.to(&first)? + &fixed, ErrorKind::IncompatibleDevices, &words);
        Ok(())
    });
}

#[test]
fn p8_and_p9_a_view_moves_between_any_two_devices() {
    on_cuda(|| {
        let devices = [Device::cpu(), gpu(), Device::cuda(0)?, Device::cuda(1)?];
        for (from, to) in devices.iter().flat_map(|a| devices.iter().map(move |b| (a, b))) {
            let x = Tensor::new([[0, 1, 2], [3, 4, 5]])?.to(from)?;
            for (view, want) in [
                (x.t()?, vec![0, 3, 1, 4, 2, 5]),
                (x.i((.., 1))?, vec![1, 4]),
                (x.i(1)?.expand([2, 3])?, vec![3, 4, 5, 3, 4, 5]),
                (x.i(..0)?, vec![]),
            ] {
                let (moved, copy) = (view.to(to)?, view.copy_to(to)?);
                assert_eq!((moved.device(), view.device()), (to, from));
                assert_eq!(moved.storage_id() == view.storage_id(), from == to);
                assert_ne!(copy.storage_id(), view.storage_id());
                assert_eq!([moved.to_vec::<i32>()?, copy.to_vec()?], [want.clone(), want]);
            }
        }
        Ok(())
    });
}

#[test]
fn p10_p11_and_p16_cuda_double_grad() {
    on_cuda(|| {
        situ::set_current_device("cuda:1")?;
        let x = Tensor::new([1.0, 2.0])?.to("cuda double grad")?;
        assert_eq!(x.options().to_string(), "cuda:1 f64 strided grad unpinned contiguous");
        assert_eq!(Tensor::ones([1], &x)?.options(), x.options().grad(false));
        let y = x.to("cuda:0")?;
        let grad = (&y * &y)?.to("cpu")?.sum(..)?.backward()?.get(&x)?;
        assert_eq!((grad.device(), grad.to_vec::<f64>()?), (x.device(), vec![2.0, 4.0]));

        let image = stored(&[2, 3, 4, 4], 1, &Device::cpu())?;
        let moved = image.to("cuda channels_last")?.relu()?.to("cuda:0")?;
        assert_eq!(moved.options().memory_format, Some(MemoryFormat::ChannelsLast));
        assert_close(&moved, &values(&image.relu()?)?, 0.0);
        Ok(())
    });
}

#[test]
fn p12_a_map_on_three_devices_moves_as_one_or_not_at_all() {
    on_cuda(|| {
        let on = |name| Tensor::new([1.0, 2.0, 3.0])?.to(name);
        let mut map = BTreeMap::from([("a", on("cpu")?), ("b", on("gpu")?), ("c", on("cuda:0")?)]);
        map.insert("tied", map["c"].clone());
        let places =
            |map: &dyn Place| map.devices().iter().map(|x| x.1.to_string()).collect::<Vec<_>>();
        let second = Device::cuda(1)?;
        second.set_memory_budget(600);
        assert_fails(map.move_to("cuda:1"), ErrorKind::OutOfMemory, &["cuda:1"]);
        assert_eq!(places(&map), ["cpu", "gpu:0", "cuda:0", "cuda:0"]);

        second.set_memory_budget(None);
        map.move_to("cuda:1")?;
        map.sync()?;
        assert_eq!(places(&map), ["cuda:1"; 4]);
        assert_eq!(map["tied"].storage_id(), map["c"].storage_id());
        map.values().for_each(|x| assert_close(x, &[1.0, 2.0, 3.0], 0.0));
        Ok(())
    });
}

#[test]
fn p12_a_module_is_moved_and_synced_and_keeps_learning() {
    on_cuda(|| {
        let mut moved = (Linear::new(4, 3, "cpu")?, Sgd::new(0.1).momentum(0.9));
        let mut unmoved = (moved.0.clone(), Sgd::new(0.1).momentum(0.9));
        let x = Tensor::from_vec(seeded(20, 1), [5, 4])?;
        for name in ["cuda:0", "cuda:1", "cpu"] {
            moved.move_to(name)?;
            moved.sync()?;
            let is_there = |x: &Tensor| x.is_ready() && x.device().to_string() == name;
            assert!(moved.named_tensors().values().all(is_there));
            for (model, optimizer) in [&mut moved, &mut unmoved] {
                let grads = model.forward(&x)?.tanh()?.sum(..)?.backward()?;
                optimizer.step(model, &grads)?;
            }
            assert_close(&moved.0.weight, &values(&unmoved.0.weight)?, 1e-5);
        }
        Ok(())
    });
}

#[test]
fn p13_and_p14_every_wait_finishes_work_that_crossed_devices() {
    on_cuda(|| {
        let waits: [fn(&Device, &Tensor) -> Result<()>; 7] = [
            |device, _| device.submit()?.wait(),
            |device, _| run_when_woken(device.submit()?.into_future()),
            |device, _| device.sync(),
            |device, _| run_when_woken(device.sync_async()),
            |_, x| x.block_until_ready(),
            |_, x| run_when_woken(x.ready()),
            |device, x| {
                eventually(|| {
                    device.poll();
                    x.is_ready()
                });
                Ok(())
            },
        ];
        let [first, second] = two_cudas()?;
        for (wait, source) in waits.iter().flat_map(|wait| [(wait, first.clone()), (wait, gpu())]) {
            let there = (Tensor::new([1.0])?.to(source)? + 1.0)?;
            let x = (there.to(&second)? + 1.0)?;
            drop(there);
            wait(&second, &x)?;
            let dispatches = second.stats().dispatches;
            assert!(x.is_ready());
            assert_eq!(run_when_woken(x.item_async::<f32>())?, 3.0);
            assert_eq!(second.stats().dispatches, dispatches);
        }
        Ok(())
    });
}

#[test]
fn p15_each_device_has_its_own_generator_and_the_same_bits() {
    on_cuda(|| {
        let draw = |device: &Device| Tensor::rand([5], device)?.to_vec::<f32>();
        let [first, second] = two_cudas()?;
        situ::set_seed(42);
        let (once, twice) = (draw(&Device::cpu())?, draw(&Device::cpu())?);
        assert_eq!([draw(&first)?, draw(&second)?], [once.clone(), once.clone()]);
        second.set_seed(1);
        assert_eq!([first.seed(), second.seed()], [42, 1]);
        assert_ne!(draw(&second)?, once);
        assert_eq!(draw(&first)?, twice);
        Ok(())
    });
}
