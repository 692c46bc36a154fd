//! What only a browser needs.

use std::cell::RefCell;
use std::sync::LazyLock;

use situ_core::Event;
use wasm_bindgen_futures::js_sys::{Array, Function, Object, Promise, Proxy, Reflect, global};
use wasm_bindgen_futures::wasm_bindgen::closure::Closure;
use wasm_bindgen_futures::wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::{JsFuture, spawn_local};

fn get(owner: &JsValue, name: &str) -> Option<JsValue> {
    Reflect::get(owner, &name.into()).ok().filter(|value| !value.is_null_or_undefined())
}

fn set(owner: &JsValue, name: &str, value: &JsValue) {
    let _frozen = Reflect::set(owner, &name.into(), value);
}

/// Why there is no WebGPU to ask for an adapter. wgpu would panic outside a window or a worker.
pub fn why_no_webgpu() -> Option<&'static str> {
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

/// Runs `request`, which asks wgpu for a device, without the limits that this browser lacks.
///
/// wgpu names every limit of the newest standard, and a browser refuses a name that it does not know.
/// wgpu gives no way to the request or to its adapter, so `requestDevice` is wrapped. It is put back
/// before this returns, so no other code of the page can meet the wrapper.
pub fn with_known_limits<T>(request: impl FnOnce() -> T) -> T {
    const METHOD: &str = "requestDevice";
    let prototype = get(&global(), "GPUAdapter").and_then(|class| get(&class, "prototype"));
    let Some((original, prototype)) = prototype.and_then(|it| Some((get(&it, METHOD)?, it))) else {
        return request();
    };
    let apply = Closure::<dyn Fn(_, _, _) -> _>::new(
        |original: Function, adapter: JsValue, arguments: Array| {
            drop_unknown_limits(&adapter, &arguments.get(0));
            Reflect::apply(&original, &adapter, &arguments)
        },
    );
    let handler = Object::new();
    set(&handler, "apply", apply.as_ref());
    set(&prototype, METHOD, &Proxy::new(&original, &handler));
    let opening = request();
    set(&prototype, METHOD, &original);
    opening
}

fn drop_unknown_limits(adapter: &JsValue, descriptor: &JsValue) -> Option<()> {
    let known = get(adapter, "limits")?;
    let required: Object = get(descriptor, "requiredLimits")?.unchecked_into();
    for name in Object::keys(&required) {
        if !Reflect::has(&known, &name).ok()? {
            Reflect::delete_property(&required, &name).ok()?;
        }
    }
    Some(())
}

/// Has the browser look out for the end of a mapping, which `mapped` tells of.
///
/// Firefox looks only every 100 ms and at each submission, so it gets empty ones meanwhile.
pub fn hasten(queue: &wgpu::Queue, mapped: &Event) {
    static IS_FIREFOX: LazyLock<bool> = LazyLock::new(|| {
        let agent = get(&global(), "navigator").and_then(|it| get(&it, "userAgent")?.as_string());
        agent.is_some_and(|agent| agent.contains("Firefox/"))
    });
    thread_local! {
        /// Mappings end in order, so the newest stands for all.
        static NEWEST: RefCell<Option<(wgpu::Queue, Event)>> = const { RefCell::new(None) };
    }
    if !*IS_FIREFOX || NEWEST.replace(Some((queue.clone(), mapped.clone()))).is_some() {
        return;
    }
    spawn_local(async {
        loop {
            next_timer().await;
            let Some((queue, mapped)) = NEWEST.take() else { break };
            if mapped.outcome().is_some() {
                break;
            }
            queue.submit([]);
            NEWEST.set(Some((queue, mapped)));
        }
    });
}

async fn next_timer() {
    let timer = Promise::new(&mut |resume, _| {
        let set_timeout: Option<Function> =
            get(&global(), "setTimeout").map(JsCast::unchecked_into);
        set_timeout.map(|set| set.call1(&JsValue::UNDEFINED, &resume));
    });
    let _never_rejected = JsFuture::from(timer).await;
}
