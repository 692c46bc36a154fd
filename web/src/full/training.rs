//! The calls of `checkpoint.ts`, `schedule.ts` and `autocast.ts` in `js/full`.

use js_sys::Function;
use situ::__private::{checkpoint_contents, load_checkpoint};
use situ::optim::{Optimizer, Schedule};
use situ::{DType, PlaceExt, Tensor};
use wasm_bindgen::JsValue;

use super::members::Members;
use crate::arguments::{Argument, FromJs};
use crate::calls::Call;
use crate::host::Result;
use crate::objects::Shared;
use crate::options::build;
use crate::results::ToJs;

type AnyOptimizer = Shared<dyn Optimizer>;

pub const CALLS: &[Call] = calls! {
    loadTensors(model: Members, tensors: Members) => { model }.load_tensors(tensors.tensors());
    checkpointContents(model: Members, optimizer: AnyOptimizer) => checkpoint_contents(&model, &*optimizer.borrow());
    loadCheckpoint(model: Members, optimizer: Option<AnyOptimizer>, tensors: Members) => {
        let (mut model, mut optimizer) = (model, optimizer.as_ref().map(|x| x.borrow_mut()));
        let optimizer = optimizer.as_deref_mut().map(|x| x as &mut dyn Optimizer);
        load_checkpoint("loadCheckpoint: the file", tensors.tensors(), &mut model, optimizer)
    };

    setSchedule(this: AnyOptimizer, schedule: Schedule) => this.borrow_mut().set_schedule(schedule);
    scheduleAt(this: Schedule, step: u64) => this.at(step);
    autocast(dtype: DType, work: Function) => situ::autocast(dtype, || Ok(work.call0(&JsValue::UNDEFINED)))?;
};

impl FromJs for Schedule {
    fn from_js(argument: Argument<'_>) -> Result<Schedule> {
        // `js/full/schedule.ts` gives the fields in this order.
        Ok(build!(argument, Schedule::constant(0.0), |schedule| {
            peak(peak: f64) => Schedule::constant(peak),
            steps(steps: u64) => Schedule::cosine(schedule.at(0), steps),
            warmup(steps: u64) => schedule.warmup(steps),
            floor(rate: f64) => schedule.floor(rate),
        }))
    }
}

impl ToJs for (String, Tensor) {
    fn to_js(self) -> Result<JsValue> {
        vec![self.0.to_js(), self.1.to_js()].to_js()
    }
}
