//! An application's device as a Situ device.

use std::sync::mpsc;
use std::time::Duration;

use situ::prelude::*;
use situ::wgpu31::{self, wgpu};
use situ::{AdapterType, DeviceKind};
use situ_tests::{alone, assert_fails};

use super::{App, Usage, open};

#[test]
fn adopted_devices_have_names_but_are_not_listed() {
    alone(&[], || {
        assert_fails("app".parse::<Device>(), ErrorKind::NoSuchDevice, &["wgpu31::adopt"]);
        let (first, second) = (App::new(), App::new());
        assert_eq!(format!("{} {}", first.gpu, second.gpu), "app:0 app:1");
        assert_eq!(wgpu31::adopt(&first.device, &first.queue)?, first.gpu);
        assert_eq!((first.gpu.kind(), first.gpu.index()), (DeviceKind::Gpu, 0));
        assert!(!situ::devices().contains(&first.gpu));
        assert_eq!(Tensor::ones([2], "APP:1 f16")?.device(), &second.gpu);

        let sum = Tensor::ones([2], "app")? + Tensor::ones([2], "gpu")?;
        assert_fails(sum, ErrorKind::IncompatibleDevices, &["app:0", "gpu:0"]);
        situ::set_seed(9);
        let draw = |name| Tensor::rand([4], name)?.to("cpu")?.to_vec::<f32>();
        assert_eq!(draw("app:1")?, draw("cpu")?);

        drop(first);
        assert_fails("app:0".parse::<Device>(), ErrorKind::NoSuchDevice, &["dropped", "app:1"]);
        situ::set_current_device(&second.gpu)?;
        assert_eq!("gpu".parse::<Device>()?, second.gpu);
        Ok(())
    });
}

#[test]
fn the_limits_and_features_are_those_that_the_application_asked_for() -> Result<()> {
    let (max_buffer_size, max_storage_buffer_binding_size) = (32 << 20, 16 << 20);
    let small =
        wgpu::Limits { max_buffer_size, max_storage_buffer_binding_size, ..Default::default() };
    let app = App::on(open(small));
    let info = app.gpu.info();
    assert_eq!((info.max_buffer_bytes, info.max_binding_bytes), (32 << 20, 16 << 20));
    assert_fails(Tensor::ones([2], (&app.gpu, "f64")), ErrorKind::Unsupported, &["f64"]);

    let two_windows = Tensor::arange(5 << 20, (&app.gpu, "i32"))?;
    two_windows.block_until_ready()?;
    assert_eq!(two_windows.to_vec::<i32>()?, (0..5 << 20).collect::<Vec<_>>());
    let too_large = Tensor::ones([9 << 20], &app.gpu).and_then(|x| x.block_until_ready());
    assert_fails(too_large, ErrorKind::OutOfMemory, &["33554432"]);
    Ok(())
}

#[test]
fn a_device_that_cannot_be_used_is_refused() {
    let (device, queue) = open(wgpu::Limits::downlevel_defaults());
    let words = ["max_storage_buffers_per_shader_stage is 4", "needs 8", "Limits::default()"];
    assert_fails(wgpu31::adopt(&device, &queue), ErrorKind::Unsupported, &words);
    let (device, queue) = open(wgpu::Limits::downlevel_webgl2_defaults());
    let words = ["max_compute_invocations_per_workgroup is 0"];
    assert_fails(wgpu31::adopt(&device, &queue), ErrorKind::Unsupported, &words);

    let app = App::new();
    assert_fails(wgpu31::adopt(&app.device, &queue), ErrorKind::Argument, &["another device"]);
    let (without_its_queue, _) = open(wgpu::Limits::default());
    assert_fails(wgpu31::adopt(&without_its_queue, &queue), ErrorKind::Argument, &["queue"]);
}

#[test]
fn the_application_keeps_its_handlers_and_error_scopes() -> Result<()> {
    let (device, queue) = open(wgpu::Limits::default());
    let (sender, losses) = mpsc::channel();
    device.set_device_lost_callback(move |reason, _| sender.send(reason).unwrap());
    let app = App::on((device, queue));
    let x = Tensor::arange(3, (&app.gpu, "f32"))?;

    app.buffer(16, Usage::empty());
    assert_eq!(app.errors.lock().unwrap().drain(..).count(), 1);
    let scope = app.device.push_error_scope(wgpu::ErrorFilter::Validation);
    app.buffer(16, Usage::empty());
    assert_eq!(x.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
    assert!(pollster::block_on(scope.pop()).is_some());

    app.gpu.reopen()?;
    app.gpu.sync()?;
    app.device.destroy();
    app.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    assert_eq!(losses.recv().unwrap(), wgpu::DeviceLostReason::Destroyed);
    let advice = ["request a new wgpu device"];
    assert_fails(x.to_vec::<f32>(), ErrorKind::DeviceLost, &advice);
    assert_fails(wgpu31::lend_buffer(&x), ErrorKind::DeviceLost, &advice);
    assert_fails(app.gpu.reopen(), ErrorKind::DeviceLost, &advice);
    assert_fails(wgpu31::adopt(&app.device, &app.queue), ErrorKind::DeviceLost, &advice);
    Ok(())
}

#[test]
fn situ_lets_go_of_the_device_with_its_last_tensor() -> Result<()> {
    let app = App::new();
    let raw = std::sync::Arc::downgrade(&app.device.as_core().unwrap());
    let x = (Tensor::ones([4], &app.gpu)? + 1)?;
    drop(app);
    assert_eq!(x.to_vec::<f32>()?, [2.0; 4]);
    drop(x);
    assert!(raw.upgrade().is_none());
    Ok(())
}

#[test]
fn gradients_work_on_an_adopted_device() -> Result<()> {
    let app = App::new();
    let w = Tensor::new([1.0, -2.0])?.to((&app.gpu, "grad"))?;
    let grads = (&w * &w)?.sum(..)?.backward()?;
    let gradient = grads.get(&w).unwrap();
    assert_eq!((gradient.device(), gradient.to_vec::<f32>()?), (&app.gpu, vec![2.0, -4.0]));
    Ok(())
}

#[test]
fn frames_go_on_while_long_work_is_running() -> Result<()> {
    let app = App::new();
    let is_software = app.gpu.info().adapter_type == AdapterType::Software;
    let texture = app.texture(wgpu::TextureFormat::R32Float, [1; 3], wgpu::TextureUsages::COPY_DST);
    let outlasts_the_frames = |size: usize| -> Result<bool> {
        let (side, products) = if is_software { (1024 * size, 1) } else { (4096, 32 * size) };
        let mut long = Tensor::full([side, side], 1.0 / side as f64, &app.gpu)?;
        for _ in 0..products {
            long = long.matmul(&long)?;
        }
        let _lent = wgpu31::lend_buffer(&long)?;
        let submission = app.gpu.submit()?;
        for _ in 0..80 {
            std::thread::sleep(Duration::from_micros(200));
            app.gpu.poll();
            submission.is_ready();
            // This takes the same lock of wgpu's as presenting does.
            app.buffer(16, Usage::STORAGE).destroy();
            // Lavapipe itself holds any submission up until the one before it has ended.
            if !is_software {
                wgpu31::to_texture(&long.i((..1, ..1))?, &texture)?;
            }
        }
        let is_running = !submission.is_ready();
        pollster::block_on(submission.into_future())?;
        Ok(is_running)
    };
    // A busy or a fast machine may spoil one try, so the work grows. A call that waits spoils all.
    assert!([1, 1, 2, 2, 3].into_iter().any(|size| outlasts_the_frames(size).unwrap()));
    Ok(())
}
