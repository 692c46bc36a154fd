//! What only a browser needs.

use wasm_bindgen_futures::js_sys::{Reflect, global};
use wasm_bindgen_futures::wasm_bindgen::JsValue;

/// Why there is no WebGPU to ask for an adapter. wgpu would panic outside a window or a worker.
pub fn why_no_webgpu() -> Option<&'static str> {
    let get = |owner: &JsValue, name: &str| {
        Reflect::get(owner, &name.into()).ok().filter(|value| !value.is_null_or_undefined())
    };
    let global = global().into();
    let scope = get(&global, "Window").or_else(|| get(&global, "WorkerGlobalScope"));
    let Some(navigator) = scope.and_then(|_| get(&global, "navigator")) else {
        return Some("this JavaScript runtime is not a browser; use `cpu`, or run in a page");
    };
    if get(&navigator, "gpu").is_some() {
        None
    } else if get(&global, "isSecureContext").is_some_and(|secure| secure == false) {
        Some("WebGPU needs a secure page; serve this one over https or from localhost")
    } else {
        Some("this browser has no WebGPU; use a newer one, or turn it on in its settings")
    }
}
