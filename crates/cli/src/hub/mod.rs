//! Downloads files from the Hugging Face Hub into the cache that its own clients use.
//!
//! A model stays at the commit in the cache's `refs/main`, so its files always belong together
//! and a cached model needs no network.

mod cache;
mod client;
mod download;
mod environment;
mod retry;

use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::cache::{Cache, Cached, Fingerprint};
use self::client::{Client, Description};
use self::download::Download;
use self::retry::retry;

/// How hard to try to reach the Hub.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Full,
    /// For a question whose answer the command can do without.
    Little,
}

impl Patience {
    fn tries(self) -> u32 {
        if self == Patience::Full { 5 } else { 2 }
    }

    fn time_limit(self) -> Option<Duration> {
        (self == Patience::Little).then_some(Duration::from_secs(5))
    }
}

/// A model's repository, and its folder in the cache.
pub struct Repo {
    name: String,
    cache: Cache,
    client: OnceCell<Client>,
    commit: OnceCell<String>,
    /// Set once the Hub has failed, so that questions of little patience do not each wait for it.
    is_down: Cell<bool>,
}

impl Repo {
    /// Whether `name` has the form `model` or `owner/model`.
    pub fn is_name(name: &str) -> bool {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        name.splitn(2, '/').all(is_part)
    }

    pub fn new(name: &str) -> Result<Repo> {
        let cache = Cache::new(name)?;
        let commit = cache.pinned().map_or_else(OnceCell::new, OnceCell::from);
        Ok(Repo {
            name: name.to_owned(),
            cache,
            client: OnceCell::new(),
            commit,
            is_down: false.into(),
        })
    }

    /// Whether the cache holds `file`, checked or not.
    pub fn has_cached(&self, file: &str) -> bool {
        self.commit.get().is_some_and(|commit| self.cache.snapshot(commit, file).is_file())
    }

    /// Whether the Hub has failed to answer in this run, or may not be asked.
    pub fn is_out_of_reach(&self) -> bool {
        self.is_down.get() || environment::is_offline()
    }

    /// The path of `file`, downloaded if need be, or `None` if the model has no such file.
    pub fn fetch(&self, file: &str, patience: Patience) -> Result<Option<PathBuf>> {
        let cached =
            self.commit.get().map_or(Cached::Unknown, |commit| self.cache.look_up(commit, file));
        let mut task = "download";
        let described = match cached {
            Cached::Checked(path) => return Ok(path),
            Cached::Unchecked(path) => match self.describe(file, Patience::Little) {
                Err(_) => return Ok(path),
                described => described,
            },
            Cached::Damaged => {
                task = "replace the damaged";
                self.describe(file, patience)
            }
            Cached::Unknown => self.describe(file, patience),
        };
        let fetched = described.and_then(|described| self.bring(file, described));
        fetched.with_context(|| format!("cannot {task} {file} of {}", self.name))
    }

    fn describe(&self, file: &str, patience: Patience) -> Result<Description> {
        ensure!(
            !environment::is_offline(),
            "HF_HUB_OFFLINE is set; unset it, or give --model a folder"
        );
        ensure!(patience == Patience::Full || !self.is_down.get(), "the Hub does not answer");
        let revision = self.commit.get().map_or("main", String::as_str);
        let ask = || self.client().describe(revision, file, patience.time_limit());
        retry(patience.tries(), ask).inspect_err(|_| self.is_down.set(true))
    }

    /// Makes the cache agree with what the Hub has said of `file`.
    fn bring(&self, file: &str, described: Description) -> Result<Option<PathBuf>> {
        let commit = self.commit.get().cloned().or(described.commit);
        let Some(wanted) = described.fingerprint else {
            commit.inspect(|commit| self.cache.record(commit, file, None));
            return Ok(None);
        };
        let commit = commit.context("the server is not a Hugging Face Hub")?;
        let path = self.cache.snapshot(&commit, file);
        if !wanted.matches(&path).unwrap_or(false) {
            self.download(&commit, file, &wanted)?;
        }
        self.cache.record(&commit, file, Some(wanted));
        if self.commit.set(commit.clone()).is_ok() {
            self.cache.pin(&commit)?;
        }
        Ok(Some(path))
    }

    fn download(&self, commit: &str, file: &str, wanted: &Fingerprint) -> Result<()> {
        let (path, unwritable) = (self.cache.snapshot(commit, file), || self.cache.unwritable());
        let (partial, _lock) = self.cache.claim(commit, file, wanted).with_context(unwritable)?;
        // Whoever had the lock may have fetched it.
        if wanted.matches(&path).unwrap_or(false) {
            return Ok(());
        }
        Download { client: self.client(), commit, file, wanted, partial: &partial }.run()?;
        fs::rename(partial, path).with_context(unwritable)
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| Client::new(&self.name))
    }
}
