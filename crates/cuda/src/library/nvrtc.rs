//! NVRTC, which compiles CUDA C++ at run time.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::LazyLock;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult as _Returned};
use situ_core::{Result, error};

use super::search::Part;
use super::{Status, functions, majors, text};
use crate::translate::NVRTC_OPTIONS;

functions! {
    Functions like sys {
        nvrtcVersion(*mut c_int, *mut c_int);
        nvrtcGetNumSupportedArchs(*mut c_int);
        nvrtcGetSupportedArchs(*mut c_int);
        nvrtcCreateProgram(
            *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char,
            *const *const c_char
        );
        nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char);
        nvrtcDestroyProgram(*mut nvrtcProgram);
        nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
        nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
        nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
        nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
        nvrtcGetPTXSize(nvrtcProgram, *mut usize);
        nvrtcGetPTX(nvrtcProgram, *mut c_char);
    }
}

const PART: Part =
    Part { title: "NVRTC", stem: "nvrtc", companion: "nvrtc-builtins", wheel: "cuda-nvrtc" };

/// The compiler.
pub struct Nvrtc {
    functions: Functions,
    pub version: (c_int, c_int),
    /// The compute capabilities that it knows, such as 90 for 9.0.
    known: Vec<c_int>,
}

/// What to compile for.
#[derive(Clone, Copy)]
pub enum Architecture {
    /// Machine code, which any driver of the same major version loads.
    Cubin(c_int),
    /// For a card newer than the compiler, PTX that the driver compiles further.
    Ptx(c_int),
}

/// The compiler, or why there is none.
pub fn nvrtc() -> Result<&'static Nvrtc, String> {
    static NVRTC: LazyLock<Result<Nvrtc, String>> =
        LazyLock::new(|| PART.find(majors(), |library| Nvrtc::new(Functions::find_in(library)?)));
    NVRTC.as_ref().map_err(Clone::clone)
}

impl Nvrtc {
    fn new(functions: Functions) -> Result<Nvrtc, String> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer has room for what the call writes.
        let (status, known) = unsafe {
            _ = (functions.nvrtcVersion)(&mut major, &mut minor);
            _ = (functions.nvrtcGetNumSupportedArchs)(&mut count);
            let mut known = vec![0; count.max(1) as usize];
            ((functions.nvrtcGetSupportedArchs)(known.as_mut_ptr()), known)
        };
        match status {
            Status::SUCCESS => Ok(Nvrtc { functions, version: (major, minor), known }),
            Status(code) => Err(format!("it answers with error {code}")),
        }
    }

    /// What runs on a card of this compute capability, unless the card is too old.
    pub fn architecture(&self, capability: c_int) -> Option<Architecture> {
        let best = self.known.iter().copied().filter(|&known| known <= capability).max()?;
        Some(match best / 10 == capability / 10 {
            true => Architecture::Cubin(best),
            false => Architecture::Ptx(best),
        })
    }

    /// Everything that decides what `source` compiles to.
    pub fn recipe(&self, source: &str, architecture: Architecture) -> String {
        let (major, minor) = self.version;
        format!("NVRTC {major}.{minor} {}\n{source}", options(architecture).join(" "))
    }

    /// An image for the driver to load.
    pub fn compile(&self, source: &str, architecture: Architecture) -> Result<Vec<u8>> {
        let c_string = |text: &str| CString::new(text).map_err(|cause| refusal(&cause.to_string()));
        let source = c_string(source)?;
        let options = options(architecture);
        let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (nvrtc, mut program, none) = (&self.functions, ptr::null_mut(), ptr::null());
        // SAFETY: the strings outlive the calls, each output is as long as NVRTC says it must be,
        // and the program is used only between its creation and its destruction.
        unsafe {
            let name = c"situ.cu".as_ptr();
            let created =
                (nvrtc.nvrtcCreateProgram)(&mut program, source.as_ptr(), name, 0, none, none);
            if !created.is_success() {
                return Err(refusal(&format!("error {}", created.0)));
            }
            type Call<T> = unsafe extern "C" fn(nvrtcProgram, *mut T) -> Status;
            let output = |measure: Call<usize>, copy: Call<c_char>| {
                let mut size = 0;
                let mut bytes =
                    measure(program, &mut size).is_success().then(|| vec![0u8; size])?;
                (size > 0 && copy(program, bytes.as_mut_ptr().cast()).is_success()).then_some(bytes)
            };
            let status = (nvrtc.nvrtcCompileProgram)(program, options.len() as _, options.as_ptr());
            let image = match architecture {
                _ if !status.is_success() => None,
                Architecture::Cubin(_) => output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                Architecture::Ptx(_) => output(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
            };
            let image = image.ok_or_else(|| {
                let log = output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
                refusal(&format!("error {}: {}", status.0, text(&log.unwrap_or_default())))
            });
            _ = (nvrtc.nvrtcDestroyProgram)(&mut program);
            image
        }
    }
}

fn options(architecture: Architecture) -> Vec<String> {
    let target = match architecture {
        Architecture::Cubin(number) => format!("--gpu-architecture=sm_{number}"),
        Architecture::Ptx(number) => format!("--gpu-architecture=compute_{number}"),
    };
    NVRTC_OPTIONS.iter().map(ToString::to_string).chain([target]).collect()
}

fn refusal(log: &str) -> situ_core::Error {
    let words: Vec<_> = log.split_whitespace().take(100).collect();
    error!(
        Shader,
        "NVRTC refused a kernel ({}); use `gpu` or `cpu`, and report this",
        words.join(" ")
    )
}
