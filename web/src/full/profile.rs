//! The calls of `js/full/profile.ts`.

use std::time::Duration;

use js_sys::{Function, Promise};
use situ::{Clock, Device, Profile, ProfileRow};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;

use crate::calls::Call;
use crate::host::Result;
use crate::results::{ToJs, promise, record};

pub const CALLS: &[Call] = calls! {
    profile(device: Device, work: Function) => promise(profile(device, work));
};

async fn profile(device: Device, work: Function) -> Result<JsValue> {
    let run = async { JsFuture::from(Promise::resolve(&work.call0(&JsValue::UNDEFINED)?)).await };
    let (outcome, profile) = device.profile_async(async { Ok(run.await) }).await?;
    outcome?;
    report(&profile)
}

fn report(profile: &Profile) -> Result<JsValue> {
    let clock = if profile.clock() == Clock::Host { "host" } else { "timestamps" };
    record(&[
        ("rows", Vec::from_iter(profile.rows().iter().map(row)).to_js()?),
        ("totalMs", milliseconds(profile.kernel_time())),
        ("wallMs", milliseconds(profile.wall_time())),
        ("clock", clock.into()),
        ("table", profile.to_string().into()),
        ("trace", profile.trace_json().into()),
    ])
}

fn row(row: &ProfileRow) -> Result<JsValue> {
    record(&[
        ("name", row.name().into()),
        ("shapes", row.shapes().into()),
        ("variant", row.variant().into()),
        ("calls", row.calls().to_js()?),
        ("ms", milliseconds(row.time())),
        ("bytes", row.bytes().to_js()?),
        ("flops", row.flops().to_js()?),
    ])
}

fn milliseconds(time: Duration) -> JsValue {
    (time.as_secs_f64() * 1e3).into()
}
