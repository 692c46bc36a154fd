//! Where NVIDIA's libraries may lie, and what they are called.

use std::error::Error;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

/// Lists the only folders that NVRTC and cuBLAS are taken from.
const VARIABLE: &str = "SITU_CUDA_LIBRARIES";

/// A library of the CUDA toolkit.
pub struct Part {
    /// What people call it.
    pub title: &'static str,
    pub stem: &'static str,
    /// The stem of a library in the same folder, which this one asks the system for by name.
    pub companion: &'static str,
    /// Its package on PyPI, less `nvidia-`.
    pub wheel: &'static str,
}

/// The first copy of the driver that `accept` takes, or else why the first one was refused.
pub fn find_driver<T>(
    accept: impl Fn(&'static Library) -> Result<T, String>,
) -> Result<T, Option<String>> {
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    let folders = named_folders().unwrap_or_default().into_iter().chain([PathBuf::new()]);
    first(folders.map(|folder| folder.join(name)), accept)
}

impl Part {
    /// The first copy of one of these major versions that `accept` takes, or else how to get one.
    pub fn find<T>(
        &self,
        majors: &[c_int],
        accept: impl Fn(&'static Library) -> Result<T, String>,
    ) -> Result<T, String> {
        let folders = named_folders().unwrap_or_else(|| self.usual_folders());
        let paths = folders.iter().flat_map(|folder| {
            majors.iter().map(|&major| (major, folder.join(self.file_name(major))))
        });
        let paths = paths.map(|(major, path)| {
            self.load_companion(&path, major);
            path
        });
        first(paths, accept).map_err(|refusal| {
            let Part { title, wheel, .. } = self;
            let problem = match refusal {
                Some(refusal) => format!("cannot be used ({refusal})"),
                None if named_folders().is_some() => format!("is not in {VARIABLE}"),
                None => "is missing".into(),
            };
            let major = majors.first().copied().unwrap_or_default();
            let suffix = if major == 12 { "-cu12" } else { "" };
            format!(
                "{title} {problem}; install the CUDA {major} toolkit, or run \
                 `pip install nvidia-{wheel}{suffix}` and set {VARIABLE} to the folder with {}",
                self.file_name(major)
            )
        })
    }

    fn file_name(&self, major: c_int) -> String {
        match self.stem {
            "nvrtc" if cfg!(windows) => format!("nvrtc64_{major}0_0.dll"),
            stem if cfg!(windows) => format!("{stem}64_{major}.dll"),
            stem => format!("lib{stem}.so.{major}"),
        }
    }

    /// The system does not look beside a library for its companion, but finds one that is loaded.
    fn load_companion(&self, library: &Path, major: c_int) {
        let Some(folder) = library.parent().filter(|_| library.is_file()) else { return };
        let start = match cfg!(windows) {
            true => format!("{}64_{major}", self.companion),
            false => format!("lib{}.so.{major}", self.companion),
        };
        for path in entries(folder, &start) {
            drop(open(&path));
        }
    }

    /// The empty path stands for the system's own search.
    fn usual_folders(&self) -> Vec<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let within =
            |root: PathBuf| ["lib64", "lib", "bin/x64", "bin", "bin/x86_64"].map(|x| root.join(x));
        let beside_program = env::current_exe().ok().and_then(|path| Some(path.parent()?.into()));
        let mut folders = Vec::from_iter(beside_program);
        folders
            .extend(["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).flat_map(within));
        folders.push(PathBuf::new());
        for prefix in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable) {
            folders.extend([prefix.join("lib"), prefix.join("Library/bin")]);
            for python in entries(&prefix.join("lib"), "python3").chain([prefix.join("Lib")]) {
                let wheels = python.join("site-packages/nvidia");
                let own = self.wheel.replace('-', "_");
                folders
                    .extend([wheels.join("cu13"), wheels.join(own)].into_iter().flat_map(within));
            }
        }
        if cfg!(unix) {
            folders.extend(["/usr/local/cuda/lib64", "/opt/cuda/lib64"].map(PathBuf::from));
        }
        folders
    }
}

fn named_folders() -> Option<Vec<PathBuf>> {
    let list = env::var_os(VARIABLE)?;
    let folders: Vec<_> = env::split_paths(&list).flat_map(std::path::absolute).collect();
    Some(folders).filter(|folders| !folders.is_empty())
}

/// What `folder` holds under names that begin with `start`.
fn entries(folder: &Path, start: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let start = start.to_owned();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(&start))
        .map(|entry| entry.path())
}

fn first<T>(
    paths: impl Iterator<Item = PathBuf>,
    accept: impl Fn(&'static Library) -> Result<T, String>,
) -> Result<T, Option<String>> {
    let mut refusal = None;
    for path in paths {
        let why = match open(&path).map(&accept) {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(why)) => why,
            Err(why) if path.is_absolute() && path.exists() => why,
            Err(_) => continue,
        };
        let path = path.display().to_string();
        refusal.get_or_insert(if why.starts_with(&path) { why } else { format!("{path}: {why}") });
    }
    Err(refusal)
}

/// A library is never unloaded, since its threads and exit handlers would outlive it.
fn open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: loading runs the library's initialisers, and NVIDIA's have no preconditions.
    match unsafe { Library::new(path.as_os_str()) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(error.source().unwrap_or(&error).to_string()),
    }
}
