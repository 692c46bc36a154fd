//! What a function does besides computing, so that a second run of it can be the same.

use std::cell::RefCell;

use situ_core::{LEAN, Layout, Result, ensure};

use crate::list_map::ListMap;
use crate::place::Variable;

thread_local! {
    /// The runs that this thread is inside, the outermost first.
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Script {
    /// Of its random draws, in order.
    keys: Vec<u64>,
    /// The parameters that it read, by address, each as it was then.
    parameters: ListMap<u64, (Variable, Version)>,
}

type Version = ((u64, Layout), bool);

fn version(variable: &Variable) -> Version {
    (variable.identity(), variable.requires_grad())
}

enum Run {
    First(Script),
    Again { keys: Vec<u64>, draws: usize },
}

impl Run {
    /// Does `work` inside this run, and gives the run back.
    fn around<T>(self, work: impl FnOnce() -> T) -> (T, Option<Run>) {
        struct Leave(usize);
        impl Drop for Leave {
            fn drop(&mut self) {
                RUNS.with_borrow_mut(|runs| runs.truncate(self.0));
            }
        }
        let _leave = Leave(RUNS.with_borrow(Vec::len));
        RUNS.with_borrow_mut(|runs| runs.push(self));
        (work(), RUNS.with_borrow_mut(Vec::pop))
    }
}

impl Script {
    pub fn write<T>(work: impl FnOnce() -> T) -> (T, Script) {
        match Run::First(Script::default()).around(work) {
            (result, Some(Run::First(script))) => (result, script),
            (result, _) => (result, Script::default()),
        }
    }

    /// Does `work` with the same draws as before, if its parameters are still the same.
    pub fn follow<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        for (variable, then) in self.parameters.values() {
            ensure!(
                version(variable) == *then,
                Argument,
                "backward: a parameter, {}, has changed since `recompute` read it; \
                 step, set, move or freeze it only after the backward pass",
                variable.summary()
            );
        }
        let (result, run) = Run::Again { keys: self.keys.clone(), draws: 0 }.around(work);
        let result = result?;
        ensure!(
            matches!(run, Some(Run::Again { keys, draws }) if draws == keys.len()),
            Argument,
            "backward: a function under `recompute` made other random draws the second time; \
             it must depend only on its inputs and on parameters"
        );
        Ok(result)
    }
}

/// The key of a random draw: the one that it had in the first run, or else a `new` one.
#[inline]
pub(crate) fn key(new: impl FnOnce() -> u64) -> u64 {
    if LEAN {
        return new();
    }
    RUNS.with_borrow_mut(|runs| {
        let again = runs.iter().rposition(|run| matches!(run, Run::Again { .. }));
        let key = match again.map(|place| &mut runs[place]) {
            Some(Run::Again { keys, draws }) => {
                *draws += 1;
                keys.get(*draws - 1).copied().unwrap_or_default()
            }
            _ => new(),
        };
        writing(runs).for_each(|script| script.keys.push(key));
        key
    })
}

/// Notes that a parameter is read.
#[inline]
pub(crate) fn note_read(variable: &Variable) {
    if !LEAN {
        RUNS.with_borrow_mut(|runs| {
            for Script { parameters, .. } in writing(runs) {
                parameters.get_or_insert(variable.address(), (variable.clone(), version(variable)));
            }
        });
    }
}

/// Whether this is a second run, which must change nothing.
#[inline]
pub(crate) fn is_repeat() -> bool {
    !LEAN && RUNS.with_borrow(|runs| runs.iter().any(|run| matches!(run, Run::Again { .. })))
}

/// The first runs inside the innermost second one.
fn writing(runs: &mut [Run]) -> impl Iterator<Item = &mut Script> {
    runs.iter_mut().rev().map_while(|run| match run {
        Run::First(script) => Some(script),
        Run::Again { .. } => None,
    })
}
