//! The calls of `js/full/replay.ts`.

use js_sys::Function;
use situ::__private::{Recordings, schedule};
use situ::Tensor;
use situ::optim::LearningRate;
use wasm_bindgen::JsValue;

use super::held::{Handle, hold};
use super::members::Members;
use crate::arguments::Argument;
use crate::calls::Call;
use crate::host::{Result, Thrown, host};
use crate::objects::Object;
use crate::results::ToJs;

pub const CALLS: &[Call] = calls! {
    newReplay() => hold(Replay::default());
    runReplay(this: Handle<Replay>, state: Members, inputs: Vec<Tensor>, step: Function, is_stale: bool) => run(&this, state, inputs, &step, is_stale);
    replays(this: Handle<Replay>) => this.0.borrow().recordings.replays;
    obstacle(this: Handle<Replay>) => this.0.borrow().recordings.obstacle.clone().map(|error| Thrown::from(error).0);
};

#[derive(Default)]
struct Replay {
    recordings: Recordings,
    /// A recording holds its optimizers' schedules, which JavaScript can change at any time.
    schedules: Vec<LearningRate>,
}

fn schedules(state: &Members) -> Vec<LearningRate> {
    let of_optimizer = |(_, object): &(String, Object)| match object {
        Object::Optimizer(optimizer) => Some(schedule(&*optimizer.borrow())),
        _ => None,
    };
    state.0.iter().filter_map(of_optimizer).collect()
}

fn run(
    Handle(shared): &Handle<Replay>,
    mut state: Members,
    mut inputs: Vec<Tensor>,
    step: &Function,
    is_stale: bool,
) -> situ::Result<Vec<Tensor>> {
    // It is taken out, since nothing may be borrowed while the step's JavaScript runs.
    let Replay { mut recordings, schedules: before } = shared.take();
    let schedules = schedules(&state);
    if is_stale || schedules != before {
        recordings.clear();
    }
    let results = recordings
        .run(&mut state, &mut inputs, |_, inputs| apply(step, inputs).map_err(Thrown::postpone));
    shared.replace(Replay { recordings, schedules });
    results
}

/// `step` gives new handles, and disposes of those that it is given.
fn apply(step: &Function, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let value = &step.call1(&JsValue::UNDEFINED, &inputs.to_vec().to_js()?)?;
    let results = Argument { call: "run", name: "the step's result", value }.read();
    host().dispose(value);
    results
}
