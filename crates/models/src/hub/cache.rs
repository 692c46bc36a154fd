//! A model's folder in the cache that Hugging Face's own clients use.
//!
//! Those clients do not check what they store, and take any 404 for a missing file. So Situ notes
//! under `.situ` what it has checked, and asks the Hub once about the rest.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use ring::digest::{self, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::{Deserialize, Serialize};

use super::Event;
use super::environment;
use super::repo::Listener;

/// What a file must be. A mirror may leave either out.
#[derive(Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub size: Option<u64>,
    /// The SHA-256 of a large file, or else the SHA-1 that git gives it.
    pub hash: Option<String>,
}

impl Fingerprint {
    pub fn matches(&self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        let has_size = self.size.is_none_or(|wanted| wanted == size);
        let Some(hash) = self.hash.as_ref().filter(|_| has_size) else { return Ok(has_size) };
        let (algorithm, opening) = match hash.len() {
            64 => (&SHA256, String::new()),
            _ => (&SHA1_FOR_LEGACY_USE_ONLY, format!("blob {size}\0")),
        };
        let (mut sum, mut piece) = (digest::Context::new(algorithm), vec![0; 1 << 20]);
        sum.update(opening.as_bytes());
        while let count @ 1.. = file.read(&mut piece)? {
            sum.update(&piece[..count]);
        }
        Ok(hex(sum.finish()) == *hash)
    }
}

/// What Situ has checked of a file.
#[derive(Serialize, Deserialize)]
enum Record {
    Absent,
    Sound { fingerprint: Fingerprint, version: (u64, SystemTime) },
}

/// What the cache knows of a file. `None` stands for one that the model does not have.
pub enum Cached {
    Checked(Option<PathBuf>),
    Unchecked(Option<PathBuf>),
    Damaged,
    Unknown,
}

pub struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(model: &str) -> Result<Cache> {
        let (root, name) =
            (environment::cache_folder()?, format!("models--{}", model.replace('/', "--")));
        Ok(Cache { folder: root.join(&name), locks: root.join(".locks").join(name) })
    }

    /// The commit at which the model stays.
    pub fn pinned(&self) -> Option<String> {
        parse_hex(&fs::read_to_string(self.folder.join("refs/main")).ok()?)
    }

    pub fn pin(&self, commit: &str) -> Result<()> {
        write(&self.folder.join("refs/main"), commit.as_bytes()).with_context(|| self.unwritable())
    }

    /// Where a file is, or would be.
    pub fn snapshot(&self, commit: &str, file: &str) -> PathBuf {
        self.path("snapshots", commit, file)
    }

    pub fn look_up(&self, commit: &str, file: &str) -> Cached {
        let path = self.snapshot(commit, file);
        let record = fs::read(self.path(".situ", commit, file)).unwrap_or_default();
        match (serde_json::from_slice(&record).ok(), version(&path)) {
            (Some(Record::Sound { version, .. }), Some(now)) if version == now => {
                Cached::Checked(Some(path))
            }
            // It has been written to, or only copied.
            (Some(Record::Sound { fingerprint, .. }), Some(_)) => {
                if !fingerprint.matches(&path).unwrap_or(false) {
                    return Cached::Damaged;
                }
                self.record(commit, file, Some(fingerprint));
                Cached::Checked(Some(path))
            }
            (Some(Record::Sound { .. }), None) => Cached::Damaged,
            (Some(Record::Absent), None) => Cached::Checked(None),
            (_, Some(_)) => Cached::Unchecked(Some(path)),
            (None, None) if self.path(".no_exist", commit, file).exists() => {
                Cached::Unchecked(None)
            }
            (None, None) => Cached::Unknown,
        }
    }

    /// Notes that the cached file has `fingerprint`, or that the model has no such file.
    pub fn record(&self, commit: &str, file: &str, fingerprint: Option<Fingerprint>) {
        // A read-only cache only means checking again next time, so failures are ignored.
        let marker = self.path(".no_exist", commit, file);
        let record = match (fingerprint, version(&self.snapshot(commit, file))) {
            (Some(fingerprint), Some(version)) => {
                _ = fs::remove_file(marker);
                Record::Sound { fingerprint, version }
            }
            (Some(_), None) => return,
            (None, _) => {
                _ = write(&marker, b"");
                Record::Absent
            }
        };
        _ = write(
            &self.path(".situ", commit, file),
            &serde_json::to_vec(&record).unwrap_or_default(),
        );
    }

    /// Where a download gathers, and the lock that keeps other programs from it. It waits for any
    /// that has the lock.
    pub fn claim(
        &self,
        commit: &str,
        file: &str,
        wanted: &Fingerprint,
        listener: &Listener,
    ) -> io::Result<(PathBuf, File)> {
        let by_place = || hex(digest::digest(&SHA256, format!("{commit}/{file}").as_bytes()));
        let name = wanted.hash.clone().unwrap_or_else(by_place);
        let (blobs, snapshot) = (self.folder.join("blobs"), self.snapshot(commit, file));
        for folder in [&blobs, &self.locks, snapshot.parent().unwrap_or(&blobs)] {
            fs::create_dir_all(folder)?;
        }
        let lock = File::create(self.locks.join(format!("{name}.lock")))?;
        // Without locks, two downloads may spoil each other, which the hash then shows.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            listener(Event::Waiting(file));
            lock.lock()?;
        }
        Ok((blobs.join(format!("{name}.incomplete")), lock))
    }

    pub fn unwritable(&self) -> String {
        format!("cannot write to {} (HF_HOME moves the cache)", self.folder.display())
    }

    fn path(&self, section: &str, commit: &str, file: &str) -> PathBuf {
        self.folder.join(section).join(commit).join(file)
    }
}

/// A commit or a hash. Since it becomes part of a path, nothing else may pass.
pub fn parse_hex(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit())).then(|| text.to_lowercase())
}

fn hex(digest: digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn version(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Writes a small file whole or not at all.
fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // A shared cache needs the usual permissions, which `tempfile` would not give.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}
