//! The order of work, its events, and what faults do to them.

use std::time::{Duration, Instant};

use pollster::block_on;
use situ_core::{
    Along, Backend, BinaryOp, DType, ErrorKind, Event, IndexedAxis, Instruction, Kernel, Lane,
    Layout, Primitive, ReduceOp, Rows, View,
};
use situ_shaders::{Plan, Target};
use situ_wgpu::{AdapterKind, Gpu, Limits};

use crate::support::*;

fn add(a: &View, b: &View, sum: &View) -> Kernel {
    map(Instruction::Binary(BinaryOp::Add, 0, 1), &[a, b], sum)
}

fn lookup(table: &View, index: &View, output: &View) -> Kernel {
    let axis = IndexedAxis { op: "lookup", size: table.layout.numel(), stride: 1, refusal: None };
    let layout = Layout { strides: vec![0].into(), ..index.layout.clone() };
    kernel(Primitive::Gather(axis), vec![View { layout, ..table.clone() }, index.clone()], output)
}

fn kind(event: Event) -> Option<ErrorKind> {
    block_on(event).err().map(|error| error.kind())
}

/// Queues `steps` dependent additions of one, and gives their events and the last sum.
fn count_up(gpu: &Gpu, len: usize, steps: usize) -> (Vec<Event>, View) {
    let [one, mut from, mut to] = [1.0, 0.0, 0.0].map(|x| put(gpu, DType::I32, &vec![x; len]));
    let mut step = || {
        std::mem::swap(&mut from, &mut to);
        launch(gpu, add(&from, &one, &to)).unwrap()
    };
    ((0..steps).map(|_| step()).collect(), to)
}

#[test]
fn adapters_are_ordered_and_tell_their_capabilities_unopened() {
    let found = block_on(situ_wgpu::discover());
    assert_eq!(found.why_none, None);
    assert!(
        found.adapters.is_sorted_by_key(|adapter| adapter.kind) && !found.adapters[0].duplicate
    );
    for limits in [Limits::Adapter, Limits::WebGpu] {
        assert_eq!(
            block_on(ADAPTER.open(limits)).unwrap().capabilities(),
            ADAPTER.capabilities(limits)
        );
    }
    let software = ADAPTER.kind == AdapterKind::Software;
    let target = block_on(ADAPTER.open(Limits::WebGpu)).unwrap().target();
    assert_eq!(target, Target { software, compiler: target.compiler, ..Target::WEBGPU });
}

#[test]
fn many_dispatches_share_a_submit_a_pipeline_and_an_event() {
    for gpu in both_kinds() {
        let (events, sum) = count_up(&gpu, 5, 3000);
        assert_eq!(get(&gpu, &sum), [3000.0; 5]);
        assert!(
            events[0].is(&events[20])
                && events.iter().all(|event| event.outcome() == Some(&Ok(())))
        );
        let counters = gpu.counters();
        assert_eq!((counters.dispatches.get(), counters.pipelines.get()), (3000, 1));
        assert!((10..100).contains(&counters.submits.get()));
    }
}

#[test]
fn a_remembered_plan_takes_other_buffers_and_scalars() {
    let gpu = open();
    for (scale, shift) in [(2, 1 << 33), (-3, 5), (2, 7i64)] {
        // Long enough for two passes, of which each reads one of the scalars.
        let (len, sum) = (70_000, empty(&gpu, DType::I64, &[1]));
        let op = Primitive::Reduce(ReduceOp::Sum, Along { outer: 1, len, inner: 1 });
        let mut kernel = kernel(op, vec![put(&gpu, DType::I64, &vec![scale as f64; len])], &sum);
        kernel.constants = vec![shift as u64, scale as u64];
        for (program, index, op) in
            [(&mut kernel.load, 1, BinaryOp::Mul), (&mut kernel.store, 0, BinaryOp::Add)]
        {
            let scalar = program.push(Instruction::Constant(index), Lane::I64);
            program.push(Instruction::Binary(op, 0, scalar), Lane::I64);
        }
        launch(&gpu, kernel).unwrap();
        assert_eq!(get(&gpu, &sum), [(len as i64 * scale * scale + shift) as f64]);
    }
}

