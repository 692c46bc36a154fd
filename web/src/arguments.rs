//! JavaScript's values as Rust's. A wrong one is an error that names the call and the argument.

use js_sys::{Array, Function, Reflect, Uint8Array};
use situ::nn::Param;
use situ::optim::Optimizer;
use situ::{Gradients, Kernel, Scalar, Tensor};
use wasm_bindgen::{JsCast, JsValue};

use crate::host::{Result, Thrown, host};
use crate::objects::{self, Object, Shared};

/// Whole numbers up to this size are exact.
const MAX_SAFE_INTEGER: f64 = (1u64 << 53) as f64;
const DISPOSED: i32 = -1;

#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub call: &'a str,
    pub name: &'a str,
    pub value: &'a JsValue,
}

pub trait FromJs: Sized {
    fn from_js(argument: Argument<'_>) -> Result<Self>;
}

impl Argument<'_> {
    pub fn read<T: FromJs>(self) -> Result<T> {
        T::from_js(self)
    }

    #[cold]
    pub fn expected(self, wanted: &str) -> Thrown {
        let (Argument { call, name, .. }, found) = (self, host().describe(self.value));
        Thrown::new("Argument", &format!("{call}: `{name}` must be {wanted}, not {found}"))
    }

    /// Passes each field of a plain object to `take`, but for undefined ones. `take` says whether it
    /// knows the field, so that a misspelt one is not ignored.
    pub fn fields(
        self,
        known: &str,
        take: &mut dyn FnMut(Argument<'_>) -> Result<bool>,
    ) -> Result<()> {
        if self.value.is_null_or_undefined() {
            return Ok(());
        }
        for name in &host().keys_of(self.value).ok_or_else(|| self.expected("an object"))? {
            let (call, value) = (self.call, &Reflect::get(self.value, &name.into())?);
            if !value.is_null_or_undefined() && !take(Argument { call, name, value })? {
                let message = format!("{call}: there is no option `{name}`; there are:{known}");
                return Err(Thrown::new("Argument", &message));
            }
        }
        Ok(())
    }

    pub fn object(self) -> Result<Option<Object>> {
        match host().handle_of(self.value) {
            DISPOSED => {
                let Argument { call, name, .. } = self;
                let message = format!(
                    "{call}: `{name}` was disposed of, by `dispose`, `using` or the end of a \
                     `tidy`; return it from the `tidy`, or `keep` it"
                );
                Err(Thrown::new("Disposed", &message))
            }
            handle => Ok(objects::get(handle as u32)),
        }
    }

    pub fn tensor(self) -> Result<Option<Tensor>> {
        Ok(match self.object()? {
            Some(Object::Tensor(tensor)) => Some(tensor.borrow().clone()),
            Some(Object::Param(param)) => Some(Tensor::clone(&param.borrow())),
            _ => None,
        })
    }

    fn integer(self) -> Option<i64> {
        match self.value.as_f64() {
            Some(number) => whole(number),
            None => i64::try_from(self.value.clone()).ok(),
        }
    }

    fn scalar(self) -> Option<Scalar> {
        match self.value.as_f64() {
            // An integer would lose the sign of -0.
            Some(number) if number == 0.0 && number.is_sign_negative() => Some(number.into()),
            Some(number) => Some(whole(number).map_or(number.into(), Scalar::from)),
            None => self.value.as_bool().map(Scalar::from).or_else(|| Some(self.integer()?.into())),
        }
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.trunc() == number && number.abs() <= MAX_SAFE_INTEGER).then_some(number as i64)
}

/// Lines of `Type, "what it must be", |argument| the value or None;`.
macro_rules! conversions {
    ($($type:ty, $wanted:literal, |$argument:ident| $value:expr;)*) => {$(
        impl FromJs for $type {
            fn from_js($argument: Argument<'_>) -> Result<$type> {
                $value.ok_or_else(|| $argument.expected($wanted))
            }
        }
    )*};
}
pub(crate) use conversions;

macro_rules! held {
    ($argument:ident as $kind:ident) => {
        if let Some(Object::$kind(object)) = $argument.object()? { Some(object) } else { None }
    };
}

conversions! {
    bool, "a boolean", |x| x.value.as_bool();
    f64, "a number", |x| x.value.as_f64();
    i64, "an integer", |x| x.integer();
    u64, "an integer of 0 or more", |x| match x.integer() {
        Some(integer) => integer.try_into().ok(),
        None => x.value.is_bigint().then(|| x.value.clone().try_into().ok()).flatten(),
    };
    String, "a string", |x| x.value.as_string();
    Scalar, "a number, a bigint of 64 bits or a boolean", |x| x.scalar();
    Function, "a function", |x| x.value.dyn_ref().cloned();
    Uint8Array, "a Uint8Array", |x| x.value.dyn_ref().cloned();
    Tensor, "a tensor", |x| x.tensor()?;
    Kernel, "a kernel", |x| held!(x as Kernel);
    Object, "a tensor", |x| x.object()?;
    Shared<Param>, "a parameter", |x| held!(x as Param);
    Shared<Gradients>, "what `backward` gave", |x| held!(x as Gradients);
    Shared<dyn Optimizer>, "an optimizer", |x| held!(x as Optimizer);
    Operand, "a tensor or a number", |x| {
        x.tensor()?.map(Operand::Tensor).or_else(|| x.scalar().map(Operand::Scalar))
    };
}

pub enum Operand {
    Tensor(Tensor),
    Scalar(Scalar),
}

/// Gives `$body` the operand as whichever type it has.
macro_rules! either {
    ($operand:ident => $body:expr) => {
        match $operand {
            Operand::Tensor(ref $operand) => $body,
            Operand::Scalar($operand) => $body,
        }
    };
}
pub(crate) use either;

/// One integer or a list of them.
pub type Integers = Box<[i64]>;

impl FromJs for Integers {
    fn from_js(argument: Argument<'_>) -> Result<Integers> {
        match argument.integer() {
            Some(integer) => Ok([integer].into()),
            None if argument.value.is_array() => argument.read().map(Vec::into_boxed_slice),
            None => Err(argument.expected("an integer or an array of them")),
        }
    }
}

impl<T: FromJs> FromJs for Vec<T> {
    fn from_js(argument: Argument<'_>) -> Result<Vec<T>> {
        let array: &Array =
            argument.value.dyn_ref().ok_or_else(|| argument.expected("an array"))?;
        let mut items = Vec::new();
        for index in 0..array.length() {
            items.push(Argument { value: &array.get(index), ..argument }.read()?);
        }
        Ok(items)
    }
}

impl<T: FromJs> FromJs for Option<T> {
    fn from_js(argument: Argument<'_>) -> Result<Option<T>> {
        if argument.value.is_null_or_undefined() { Ok(None) } else { argument.read().map(Some) }
    }
}

impl FromJs for JsValue {
    fn from_js(argument: Argument<'_>) -> Result<JsValue> {
        Ok(argument.value.clone())
    }
}
