//! The real NVRTC, which needs no card.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
use situ_cuda::translate::NVRTC_OPTIONS;

type Program = *mut c_void;
type Text = *const c_char;
type Create = unsafe extern "C" fn(*mut Program, Text, Text, i32, *const Text, *const Text) -> i32;
type Compile = unsafe extern "C" fn(Program, i32, *const Text) -> i32;
type Destroy = unsafe extern "C" fn(*mut Program) -> i32;
type Get<T> = unsafe extern "C" fn(Program, *mut T) -> i32;

static NVRTC: LazyLock<Library> = LazyLock::new(|| {
    let folder = std::env::var_os("SITU_TEST_NVRTC").map(PathBuf::from);
    let folder = folder.expect("SITU_TEST_NVRTC should name NVRTC's folder; see docs/testing.md");
    let load = |stem: &str| {
        let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let path = paths.find(|path| path.file_name().unwrap().to_string_lossy().starts_with(stem));
        // SAFETY: NVIDIA's libraries have no initialiser that asks anything of the caller.
        unsafe { Library::new(path.unwrap_or_else(|| panic!("no {stem} in {folder:?}"))) }.unwrap()
    };
    // NVRTC looks for it by name, and finds it if it is loaded.
    std::mem::forget(load("libnvrtc-builtins.so"));
    load("libnvrtc.so")
});

pub struct Compiled {
    pub ptx: String,
    /// What the assembler says of registers and local memory.
    pub log: String,
}

impl Compiled {
    /// The number before `what` in the log, such as `bytes spill stores`.
    pub fn figure(&self, what: &str) -> u32 {
        let before = self.log.split_once(what).unwrap_or_else(|| panic!("{}", self.log)).0;
        before.split_whitespace().last().unwrap().parse().unwrap()
    }
}

/// Compiles `source` to a cubin for `architecture`, and panics with the log if that fails.
pub fn compile(name: &str, source: &str, architecture: &str) -> Compiled {
    let architecture = format!("--gpu-architecture={architecture}");
    let options = [NVRTC_OPTIONS, &[&architecture, "--ptxas-options=-v"]].concat();
    let options: Vec<_> = options.into_iter().map(|it| CString::new(it).unwrap()).collect();
    let options: Vec<_> = options.iter().map(|it| it.as_ptr()).collect();
    let text = CString::new(source).unwrap();
    // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and each output has
    // the size that NVRTC asked for.
    unsafe {
        let mut program = null_mut();
        let create = NVRTC.get::<Create>("nvrtcCreateProgram").unwrap();
        assert_eq!(create(&mut program, text.as_ptr(), null(), 0, null(), null()), 0);
        let compile = NVRTC.get::<Compile>("nvrtcCompileProgram").unwrap();
        let status = compile(program, options.len() as i32, options.as_ptr());
        let output = |getter: &str| {
            let mut size = 0;
            NVRTC.get::<Get<usize>>(&format!("{getter}Size")).unwrap()(program, &mut size);
            let mut bytes = vec![0u8; size + 1];
            NVRTC.get::<Get<u8>>(getter).unwrap()(program, bytes.as_mut_ptr());
            CStr::from_bytes_until_nul(&bytes).unwrap().to_string_lossy().into_owned()
        };
        let log = output("nvrtcGetProgramLog");
        assert_eq!(status, 0, "NVRTC refuses {name} with {architecture}:\n{log}");
        let ptx = output("nvrtcGetPTX");
        NVRTC.get::<Destroy>("nvrtcDestroyProgram").unwrap()(&mut program);
        Compiled { ptx, log }
    }
}
