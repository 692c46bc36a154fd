//! Objects of any type that JavaScript holds by handle.

use std::rc::Rc;

use crate::arguments::{Argument, FromJs};
use crate::host::Result;
use crate::objects::{Object, Shared, share};

/// An argument that [`hold`] made of a `T`.
pub struct Handle<T>(pub Shared<T>);

pub fn hold<T: 'static>(value: T) -> Object {
    Object::Other(share(value))
}

impl<T: 'static> FromJs for Handle<T> {
    fn from_js(argument: Argument<'_>) -> Result<Handle<T>> {
        let held = match argument.object()? {
            Some(Object::Other(any)) => Rc::downcast(any).ok(),
            _ => None,
        };
        held.map(Handle).ok_or_else(|| argument.expected("an object of this class"))
    }
}
