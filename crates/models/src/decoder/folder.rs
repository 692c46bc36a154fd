//! The files of a model that transformers has saved.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use situ::Result;

use crate::error;

pub const WEIGHTS: &str = "model.safetensors";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// The text of a file, if it exists.
pub fn read(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) if text.starts_with("version https://git-lfs") => {
            Err(error!(Format, "{path:?} is a Git LFS pointer; run `git lfs pull`"))
        }
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(cause) if cause.kind() == NotFound && !path.is_symlink() => Ok(None),
        Err(cause) => Err(error!(Io, "cannot read {path:?}: {cause}")),
    }
}

/// A JSON object of settings.
#[derive(Clone, Default)]
pub struct Settings {
    /// What messages call it.
    name: String,
    values: Map<String, Value>,
}

impl Settings {
    /// Without the file there are none.
    pub fn open(folder: &Path, name: &str) -> Result<Settings> {
        let path = folder.join(name);
        let values = read(&path)?.map(|text| serde_json::from_str(&text)).transpose();
        let values =
            values.map_err(|cause| error!(Format, "{path:?} is not valid JSON: {cause}"))?;
        Ok(Settings { name: name.into(), values: values.unwrap_or_default() })
    }

    /// Whether the key is there, even as `null`.
    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Python writes `null` for what was left alone. JSON has one kind of number, so `8.0` is `8`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.values.get(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let whole = value.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < 1e15);
        let parsed = T::deserialize(whole.map(|x| Value::from(x as i64)).as_ref().unwrap_or(value));
        parsed
            .map(Some)
            .map_err(|cause| self.refusal(key, &format!("which cannot be used ({cause})")))
    }

    pub fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| error!(Format, "{} lacks `{key}`", self.name))
    }

    /// The settings inside `key`, if there are any.
    pub fn section(&self, key: &str) -> Result<Option<Settings>> {
        let name = format!("`{key}` in {}", self.name);
        Ok(self.get(key)?.map(|values| Settings { name, values }))
    }

    /// Refuses `key` if it is set to anything but `supported`.
    pub fn allow_only(&self, key: &str, supported: Value) -> Result<()> {
        match self.get::<Value>(key)? {
            Some(value) if value != supported => Err(self.refusal(key, "which is not supported")),
            _ => Ok(()),
        }
    }

    pub fn refusal(&self, key: &str, reason: &str) -> situ::Error {
        let value = self.values.get(key).unwrap_or(&Value::Null).to_string();
        error!(Unsupported, "{} sets `{key}` to {value:.60}, {reason:.200}", self.name)
    }
}