#[test]
#[ignore = "it is timed, and needs --release"]
fn issuing_a_dispatch_takes_the_host_at_most_5_microseconds() {
    // Fewer than fill a batch, so that wgpu is not called.
    const RUNS: usize = 50;
    let gpu = open();
    let [x, y] = [(); 2].map(|()| empty(&gpu, DType::F32, &[32, 32]));
    let flat = |view: &View| View { layout: view.layout.coalesced(), ..view.clone() };
    let rows = Primitive::Softmax { rows: Rows { rows: 32, cols: 32 }, log: false };
    for kernel in [
        add(&flat(&x), &flat(&x), &flat(&y)),
        kernel(rows, vec![flat(&x)], &flat(&y)),
        kernel(Primitive::Matmul, vec![x.clone(), x.clone()], &flat(&y)),
    ] {
        let sample = |_| {
            let (kernels, start) = (vec![kernel.clone(); RUNS], Instant::now());
            kernels.into_iter().for_each(|kernel| drop(launch(&gpu, kernel).unwrap()));
            let each = start.elapsed() / RUNS as u32;
            gpu.submit_and_help();
            each
        };
        let mut samples: Vec<_> = (0..101).map(sample).collect();
        samples.sort();
        println!("{:?}: {:?}", kernel.op, samples[50]);
        assert!(samples[50] <= Duration::from_micros(5));
    }
}

#[test]
fn events_resolve_in_order_with_nobody_polling_and_few_stay_in_flight() {
    let gpu = open();
    let (events, _) = count_up(&gpu, 20_000, 3000);
    let unresolved = events.iter().filter(|event| event.outcome().is_none()).count();
    assert!(unresolved < 1500, "{unresolved} launches are in flight");
    assert_eq!(block_on(gpu.submit()), Ok(()));
    assert!(events.iter().all(|event| event.outcome().is_some()));
}

#[test]
fn an_upload_to_a_recycled_buffer_follows_the_work_recorded_on_it() {
    let gpu = open();
    let (x, sums) = (put(&gpu, DType::I32, &[1.0]), [0, 1].map(|_| empty(&gpu, DType::I32, &[1])));
    launch(&gpu, add(&x, &x, &sums[0])).unwrap();
    gpu.upload(&x.buffer, 0, &10i32.to_le_bytes()).unwrap();
    launch(&gpu, add(&x, &x, &sums[1])).unwrap();
    gpu.upload(&x.buffer, 0, &100i32.to_le_bytes()).unwrap();
    drop(x);
    assert_eq!(sums.map(|sum| get(&gpu, &sum)[0]), [2.0, 20.0]);
}

#[test]
fn long_and_ragged_transfers_keep_every_byte() {
    let gpu = open();
    let pattern: Vec<u8> = (0..251).collect();
    let bytes = pattern.repeat(150_001);
    let view = empty(&gpu, DType::U8, &[bytes.len()]);
    let uploaded = gpu.upload(&view.buffer, 0, &bytes).unwrap();
    for range in [0..bytes.len(), 3..bytes.len() - 2, 5..6, 16..16] {
        assert!(get_bytes(&gpu, &view, range.clone()).unwrap() == bytes[range]);
    }
    assert_eq!(uploaded.outcome(), Some(&Ok(())));
}

#[test]
fn a_download_that_nobody_reads_does_not_disturb_the_next() {
    let gpu = open();
    for round in 0..200 {
        let (unwanted, wanted) =
            (put(&gpu, DType::I32, &[-1.0]), put(&gpu, DType::I32, &[round.into()]));
        drop(gpu.download(&unwanted.buffer, 0..4).unwrap());
        if round % 2 == 0 {
            gpu.submit();
        }
        assert_eq!(get(&gpu, &wanted), [round.into()]);
    }
}

#[test]
#[cfg(not(target_vendor = "apple"))] // Metal gives no report of its memory.
fn dropped_buffers_are_freed_although_their_bind_groups_were_cached() {
    let gpu = open();
    let held_after_a_round = || {
        let (_, sum) = count_up(&gpu, 1 << 18, 4);
        assert_eq!(get_bytes(&gpu, &sum, 0..4).unwrap(), 4i32.to_le_bytes());
        drop(sum);
        gpu.driver_bytes().unwrap()
    };
    let least = (0..4).map(|_| held_after_a_round()).min().unwrap();
    assert!(least < 1 << 20, "{least} bytes are still held");
}

#[test]
fn a_bad_index_fails_only_its_own_launch() {
    for gpu in both_kinds() {
        let (table, output) = (put(&gpu, DType::F32, &[5.0, 6.0]), empty(&gpu, DType::F32, &[2]));
        let indices =
            [[1.0, 0.0], [0.0, 2.0], [-1.0, 0.0]].map(|index| put(&gpu, DType::I32, &index));
        let run = |round: usize| {
            let lookup = launch(&gpu, lookup(&table, &indices[round % 3], &output)).unwrap();
            (lookup, launch(&gpu, add(&table, &table, &output)).unwrap())
        };
        let events: Vec<_> = (0..200).map(run).collect();
        assert_eq!(block_on(gpu.submit()), Ok(()));
        for (round, (lookup, add)) in events.into_iter().enumerate() {
            assert_eq!(
                (kind(lookup), kind(add)),
                ((round % 3 > 0).then_some(ErrorKind::Index), None)
            );
        }
    }
}

