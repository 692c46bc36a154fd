//! Users' WGSL functions, which are steps of programs.

use std::sync::{Arc, Mutex};

use crate::lock;

/// Like a pipeline, each distinct one stays for good.
static FUNCTIONS: Mutex<Vec<Arc<Function>>> = Mutex::new(Vec::new());

/// A pure function of scalars.
#[derive(Debug, PartialEq, Eq)]
pub struct Function {
    /// The user's name for it.
    pub name: String,
    /// Its name in `source`.
    pub symbol: String,
    /// It and what it uses, under names that no other text has.
    pub source: String,
    /// Whether the text has a loop.
    pub has_loops: bool,
}

/// Stands for a [`Function`] in a program. Equal functions have one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(u32);

impl FunctionId {
    /// The id of `function`.
    pub fn of(function: Function) -> FunctionId {
        let mut all = lock(&FUNCTIONS);
        let place = all.iter().position(|known| **known == function).unwrap_or(all.len());
        if place == all.len() {
            all.push(Arc::new(function));
        }
        FunctionId(place as u32)
    }

    /// What it stands for.
    pub fn function(self) -> Arc<Function> {
        lock(&FUNCTIONS)[self.0 as usize].clone()
    }
}
