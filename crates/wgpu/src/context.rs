//! A device and its queue, with wgpu's errors, panics and loss turned into Situ's errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use situ_core::{Error, Event, Result, error};
use wgpu::ErrorFilter;

/// A driver's message is cut to this many characters.
const MESSAGE_LENGTH: usize = 600;

pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Whether an application owns the device, and uses it too.
    pub is_shared: bool,
    lost: Arc<OnceLock<Error>>,
    /// Shared by the readers of mapped memory, which destroying the device frees.
    mapped: RwLock<()>,
    #[cfg(not(target_family = "wasm"))]
    pub pipeline_cache: OnceLock<wgpu::PipelineCache>,
}

impl Context {
    /// Takes over the callbacks of a device that nothing else uses.
    pub fn owning(device: wgpu::Device, queue: wgpu::Queue) -> Context {
        let lost = Arc::new(OnceLock::new());
        // wgpu calls these from inside Situ's calls to it, so they take no lock.
        let (on_loss, on_error) = (lost.clone(), lost.clone());
        device.set_device_lost_callback(move |_, cause| drop(on_loss.set(loss(&cause))));
        device.on_uncaptured_error(Arc::new(move |cause: wgpu::Error| {
            drop(on_error.set(loss(&cause.to_string())));
        }));
        Context::new(device, queue, false, lost)
    }

    /// Leaves the callbacks to the application that owns the device.
    pub fn sharing(device: wgpu::Device, queue: wgpu::Queue) -> Context {
        let lost = Arc::new(OnceLock::new());
        // A browser's loss is a promise, so this adds a listener and replaces none.
        if crate::WEB {
            let lost = lost.clone();
            device.set_device_lost_callback(move |_, _| drop(lost.set(shared_loss())));
        }
        Context::new(device, queue, true, lost)
    }

    fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        is_shared: bool,
        lost: Arc<OnceLock<Error>>,
    ) -> Context {
        Context {
            device,
            queue,
            is_shared,
            lost,
            mapped: RwLock::new(()),
            #[cfg(not(target_family = "wasm"))]
            pipeline_cache: OnceLock::new(),
        }
    }

    /// Where the driver keeps what it compiles, if that can be saved.
    pub fn pipeline_cache(&self) -> Option<&wgpu::PipelineCache> {
        cfg_select! {
            target_family = "wasm" => { None }
            _ => { self.pipeline_cache.get() }
        }
    }

    pub fn health(&self) -> Result<()> {
        #[cfg(not(target_family = "wasm"))]
        if self.is_shared && self.device.as_core().is_some_and(|device| !device.is_valid()) {
            return Err(shared_loss());
        }
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Marks the device as lost, and gives the error of the first cause.
    pub fn lose(&self, cause: &str) -> Error {
        self.lost.get_or_init(|| loss(cause)).clone()
    }

    /// Calls wgpu unless the device is lost. A panic leaves wgpu's state unknown, so it loses it.
    pub fn guarded<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        self.health()?;
        let value = catch(call).map_err(|panic| self.lose(&panic))?;
        self.health().map(|()| value)
    }

    /// Calls wgpu and collects its errors in an event. Only in a browser is that still unresolved.
    pub fn checked<T>(&self, what: &'static str, call: impl FnOnce() -> T) -> Result<(T, Event)> {
        self.blaming(what, refusal, call)
    }

    /// As `checked`, with the error that `blame` makes of `what` and wgpu's message.
    pub fn blaming<T>(
        &self,
        what: &'static str,
        blame: fn(&str, &str) -> Error,
        call: impl FnOnce() -> T,
    ) -> Result<(T, Event)> {
        self.guarded(|| {
            let validation = self.device.push_error_scope(ErrorFilter::Validation);
            let internal = self.device.push_error_scope(ErrorFilter::Internal);
            let memory = self.device.push_error_scope(ErrorFilter::OutOfMemory);
            let value = call();
            let (memory, internal, validation) = (memory.pop(), internal.pop(), validation.pop());
            let check = settle(async move {
                match memory.await.or(internal.await).or(validation.await) {
                    None => Ok(()),
                    Some(wgpu::Error::OutOfMemory { .. }) => Err(error!(
                        OutOfMemory,
                        "the GPU has no memory left for {what}; drop tensors or use smaller ones"
                    )),
                    Some(other) => Err(blame(what, &other.to_string())),
                }
            });
            (value, check)
        })
    }

    /// Passes the first `len` bytes of a buffer that is mapped for reading to `read`.
    pub fn read_mapped<T>(
        &self,
        buffer: &wgpu::Buffer,
        len: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let _reading = self.mapped.read().unwrap_or_else(PoisonError::into_inner);
        let view = self.guarded(|| buffer.get_mapped_range(..len as u64))?;
        Ok(read(&view.map_err(|cause| self.lose(&cause.to_string()))?))
    }

    /// Loses the device on purpose, and frees its memory once the queue has drained.
    pub fn destroy(&self) {
        self.lose("it was destroyed");
        // Later readers see the loss, so only the present ones need waiting for.
        drop(self.mapped.write());
        let _already_lost = catch(|| {
            // `Device::destroy` can deadlock with a thread that is dropping a buffer.
            #[cfg(not(target_family = "wasm"))]
            self.device.as_core().inspect(|device| device.destroy());
            #[cfg(target_family = "wasm")]
            self.device.destroy();
            self.device.poll(wgpu::PollType::wait_indefinitely())
        });
    }
}

#[cfg(not(target_family = "wasm"))]
pub fn settle(outcome: impl Future<Output = Result<()>>) -> Event {
    Event::resolved(pollster::block_on(outcome))
}

#[cfg(target_family = "wasm")]
pub fn settle(outcome: impl Future<Output = Result<()>> + 'static) -> Event {
    let event = Event::default();
    let pending = event.clone();
    wasm_bindgen_futures::spawn_local(async move { pending.resolve(outcome.await) });
    event
}

/// The event's error, if it has failed already.
pub fn so_far(event: &Event) -> Result<()> {
    event.outcome().cloned().unwrap_or(Ok(()))
}

/// Turns a panic into its message.
pub fn catch<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
    })
}

pub fn one_line(message: &str) -> String {
    message.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MESSAGE_LENGTH).collect()
}

pub fn refusal(what: &str, cause: &str) -> Error {
    error!(Shader, "the GPU refused {what}: {}; use `cpu`, and report this", one_line(cause))
}

fn shared_loss() -> Error {
    error!(
        DeviceLost,
        "the application's GPU was lost or destroyed; request a new wgpu device, adopt that, and \
         remake the tensors"
    )
}

pub fn loss(cause: &str) -> Error {
    let cause = one_line(if cause.is_empty() { "the driver gave no reason" } else { cause });
    error!(DeviceLost, "the GPU was lost ({cause}); call `device.reopen()` and remake its tensors")
}
