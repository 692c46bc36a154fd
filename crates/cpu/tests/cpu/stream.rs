use pollster::block_on;
use situ_core::*;
use situ_cpu::Cpu;

use crate::support::*;

/// Queues `to = from + 1` over `len` integers.
fn increment(cpu: &Cpu, from: &Buffer, to: &Buffer, len: usize) -> Event {
    let view = |buffer: &Buffer| View {
        buffer: buffer.clone(),
        dtype: DType::I32,
        layout: Layout::contiguous(&[len]),
    };
    let mut store = Program::default();
    for instruction in
        [Instruction::Input(0), Instruction::Constant(0), Instruction::Binary(BinaryOp::Add, 0, 1)]
    {
        store.push(instruction, Lane::I32);
    }
    let (operands, load) = Default::default();
    let kernel = Kernel {
        op: Primitive::Map,
        operands,
        load,
        store,
        inputs: vec![view(from)],
        maps: Vec::new(),
        constants: vec![1],
        extras: Vec::new(),
        output: view(to),
    };
    cpu.launch(kernel, &mut |bytes| cpu.allocate(bytes)).unwrap()
}

fn zeros(cpu: &Cpu, len: usize) -> Buffer {
    let buffer = cpu.allocate(4 * len).unwrap();
    cpu.upload(&buffer, 0, &vec![0; 4 * len]).unwrap();
    buffer
}

fn integers(cpu: &Cpu, buffer: &Buffer, len: usize) -> Vec<i32> {
    bytemuck::pod_collect_to_vec(&read(cpu, buffer, 4 * len))
}

#[test]
fn large_work_waits_for_a_submit_and_then_needs_no_other_call() {
    let (cpu, len) = (Cpu::new(), 1 << 20);
    let (a, b) = (zeros(&cpu, len), zeros(&cpu, len));
    let event = increment(&cpu, &a, &b, len);
    assert!(event.outcome().is_none());
    cpu.submit();
    drop(cpu);
    assert_eq!(block_on(event), Ok(()));
}

#[test]
fn uploads_take_effect_in_their_place_in_the_queue() {
    let (cpu, len) = (Cpu::new(), 1 << 20);
    for uploaded in [4, len] {
        let (a, b) = (zeros(&cpu, len), zeros(&cpu, len));
        increment(&cpu, &a, &b, len);
        cpu.upload(&a, 0, bytemuck::cast_slice(&vec![5; uploaded])).unwrap();
        assert_eq!(integers(&cpu, &b, 4), [1; 4]);
        assert_eq!(integers(&cpu, &a, uploaded), vec![5; uploaded]);
    }
}

#[test]
fn the_queue_is_bounded() {
    let (cpu, len) = (Cpu::new(), 1 << 20);
    let (a, b) = (zeros(&cpu, len), zeros(&cpu, len));
    let first = increment(&cpu, &a, &b, len);
    for _ in 0..2500 {
        increment(&cpu, &b, &a, 4);
        increment(&cpu, &a, &b, 4);
    }
    assert_eq!(first.outcome(), Some(&Ok(())));
    assert_eq!(integers(&cpu, &b, 5), [5001, 5001, 5001, 5001, 1]);
}

#[test]
fn threads_can_share_devices() {
    let cpus = [Cpu::new(), Cpu::new()];
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let cpu = &cpus[thread % 2];
            scope.spawn(move || {
                let (mut rng, len) = (Rng(thread as u64), [16, 100_000, 300_000][thread % 3]);
                let (a, b) = (zeros(cpu, len), zeros(cpu, len));
                for _ in 0..100 {
                    increment(cpu, &a, &b, len);
                    let event = increment(cpu, &b, &a, len);
                    let submit = rng.pick(&[Cpu::submit, Cpu::submit_and_help]);
                    if rng.flip() {
                        block_on(submit(cpu)).unwrap();
                        assert_eq!(event.outcome(), Some(&Ok(())));
                    }
                }
                assert!(integers(cpu, &a, len).iter().all(|&sum| sum == 200));
            });
        }
    });
}

#[test]
fn more_memory_than_there_is_is_an_error() {
    let cpu = Cpu::new();
    for bytes in [cpu.capabilities().buffer_bytes + 64, usize::MAX - 15] {
        assert_eq!(
            cpu.allocate(bytes).err().map(|error| error.kind()),
            Some(ErrorKind::OutOfMemory)
        );
    }
    assert!(cpu.allocate(16).is_ok());
}

#[test]
fn a_kernel_that_overruns_a_buffer_is_an_error_and_the_device_goes_on() {
    let (cpu, len) = (Cpu::new(), 1 << 20);
    let (short, a, b) = (zeros(&cpu, len - 4), zeros(&cpu, len), zeros(&cpu, len));
    for (from, to) in [(&short, &b), (&a, &short)] {
        let event = increment(&cpu, from, to, len);
        cpu.submit();
        assert!(block_on(event).unwrap_err().to_string().contains("a kernel failed"));
    }
    increment(&cpu, &a, &b, len);
    assert_eq!(integers(&cpu, &b, len), vec![1; len]);
    assert!(cpu.upload(&short, 16, &vec![0; 4 * len]).is_err());
}
