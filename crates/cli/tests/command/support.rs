//! Ways to run the command, and the models and references that the tests share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::Value;
use situ::{Device, Tensor};
use situ_cli::Source;
use tempfile::TempDir;

pub const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const DISTILGPT2: &str = "distilbert/distilgpt2";
pub const RESNET18: &str = "timm/resnet18.a1_in1k";
pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub fn situ(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_situ"));
    command.args(arguments).env_remove("SITU_DEVICE").env_remove("SITU_GPU_LIMITS");
    command
}

/// The command on `cpu`, on `gpu`, and on `gpu` within WebGPU's default limits.
pub fn on_every_device(arguments: &[&str]) -> [Command; 3] {
    let mut commands = ["cpu", "gpu", "gpu"].map(|device| {
        let mut command = situ(arguments);
        command.args(["--device", device]);
        command
    });
    commands[2].env("SITU_GPU_LIMITS", "webgpu");
    commands
}

/// What a test expects of a command.
pub trait Expect {
    /// It succeeds. Returns what it printed.
    fn text(&mut self) -> String;

    /// It succeeds, and prints JSON.
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// It fails with one line that contains `cause`, and prints nothing else.
    fn fails_with(&mut self, cause: &str);
}

impl Expect for Command {
    #[track_caller]
    fn text(&mut self) -> String {
        let Output { status, stdout, stderr } = self.output().unwrap();
        assert!(status.success(), "{self:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn fails_with(&mut self, cause: &str) {
        let Output { status, stdout, stderr } = self.output().unwrap();
        let error = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)), "{self:?} ended with {status}: {error}");
        assert!(error.starts_with("error: ") && error.contains(cause), "{self:?}: {error}");
        assert!(!error.trim_end().contains(char::is_control), "{self:?}: {error:?}");
        assert_eq!(stdout, b"", "{self:?}");
    }
}

pub fn reference_path(file: &str) -> String {
    format!("{}/tests/references/{file}", env!("CARGO_MANIFEST_DIR"))
}

pub fn reference(name: &str) -> Value {
    serde_json::from_slice(&fs::read(reference_path(&format!("{name}.json"))).unwrap()).unwrap()
}

/// Runs one of the scripts in `references` that need no PyTorch.
pub fn run_python(script: &str, arguments: &[&str]) {
    let installed = || Some(std::env::home_dir()?.join(".cache/situ/python/bin/python"));
    let python = std::env::var_os("SITU_TEST_PYTHON").map(PathBuf::from);
    let python = python.or(installed().filter(|path| path.exists())).unwrap_or("python3".into());
    Command::new(python).arg(reference_path(script)).args(arguments).text();
}

/// A GGUF file with its first string `old` changed. Tensors stay readable only if the length does.
pub fn respelled(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let [old, new] = [old, new].map(|x| [&(x.len() as u64).to_le_bytes(), x.as_bytes()].concat());
    let at = file.windows(old.len()).position(|bytes| bytes == old).unwrap();
    [&file[..at], &new, &file[at + old.len()..]].concat()
}

/// The files of one of the tiny models in `references`.
pub fn tiny_files(model: &str) -> BTreeMap<String, Vec<u8>> {
    let root = PathBuf::from(reference_path("tiny")).join(model);
    let mut files = BTreeMap::new();
    for folder in ["", "1_Pooling/"] {
        for entry in fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
            let name = format!("{folder}{}", entry.file_name().display());
            files.extend(fs::read(entry.path()).map(|content| (name, content)));
        }
    }
    files
}

/// Token ids, a row for each sequence.
pub fn batch_of(rows: &[impl AsRef<[u32]>], device: &Device) -> situ::Result<Tensor> {
    let ids = rows.iter().flat_map(AsRef::as_ref).map(|&id| i64::from(id)).collect();
    Tensor::from_vec(ids, [rows.len(), rows[0].as_ref().len()])?.to(device)
}

pub fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

#[track_caller]
pub fn assert_within(tolerance: f32, got: &[f32], want: &[f32], context: impl std::fmt::Debug) {
    assert_eq!(got.len(), want.len(), "{context:?}");
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance, "{context:?}: {got} is not {want} at {at}");
    }
}

/// A file of a model. Downloads take turns, so that tests do not each fetch the same weights.
pub fn fetch(model: &str, file: &str) -> PathBuf {
    static DOWNLOAD: Mutex<()> = Mutex::new(());
    let _turn = DOWNLOAD.lock().unwrap_or_else(PoisonError::into_inner);
    Source::new(model).unwrap().required(file).unwrap()
}

/// This process's CPU and GPU, for one test at a time, since their statistics are shared.
pub fn devices() -> (MutexGuard<'static, ()>, [Device; 2]) {
    static DEVICES: Mutex<()> = Mutex::new(());
    let turn = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    (turn, [Device::cpu(), Device::gpu(0).unwrap()])
}

/// A temporary folder, such as a model's that a test alters.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// A folder with a model's `config.json`, its weights and the `other` files.
    pub fn of(model: &str, other: &[&str]) -> Folder {
        let folder = Folder::new();
        for file in ["config.json", "model.safetensors"].iter().chain(other) {
            let (from, to) = (fs::canonicalize(fetch(model, file)).unwrap(), folder.join(file));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).unwrap();
        }
        folder
    }

    /// A copy of one of the tiny models in `references`.
    pub fn tiny(model: &str) -> Folder {
        let folder = Folder::new();
        tiny_files(model).iter().for_each(|(file, content)| drop(folder.write(file, content)));
        folder
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, file: &str) -> String {
        format!("{}/{file}", self.path())
    }

    /// Writes a new file, never through a link to the cache's, and returns its path.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.join(file);
        let _ = fs::remove_file(&path);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Sets keys in JSON files. `files` maps each file's name to them.
    pub fn set(&self, files: &Value) {
        fn merge(old: &mut Value, new: &Value) {
            match new.as_object().filter(|_| old.is_object()) {
                Some(keys) => keys.iter().for_each(|(key, value)| merge(&mut old[key], value)),
                None => *old = new.clone(),
            }
        }
        for (file, keys) in files.as_object().unwrap() {
            let old = fs::read(self.join(file)).unwrap_or("{}".into());
            let mut settings = serde_json::from_slice(&old).unwrap();
            merge(&mut settings, keys);
            self.write(file, settings.to_string());
        }
    }

    pub fn edit_config(&self, edit: impl FnOnce(&mut Value)) {
        let mut config =
            serde_json::from_slice(&fs::read(self.join("config.json")).unwrap()).unwrap();
        edit(&mut config);
        self.write("config.json", config.to_string());
    }
}
