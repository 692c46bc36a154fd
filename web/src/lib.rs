//! The wasm module of the npm package: a table of calls, which `js/engine.ts` makes by index.
//!
//! This crate is internal and changes without notice.

#![cfg(target_family = "wasm")]

#[macro_use]
mod calls;
mod arguments;
mod devices;
#[cfg(feature = "full")]
mod full;
mod gpu;
mod host;
mod kernel;
mod numbers;
mod objects;
mod ops;
mod options;
mod results;
mod training;

use std::sync::Arc;

use situ::__private::browser;
use wasm_bindgen::prelude::*;

use calls::{Arguments, Call};
use gpu::Gpu;
use host::Host;

/// The calls whose first argument is a tensor's `this`.
const METHODS: &[&[Call]] = &[
    ops::METHODS,
    #[cfg(feature = "full")]
    full::METHODS,
];

fn all_calls() -> impl Iterator<Item = &'static [Call]> {
    let others =
        &[ops::FUNCTIONS, training::CALLS, devices::CALLS, kernel::CALLS, gpu::interop::CALLS];
    let calls = METHODS.iter().chain(others).copied();
    #[cfg(feature = "full")]
    let calls = calls.chain(full::CALLS.iter().copied());
    calls
}

/// Takes the host's GPU, unless it says why there is none, and gives a list of the calls. A name that
/// starts with a dot is a method of tensors.
#[wasm_bindgen]
pub fn start(host: Host, why_no_gpu: Option<String>) -> Vec<String> {
    let open = || Arc::new(Gpu::new(host::host().queue())) as _;
    host::install(host);
    match why_no_gpu {
        Some(why) => browser::init_without_gpu(why),
        None => browser::init_with_gpu(host::host().queue().is_software(), open),
    }
    let methods = METHODS.iter().copied().flatten().map(|call| format!(".{}", call.name));
    let others = all_calls().skip(METHODS.len()).flatten().map(|call| call.name.into());
    methods.chain(others).collect()
}

/// Makes the call with this index in the list that [`start`] gave.
#[wasm_bindgen]
pub fn invoke(
    index: usize,
    a: &JsValue,
    b: &JsValue,
    c: &JsValue,
    d: &JsValue,
    e: &JsValue,
) -> Result<JsValue, JsValue> {
    let call = all_calls().flatten().nth(index).ok_or(JsValue::UNDEFINED)?;
    (call.run)(&mut Arguments::new(call.name, [a, b, c, d, e])).map_err(|thrown| thrown.0)
}

/// Drops the object with this handle.
#[wasm_bindgen]
pub fn release(handle: u32) {
    objects::remove(handle);
}
