//! The `Queue` of `js/gpu/queue.ts`, which makes every call to WebGPU.

use js_sys::{Promise, Uint8Array};
use situ_core::Capabilities;
use situ_shaders::Target;
use wasm_bindgen::prelude::*;

/// More would only make longer shaders.
const MAX_BINDINGS: usize = 16;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type Queue;

    /// One of the device's limits.
    #[wasm_bindgen(method)]
    fn limit(this: &Queue, name: &str) -> f64;

    #[wasm_bindgen(method)]
    fn lanes(this: &Queue, most: bool) -> u32;

    #[wasm_bindgen(method)]
    pub fn has(this: &Queue, feature: &str) -> bool;

    #[wasm_bindgen(method, getter, js_name = isSoftware)]
    pub fn is_software(this: &Queue) -> bool;

    /// What to tell the user, once the device is lost.
    #[wasm_bindgen(method, getter)]
    pub fn loss(this: &Queue) -> Option<String>;

    /// Gives the buffer's number.
    #[wasm_bindgen(method)]
    pub fn allocate(this: &Queue, bytes: usize) -> u32;

    #[wasm_bindgen(method)]
    pub fn free(this: &Queue, buffer: u32);

    #[wasm_bindgen(method)]
    pub fn write(this: &Queue, buffer: u32, offset: usize, bytes: &[u8]);

    /// As `write`, for bytes outside wasm's memory.
    #[wasm_bindgen(method, js_name = write)]
    pub fn write_array(this: &Queue, buffer: u32, offset: usize, bytes: &Uint8Array);

    #[wasm_bindgen(method)]
    pub fn clear(this: &Queue, buffer: u32);

    /// An array that holds the bytes once the batch has ended well.
    #[wasm_bindgen(method, catch)]
    pub fn read(
        this: &Queue,
        buffer: u32,
        offset: usize,
        len: usize,
    ) -> Result<Uint8Array, JsValue>;

    /// As `read`, for the start and the end of each of the batch's timed dispatches.
    #[wasm_bindgen(method)]
    pub fn stamps(this: &Queue) -> Uint8Array;

    /// The promise gives nothing, or the offset and the words of a mistake. `writable` has a 1 or a
    /// 0 for each binding.
    #[wasm_bindgen(method)]
    pub fn compile(this: &Queue, name: &str, source: &str, writable: &str) -> Promise;

    /// `words` has the grid, the buffer, offset and size of each binding, and then the parameters.
    #[wasm_bindgen(method)]
    pub fn dispatch(this: &Queue, pipeline: &Promise, words: &[u32], is_timed: bool);

    /// Sends what has been recorded, and leaves the batch open.
    #[wasm_bindgen(method)]
    pub fn send(this: &Queue);

    /// Ends the batch. The promise gives nothing, or the kind and the message of a failure.
    #[wasm_bindgen(method)]
    pub fn finish(this: &Queue) -> Promise;
}

impl Queue {
    pub fn target(&self) -> Target {
        let limit = |name| self.limit(name) as u32;
        let binding = limit("maxStorageBufferBindingSize").min(limit("maxBufferSize"));
        Target {
            software: self.is_software(),
            browser: true,
            f16: self.has("shader-f16"),
            subgroup_sizes: self.has("subgroups").then(|| (self.lanes(false), self.lanes(true))),
            workgroup_threads: limit("maxComputeInvocationsPerWorkgroup")
                .min(limit("maxComputeWorkgroupSizeX")),
            workgroup_bytes: limit("maxComputeWorkgroupStorageSize"),
            groups_per_axis: limit("maxComputeWorkgroupsPerDimension"),
            bindings: MAX_BINDINGS.min(limit("maxStorageBuffersPerShaderStage") as usize),
            binding_bytes: 1 << binding.clamp(1, 1 << 30).ilog2(),
            binding_alignment: limit("minStorageBufferOffsetAlignment").max(16) as usize,
            ..Target::WEBGPU
        }
    }

    pub fn capabilities(&self, target: &Target) -> Capabilities {
        Capabilities {
            f64: false,
            buffer_bytes: self.limit("maxBufferSize") as isize as usize & !15,
            binding_bytes: target.binding_bytes,
            bindings: target.bindings,
        }
    }
}
