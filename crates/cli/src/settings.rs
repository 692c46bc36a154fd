//! A JSON file of a model's settings. One that changes the answer is followed or refused.

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::terminal::excerpt;

#[derive(Clone, Default)]
pub struct Settings {
    /// Where they are, for messages.
    place: String,
    values: Map<String, Value>,
}

impl Settings {
    /// Python writes `null` for a setting that was left alone, so such keys are dropped.
    pub fn new(place: &str, mut values: Map<String, Value>) -> Settings {
        values.retain(|_, value| !value.is_null());
        values.values_mut().for_each(drop_zero_fractions);
        Settings { place: place.to_owned(), values }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parse =
            |value| T::deserialize(value).map_err(|error| anyhow!("{}: {error}", self.quote(key)));
        self.values.get(key).map(parse).transpose()
    }

    /// As [`Settings::get`], for a value that must pass `test`, which `rule` puts into words.
    pub fn get_if<T: DeserializeOwned>(
        &self,
        key: &str,
        rule: &str,
        test: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        match self.get(key)? {
            Some(value) if !test(&value) => bail!("{}, but it must be {rule}", self.quote(key)),
            value => Ok(value),
        }
    }

    /// The settings inside `key`.
    pub fn section(&self, key: &str) -> Result<Settings> {
        Ok(Settings::new(&format!("`{key}` in {}", self.place), self.get(key)?.unwrap_or_default()))
    }

    /// All of them, as a struct.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&self.values)
            .map_err(|error| anyhow!("{} cannot be used: {error}", self.place))
    }

    /// Has the value of `alias`, if there is one, stand for `key`.
    pub fn rename(&mut self, alias: &str, key: &str) {
        if let Some(value) = self.values.remove(alias) {
            self.values.insert(key.to_owned(), value);
        }
    }

    /// Refuses each key of the object `supported` that is set to anything but its value there.
    pub fn allow_only(&self, supported: &Value) -> Result<()> {
        for (key, wanted) in supported.as_object().into_iter().flatten() {
            let Some(value) = self.values.get(key) else { continue };
            if value != wanted && !is_blank(value) {
                let only =
                    if wanted.is_null() { String::new() } else { format!(" (only {wanted})") };
                bail!("{}, which this command does not support{only}", self.quote(key));
            }
        }
        Ok(())
    }

    /// As [`Settings::allow_only`], and also refuses any other key that is not `known`. It suits a
    /// file whose keys are all arguments of the model.
    pub fn allow_nothing_but(&self, known: &[&str], supported: &Value) -> Result<()> {
        let others = self.values.keys().filter(|key| !known.contains(&key.as_str()));
        self.allow_only(&others.map(|key| (key, supported[key].clone())).collect())
    }

    /// Refuses `key`, and says why.
    pub fn refuse<T>(&self, key: &str, reason: &str) -> Result<T> {
        bail!("{}, {reason}", self.quote(key))
    }

    fn quote(&self, key: &str) -> String {
        let value = self.values.get(key).unwrap_or(&Value::Null);
        format!("{} sets `{key}` to {}", self.place, excerpt(&value.to_string(), 60))
    }
}

/// JSON has one kind of number, so `8.0` must do wherever `8` does.
fn drop_zero_fractions(value: &mut Value) {
    if let Some(number) = value.as_f64().filter(|&number| number == f64::from(number as i32)) {
        *value = (number as i32).into();
    }
    value.as_array_mut().into_iter().flatten().for_each(drop_zero_fractions);
}

fn is_blank(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
