//! The calls of `js/training.ts`.

use js_sys::Function;
use situ::Tensor;
use situ::nn::Param;
use situ::optim::{Adam, AdamW, Optimizer, Sgd};
use situ::{Gradients, Options, PlaceExt};
use wasm_bindgen::JsValue;

use crate::arguments::Argument;
use crate::calls::Call;
use crate::host::Result;
use crate::objects::{Object, Shared, share};
use crate::options::build;

type Grads = Shared<Gradients>;
type AnyOptimizer = Shared<dyn Optimizer>;

macro_rules! adam {
    ($type:ident, $rate:ident, $options:ident) => {{
        let options = Argument { call: stringify!($type), name: "options", value: &$options };
        Object::Optimizer(share(build!(options, $type::new($rate), |adam| {
            betas(betas: Vec<f64>) => match betas[..] {
                [first, second] => adam.betas(first, second),
                _ => return Err(situ_core::error!(Argument, "`betas` must be two numbers").into()),
            },
            eps(eps: f64) => adam.eps(eps),
            weightDecay(decay: f64) => adam.weight_decay(decay),
        })))
    }};
}

pub const CALLS: &[Call] = calls! {
    noGrad(work: Function) => situ::no_grad(|| work.call0(&JsValue::UNDEFINED));
    gradient(this: Grads, leaf: Tensor) => this.borrow().get(&leaf);
    hasGradient(this: Grads, leaf: Tensor) => this.borrow().contains(&leaf);
    accumulate(this: Grads, other: Grads) => accumulate(&this, &other);
    clipNorm(this: Grads, max: f64) => this.borrow_mut().clip_norm(max);
    clipValue(this: Grads, max: f64) => this.borrow_mut().clip_value(max);

    newParam(value: Tensor) => Object::Param(share(Param::new(&value)?));
    setParam(this: Shared<Param>, value: Tensor) => this.borrow_mut().set(&value);
    moveTo(model: Vec<Object>, options: Options) => move_to(&model, options);

    newSgd(rate: f64, options: JsValue) => sgd(rate, &options);
    newAdam(rate: f64, options: JsValue) => adam!(Adam, rate, options);
    newAdamW(rate: f64, options: JsValue) => adam!(AdamW, rate, options);
    step(this: AnyOptimizer, model: Vec<Shared<Param>>, gradients: Grads) => step(&this, &model, &gradients);
    steps(this: AnyOptimizer) => this.borrow().steps();
    learningRate(this: AnyOptimizer) => this.borrow().learning_rate();
    setLearningRate(this: AnyOptimizer, rate: f64) => this.borrow_mut().set_learning_rate(rate);
};

fn sgd(rate: f64, value: &JsValue) -> Result<Object> {
    let options = Argument { call: "Sgd", name: "options", value };
    Ok(Object::Optimizer(share(build!(options, Sgd::new(rate), |sgd| {
        momentum(momentum: f64) => sgd.momentum(momentum),
        nesterov(nesterov: bool) => sgd.nesterov(nesterov),
        weightDecay(decay: f64) => sgd.weight_decay(decay),
    }))))
}

fn accumulate(sum: &Grads, other: &Grads) -> situ::Result<()> {
    // The two may be one.
    let other = other.borrow().clone();
    sum.borrow_mut().accumulate(&other)
}

fn step(optimizer: &AnyOptimizer, model: &[Shared<Param>], gradients: &Grads) -> situ::Result<()> {
    let mut params: Vec<Param> = model.iter().map(|param| param.borrow().clone()).collect();
    optimizer.borrow_mut().step(&mut params, &gradients.borrow())
}

fn move_to(model: &[Object], options: Options) -> situ::Result<()> {
    let (mut params, mut tensors) = (Vec::new(), Vec::new());
    for member in model {
        match member {
            Object::Param(param) => params.push(param.borrow().clone()),
            Object::Tensor(tensor) => tensors.push(tensor.borrow().clone()),
            _ => {}
        }
    }
    (&mut params, &mut tensors).move_to(options)?;
    for member in model.iter().rev() {
        if let Object::Tensor(held) = member {
            drop(tensors.pop().map(|tensor| held.replace(tensor)));
        }
    }
    Ok(())
}
