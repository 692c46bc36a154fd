//! `situ::wgpu31`, from the side of an application that has a wgpu device of its own.

mod adoption;
mod buffers;
mod fields;
mod textures;

use std::sync::{Arc, LazyLock, Mutex, mpsc};

use situ::prelude::*;
use situ::wgpu31::{self, wgpu};
use wgpu::BufferUsages as Usage;

pub fn adapter() -> wgpu::Adapter {
    pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap()
}

fn open(limits: wgpu::Limits) -> (wgpu::Device, wgpu::Queue) {
    static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(adapter);
    let descriptor = wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() };
    pollster::block_on(ADAPTER.request_device(&descriptor)).unwrap()
}

/// An application. When it ends, its error handler must have heard nothing.
struct App {
    device: wgpu::Device,
    queue: wgpu::Queue,
    gpu: Device,
    errors: Arc<Mutex<Vec<String>>>,
}

impl App {
    fn new() -> App {
        App::on(open(wgpu::Limits::default()))
    }

    /// One that shares not even a wgpu instance with the others.
    fn stranger() -> App {
        App::on(pollster::block_on(adapter().request_device(&Default::default())).unwrap())
    }

    fn on((device, queue): (wgpu::Device, wgpu::Queue)) -> App {
        let errors = Arc::new(Mutex::new(Vec::new()));
        let heard = errors.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            heard.lock().unwrap().push(error.to_string());
        }));
        App { gpu: wgpu31::adopt(&device, &queue).unwrap(), device, queue, errors }
    }

    fn buffer(&self, size: usize, usage: Usage) -> wgpu::Buffer {
        let size = size as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A buffer that can be wrapped, holding `values`.
    fn storage(&self, values: &[f32]) -> wgpu::Buffer {
        let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
        let buffer = self.buffer((4 * values.len()).next_multiple_of(16), usage);
        self.write(&buffer, values);
        buffer
    }

    fn write(&self, buffer: &wgpu::Buffer, values: &[f32]) {
        self.queue.write_buffer(buffer, 0, &bytes(values));
    }

    /// Submits what `copy` encodes, and gives the `size` bytes that it puts in the buffer.
    fn read(
        &self,
        size: usize,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Vec<u8> {
        let staging = self.buffer(size, Usage::MAP_READ | Usage::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        copy(&mut encoder, &staging);
        self.queue.submit([encoder.finish()]);
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| sender.send(outcome).unwrap());
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        mapped.recv().unwrap().unwrap();
        staging.get_mapped_range(..).unwrap().to_vec()
    }

    fn read_slice(&self, slice: wgpu::BufferSlice) -> Vec<u8> {
        self.read(slice.size() as usize, |encoder, staging| {
            encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), staging, 0, slice.size());
        })
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let errors = self.errors.lock().unwrap();
        assert!(errors.is_empty() || std::thread::panicking(), "{errors:#?}");
    }
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
