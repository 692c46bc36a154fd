//! The calls of `js/kernel.ts`.

use js_sys::{Array, Function};
use situ::{Device, Kernel, Scalar, Tensor};
use wasm_bindgen::JsValue;

use crate::arguments::{Argument, Integers};
use crate::calls::Call;
use crate::host::{Result, Thrown, host};
use crate::objects::Object;
use crate::options::build;
use crate::results::ToJs;

pub const CALLS: &[Call] = calls! {
    newKernel(name: String, wgsl: String, inputs: JsValue, outputs: JsValue, params: JsValue) => {
        declare(name, wgsl, [&inputs, &outputs, &params])
    };
    run(this: Kernel, inputs: Vec<Tensor>, options: JsValue) => run(&this, &inputs, &options);
};

/// Each field of an object whose names are the user's.
fn entries<T: crate::arguments::FromJs>(object: Argument<'_>) -> Result<Vec<(String, T)>> {
    let mut entries = Vec::new();
    object.fields("", &mut |field| {
        entries.push((field.name.to_owned(), field.read()?));
        Ok(true)
    })?;
    Ok(entries)
}

fn declare(name: String, wgsl: String, variables: [&JsValue; 3]) -> Result<Object> {
    let mut builder = Kernel::builder(name, wgsl);
    for (role, value) in ["inputs", "outputs", "params"].into_iter().zip(variables) {
        for (name, element) in entries::<String>(Argument { call: "Kernel", name: role, value })? {
            builder = match role {
                "inputs" => builder.input(name, element),
                "outputs" => builder.output(name, element),
                _ => builder.param(name, element),
            };
        }
    }
    Ok(Object::Kernel(builder.build()?))
}

fn run(kernel: &Kernel, inputs: &[Tensor], value: &JsValue) -> Result<Vec<Tensor>> {
    let options = Argument { call: "run", name: "options", value };
    let call = build!(options, kernel.call(inputs), |call| {
        outputs(shapes: Vec<Integers>) => shapes.iter().fold(call, |call, shape| call.output(&**shape)),
        params(params: JsValue) => {
            let params = entries::<Scalar>(Argument { name: "params", value: &params, ..options })?;
            params.iter().fold(call, |call, (name, value)| call.param(name, *value))
        },
        workgroups(grid: Integers) => call.workgroups(&*grid),
        device(device: Device) => call.on(device),
        gradient(rule: Function) => call.gradient(move |inputs, outputs, grads| {
            apply(&rule, [inputs, outputs, grads]).map_err(Thrown::postpone)
        }),
    });
    Ok(call.run_all()?)
}

/// `rule` gives new handles, and disposes of those that it is given.
fn apply(rule: &Function, lists: [&[Tensor]; 3]) -> Result<Vec<Option<Tensor>>> {
    let arguments = Array::new();
    for list in lists {
        arguments.push(&list.to_vec().to_js()?);
    }
    let value = &rule.apply(&JsValue::UNDEFINED, &arguments)?;
    let gradients = Argument { call: "backward", name: "the gradient rule's result", value }.read();
    host().dispose(value);
    gradients
}
