//! A case's inputs and args as Rust values.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use situ::{DType, Device, Options, Result, Scalar, Slice, Tensor};

use crate::malformed;

pub(crate) enum Input {
    Absent,
    Number(Value),
    Tensor(Tensor),
}

pub(crate) struct Arguments<'a> {
    pub inputs: Vec<Input>,
    pub named: &'a Map<String, Value>,
    pub device: &'a Device,
}

impl Arguments<'_> {
    pub fn optional(&self, position: usize) -> Option<&Tensor> {
        if let Some(Input::Tensor(tensor)) = self.inputs.get(position) {
            Some(tensor)
        } else {
            None
        }
    }

    pub fn tensor(&self, position: usize) -> Result<&Tensor> {
        self.optional(position)
            .ok_or_else(|| malformed(format!("input {position} must be a tensor")))
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        (0..self.inputs.len()).filter_map(|position| self.optional(position))
    }

    pub fn number(&self, position: usize) -> Result<Scalar> {
        match self.inputs.get(position) {
            Some(Input::Number(value)) => scalar(value),
            _ => Err(malformed(format!("input {position} is missing"))),
        }
    }

    /// The first input of a binary op. A number becomes a tensor with no axes, which promotes alike.
    pub fn left(&self) -> Result<Tensor> {
        if let Some(tensor) = self.optional(0) {
            return Ok(tensor.clone());
        }
        let mut options = Options::new().device(self.device);
        options.dtype = Some(self.tensor(1)?.dtype()).filter(|&dtype| dtype == DType::F64);
        Tensor::full((), self.number(0)?, options)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.named.get(name).unwrap_or(&Value::Null);
        T::deserialize(value).map_err(|error| malformed(format!("arg `{name}`: {error}")))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.get(name)
    }

    pub fn list(&self, name: &str) -> Result<Vec<i64>> {
        self.get(name)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        float(&self.get(name)?)
    }

    pub fn scalar(&self, name: &str) -> Result<Scalar> {
        scalar(&self.get(name)?)
    }

    pub fn optional_scalar(&self, name: &str) -> Result<Option<Scalar>> {
        self.get::<Option<Value>>(name)?.as_ref().map(scalar).transpose()
    }

    /// `dim` as a list, where `null` is every axis of the first input.
    pub fn axes(&self) -> Result<Vec<i64>> {
        match self.get("dim")? {
            Value::Null => Ok((0..self.tensor(0)?.rank() as i64).collect()),
            Value::Array(_) => self.list("dim"),
            _ => Ok(vec![self.int("dim")?]),
        }
    }

    pub fn range(&self) -> Result<Slice> {
        let end = self.get::<Option<i64>>("end")?.unwrap_or(i64::MAX);
        Ok(Slice::from(self.int("start")?..end).step(self.int("step")?))
    }

    /// The device, and `dtype` if that is given.
    pub fn options(&self) -> Result<Options> {
        Ok(self
            .get::<Option<String>>("dtype")?
            .unwrap_or_default()
            .parse::<Options>()?
            .device(self.device))
    }

    /// The meaning of an arg that is one of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let word: String = self.get(name)?;
        let found = choices.iter().find(|choice| choice.0 == word);
        found
            .map(|choice| choice.1)
            .ok_or_else(|| malformed(format!("arg `{name}` cannot be {word:?}")))
    }
}

fn float(value: &Value) -> Result<f64> {
    let parsed = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    parsed.ok_or_else(|| malformed(format!("{value} is not a number")))
}

fn scalar(value: &Value) -> Result<Scalar> {
    match (value.as_bool(), value.as_i64()) {
        (Some(truth), _) => Ok(truth.into()),
        (_, Some(integer)) => Ok(integer.into()),
        _ => float(value).map(Scalar::from),
    }
}
