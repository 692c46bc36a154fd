//! Downloads files from the Hugging Face Hub into the cache that its own clients use.
//!
//! A model stays at the commit in the cache's `refs/main`, so its files always belong together
//! and a cached model needs no network.
//!
//! ```no_run
//! let path = situ_models::hub::fetch("HuggingFaceTB/SmolLM2-135M-Instruct", |_| {})?;
//! # Ok::<(), situ::Error>(())
//! ```

mod cache;
mod client;
mod download;
mod environment;
mod repo;
mod retry;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

#[doc(hidden)]
pub use self::repo::{Patience, Repo};
use crate::decoder::Config;
use crate::decoder::folder::{Settings, WEIGHTS, WEIGHTS_INDEX};
use crate::error;

/// Of a repository's GGUF files, the first whose name has one of these is taken.
const PREFERRED: [&str; 4] = ["q4_k_m", "q8_0", "q4_0", "gguf"];
const SIDE_FILES: [&str; 4] = [
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "adapter_config.json",
];

/// What happens during a download.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Some more of a file has arrived.
    #[allow(missing_docs)]
    Progress { file: &'a str, bytes: u64, total: Option<u64> },
    /// A transfer has ended, whole or not.
    Stopped,
    /// A request has failed, and will be tried again. The text says why and when.
    Retrying(&'a str),
    /// Another program is downloading this file.
    Waiting(&'a str),
}

/// The path of a language model, for `LanguageModel::open`. It is downloaded unless it is cached.
///
/// | `name` | Gives |
/// |---|---|
/// | `owner/model` | Its safetensors, or if it has none its GGUF file, preferably Q4_K_M. |
/// | `owner/model:Q8_0` | The GGUF file with that word in its name. |
/// | `owner/model/file.gguf` | That file. |
pub fn fetch(name: &str, listener: impl Fn(Event<'_>) + 'static) -> situ::Result<PathBuf> {
    let (repo, wanted) = match name.match_indices('/').nth(1).map(|(at, _)| at).or(name.find(':')) {
        Some(at) => (&name[..at], Some(&name[at + 1..])),
        None => (name, None),
    };
    if !Repo::is_name(repo) {
        return Err(error!(
            Argument,
            "`{name}` is neither a file, a folder nor a model's name, such as `owner/model`"
        ));
    }
    let fetched = Repo::new(repo, Box::new(listener)).and_then(|repo| match wanted {
        None if repo.cached_files().iter().any(|file| is_model(file))
            && !repo.has_cached(WEIGHTS) =>
        {
            gguf(&repo, None)
        }
        None => safetensors(&repo)?.map_or_else(|| gguf(&repo, None), Ok),
        wanted => gguf(&repo, wanted),
    });
    fetched.map_err(|cause| cause.downcast().unwrap_or_else(|cause| error!(Io, "{cause:#}")))
}

/// Some names come from the model's own files, which anyone may have written.
fn required(repo: &Repo, file: &str) -> Result<PathBuf> {
    let is_inside = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(is_inside, "{} refers to {file}, which is outside its folder", repo.name);
    repo.fetch(file, Patience::Full)?.with_context(|| format!("{} has no {file}", repo.name))
}

/// The folder, unless the repository has no weights for transformers.
fn safetensors(repo: &Repo) -> Result<Option<PathBuf>> {
    let Some(mut folder) = repo.fetch("config.json", Patience::Full)? else { return Ok(None) };
    folder.pop();
    // A model that cannot run is refused before its weights arrive. Beside GGUF files, the
    // config.json is often a stub.
    if let Err(refusal) = Config::open(&folder) {
        let has_gguf = || repo.files().is_ok_and(|files| files.iter().any(|file| is_model(file)));
        let is_stub = refusal.kind() == situ::ErrorKind::Format && has_gguf();
        return if is_stub { Ok(None) } else { Err(refusal.into()) };
    }
    let was_cached = repo.has_cached(WEIGHTS) || repo.has_cached(WEIGHTS_INDEX);
    if repo.has_cached(WEIGHTS_INDEX) || repo.fetch(WEIGHTS, Patience::Full)?.is_none() {
        if repo.fetch(WEIGHTS_INDEX, Patience::Full)?.is_none() {
            return Ok(None);
        }
        let shards: BTreeMap<String, String> =
            Settings::open(&folder, WEIGHTS_INDEX)?.required("weight_map")?;
        for shard in shards.values().collect::<BTreeSet<_>>() {
            required(repo, shard)?;
        }
    }
    required(repo, "tokenizer.json")?;
    for file in SIDE_FILES {
        // Not every program that caches a model fetches these. Such a model still runs offline.
        match repo.fetch(file, if was_cached { Patience::Little } else { Patience::Full }) {
            Err(_) if was_cached && repo.is_out_of_reach() => {}
            fetched => _ = fetched?,
        }
    }
    Ok(Some(folder))
}

fn is_model(file: &str) -> bool {
    file.ends_with(".gguf") && !file.contains("mmproj") && !file.contains("imatrix")
}

/// Whether `tag` is a whole word of the name, as F16 is not of BF16, nor Q4_0 of Q4_0_8_8.
fn has_tag(file: &str, tag: &str) -> bool {
    let (file, tag) = (file.to_lowercase(), tag.to_lowercase());
    file.match_indices(&tag).any(|(at, _)| {
        !file[..at].ends_with(char::is_alphanumeric)
            && !file[at + tag.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
    })
}

fn gguf(repo: &Repo, wanted: Option<&str>) -> Result<PathBuf> {
    let choose = |mut files: Vec<String>| {
        files.retain(|file| is_model(file));
        files.sort_by_key(|file| (file.len(), file.clone()));
        let tags = if wanted.is_some() { wanted.as_slice() } else { &PREFERRED };
        tags.iter().find_map(|tag| files.iter().find(|file| has_tag(file, tag))).cloned()
    };
    let named = wanted.filter(|file| file.ends_with(".gguf")).map(str::to_owned);
    let file = match named.or_else(|| choose(repo.cached_files())) {
        Some(file) => Some(file),
        None => choose(repo.files()?),
    };
    let Some(file) = file else {
        match wanted {
            Some(tag) => {
                bail!("{} has no GGUF file with `{tag}` as a whole word of its name", repo.name)
            }
            None => {
                bail!("{} has neither a config.json with {WEIGHTS}, nor a GGUF file", repo.name)
            }
        }
    };
    let numbered = file.strip_suffix(".gguf").and_then(|stem| stem.rsplit_once("-of-"));
    if let Some(((stem, _), parts)) =
        numbered.and_then(|(x, n)| Some((x.rsplit_once('-')?, n.parse::<u16>().ok()?)))
    {
        for part in 1..=parts {
            required(repo, &format!("{stem}-{part:05}-of-{parts:05}.gguf"))?;
        }
    }
    required(repo, &file)
}
