//! Rust's results as JavaScript's values.

use js_sys::{Array, Reflect};
use situ::{DType, Device, Gradients, Tensor};
use wasm_bindgen::JsValue;

use crate::host::{Result, Thrown, host};
use crate::objects::{self, Object, share};

pub trait ToJs {
    fn to_js(self) -> Result<JsValue>;
}

macro_rules! results {
    ($($type:ty => |$value:pat_param| $result:expr;)*) => {$(
        impl ToJs for $type {
            #[inline(never)]
            fn to_js(self) -> Result<JsValue> {
                let $value = self;
                Ok($result.into())
            }
        }
    )*};
}

results! {
    () => |()| JsValue::UNDEFINED;
    JsValue => |value| value;
    bool => |value| value;
    f64 => |value| value;
    usize => |count| count as f64;
    u64 => |count| count as f64;
    String => |text| text;
    DType => |dtype| dtype.to_string();
    Device => |device| device.to_string();
    Tensor => |tensor| host().tensor(objects::insert(Object::Tensor(share(tensor))));
    (Tensor, Tensor) => |(first, second)| vec![first, second].to_js()?;
    Gradients => |gradients| host().gradients(objects::insert(Object::Gradients(share(gradients))));
    // For a constructor, which makes JavaScript's object itself.
    Object => |object| objects::insert(object);
}

impl<T: ToJs, E: Into<Thrown>> ToJs for std::result::Result<T, E> {
    #[inline(never)]
    fn to_js(self) -> Result<JsValue> {
        self.map_err(E::into)?.to_js()
    }
}

impl<T: ToJs> ToJs for Option<T> {
    fn to_js(self) -> Result<JsValue> {
        self.map_or(Ok(JsValue::UNDEFINED), T::to_js)
    }
}

impl<T: ToJs> ToJs for Vec<T> {
    fn to_js(self) -> Result<JsValue> {
        let array = Array::new();
        for item in self {
            array.push(&item.to_js()?);
        }
        Ok(array.into())
    }
}

/// A plain object.
pub fn record(fields: &[(&str, JsValue)]) -> Result<JsValue> {
    let object = js_sys::Object::new();
    for (name, value) in fields {
        Reflect::set(&object, &(*name).into(), value)?;
    }
    Ok(object.into())
}

/// A promise of the future's output. The future holds its own tensors, so the caller's may go.
pub fn promise<T: ToJs>(future: impl Future<Output = T> + 'static) -> JsValue {
    type Erased = std::pin::Pin<Box<dyn Future<Output = std::result::Result<JsValue, JsValue>>>>;
    // One type for all, so that the module holds one copy of what follows.
    let erased: Erased = Box::pin(async { future.await.to_js().map_err(|thrown| thrown.0) });
    wasm_bindgen_futures::future_to_promise(erased).into()
}
