//! Storage buffers, and the bind groups that refer to them.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use situ_core::{Event, Result, error, lock};
use situ_shaders::MAX_PARAMS_BYTES;
use smallvec::SmallVec;
use wgpu::BufferUsages as Usage;

use crate::WEB;
use crate::context::{Context, so_far};

/// The cache starts again when it holds this many bind groups.
const MAX_BIND_GROUPS: usize = 8192;

/// On Vulkan and DX12, a buffer past the system's budget is refused. The driver would grant it, and
/// then page or lose the device.
pub const BUDGET: wgpu::MemoryBudgetThresholds =
    wgpu::MemoryBudgetThresholds { for_resource_creation: Some(100), for_device_loss: None };
/// Tensors leave about this much of the budget free: refusing wgpu a staging buffer loses the device.
const HEADROOM_BYTES: usize = 128 << 20;
/// The headroom is checked once for this many bytes of new tensors.
const CHECKED_EVERY: u64 = 32 << 20;

/// What a [`situ_core::Buffer`] of this back end holds.
pub struct Storage {
    pub raw: wgpu::Buffer,
    id: u64,
    /// False for an application's buffer, which Situ must not destroy.
    is_own: bool,
    /// The serial number of the last batch that used it.
    last_use: AtomicU64,
    memory: Arc<Memory>,
}

/// Part of a buffer as a dispatch binds it.
pub struct Window<'a> {
    pub storage: &'a Storage,
    pub offset: u64,
    pub size: u64,
    pub writable: bool,
}

/// A window with its buffer's id, so that a key keeps nothing alive.
type WindowKey = (u64, u64, u64, bool);

/// What a device's buffers share.
#[derive(Default)]
pub struct Memory {
    ids: AtomicU64,
    /// The bytes allocated since the headroom was last found free.
    unchecked: AtomicU64,
    bind_groups: Mutex<FxHashMap<SmallVec<[WindowKey; 4]>, wgpu::BindGroup>>,
    /// The serial number of the last batch that was submitted.
    submitted: AtomicU64,
    /// In a browser: dropped buffers that the open batch still uses.
    doomed: Mutex<Vec<wgpu::Buffer>>,
}

/// Makes a buffer. In a browser, the event tells later whether there was room.
pub fn create(context: &Context, bytes: usize, usage: Usage) -> Result<(wgpu::Buffer, Event)> {
    let size = bytes as u64;
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    let made = context.checked("a buffer", || context.device.create_buffer(&descriptor))?;
    so_far(&made.1).map(|()| made)
}

impl Memory {
    pub fn allocate(self: &Arc<Self>, context: &Context, bytes: usize) -> Result<(Storage, Event)> {
        let mut usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
        // An application may draw from any tensor.
        usage.set(Usage::VERTEX | Usage::INDEX, context.is_shared);
        let (raw, check) = create(context, bytes, usage)?;
        if !WEB && !context.is_shared {
            self.check_headroom(context, bytes as u64)?;
        }
        Ok((self.hold(raw, true), check))
    }

    /// wgpu does not tell the budget, so this asks for a buffer and drops it unused.
    fn check_headroom(&self, context: &Context, new_bytes: u64) -> Result<()> {
        if self.unchecked.fetch_add(new_bytes, Relaxed) + new_bytes >= CHECKED_EVERY {
            let most = context.device.limits().max_buffer_size;
            create(context, most.min(HEADROOM_BYTES as u64) as usize, Usage::STORAGE)?;
            self.unchecked.store(0, Relaxed);
        }
        Ok(())
    }

    pub fn hold(self: &Arc<Self>, raw: wgpu::Buffer, is_own: bool) -> Storage {
        let id = self.ids.fetch_add(1, Relaxed);
        Storage { raw, id, is_own, last_use: AtomicU64::new(0), memory: self.clone() }
    }

    /// The storage behind `buffer`, which must be this device's.
    pub fn storage<'a>(self: &Arc<Self>, buffer: &'a situ_core::Buffer) -> Result<&'a Storage> {
        let own = buffer.downcast_ref::<Storage>().filter(|own| Arc::ptr_eq(&own.memory, self));
        own.ok_or_else(|| error!(IncompatibleDevices, "a buffer belongs to another device"))
    }

    /// The bind group of `params` and `windows`. Pooled buffers come back, so it is often cached.
    pub fn bind_group(
        &self,
        context: &Context,
        layout: &wgpu::BindGroupLayout,
        params: &wgpu::Buffer,
        windows: &[Window],
    ) -> Result<wgpu::BindGroup> {
        let key = windows.iter().map(|w| (w.storage.id, w.offset, w.size, w.writable)).collect();
        if let Some(group) = lock(&self.bind_groups).get(&key) {
            return Ok(group.clone());
        }
        let ranges = std::iter::once((params, 0, MAX_PARAMS_BYTES as u64))
            .chain(windows.iter().map(|window| (&window.storage.raw, window.offset, window.size)));
        let entry = |(binding, (buffer, offset, size))| {
            let range = wgpu::BufferBinding { buffer, offset, size: NonZeroU64::new(size) };
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
        };
        let entries: Vec<_> = (0..).zip(ranges).map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let (group, check) =
            context.checked("a binding", || context.device.create_bind_group(&descriptor))?;
        so_far(&check)?;
        let mut groups = lock(&self.bind_groups);
        if groups.len() == MAX_BIND_GROUPS {
            groups.clear();
        }
        groups.insert(key, group.clone());
        Ok(group)
    }

    /// Notes that the open batch has gone to the queue.
    pub fn submitted(&self, serial: u64) {
        self.submitted.store(serial, Relaxed);
        lock(&self.doomed).drain(..).for_each(|buffer| buffer.destroy());
    }
}

impl Storage {
    pub fn mark_used(&self, serial: u64) {
        self.last_use.store(serial, Relaxed);
    }

    /// Whether work that is recorded but not submitted uses it.
    pub fn is_in_open_batch(&self) -> bool {
        self.last_use.load(Relaxed) > self.memory.submitted.load(Relaxed)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        lock(&self.memory.bind_groups)
            .retain(|key, _| key.iter().all(|window| window.0 != self.id));
        // Natively the last use frees the memory, and `destroy` would stall behind a waiting poll.
        // A browser would keep it until it collects garbage.
        let destroys = WEB && self.is_own;
        if destroys && self.is_in_open_batch() {
            lock(&self.memory.doomed).push(self.raw.clone());
        } else if destroys {
            self.raw.destroy();
        }
    }
}
