//! Replaces a file in one step, and clears away what killed saves left.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use situ_core::lock;

use super::{io_error, within};
use crate::Result;

const PREFIX: &str = ".situ-";
const SUFFIX: &str = ".partial";
/// As in Linux.
const MAX_LINKS: usize = 40;
/// The most entries of its folder that a save lists, on average.
const LISTED_PER_SAVE: usize = 1000;

/// Has `write` fill a new file beside the one that `path` leads to, and then renames it to that.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.flush().map_err(io_error)
    };
    let save = || {
        // This fails for links that the system will not follow, such as a stranger's in /tmp.
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            result => Some(result.map_err(io_error)?),
        };
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A rename would put a file in the place of a pipe or a device.
            return fill(&File::options().write(true).open(path).map_err(io_error)?);
        }
        let target = follow_links(path).map_err(io_error)?;
        let folder = target.parent().unwrap_or(&target);
        sweep(folder);
        let mut builder = tempfile::Builder::new();
        let partial = builder.prefix(PREFIX).suffix(SUFFIX).make_in(folder, create_locked);
        let mut partial = partial.map_err(io_error)?;
        if let Some(old) = old {
            inherit_access(partial.as_file(), &old);
        }
        fill(partial.as_file())?;
        // Without this, a power cut could leave the new name on an empty file.
        partial.as_file().sync_all().map_err(io_error)?;
        // On Windows, `persist` cannot replace a file that a reader has open.
        fs::rename(&partial, &target).map_err(io_error)?;
        partial.disable_cleanup(true);
        Ok(())
    };
    save().map_err(|error| within(format_args!("cannot save {path:?}"), error))
}

/// Where a chain of symbolic links ends. Unlike `canonicalize`, it needs no file there.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path = path.with_file_name(next);
    }
    Err(io::Error::other("its symbolic links go round in a circle; remove one"))
}

/// The lock tells other saves that the file is in use, and ends with this process.
fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    // Windows needs none, and would keep readers out. Where locks fail, nothing is swept.
    if !cfg!(windows) {
        _ = file.lock();
    }
    // If a sweep came before the lock, this error has `tempfile` try another name.
    path.exists().then_some(file).ok_or(io::ErrorKind::AlreadyExists.into())
}

/// Failures are ignored: some file systems keep no owners or permissions.
fn inherit_access(file: &File, old: &fs::Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, but any member of a group may choose it.
        _ = fchown(file, None, Some(old.gid()));
        _ = fchown(file, Some(old.uid()), None);
    }
    _ = file.set_permissions(old.permissions());
}

/// Removes the partial files in `folder` that no save is writing.
fn sweep(folder: &Path) {
    // To list a huge folder at every save would make filling it quadratic.
    static SAVES_TO_SKIP: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());
    if let Some(left @ 1..) = lock(&SAVES_TO_SKIP).get_mut(folder) {
        *left -= 1;
        return;
    }
    let mut listed = 0;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        listed += 1;
        if is_partial(&entry)
            && let Some(_claim) = claim(&entry.path())
        {
            _ = fs::remove_file(entry.path());
        }
    }
    if listed > LISTED_PER_SAVE {
        lock(&SAVES_TO_SKIP).insert(folder.to_owned(), listed / LISTED_PER_SAVE);
    }
}

fn is_partial(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let middle = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
    middle.is_some_and(|middle| middle.chars().all(|c| c.is_ascii_alphanumeric()))
        && entry.file_type().is_ok_and(|kind| kind.is_file())
}

/// Opens a partial file, unless a save is writing it.
#[cfg(windows)]
fn claim(path: &Path) -> Option<File> {
    use std::os::windows::fs::OpenOptionsExt;
    // Sharing nothing else fails while anyone has the file open.
    const FILE_SHARE_DELETE: u32 = 4;
    File::options().read(true).share_mode(FILE_SHARE_DELETE).open(path).ok()
}

/// Opens a partial file, unless a save is writing it.
#[cfg(not(windows))]
fn claim(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    (file.try_lock_shared().is_ok() && !is_open_elsewhere(path)).then_some(file)
}

/// Whether Linux lists the file among another process's. Situ 0.1 writes one without a lock.
#[cfg(not(windows))]
fn is_open_elsewhere(path: &Path) -> bool {
    let (Ok(path), Ok(own)) = (fs::canonicalize(path), fs::canonicalize("/proc/self")) else {
        return false;
    };
    let list = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|x| x.path());
    let others = list(PathBuf::from("/proc")).filter(|other| !other.is_symlink() && *other != own);
    let mut descriptors = others.flat_map(|process| list(process.join("fd")));
    descriptors.any(|descriptor| fs::read_link(descriptor).is_ok_and(|open| open == path))
}
