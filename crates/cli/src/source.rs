//! Finds a model's files, in a folder or on the Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use situ::{Device, Tensor};
use situ_models::Weights;
use tokenizers::Tokenizer;

use crate::hub::Repo;
use crate::text;

const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// Where a model comes from.
pub struct Source {
    name: String,
    /// `None` if `name` is a folder.
    repo: Option<Repo>,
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
            Some(Repo::new(name)?)
        } else {
            bail!("`{name}` is neither a folder nor a model's name, such as `owner/model`")
        };
        Ok(Source { name: name.to_owned(), repo })
    }

    /// Reads `config.json`, which must be of `model_type`, or have none for `None`.
    pub fn config<T: DeserializeOwned>(&self, model_type: Option<&str>, wanted: &str) -> Result<T> {
        let path = self.required("config.json")?;
        let config: Value = parse(&path)?;
        let found = config["model_type"].as_str();
        if found != model_type {
            let found = found.or(config["architecture"].as_str());
            let found = found.map_or("has no model_type".into(), |name| format!("is for `{name}`"));
            bail!("the config.json of {} {found}, but this command runs {wanted}", self.name);
        }
        parse(&path)
    }

    /// Reads a JSON file that the model must have.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        parse(&self.required(file)?)
    }

    /// Reads a JSON file that the model may have.
    pub fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.find(file, Repo::fetch_optional)?.map(|path| parse(&path)).transpose()
    }

    /// Reads the tokenizer, without the padding and truncation that its file may ask for.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let mut tokenizer: Tokenizer = self.json("tokenizer.json")?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        Ok(tokenizer)
    }

    /// Opens the weights, in one file or in shards, for loading onto `device`.
    pub fn weights(&self, device: &Device) -> Result<Weights> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        let has_index = self.find(WEIGHTS_INDEX, |repo, file| Ok(repo.cached(file)))?.is_some();
        if !has_index && let Some(path) = self.find(WEIGHTS, Repo::fetch)? {
            return Ok(Weights::open(path, device)?);
        }
        let index = self.find(WEIGHTS_INDEX, Repo::fetch)?.with_context(|| {
            format!("{} has no {WEIGHTS}; convert its weights to safetensors", self.name)
        })?;
        for shard in parse::<Index>(&index)?.weight_map.into_values().collect::<BTreeSet<_>>() {
            self.required(&shard)?;
        }
        Ok(Weights::open(index, device)?)
    }

    /// The path of a file that the model must have.
    pub fn required(&self, file: &str) -> Result<PathBuf> {
        self.find(file, Repo::fetch)?.with_context(|| match (&self.repo, file) {
            (Some(_), "config.json") => {
                format!("there is no folder {}, and no such model on the Hub", self.name)
            }
            _ => format!("{} has no {file}", self.name),
        })
    }

    fn find(&self, file: &str, on_hub: Lookup) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files, which anyone may have written.
        let is_inside = Path::new(file).components().all(|c| matches!(c, Component::Normal(_)));
        ensure!(is_inside, "{} refers to {file}, which is outside its folder", self.name);
        match &self.repo {
            Some(repo) => on_hub(repo, file),
            None => Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.exists())),
        }
    }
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

type Lookup = fn(&Repo, &str) -> Result<Option<PathBuf>>;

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
