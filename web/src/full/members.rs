//! What a JavaScript object holds, as one of the engine's models.

use std::cell::RefCell;
use std::collections::BTreeMap;

use situ::quant::QuantizedWeight;
use situ::{Place, Tensor, Visitor, VisitorMut};
use wasm_bindgen::JsValue;

use crate::arguments::{Argument, FromJs};
use crate::host::Result;
use crate::objects::Object;

/// It is read from an array of `[name, object]`, and shares those objects with JavaScript.
pub struct Members(pub Vec<(String, Object)>);

impl Members {
    pub fn tensors(self) -> BTreeMap<String, Tensor> {
        situ::PlaceExt::named_tensors(&self)
    }
}

impl FromJs for Members {
    fn from_js(argument: Argument<'_>) -> Result<Members> {
        let mut members = Vec::new();
        for pair in argument.read::<Vec<Vec<JsValue>>>()? {
            let name = pair[0].as_string().unwrap_or_default();
            let object = Argument { name: &name, value: &pair[1], ..argument }.read()?;
            members.push((name, object));
        }
        Ok(Members(members))
    }
}

fn as_place(object: &Object) -> Option<&RefCell<dyn Place>> {
    match object {
        Object::Tensor(tensor) => Some(&**tensor),
        Object::Param(param) => Some(&**param),
        Object::Optimizer(optimizer) => Some(&**optimizer),
        Object::Other(any) => Some(any.downcast_ref::<RefCell<QuantizedWeight>>()?),
        _ => None,
    }
}

impl Place for Members {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for (name, object) in &self.0 {
            if let Some(place) = as_place(object) {
                visitor.member(name, &*place.borrow());
            }
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        for (name, object) in &self.0 {
            if let Some(place) = as_place(object) {
                visitor.member(name, &mut *place.borrow_mut());
            }
        }
    }
}
