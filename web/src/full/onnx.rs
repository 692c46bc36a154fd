//! The calls of `js/full/onnx.ts` and `js/full/download.ts`.

use js_sys::Uint8Array;
use sha2::{Digest, Sha256};
use situ::{DeviceKind, Options, Tensor};
use situ_onnx::{Dim, Model, Port};
use wasm_bindgen::JsValue;

use super::held::{Handle, hold};
use crate::calls::Call;
use crate::host::Result;
use crate::ops::copy;
use crate::results::{ToJs, promise, record};

pub const CALLS: &[Call] = calls! {
    loadOnnx(bytes: Uint8Array, names: Vec<String>, weights: Vec<Tensor>, options: Options) => {
        Model::from_parts(&copy(&bytes)?, names.into_iter().zip(weights).collect(), options).map(hold)
    };
    onnxInputs(this: Handle<Model>) => this.0.borrow().inputs().iter().map(port).collect::<Vec<_>>();
    onnxOutputs(this: Handle<Model>) => this.0.borrow().outputs().iter().map(port).collect::<Vec<_>>();
    runOnnx(this: Handle<Model>, names: Vec<String>, inputs: Vec<Tensor>) => {
        promise(run(this.0.borrow().clone(), names, inputs))
    };

    newSha256() => hold(Sha256::new());
    addToSha256(this: Handle<Sha256>, bytes: Uint8Array) => this.0.borrow_mut().update(copy(&bytes)?);
    sha256(this: Handle<Sha256>) => format!("{:x}", this.0.take().finalize());
};

/// Gives the outputs in the file's order.
async fn run(model: Model, names: Vec<String>, inputs: Vec<Tensor>) -> situ::Result<Vec<Tensor>> {
    let inputs = names.iter().zip(&inputs);
    // The CPU never has to be waited for, and `run` replays a trace there.
    let outputs = match model.device().kind() {
        DeviceKind::Cpu => model.run(inputs)?,
        _ => model.run_async(inputs).await?,
    };
    Ok(model.outputs().iter().map(|port| outputs[&port.name].clone()).collect())
}

fn port(port: &Port) -> Result<JsValue> {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => JsValue::from(*size),
        Dim::Named(name) => name.into(),
        Dim::Unknown => JsValue::NULL,
    };
    let shape = port.shape.as_ref().map(|dims| dims.iter().map(size).collect::<Vec<_>>());
    record(&[
        ("name", (&port.name).into()),
        ("dtype", port.dtype.to_js()?),
        ("shape", shape.to_js()?),
    ])
}
