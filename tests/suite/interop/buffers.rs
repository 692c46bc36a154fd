//! Buffers that pass between an application and Situ, and who may write when.

use proptest::prelude::*;
use situ::prelude::*;
use situ::wgpu31::{lend_buffer, wgpu, wrap_buffer};
use situ_tests::{assert_fails, cost, seeded, seeded_cases};

use super::{App, Usage, bytes};

#[test]
fn a_wrapped_buffer_is_read_where_it_lies() -> Result<()> {
    let app = App::new();
    let buffer = app.storage(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    let mut doubled = None;
    let spent = cost(&app.gpu, || {
        let wrapped = wrap_buffer(&app.gpu, &buffer, DType::F32, [2, 3])?;
        doubled = Some((wrapped.tensor() * 2)?);
        wrapped.release()
    })?;
    assert_eq!((spent.dispatches, spent.allocations), (1, 1));
    assert_eq!((spent.bytes_in, spent.bytes_out), (0, 0));

    app.write(&buffer, &[0.0; 7]);
    assert_eq!(doubled.unwrap().to_vec::<f32>()?, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
    Ok(())
}

#[test]
fn tensors_keep_their_values_when_the_buffer_is_taken_back() -> Result<()> {
    let app = App::new();
    let buffer = app.storage(&[1.0, 2.0, 3.0, 4.0]);
    let wrapped = wrap_buffer(&app.gpu, &buffer, DType::F32, [4])?;
    let view = wrapped.tensor().i(1..3)?;
    let fused_away = (wrapped.tensor() * 10)?;
    let result = (&fused_away + 1)?;
    let lent = lend_buffer(wrapped.tensor())?;
    drop(wrapped);

    app.write(&buffer, &[-1.0; 4]);
    assert_eq!(result.to_vec::<f32>()?, [11.0, 21.0, 31.0, 41.0]);
    assert_eq!(fused_away.to_vec::<f32>()?, [10.0, 20.0, 30.0, 40.0]);
    assert_eq!(view.to_vec::<f32>()?, [2.0, 3.0]);
    assert_eq!(app.read_slice(lent.slice()), bytes(&[1.0, 2.0, 3.0, 4.0]));
    Ok(())
}

#[test]
fn a_frame_that_a_replay_keeps_outlives_its_loan() -> Result<()> {
    let app = App::new();
    let buffer = app.storage(&[0.0; 4]);
    let mut motion = situ::Replay::new(Tensor::zeros([4], &app.gpu)?, |previous, [frame]| {
        Ok([(frame - std::mem::replace(previous, frame.clone()))?])
    });
    for level in 1..7u8 {
        app.write(&buffer, &[f32::from(level); 4]);
        let frame = wrap_buffer(&app.gpu, &buffer, DType::F32, [4])?;
        assert_eq!(motion.run([frame.tensor()])?[0].to_vec::<f32>()?, [1.0; 4]);
    }
    assert_eq!(motion.replays(), 4);
    Ok(())
}

#[test]
fn a_tensor_that_has_no_room_to_move_out_fails_rather_than_change() -> Result<()> {
    let app = App::new();
    let wrapped = wrap_buffer(&app.gpu, &app.storage(&[1.0; 4]), DType::F32, [4])?;
    let kept = wrapped.tensor().clone();
    app.gpu.set_memory_budget(0);
    assert_fails(wrapped.release(), ErrorKind::OutOfMemory, &["budget"]);
    assert_fails(kept.to_vec::<f32>(), ErrorKind::OutOfMemory, &["budget"]);
    Ok(())
}

#[test]
fn any_byte_but_zero_wraps_as_true() -> Result<()> {
    let app = App::new();
    let buffer = app.storage(&[f32::from_le_bytes([0, 1, 2, 64])]);
    let flags = wrap_buffer(&app.gpu, &buffer, DType::Bool, [4])?;
    assert_eq!(flags.tensor().to_bytes()?, [0, 1, 1, 1]);
    Ok(())
}

#[test]
fn a_contiguous_tensor_is_lent_with_no_copy_and_others_are_packed() -> Result<()> {
    let app = App::new();
    let values = seeded(192, 1);
    let x = Tensor::from_vec(values.clone(), [3, 64])?.to(&app.gpu)?;
    let column = [values[1], values[65], values[129]];
    for (view, want, dispatches) in [
        (x.clone(), &values[..], 0),
        (x.i(2)?, &values[128..], 0),
        (x.i((0, 3..8))?, &values[3..8], 1),
        (x.i((.., 1))?, &column[..], 1),
    ] {
        let check =
            || lend_buffer(&view).map(|lent| assert_eq!(app.read_slice(lent.slice()), bytes(want)));
        let spent = cost(&app.gpu, check)?;
        assert_eq!((spent.dispatches, spent.bytes_in, spent.bytes_out), (dispatches, 0, 0));
    }
    let drawable = Usage::STORAGE | Usage::VERTEX | Usage::INDEX;
    assert!(lend_buffer(&x)?.slice().buffer().usage().contains(drawable));

    let arriving = (Tensor::new([1u8, 2, 3])?.to("cpu")? + 1)?.to(&app.gpu)?;
    assert_eq!(app.read_slice(lend_buffer(&arriving)?.slice())[..3], [2, 3, 4]);
    Ok(())
}

/// Both sides do all that the rule allows, in any order, beside a model on the host.
#[test]
fn no_order_of_loans_writes_and_updates_changes_a_value() {
    let app = App::new();
    let buffer = app.storage(&[0.0; 8]);
    let run = |steps: Vec<u8>| -> Result<()> {
        let (mut state, mut model) = (Tensor::zeros([8], &app.gpu)?, [0.0; 8]);
        let (mut wrapped, mut lent, mut kept) = (None, Vec::new(), Vec::new());
        let mut written = [0.0; 8];
        app.write(&buffer, &written);
        for (turn, step) in steps.into_iter().enumerate() {
            match step {
                0 => {
                    drop(wrapped.take());
                    written = std::array::from_fn(|i| (turn + i) as f32);
                    app.write(&buffer, &written);
                }
                1 | 2 => {
                    let wrap = || wrap_buffer(&app.gpu, &buffer, DType::F32, [8]).unwrap();
                    let x = wrapped.get_or_insert_with(wrap).tensor();
                    state = if step == 1 { x.clone() } else { (&state + x)? };
                    model = std::array::from_fn(|i| f32::from(step - 1) * model[i] + written[i]);
                }
                3 => {
                    state = state.slice_assign(0, 2..4, &Tensor::full([2], -5.0, &app.gpu)?)?;
                    model[2..4].fill(-5.0);
                }
                4 => lent.push((lend_buffer(&state)?, model)),
                5 => kept.push((state.clone(), model)),
                6 => drop(app.gpu.submit()?),
                _ => drop(Tensor::from_vec(vec![99.0; 8], [8])?.to((&app.gpu, "f32"))?),
            }
        }
        kept.push((state, model));
        for (tensor, want) in kept {
            assert_eq!(tensor.to_vec::<f32>()?, want);
        }
        for (lent, want) in lent {
            assert_eq!(app.read_slice(lent.slice()), bytes(&want));
        }
        assert_eq!(app.read_slice(buffer.slice(..)), bytes(&written));
        Ok(())
    };
    proptest!(seeded_cases(48), |(steps in prop::collection::vec(0..8u8, 1..24))| run(steps)?);
}

#[test]
fn an_unusable_buffer_is_refused_and_spoils_nothing() -> Result<()> {
    let app = App::new();
    let wrap = |buffer: &wgpu::Buffer, len| wrap_buffer(&app.gpu, buffer, DType::F32, [len]);
    let (good, destroyed) = (app.storage(&[7.0; 4]), app.storage(&[0.0; 4]));
    app.queue.submit([]);
    destroyed.destroy();
    let mapped = app.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 16,
        usage: good.usage(),
        mapped_at_creation: true,
    });
    // These two writes are in the queue, but have not been submitted.
    app.write(&good, &[8.0; 4]);
    let uploaded = Tensor::new([1, 2])?.to(&app.gpu)?;

    let (neighbour, stranger) = (App::new(), App::stranger());
    for bad in [mapped, destroyed, neighbour.storage(&[0.0; 4]), stranger.storage(&[0.0; 4])] {
        assert_fails(wrap(&bad, 4), ErrorKind::Argument, &["wrap_buffer", "adopted device"]);
    }
    let vertices = app.buffer(16, Usage::VERTEX | Usage::COPY_SRC);
    assert_fails(wrap(&vertices, 4), ErrorKind::Argument, &["lacks the usage STORAGE;"]);
    assert_fails(wrap(&app.buffer(20, good.usage()), 5), ErrorKind::Shape, &["32 bytes", "20"]);
    assert_fails(wrap(&good, -1), ErrorKind::Shape, &["negative"]);
    assert_fails(wrap_buffer(&app.gpu, &good, DType::F64, [2]), ErrorKind::Unsupported, &["f64"]);
    for other in [Device::cpu(), situ_tests::gpu()] {
        let words = [&other.to_string(), "wgpu31::adopt"];
        let kind = ErrorKind::IncompatibleDevices;
        assert_fails(wrap_buffer(&other, &good, DType::F32, [4]), kind, &words);
        assert_fails(lend_buffer(&Tensor::ones([4], &other)?), kind, &words);
    }
    assert_fails(lend_buffer(&Tensor::ones([0], &app.gpu)?), ErrorKind::Shape, &["no elements"]);

    assert_eq!(uploaded.to_vec::<i32>()?, [1, 2]);
    assert_eq!(wrap(&good, 4)?.tensor().to_vec::<f32>()?, [8.0; 4]);
    Ok(())
}

#[test]
fn breaking_the_rule_or_a_known_fault_is_an_error_of_the_tensor() -> Result<()> {
    let app = App::new();
    let buffer = app.storage(&[1.0; 4]);
    let wrapped = wrap_buffer(&app.gpu, &buffer, DType::F32, [4])?;
    buffer.destroy();
    assert_fails((wrapped.tensor() + 1)?.to_vec::<f32>(), ErrorKind::Shader, &["destroyed"]);
    assert_fails(wrapped.tensor().to_vec::<f32>(), ErrorKind::Shader, &["destroyed"]);
    drop(wrapped);

    let bad = Tensor::ones([4], &app.gpu)?.index_select(0, &Tensor::new([4])?)?;
    app.gpu.sync()?;
    assert_fails(lend_buffer(&bad), ErrorKind::Index, &[]);
    Ok(())
}
