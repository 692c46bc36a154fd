//! The placement rules of docs/placement.md, by number. P13 and P14 are in `waiting`.

use std::collections::{BTreeMap, HashMap};

use situ::prelude::*;
use situ::{AdapterType, Api, DeviceKind, Guard, Layout, MemoryFormat};
use situ_tests::*;

fn two_gpus() -> Result<[Device; 2]> {
    Ok([Device::gpu(0)?, Device::gpu(1)?])
}

fn placed(x: &Tensor) -> (String, bool) {
    (x.device().to_string(), x.is_committed())
}

#[test]
fn p1_names_parse_whatever_their_case_and_spaces() {
    alone(TWO_GPUS, || {
        let [first, second] = two_gpus()?;
        assert_ne!(first, second);
        assert_eq!(" CPU\t".parse::<Device>()?, Device::cpu());
        assert_eq!("gpu".parse::<Device>()?, first);
        assert_eq!(" Gpu:1 ".parse::<Device>()?, second);
        assert_eq!(format!("{}:1", second.info().api).parse::<Device>()?, second);
        assert_eq!(first.info().api.to_string().parse::<Device>()?, first);
        for device in situ::devices() {
            assert_eq!(device.to_string().parse::<Device>()?, device);
        }
        Ok(())
    });
}

#[test]
fn p1_a_missing_device_says_why_and_lists_what_exists() {
    let absent_api = if gpu().info().api == Api::Metal { "dx12" } else { "mps" };
    for (name, why) in [
        ("gpu:7", "the last gpu has index"),
        ("cpu:1", "the last cpu has index 0"),
        (absent_api, "no GPU here uses"),
        ("gpu:-1", "must be a number"),
        ("gpu:", "must be a number"),
        ("tpu:0", "names start with"),
    ] {
        let words = [name, why, "available: cpu, gpu:0"];
        assert_fails(name.parse::<Device>(), ErrorKind::NoSuchDevice, &words);
        assert_fails(Tensor::ones([1], name), ErrorKind::NoSuchDevice, &words);
    }
}

