//! Finds a model's files, in a folder or on the Hub.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind::NotFound;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use situ::{Device, Tensor};
use situ_models::Weights;
use situ_models::hub::{self, Patience, Repo};

use crate::settings::Settings;
use crate::{terminal, text};

const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// Where a model comes from.
pub struct Source {
    name: String,
    /// `None` if `name` is a folder.
    repo: Option<Repo>,
    patience: Patience,
    has_noted_gap: Cell<bool>,
}

impl Source {
    /// Takes `name` as a folder if there is one, and otherwise as a name on the Hub.
    pub fn new(name: &str) -> Result<Source> {
        let path = Path::new(name);
        let repo = if path.is_dir() {
            None
        } else if path.exists() {
            bail!("{name} is a file; give --model the folder that holds config.json")
        } else if Repo::is_name(name) {
            Some(Repo::new(name, Box::new(terminal::download_listener()))?)
        } else {
            bail!("`{name}` is neither a folder nor a model's name, such as `owner/model`")
        };
        Ok(Source {
            name: name.to_owned(),
            repo,
            patience: Patience::Full,
            has_noted_gap: false.into(),
        })
    }

    /// Gives up on the Hub soon, for files that the command can do without.
    pub(crate) fn impatient(self) -> Source {
        Source { patience: Patience::Little, ..self }
    }

    /// Reads `config.json`, which must be of `model_type`, or have none for `None`.
    pub(crate) fn config(&self, model_type: Option<&str>, wanted: &str) -> Result<Settings> {
        let config = self.settings("config.json")?;
        let found: Option<String> = config.get("model_type")?;
        if found.as_deref() != model_type {
            let found = found.or(config.get("architecture")?);
            let found = found.map_or("has no model_type".into(), |name| format!("is for `{name}`"));
            bail!("the config.json of {} {found}, but this command runs {wanted}", self.name);
        }
        if model_type.is_some() {
            // What transformers follows for any kind of model.
            config.allow_only(&json!({
                "auto_map": null,
                "pruned_heads": null,
                "quantization_config": null,
                "transformers_weights": WEIGHTS,
            }))?;
            ensure!(
                self.side_settings("adapter_config.json")?.is_empty(),
                "{} has an adapter_config.json; merge the adapter into the weights",
                self.name
            );
        }
        Ok(config)
    }

    /// Reads a file of settings that the model must have.
    pub(crate) fn settings(&self, file: &str) -> Result<Settings> {
        Ok(Settings::new(file, self.json(file)?))
    }

    /// Reads a file of settings that the model may have. Without the file there are none.
    ///
    /// Not every program that caches a model fetches these. Such a model still runs offline.
    pub(crate) fn side_settings(&self, file: &str) -> Result<Settings> {
        let cached = self
            .repo
            .as_ref()
            .filter(|repo| [WEIGHTS, WEIGHTS_INDEX].iter().any(|file| repo.has_cached(file)));
        let cached = cached.filter(|repo| !repo.has_cached(file));
        let path = match self.find(file, cached.map_or(self.patience, |_| Patience::Little)) {
            Err(error) if cached.is_some_and(Repo::is_out_of_reach) => {
                if !self.has_noted_gap.replace(true) {
                    terminal::report("note", &format!("using only the cached settings: {error:#}"));
                }
                None
            }
            path => path?,
        };
        Ok(Settings::new(file, path.map(|path| parse(&path)).transpose()?.unwrap_or_default()))
    }

    /// Reads a JSON file that the model must have.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        parse(&self.required(file)?)
    }

    /// Reads a JSON file that the model may have.
    pub fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.find(file, self.patience)?.map(|path| parse(&path)).transpose()
    }

    /// Opens the weights, in one file or in shards, for loading onto `device`.
    pub fn weights(&self, device: &Device) -> Result<Weights> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        let is_sharded = |repo: &Repo| repo.has_cached(WEIGHTS_INDEX) && !repo.has_cached(WEIGHTS);
        if !self.repo.as_ref().is_some_and(is_sharded)
            && let Some(path) = self.find(WEIGHTS, self.patience)?
        {
            return Ok(Weights::open(path, device)?);
        }
        let index = self.find(WEIGHTS_INDEX, self.patience)?.with_context(|| {
            format!("{} has no {WEIGHTS}; convert its weights to safetensors", self.name)
        })?;
        for shard in parse::<Index>(&index)?.weight_map.into_values().collect::<BTreeSet<_>>() {
            self.required(&shard)?;
        }
        Ok(Weights::open(index, device)?)
    }

    /// The path of a file that the model must have.
    pub fn required(&self, file: &str) -> Result<PathBuf> {
        self.find(file, self.patience)?.with_context(|| match (&self.repo, file) {
            (Some(_), "config.json") => {
                format!("there is no folder {}, and no such model on the Hub", self.name)
            }
            _ => format!("{} has no {file}", self.name),
        })
    }

    fn find(&self, file: &str, patience: Patience) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files, which anyone may have written.
        let is_inside = Path::new(file).components().all(|c| matches!(c, Component::Normal(_)));
        ensure!(is_inside, "{} refers to {file}, which is outside its folder", self.name);
        match &self.repo {
            Some(repo) => repo.fetch(file, patience),
            // A link to nowhere is a file that cannot be read, and not one that the model lacks.
            None => match Path::new(&self.name).join(file) {
                path if path.symlink_metadata().is_err_and(|error| error.kind() == NotFound) => {
                    Ok(None)
                }
                path => Ok(Some(path)),
            },
        }
    }
}

/// The file or folder of a language model, which is downloaded if `name` is no path.
pub fn language_model(name: &str) -> Result<PathBuf> {
    let path = Path::new(name);
    if path.exists() {
        return Ok(path.into());
    }
    let is_local = name.ends_with(".gguf")
        && (name.matches('/').count() < 2 || path.parent().is_some_and(Path::is_dir));
    ensure!(!is_local, "there is no file {name}; one on the Hub is named `owner/model/file.gguf`");
    Ok(hub::fetch(name, terminal::download_listener())?)
}

/// The values that a model gave. Damage to its weights shows only here.
pub fn read_output(output: &Tensor) -> Result<Vec<f32>> {
    let values = output.to_vec::<f32>()?;
    ensure!(
        values.iter().all(|value| value.is_finite()),
        "the model gave values that are not numbers; its weights may be damaged"
    );
    Ok(values)
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = text::read(path)?;
    ensure!(
        !text.starts_with("version https://git-lfs"),
        "{} is a Git LFS pointer; run `git lfs pull`",
        path.display()
    );
    serde_json::from_str(&text).map_err(|error| {
        let problem = if error.is_data() { "cannot be used" } else { "is not valid JSON" };
        anyhow!("{} {problem}: {error}", path.display())
    })
}
