//! What a later run should not work out again: compiled kernels, and the winners of tuning.
//!
//! A file is [`MAGIC`], the CRC-32 of the rest, the recipe that it was made from, a zero byte and
//! the image. One that differs in any of these is a miss, and so is any failure to read it.

use std::fs;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The last character is the version of the format.
const MAGIC: &[u8] = b"SITU-KC1";
const EXTENSION: &str = "kernel";
/// Past this size, a process that adds to the cache first removes the oldest files.
const MAX_BYTES: u64 = 512 << 20;

/// A folder of images, each under its recipe.
pub struct Cache {
    folder: PathBuf,
    pruned: Once,
}

impl Cache {
    /// The cache in `SITU_CACHE` or else in the user's cache folder, unless it is turned off.
    pub fn of_user() -> Option<Cache> {
        let variable = |name| std::env::var_os(name).filter(|x| !x.is_empty()).map(PathBuf::from);
        let folder = variable("SITU_CACHE").or_else(|| {
            let own = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            Some(own.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("situ/kernels"))
        })?;
        (!folder.as_os_str().eq_ignore_ascii_case("off")).then(|| Cache::at(folder))
    }

    /// The cache in `folder`, which need not exist.
    pub fn at(folder: PathBuf) -> Cache {
        Cache { folder, pruned: Once::new() }
    }

    fn path(&self, recipe: &str) -> PathBuf {
        let (sum, len) = (crc32fast::hash(recipe.as_bytes()), recipe.len());
        self.folder.join(format!("{sum:08x}-{len:x}.{EXTENSION}"))
    }

    /// The image that was stored under `recipe`, if it is whole.
    pub fn load(&self, recipe: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.path(recipe)).ok()?;
        let (sum, rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
        let image = rest.strip_prefix(recipe.as_bytes())?.strip_prefix(&[0])?;
        (u32::from_le_bytes(*sum) == crc32fast::hash(rest)).then(|| image.to_vec())
    }

    /// A cache that cannot be written only costs time, so failures are ignored.
    pub fn store(&self, recipe: &str, image: &[u8]) {
        static WRITES: AtomicUsize = AtomicUsize::new(0);
        self.pruned.call_once(|| self.prune(MAX_BYTES));
        let rest = [recipe.as_bytes(), &[0], image].concat();
        let file = [MAGIC, &crc32fast::hash(&rest).to_le_bytes(), &rest].concat();
        // Other processes see the whole file or none.
        let (process, write) = (std::process::id(), WRITES.fetch_add(1, Relaxed));
        let draft = self.folder.join(format!("draft-{process}-{write}.{EXTENSION}"));
        let stored = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(&draft, file))
            .and_then(|()| fs::rename(&draft, self.path(recipe)));
        if stored.is_err() {
            _ = fs::remove_file(draft);
        }
    }

    /// Keeps the newest files that fit in `bytes`.
    fn prune(&self, bytes: u64) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let path =
                Some(entry.path()).filter(|path| path.extension() == Some(EXTENSION.as_ref()))?;
            let about = entry.metadata().ok()?;
            Some((about.modified().ok()?, about.len(), path))
        };
        let mut files: Vec<_> = entries.filter_map(describe).collect();
        files.sort();
        let mut total = 0;
        for (_, len, path) in files.into_iter().rev() {
            total += len;
            if total > bytes {
                _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn cache_in(folder: &tempfile::TempDir) -> Cache {
        Cache::at(folder.path().join("new folder"))
    }

    #[test]
    fn the_format_is_version_1_and_any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(&folder);
        cache.store("recipe", b"image");
        let path = cache.path("recipe");
        let file = fs::read(&path).unwrap();
        // The checksum is zlib's.
        assert_eq!(file, b"SITU-KC1\x62\x6a\xf6\x2erecipe\0image");
        assert_eq!(cache.load("recipe").unwrap(), b"image");
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &file[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.load("recipe"), None);
            }
        }
        fs::write(cache.path("recip"), &file).unwrap();
        assert_eq!(cache.load("recip"), None);
    }

    #[test]
    fn pruning_removes_the_oldest_kernels_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(&folder);
        for (age, recipe) in [(30, "a"), (10, "b"), (20, "c")] {
            cache.store(recipe, &[0; 1000]);
            let file = fs::File::options().write(true).open(cache.path(recipe)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        fs::write(cache.folder.join("notes.txt"), [0; 9000]).unwrap();
        cache.prune(2500);
        assert_eq!(["a", "b", "c"].map(|recipe| cache.load(recipe).is_some()), [false, true, true]);
        assert!(cache.folder.join("notes.txt").exists());
    }
}
