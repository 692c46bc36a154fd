//! Downloads files from the Hugging Face Hub into the cache that its own clients use.
//!
//! A model stays at the commit in the cache's `refs/main`, so its files always belong together
//! and a cached model needs no network.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::{Method, Request};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::terminal;

const MAX_REDIRECTS: usize = 10;

/// A model's repository, and its folder in the cache.
pub struct Repo {
    name: String,
    folder: PathBuf,
    agent: LazyCell<Agent>,
}

/// The Hub's answer for a file that it has.
struct Answer {
    body: Body,
    commit: Option<String>,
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
        let folder = cache_folder()?.join(format!("models--{}", name.replace('/', "--")));
        Ok(Repo { name: name.to_owned(), folder, agent: LazyCell::new(agent) })
    }

    /// The path of `file`, if it is in the cache.
    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.path("snapshots", &self.commit()?, file)).filter(|path| path.is_file())
    }

    /// Like [`Repo::fetch`], but remembers that a file is absent, so as not to ask again.
    pub fn fetch_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        let marker = self.commit().map(|commit| self.path(".no_exist", &commit, file));
        if marker.as_ref().is_some_and(|marker| marker.exists()) {
            return Ok(self.cached(file));
        }
        let path = self.fetch(file)?;
        if let (None, Some(marker)) = (&path, marker) {
            // A read-only cache only means asking again next time.
            let _ = self.store(&marker, io::empty());
        }
        Ok(path)
    }

    /// The path of `file`, downloaded if need be, or `None` if the Hub has no such file.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cached(file) {
            return Ok(Some(path));
        }
        self.download(file).with_context(|| format!("cannot download {file} of {}", self.name))
    }

    fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        ensure!(
            !["1", "true", "on", "yes"].contains(&offline.as_str()),
            "HF_HUB_OFFLINE is set; unset it, or give --model a folder"
        );
        let pinned = self.commit();
        let commit = match &pinned {
            Some(commit) => commit.clone(),
            // Some mirrors name the commit only in answer to HEAD.
            None => match self.request(Method::HEAD, "main", file)? {
                Some(answer) => answer.commit.context("the server is not a Hugging Face Hub")?,
                None => return Ok(None),
            },
        };
        let Some(Answer { body, .. }) = self.request(Method::GET, &commit, file)? else {
            return Ok(None);
        };
        let path = self.path("snapshots", &commit, file);
        let bar = terminal::download_progress(file, body.content_length());
        self.store(&path, bar.wrap_read(body.into_reader()))?;
        if pinned.is_none() {
            self.store(&self.folder.join("refs/main"), commit.as_bytes())?;
        }
        Ok(Some(path))
    }

    /// Follows redirects by hand, since only the Hub's own answer names the commit.
    fn request(&self, method: Method, revision: &str, file: &str) -> Result<Option<Answer>> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let hub = format!("{}/", endpoint.trim_end_matches('/'));
        let mut url = format!("{hub}{}/resolve/{revision}/{file}", self.name);
        let mut commit = None;
        for _ in 0..MAX_REDIRECTS {
            let mut request = Request::builder().method(&method).uri(&url);
            if let Some(token) = variable("HF_TOKEN").filter(|_| url.starts_with(&hub)) {
                request = request.header("authorization", format!("Bearer {}", token.trim()));
            }
            let response = self.agent.run(request.body(())?).with_context(|| {
                format!("no answer from {endpoint} (without a network, give --model a folder)")
            })?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            commit = commit.or(header("x-repo-commit").and_then(parse_commit));
            url = match (response.status().as_u16(), header("location")) {
                (200, _) => return Ok(Some(Answer { body: response.into_body(), commit })),
                (301..=308, Some(path)) if path.starts_with('/') => {
                    url.split('/').take(3).collect::<Vec<_>>().join("/") + path
                }
                (301..=308, Some(location)) => location.to_owned(),
                (404, _) => return Ok(None),
                (401 | 403, _) => bail!(
                    "there is no such model or folder, or the model is private; \
                     check the name, or set HF_TOKEN"
                ),
                _ => bail!("the Hub answered {}; try again later", response.status()),
            };
        }
        bail!("{endpoint} keeps redirecting")
    }

    /// Writes `path` whole or not at all, so an interrupted download is never taken for a file.
    fn store(&self, path: &Path, mut content: impl Read) -> Result<()> {
        let blobs = self.folder.join("blobs");
        let unwritable =
            || format!("cannot write to {} (HF_HOME moves the cache)", self.folder.display());
        for folder in [Some(blobs.as_path()), path.parent()].into_iter().flatten() {
            fs::create_dir_all(folder).with_context(unwritable)?;
        }
        let mut partial = tempfile::Builder::new()
            .suffix(".incomplete")
            .make_in(blobs, |path| File::create_new(path))
            .with_context(unwritable)?;
        io::copy(&mut content, partial.as_file_mut()).context("the transfer stopped part way")?;
        partial.as_file().sync_all().with_context(unwritable)?;
        partial.persist(path).map(drop).map_err(|failure| failure.error).with_context(unwritable)
    }

    fn commit(&self) -> Option<String> {
        parse_commit(&fs::read_to_string(self.folder.join("refs/main")).ok()?)
    }

    fn path(&self, section: &str, commit: &str, file: &str) -> PathBuf {
        self.folder.join(section).join(commit).join(file)
    }
}

fn parse_commit(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit())).then(|| text.to_owned())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache_folder() -> Result<PathBuf> {
    let under = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
    under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/huggingface/hub")))
        .context("there is no home folder for the model cache; set HF_HOME")
}

fn agent() -> Agent {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far sooner")]
    let provider = rustls::crypto::ring::default_provider();
    // The system's trust store also knows the authority of a company's proxy.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider.into());
    let patience = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("situ/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_per_read(Some(Duration::from_secs(patience.unwrap_or(60).into())))
        .build()
        .into()
}