#[test]
fn a_bad_index_early_in_a_launch_of_several_submissions_still_fails_it() {
    let gpu = open();
    let (table, output) = (put(&gpu, DType::F32, &[5.0]), empty(&gpu, DType::F32, &[1]));
    let [good, bad] =
        [0.0, 1.0].map(|index| lookup(&table, &put(&gpu, DType::I32, &[index]), &output));
    for (first, want) in [(&bad, Some(ErrorKind::Index)), (&good, None)] {
        let kernels = std::iter::once(first).chain([&good; 200]);
        let dispatches = kernels
            .flat_map(|kernel| situ_shaders::plan(kernel, &gpu.target()).unwrap().dispatches);
        let plan = Plan { scratch: Vec::new(), dispatches: dispatches.collect() };
        let event =
            gpu.run(plan, good.op.indexed_axis(), &mut |bytes| gpu.allocate(bytes)).unwrap();
        gpu.submit();
        assert_eq!(kind(event), want);
    }
}

#[test]
fn refused_work_is_an_error_and_the_device_goes_on() {
    let gpu = block_on(ADAPTER.open(Limits::WebGpu)).unwrap();
    let [x, y] = [1.0, 2.0].map(|value| put(&gpu, DType::I64, &[value]));
    assert_eq!(gpu.allocate(1 << 40).unwrap_err().kind(), ErrorKind::OutOfMemory);
    let refusal = |kernel| launch(&gpu, kernel).err().map(|error| error.kind());
    assert_eq!(refusal(add(&x, &y, &y)), Some(ErrorKind::Shader));
    assert_eq!(
        refusal(add(&x, &empty(&open(), DType::I64, &[1]), &y)),
        Some(ErrorKind::IncompatibleDevices)
    );

    let target = gpu.target();
    gpu.set_target(Target { int64: true, ..target.clone() });
    assert_eq!(refusal(add(&x, &x, &y)), Some(ErrorKind::Shader));
    gpu.set_target(target.clone());

    assert_eq!(get(&gpu, &y), [2.0]);
    let mut plan = situ_shaders::plan(&add(&x, &x, &y), &target).unwrap();
    plan.dispatches[0].groups = [u32::MAX; 3];
    let too_wide = gpu.run(plan, None, &mut |bytes| gpu.allocate(bytes)).unwrap();
    gpu.submit();
    assert_eq!(kind(too_wide), Some(ErrorKind::Shader));

    launch(&gpu, add(&y, &y, &x)).unwrap();
    assert_eq!(get(&gpu, &x), [4.0]);
}

#[test]
fn a_device_destroyed_in_mid_flight_fails_its_own_events_alone() {
    let (doomed, other) = (open(), open());
    let (_, kept) = count_up(&other, 4, 10);
    let (events, sum) = count_up(&doomed, 100_000, 500);
    let download = doomed.download(&sum.buffer, 0..16).unwrap();
    doomed.destroy();
    assert!(events.iter().all(|event| event.outcome().is_some()));
    assert_eq!(kind(download.event()), Some(ErrorKind::DeviceLost));
    assert_eq!(kind(doomed.submit()), Some(ErrorKind::DeviceLost));
    assert_eq!(doomed.allocate(16).unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(download.read(&mut |_| Ok(())).unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(get(&other, &kept), [10.0; 4]);
}

#[test]
fn threads_share_a_device_until_it_is_destroyed_under_them() {
    let gpu = open();
    let work = |thread: u8, round: u8| {
        let [x, sum] = [0, 1].map(|_| gpu.allocate(16));
        let view = |buffer| View { buffer, dtype: DType::U8, layout: Layout::contiguous(&[2]) };
        let (x, sum) = (view(x?), view(sum?));
        gpu.upload(&x.buffer, 0, &[thread, round])?;
        launch(&gpu, add(&x, &x, &sum))?;
        get_bytes(&gpu, &sum, 0..2)
    };
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (gpu, work) = (&gpu, &work);
            scope.spawn(move || {
                for round in 0..120 {
                    match work(thread, round) {
                        Ok(sums) => assert_eq!(sums, [2 * thread, 2 * round]),
                        Err(error) => assert_eq!(error.kind(), ErrorKind::DeviceLost, "{error}"),
                    }
                    if (thread, round) == (3, 100) {
                        gpu.destroy();
                    }
                }
            });
        }
    });
    assert!(gpu.health().is_err());
}

#[test]
fn a_process_may_exit_with_work_in_flight() {
    const CHILD: &str = "SITU_TEST_EXIT_IN_FLIGHT";
    if std::env::var_os(CHILD).is_some() {
        let gpu = open();
        count_up(&gpu, 100_000, 130);
        std::process::exit(7);
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.arg("a_process_may_exit").env(CHILD, "1").env("MESA_SHADER_CACHE_DISABLE", "true");
    assert_eq!(child.output().unwrap().status.code(), Some(7));
}
