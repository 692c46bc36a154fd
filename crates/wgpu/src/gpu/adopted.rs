//! A device that an application owns, and the buffers and textures that pass between the two.

use std::sync::Arc;

use situ_core::{Buffer, Error, Event, Result, ensure, error, lock};

use super::Gpu;
use crate::context::{Context, one_line, so_far};
use crate::limits;

impl Gpu {
    /// Shares an application's device and queue, and leaves its handlers as they are.
    pub fn adopt(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Gpu> {
        ensure!(
            is_queue_of(device, queue),
            Argument,
            "adopt: the queue is of another device; pass the pair that `request_device` gave"
        );
        let lacking = limits::lacking(&device.limits()).join(", ");
        ensure!(
            lacking.is_empty(),
            Unsupported,
            "adopt: the device's limits are too tight: {lacking}; request it with \
             `wgpu::Limits::default()` or more"
        );
        Gpu::new(Context::sharing(device.clone(), queue.clone()), None)
    }

    /// The application's device and queue, if this was made of them.
    pub fn adopted(&self) -> Option<(&wgpu::Device, &wgpu::Queue)> {
        self.context.is_shared.then_some((&self.context.device, &self.context.queue))
    }

    /// The wgpu buffer behind one of this device's.
    pub fn unwrap_buffer(&self, buffer: &Buffer) -> Result<wgpu::Buffer> {
        Ok(self.memory.storage(buffer)?.raw.clone())
    }

    /// An application's buffer as one of this device's, with the event of its being found usable.
    pub fn wrap_buffer(&self, op: &'static str, raw: &wgpu::Buffer) -> Result<(Buffer, Event)> {
        // Only a submission tells whose a buffer is, and whether it is mapped or destroyed. Found
        // later, that would spoil a whole batch. Nothing reads this word of the status buffer.
        let status = lock(&self.recorder).status();
        let check = self.submit_alone(op, |encoder| {
            encoder.copy_buffer_to_buffer(raw, 0, &status.raw, 4, 4);
        })?;
        Ok((Arc::new(self.memory.hold(raw.clone(), false)), check))
    }

    /// Submits all that is recorded, and then the copy that `encode` adds. Gives the copy's event.
    pub fn copy(
        &self,
        op: &'static str,
        encode: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Event> {
        self.flights.throttle();
        let mut recorder = lock(&self.recorder);
        self.flush(&mut recorder, false);
        let check = self.submit_alone(op, encode)?;
        // An empty batch follows for its receipt. A browser's late refusal fails that alone.
        recorder.depend_on(&check);
        let event = recorder.event();
        self.flush(&mut recorder, false);
        Ok(event)
    }

    /// Submits commands that name an application's resource, where their refusal spoils nothing.
    fn submit_alone(
        &self,
        op: &'static str,
        encode: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Event> {
        let ((), check) = self.context.blaming(op, unusable, || {
            let mut encoder = self.context.device.create_command_encoder(&Default::default());
            encode(&mut encoder);
            self.context.queue.submit([encoder.finish()]);
        })?;
        so_far(&check).map(|()| check)
    }
}

fn unusable(op: &str, cause: &str) -> Error {
    let cause = one_line(cause);
    error!(
        Argument,
        "{op}: the resource must be of the adopted device, and neither mapped nor destroyed; \
         wgpu says: {cause}"
    )
}

fn is_queue_of(device: &wgpu::Device, queue: &wgpu::Queue) -> bool {
    // `Device::queue` panics if the device's own queue has been dropped.
    #[cfg(not(target_family = "wasm"))]
    if device.as_core().is_some_and(|device| device.get_queue().is_none()) {
        return false;
    }
    device.queue() == *queue
}
