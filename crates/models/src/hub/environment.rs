//! The variables and the saved token that Hugging Face's own clients follow.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

pub fn endpoint() -> String {
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    endpoint.trim_end_matches('/').to_owned()
}

pub fn is_offline() -> bool {
    is_on("HF_HUB_OFFLINE")
}

/// How long to wait for more data.
pub fn timeout() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(30).into())
}

pub fn cache_folder() -> Result<PathBuf> {
    let named = variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE"));
    let folder = named.map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
    folder.context("there is no home folder for the model cache; set HF_HOME")
}

/// `HF_TOKEN`, or else the token that `hf auth login` saved.
pub fn token() -> Option<String> {
    let saved = || {
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from);
        let path = path.or_else(|| Some(home()?.join("token")));
        let bytes =
            std::fs::read(path.filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))?).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    let token =
        variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    token.split_whitespace().next().map(str::to_owned)
}

fn home() -> Option<PathBuf> {
    let under = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
    under("HF_HOME", "")
        .or_else(|| under("XDG_CACHE_HOME", "huggingface"))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/huggingface")))
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
