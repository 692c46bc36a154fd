//! The calls of `js/device.ts` and `js/memory.ts`.

use js_sys::Function;
use situ::__private::engine;
use situ::{DType, Device, Guard};
use wasm_bindgen::JsValue;

use crate::calls::Call;
use crate::host::{Result, Thrown};
use crate::objects;
use crate::results::{promise, record};

const WASM_PAGE_BYTES: f64 = 65_536.0;

pub const CALLS: &[Call] = calls! {
    device(name: Device) => name;
    devices() => situ::devices();
    defaultDevice() => situ::default_device();
    setDefaultDevice(device: Device) => situ::set_default_device(device);
    withDefaultDevice(device: Device, work: Function) => situ::with_default_device(&device, || work.call0(&JsValue::UNDEFINED));
    withTransferGuard(guard: Guard, work: Function) => situ::with_transfer_guard(guard, || work.call0(&JsValue::UNDEFINED));
    setSeed(seed: u64) => situ::set_seed(seed);

    info(this: Device) => info(&this);
    supports(this: Device, dtype: DType) => this.supports(dtype);
    stats(this: Device) => stats(&this);
    submit(this: Device) => this.submit().map(drop);
    sync(this: Device) => promise(async move { this.sync_async().await });
    seedDevice(this: Device, seed: u64) => this.set_seed(seed);
    setMemoryBudget(this: Device, bytes: Option<u64>) => this.set_memory_budget(bytes);
    emptyCache(this: Device) => this.empty_cache();
    loss(this: Device) => engine(&this)?.backend().health().err().map(|loss| Thrown::from(loss).0);
    reopen(this: Device) => promise(async move { this.reopen_async().await });

    memory() => record(&[
        ("handles", objects::count().into()),
        ("wasmBytes", (std::arch::wasm32::memory_size(0) as f64 * WASM_PAGE_BYTES).into()),
    ]);
};

fn info(device: &Device) -> Result<JsValue> {
    let info = device.info();
    record(&[
        ("api", info.api.to_string().into()),
        ("adapter", info.adapter.as_str().into()),
        ("type", info.adapter_type.to_string().into()),
        ("maxBufferBytes", number(info.max_buffer_bytes)),
        ("maxBindingBytes", number(info.max_binding_bytes)),
    ])
}

fn stats(device: &Device) -> Result<JsValue> {
    let stats = device.stats();
    record(&[
        ("dispatches", number(stats.dispatches)),
        ("submits", number(stats.submits)),
        ("pipelines", number(stats.pipelines)),
        ("allocations", number(stats.allocations)),
        ("bytesIn", number(stats.bytes_in)),
        ("bytesOut", number(stats.bytes_out)),
        ("liveBytes", number(stats.live_bytes)),
        ("cachedBytes", number(stats.cached_bytes)),
        ("peakBytes", number(stats.peak_bytes)),
    ])
}

/// A `u64` would become a bigint.
fn number(count: u64) -> JsValue {
    (count as f64).into()
}
