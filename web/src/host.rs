//! What the module asks of JavaScript, and what it throws.

use std::cell::{Cell, OnceCell};

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The `host` of `js/init.ts`.
    pub type Host;

    /// An object's handle: -1 once it has been disposed of, and -2 for any other value.
    #[wasm_bindgen(method, js_name = handleOf)]
    pub fn handle_of(this: &Host, value: &JsValue) -> i32;

    #[wasm_bindgen(method)]
    pub fn tensor(this: &Host, handle: u32) -> JsValue;

    #[wasm_bindgen(method)]
    pub fn gradients(this: &Host, handle: u32) -> JsValue;

    #[wasm_bindgen(method)]
    fn error(this: &Host, kind: &str, message: &str) -> JsValue;

    #[wasm_bindgen(method)]
    pub fn dispose(this: &Host, value: &JsValue);

    /// The name of a `Device`.
    #[wasm_bindgen(method, js_name = nameOf)]
    pub fn name_of(this: &Host, value: &JsValue) -> Option<String>;

    /// The keys of a plain object.
    #[wasm_bindgen(method, js_name = keysOf)]
    pub fn keys_of(this: &Host, value: &JsValue) -> Option<Vec<String>>;

    /// The GPU that was opened last.
    #[wasm_bindgen(method)]
    pub fn queue(this: &Host) -> crate::gpu::Queue;

    /// Runs a chat template: see `js/full/template.ts`.
    #[cfg(feature = "full")]
    #[wasm_bindgen(method, catch)]
    pub fn render(this: &Host, lists: &JsValue) -> std::result::Result<String, JsValue>;

    /// A few words for a wrong argument.
    #[wasm_bindgen(method)]
    pub fn describe(this: &Host, value: &JsValue) -> String;
}

thread_local! {
    static HOST: OnceCell<&'static Host> = const { OnceCell::new() };
    static POSTPONED: Cell<Option<JsValue>> = const { Cell::new(None) };
}

pub fn install(host: Host) {
    HOST.with(|cell| _ = cell.set(Box::leak(Box::new(host))));
}

pub fn host() -> &'static Host {
    HOST.with(|cell| *cell.get().expect("`start` comes first"))
}

/// What JavaScript will catch: a `SituError`, or whatever a user's callback threw.
pub struct Thrown(pub JsValue);

pub type Result<T> = std::result::Result<T, Thrown>;

impl Thrown {
    pub fn new(kind: &str, message: &str) -> Thrown {
        Thrown(host().error(kind, message))
    }

    /// An error to pass through the engine, which turns back into this on its way out.
    pub fn postpone(self) -> situ::Error {
        POSTPONED.set(Some(self.0));
        situ_core::error!(Argument, "a callback threw")
    }
}

impl From<situ::Error> for Thrown {
    fn from(error: situ::Error) -> Thrown {
        let fresh = || Thrown::new(&format!("{:?}", error.kind()), &error.to_string());
        POSTPONED.take().map_or_else(fresh, Thrown)
    }
}

impl From<JsValue> for Thrown {
    fn from(value: JsValue) -> Thrown {
        Thrown(value)
    }
}