#[test]
fn p2_devices_are_listed_in_order_and_open_on_first_use() {
    alone(TWO_GPUS, || {
        let names: Vec<String> = situ::devices().iter().map(Device::to_string).collect();
        assert_eq!(names[..3], ["cpu", "gpu:0", "gpu:1"]);
        assert_eq!(situ::devices_of(DeviceKind::Gpu), situ::devices()[1..]);
        assert_eq!(situ::devices_of(DeviceKind::Cpu), [Device::cpu()]);
        assert_eq!(situ::devices_of(DeviceKind::Cuda), []);
        let is_software = |gpu: &Device| gpu.info().adapter_type == AdapterType::Software;
        assert!(situ::devices_of(DeviceKind::Gpu).iter().map(is_software).is_sorted());

        let [first, second] = two_gpus()?;
        Tensor::ones([4], &second)?.block_until_ready()?;
        assert_eq!((first.stats(), second.stats().dispatches), (Default::default(), 1));
        pollster::block_on(situ::init())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn p2_a_broken_driver_only_shortens_the_list() {
    alone(&[("VK_ICD_FILENAMES", "missing.json"), ("VK_DRIVER_FILES", "missing.json")], || {
        assert_eq!(situ::devices(), [Device::cpu()]);
        assert_eq!((Tensor::new([1, 2])? * 2)?.to_vec::<i32>()?, [2, 4]);
        assert_fails(Device::gpu(0), ErrorKind::NoSuchDevice, &["Vulkan", "available: cpu"]);
        Ok(())
    });
}

#[test]
fn p3_the_default_is_hardware_or_the_cpu_until_it_is_overridden() {
    alone(TWO_GPUS, || {
        let [first, second] = two_gpus()?;
        let is_software = first.info().adapter_type == AdapterType::Software;
        assert_eq!(
            situ::default_device()?,
            if is_software { Device::cpu() } else { first.clone() }
        );

        situ::set_default_device("gpu:1")?;
        assert_eq!(situ::default_device()?, second);
        situ::with_default_device(&first, || {
            let inner = situ::with_default_device(&Device::cpu(), situ::default_device)?;
            assert_eq!((inner, situ::default_device()?), (Device::cpu(), first.clone()));
            assert_eq!(std::thread::spawn(situ::default_device).join().unwrap()?, second);
            Ok(())
        })?;
        let unwinds = || situ::with_default_device(&Device::cpu(), || panic!("on purpose"));
        assert!(std::panic::catch_unwind(unwinds).is_err());
        assert_eq!(situ::default_device()?, second);
        Ok(())
    });
}

#[test]
fn p3_the_environment_sets_the_default() {
    alone(&[("SITU_VIRTUAL_GPUS", "2"), ("SITU_DEVICE", " GPU:1")], || {
        assert_eq!(placed(&Tensor::ones([2], ())?), ("gpu:1".into(), false));
        Ok(())
    });
}

#[test]
fn p3_a_bad_default_in_the_environment_is_an_error() {
    alone(&[("SITU_DEVICE", "gpu:99")], || {
        assert_fails(Tensor::ones([2], ()), ErrorKind::NoSuchDevice, &["SITU_DEVICE", "gpu:99"]);
        Ok(())
    });
}

#[test]
fn p3_a_bad_limit_in_the_environment_is_an_error() {
    alone(&[("SITU_GPU_LIMITS", "phone")], || {
        assert_fails(situ::default_device(), ErrorKind::Argument, &["SITU_GPU_LIMITS", "webgpu"]);
        assert_fails(Device::gpu(0), ErrorKind::NoSuchDevice, &["SITU_GPU_LIMITS"]);
        Ok(())
    });
}

#[test]
fn p4_a_bare_kind_is_the_current_device() {
    alone(TWO_GPUS, || {
        let [first, second] = two_gpus()?;
        let before = Tensor::ones([1], "gpu")?;
        situ::set_current_device("gpu:1")?;
        assert_eq!(situ::current_device(DeviceKind::Gpu)?, second);
        assert_eq!((before.device(), before.to("gpu")?.device()), (&first, &second));
        assert_fails(situ::set_current_device("gpu"), ErrorKind::Argument, &["index"]);
        assert_fails(situ::set_current_device("gpu:99"), ErrorKind::NoSuchDevice, &[]);
        assert_eq!(std::thread::spawn(|| "gpu".parse::<Device>()).join().unwrap()?, second);
        Ok(())
    });
}

#[test]
fn p5_host_data_goes_straight_to_where_it_is_needed() {
    alone(TWO_GPUS, || {
        let [first, second] = two_gpus()?;
        situ::set_default_device(&first)?;
        let x = Tensor::new([1, 2, 3, 4])?;
        assert_eq!(placed(&x), ("gpu:0".into(), false));
        assert_eq!(placed(&Tensor::zeros([1], "gpu:0")?), ("gpu:0".into(), true));

        assert_eq!((&x + Tensor::ones([4], "gpu:1 i32"))?.to_vec::<i32>()?, [2, 3, 4, 5]);
        assert_eq!(x.to("cpu f32")?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(x.reshape([2, 2])?.i((.., 1))?.to("cpu")?.to_vec::<i32>()?, [2, 4]);
        assert_eq!((first.stats().bytes_in, first.stats().bytes_out), (0, 0));
        assert_eq!(second.stats().bytes_in, 16);
        Ok(())
    });
}

#[test]
fn p6_an_op_runs_beside_its_committed_operands() {
    alone(TWO_GPUS, || {
        let [first, second] = two_gpus()?;
        situ::set_default_device(&first)?;
        let free = (Tensor::arange(4, "f32")? * 2.0)?;
        assert_eq!(placed(&free), ("gpu:0".into(), false));

        let fixed = Tensor::new([1.0; 4])?.to(&second)?;
        let copied = cost(&second, || {
            for _ in 0..3 {
                let sum = (&free + &fixed)?;
                assert_eq!(placed(&sum), ("gpu:1".into(), true));
                assert_eq!(sum.to_vec::<f32>()?, [1.0, 3.0, 5.0, 7.0]);
            }
            (free.i(..2)? * fixed.i(2..)?)?.to_vec::<f32>()
        })?;
        assert_eq!(copied.bytes_in, 16);
        assert_eq!(placed(&free), ("gpu:0".into(), false));

        let elsewhere = situ::with_default_device(&Device::cpu(), || free.sum(..))?;
        assert_eq!((placed(&elsewhere), elsewhere.item::<f32>()?), (("cpu".into(), false), 12.0));
        Ok(())
    });
}

#[test]
fn p7_operands_committed_apart_are_an_error_at_the_call() {
    alone(TWO_GPUS, || {
        let x = Tensor::new([1, 42, 31337])?;
        let message = "add: left is i32[3] on gpu:0 but right is i32[3] on cpu; \
                       move one with `.to(device)`";
        assert_eq!((x.to("gpu")? + x.to("cpu")?).unwrap_err().to_string(), message);

        let [a, b] = [Tensor::ones([2, 2], "gpu:0")?, Tensor::ones([2, 2], "gpu:1")?];
        for (op, result) in [
            ("gt", a.gt(&b)),
            ("matmul", a.matmul(&b)),
            ("cat", Tensor::cat([&a, &a, &b], 0)),
            ("linear", a.linear(&a, Some(&b))),
            ("layer_norm", a.layer_norm([2, 2], Some(&b), None, 1e-5)),
            ("attention", a.attention(&a, &b, ())),
            ("slice_assign", a.slice_assign(0, .., &b)),
            ("mse_loss", a.mse_loss(&b, ())),
        ] {
            let words = [op, "f32[2, 2] on gpu:0", "f32[2, 2] on gpu:1"];
            assert_fails(result, ErrorKind::IncompatibleDevices, &words);
        }
        Ok(())
    });
}

#[test]
fn p8_to_moves_between_any_two_devices_and_leaves_the_source() {
    alone(TWO_GPUS, || {
        for (from, to) in
            test_devices().iter().flat_map(|a| test_devices().into_iter().map(move |b| (a, b)))
        {
            let x = Tensor::arange(6, from)?.reshape([2, 3])?;
            for (view, want) in [
                (x.t()?, vec![0, 3, 1, 4, 2, 5]),
                (x.i((.., 1))?, vec![1, 4]),
                (x.i(1)?.expand([2, 3])?, vec![3, 4, 5, 3, 4, 5]),
                (x.i(..0)?, vec![]),
            ] {
                let moved = view.to(&to)?;
                assert_eq!((moved.device(), view.device()), (&to, from));
                assert_eq!(moved.storage_id() == view.storage_id(), *from == to);
                assert_eq!((moved.to_vec::<i64>()?, view.to_vec::<i64>()?), (want.clone(), want));
            }
        }
        Ok(())
    });
}

#[test]
fn p8_without_a_device_commitment_is_kept() -> Result<()> {
    let free = Tensor::new([1.5, 2.5])?;
    assert!(!free.to("i32")?.is_committed() && free.to(free.device())?.is_committed());
    assert_eq!(free.to(free.device())?.storage_id(), free.storage_id());
    let fixed = free.to("gpu")?.to(DType::I32)?;
    assert_eq!((placed(&fixed), fixed.to_vec::<i32>()?), (("gpu:0".into(), true), vec![1, 2]));
    Ok(())
}

#[test]
fn p9_copy_to_always_gives_new_storage() -> Result<()> {
    for device in test_devices() {
        let x = Tensor::new([1, 2])?.to(&device)?;
        for copy in [x.copy_to(())?, x.copy_to(&device)?, x.copy_to("cpu")?] {
            assert_ne!(copy.storage_id(), x.storage_id());
            assert_eq!(copy.to_vec::<i32>()?, [1, 2]);
        }
    }
    Ok(())
}

#[test]
fn p10_options_are_words_in_any_order() -> Result<()> {
    let x = Tensor::zeros([1, 2, 3, 4], " channel2d HALF  gpu nograd strided,unpinned")?;
    let all = Options::new().device(&gpu()).dtype(DType::F16).layout(Layout::Strided);
    let all = all.grad(false).pinned(false).memory_format(MemoryFormat::ChannelsLast);
    assert_eq!(x.options(), all);
    assert_eq!(x.options().to_string().parse::<Options>()?, all);
    assert_eq!(x.to("long")?.options(), all.clone().dtype(DType::I64));
    assert_eq!(x.to("cpu")?.options(), all.device(&Device::cpu()));
    assert_eq!(
        x.to((DType::F64, &Device::cpu(), "contiguous"))?.options().to_string(),
        "cpu f64 strided nograd unpinned contiguous"
    );

    for (word, dtype) in
        [("float", "f32"), ("double", "f64"), ("int", "i32"), ("byte", "u8"), ("char", "i8")]
    {
        assert_eq!(word.parse::<Options>()?, dtype.parse()?);
    }
    for twice in ["cpu gpu", "f32 long", "grad nograd", "pinned unpinned", "contiguous preserve"] {
        assert_fails(x.to(twice), ErrorKind::Argument, &["two values"]);
    }
    assert_fails(x.to(("f32", DType::I32)), ErrorKind::Argument, &["two values for the dtype"]);
    assert_fails(x.to("gpu flaot"), ErrorKind::Argument, &["`flaot`"]);
    Ok(())
}

#[test]
fn p11_a_tensor_as_options_gives_device_commitment_and_dtype() -> Result<()> {
    let model = Tensor::zeros([1, 2, 3, 4], "gpu i32 channels_last")?;
    let like = Tensor::ones([1, 2, 3, 4], &model)?;
    assert_eq!(like.options(), model.options().memory_format(MemoryFormat::Contiguous));
    assert!(like.is_committed());
    assert!(!like.to(&Tensor::new(1.0)?)?.is_committed());

    assert_eq!(Tensor::ones([2], (&model, "f16"))?.options().to_string()[..9], *"gpu:0 f16");
    assert_eq!(Tensor::ones([2], ("cpu", &model))?.options().to_string()[..7], *"cpu i32");
    Ok(())
}

#[test]
fn p12_collections_move_in_place_and_shared_tensors_stay_shared() {
    alone(TWO_GPUS, || {
        let tied = Tensor::arange(6, "gpu:0")?.reshape([2, 3])?;
        let named = BTreeMap::from([("head", tied.t()?), ("free", Tensor::new([7])?)]);
        let boxed: Box<dyn Place> = Box::new([Tensor::ones([1], "cpu")?]);
        let mut all =
            (vec![tied.clone(), tied], named, Some(boxed), HashMap::from([(3, None::<Tensor>)]));
        let names: Vec<String> = all.devices().into_iter().map(|member| member.0).collect();
        assert_eq!(names, ["0.0", "0.1", "1.free", "1.head", "2.0"]);

        all.move_to("gpu:1 f32")?;
        all.sync()?;
        let second = Device::gpu(1)?;
        assert!(all.devices().iter().all(|(_, device)| *device == second));
        assert_eq!([all.0[1].storage_id(), all.1["head"].storage_id()], [all.0[0].storage_id(); 2]);
        assert_eq!(all.1["head"].to_vec::<f32>()?, [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
        assert!(all.1["free"].is_committed());
        Ok(())
    });
}

#[test]
fn p12_a_move_that_fails_half_way_changes_nothing() {
    alone(TWO_GPUS, || {
        let mut pair = [Tensor::rand([1, 2, 2, 2], "gpu:0")?, Tensor::rand([1 << 16], "gpu:0")?];
        let describe = |pair: &[Tensor; 2]| pair.each_ref().map(|x| (x.storage_id(), x.options()));
        let before = describe(&pair);
        assert_fails(pair.move_to("cpu channels_last"), ErrorKind::Shape, &["4 axes"]);
        Device::gpu(1)?.set_memory_budget(1 << 12);
        assert_fails(pair.move_to("gpu:1"), ErrorKind::OutOfMemory, &["gpu:1"]);
        assert_eq!(describe(&pair), before);
        assert_eq!(Device::gpu(1)?.stats().live_bytes, 0);
        Ok(())
    });
}

#[test]
fn p15_each_device_has_its_own_generator_and_the_same_bits() {
    alone(TWO_GPUS, || {
        let draw = |device: &Device| Tensor::rand([5], device)?.to_vec::<f32>();
        let [first, second] = two_gpus()?;
        situ::set_seed(42);
        let (once, twice) = (draw(&first)?, draw(&first)?);
        assert_ne!(once, twice);
        assert_eq!([draw(&second)?, draw(&Device::cpu())?], [once.clone(), once.clone()]);

        first.set_seed(42);
        assert_eq!(draw(&first)?, once);
        second.set_seed(1);
        assert_eq!([first.seed(), second.seed(), Device::cpu().seed()], [42, 1, 42]);
        assert_ne!(draw(&second)?, once);
        assert_eq!(draw(&first)?, twice);
        Ok(())
    });
}

#[test]
fn p16_channels_last_changes_the_strides_and_survives_ops() -> Result<()> {
    for device in test_devices() {
        let plain = Tensor::arange(96, (&device, "f32"))?.reshape([2, 3, 4, 4])?;
        let x = plain.to("channels_last")?;
        assert_eq!(x.strides(), [48, 1, 12, 3]);
        let weight = Tensor::ones([5, 3, 2, 2], &x)?;
        type Op<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
        let ops: [Op; 5] = [
            &|x| (weight.i((0, .., ..1, ..1))? + x)?.relu(),
            &|x| x.to("cpu i32"),
            &|x| x.max_pool2d(2, ()),
            &|x| x.adaptive_avg_pool2d(3),
            &|x| x.conv2d(&weight, None, ()),
        ];
        for op in ops {
            assert_eq!(op(&x)?.options().memory_format, Some(MemoryFormat::ChannelsLast));
            assert_close(&op(&x)?, &values(&op(&plain)?)?, 1e-6);
        }
        assert_eq!(x.contiguous()?.strides(), plain.strides());
        assert_eq!(
            Tensor::ones([2, 3, 1, 4, 4], (&device, "channel3d"))?.strides(),
            [48, 1, 48, 12, 3]
        );
        assert_fails(x.to("channels_last_3d"), ErrorKind::Shape, &["5 axes"]);
    }
    Ok(())
}

#[test]
fn p16_options_report_what_was_granted() -> Result<()> {
    let has_cuda = Device::cuda(0).is_ok();
    assert_eq!(Tensor::ones([2], "cpu pinned")?.options().pinned, Some(has_cuda));
    assert_fails(Tensor::ones([2], "i32 grad"), ErrorKind::DType, &["float"]);
    let leaf = Tensor::ones([2], "grad")?;
    let grads =
        [leaf.to("gpu f16")?, leaf.to("i32")?, leaf.to("nograd")?].map(|x| x.options().grad);
    assert_eq!(grads, [Some(true), Some(false), Some(false)]);
    Ok(())
}

#[test]
fn p17_the_guard_reports_or_refuses_implicit_copies() {
    let log = alone(TWO_GPUS, || {
        situ::set_default_device("gpu:0")?;
        let (free, fixed) = (Tensor::arange(2, "f32")?, Tensor::ones([2], "gpu:1")?);
        situ::with_transfer_guard(Guard::Deny, || {
            let here = format!("{}:{}:", file!(), line!() + 1);
            for refused in [&free + &fixed, fixed.gt(&free), fixed.mse_loss(&free, ())] {
                assert_fails(refused, ErrorKind::Transfer, &["f32[2] on gpu:0", "gpu:1", &here]);
            }
            assert_eq!(((free.to("gpu:1")? + &fixed)? * 2.0)?.to_vec::<f32>()?, [2.0, 4.0]);
            situ::with_transfer_guard(Guard::Log, || free.matmul(&fixed))
        })?;
        assert_eq!((Tensor::new(1.0)? + &fixed)?.to_vec::<f32>()?, [2.0, 2.0]);
        Ok(())
    });
    let report = format!("situ: matmul: implicit copy of f32[2] on gpu:0 to gpu:1 at {}", file!());
    assert_eq!((log.matches("implicit copy").count(), log.contains(&report)), (1, true), "{log}");
}

#[test]
fn p17_stats_count_work_and_memory() {
    alone(&[], || {
        let gpu = gpu();
        let x = Tensor::from_vec(vec![1.0f32; 1024], -1)?.to(&gpu)?;
        assert_eq!((&x + 1.0)?.to_vec::<f32>()?, [2.0; 1024]);
        let stats = gpu.stats();
        assert_eq!(
            [stats.dispatches, stats.pipelines, stats.submits, stats.allocations],
            [1, 1, 1, 2]
        );
        assert_eq!([stats.bytes_in, stats.bytes_out], [4096, 4096]);
        assert_eq!([stats.live_bytes, stats.cached_bytes, stats.peak_bytes], [4096, 4096, 8192]);
        gpu.empty_cache();
        assert_eq!(gpu.stats().cached_bytes, 0);
        Ok(())
    });
}
