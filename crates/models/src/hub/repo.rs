//! One model's repository, and its files in the cache.

use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::cache::{Cache, Cached, Fingerprint};
use super::client::{Client, Description};
use super::download::Download;
use super::retry::retry;
use super::{Event, environment};

pub type Listener = Box<dyn Fn(Event<'_>)>;

const OFFLINE: &str = "HF_HUB_OFFLINE is set; unset it, or name a folder";

/// How hard to try to reach the Hub.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// For a file that is needed.
    Full,
    /// For a question whose answer the caller can do without.
    Little,
}

impl Patience {
    pub(super) fn tries(self) -> u32 {
        if self == Patience::Full { 5 } else { 2 }
    }

    fn time_limit(self) -> Option<Duration> {
        (self == Patience::Little).then_some(Duration::from_secs(5))
    }
}

/// A model's repository, and its folder in the cache.
pub struct Repo {
    pub(super) name: String,
    listener: Listener,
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

    /// Touches neither the network nor the disk, but to read the cached commit.
    pub fn new(name: &str, listener: Listener) -> Result<Repo> {
        let cache = Cache::new(name)?;
        let commit = cache.pinned().map_or_else(OnceCell::new, OnceCell::from);
        Ok(Repo {
            name: name.to_owned(),
            listener,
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

    /// The names at the top of the cached commit.
    pub(super) fn cached_files(&self) -> Vec<String> {
        let folder =
            self.commit.get().and_then(|commit| self.cache.snapshot(commit, "").read_dir().ok());
        folder
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect()
    }

    /// The files that the Hub lists.
    pub(super) fn files(&self) -> Result<Vec<String>> {
        ensure!(!environment::is_offline(), "{OFFLINE}");
        let revision = self.commit.get().map_or("main", String::as_str);
        let ask = || self.client().list(revision, None).cloned();
        let files = retry(Patience::Full.tries(), &self.listener, ask);
        files.with_context(|| format!("cannot list the files of {}", self.name))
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
        ensure!(!environment::is_offline(), "{OFFLINE}");
        ensure!(patience == Patience::Full || !self.is_down.get(), "the Hub does not answer");
        let revision = self.commit.get().map_or("main", String::as_str);
        let ask = || self.client().describe(revision, file, patience.time_limit());
        retry(patience.tries(), &self.listener, ask).inspect_err(|_| self.is_down.set(true))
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
        let (partial, _lock) =
            self.cache.claim(commit, file, wanted, &self.listener).with_context(unwritable)?;
        // Whoever had the lock may have fetched it.
        if wanted.matches(&path).unwrap_or(false) {
            return Ok(());
        }
        let (client, listener) = (self.client(), &self.listener);
        Download { client, listener, commit, file, wanted, partial: &partial }.run()?;
        fs::rename(partial, path).with_context(unwritable)
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| Client::new(&self.name))
    }
}
