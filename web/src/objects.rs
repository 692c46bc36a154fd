//! What the engine holds for JavaScript, by handle.

use std::cell::RefCell;
use std::rc::Rc;

use situ::nn::Param;
use situ::optim::Optimizer;
use situ::{Gradients, Kernel, Tensor};

pub type Shared<T> = Rc<RefCell<T>>;

/// A clone is the same object. None is borrowed while JavaScript runs.
#[derive(Clone)]
pub enum Object {
    Tensor(Shared<Tensor>),
    Param(Shared<Param>),
    Gradients(Shared<Gradients>),
    Optimizer(Shared<dyn Optimizer>),
    Kernel(Kernel),
    /// Whatever else `situ/full` holds, as a `RefCell` of it.
    #[cfg(feature = "full")]
    Other(Rc<dyn std::any::Any>),
}

pub fn share<T>(value: T) -> Shared<T> {
    Rc::new(RefCell::new(value))
}

struct Objects {
    slots: Vec<Option<Object>>,
    free: Vec<u32>,
}

thread_local! {
    static OBJECTS: RefCell<Objects> =
        const { RefCell::new(Objects { slots: Vec::new(), free: Vec::new() }) };
}

pub fn insert(object: Object) -> u32 {
    OBJECTS.with_borrow_mut(|Objects { slots, free }| {
        let handle = free.pop().unwrap_or_else(|| {
            slots.push(None);
            slots.len() as u32 - 1
        });
        slots[handle as usize] = Some(object);
        handle
    })
}

pub fn get(handle: u32) -> Option<Object> {
    OBJECTS.with_borrow(|objects| objects.slots.get(handle as usize)?.clone())
}

pub fn remove(handle: u32) {
    // It is dropped outside the borrow, since a gradient rule may hold JavaScript's values.
    let _object = OBJECTS.with_borrow_mut(|Objects { slots, free }| {
        slots.get_mut(handle as usize)?.take().inspect(|_| free.push(handle))
    });
}

pub fn count() -> usize {
    OBJECTS.with_borrow(|objects| objects.slots.len() - objects.free.len())
}
