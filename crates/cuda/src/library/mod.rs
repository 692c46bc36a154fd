//! NVIDIA's three libraries, loaded when they are first needed.
//!
//! The types and signatures are cudarc's. Its loader is not used: it knows no folders, tries the
//! names of one CUDA version only, and panics on a missing symbol in the middle of work.

mod cublas;
mod driver;
mod nvrtc;
mod search;

use std::ffi::c_int;

pub use cublas::{Cublas, cublas};
pub use driver::{Driver, driver};
pub use nvrtc::{Architecture, Nvrtc, nvrtc};

/// The major versions of CUDA that Situ runs on, newest first.
const MAJORS: [c_int; 2] = [13, 12];

/// Those whose libraries the driver and the cards can run. CUDA 13 dropped the cards before Turing.
fn majors() -> &'static [c_int] {
    match crate::card::capabilities().any(|capability| capability < 75) {
        true => &MAJORS[1..],
        false => driver().map_or(&MAJORS[..], Driver::majors),
    }
}

/// What a call returns. Unlike cudarc's enums, it can hold the codes of later versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Status = Status(0);

    pub fn is_success(self) -> bool {
        self == Status::SUCCESS
    }
}

/// An opaque handle of one of the libraries.
pub struct Handle<T>(pub *mut T);

// SAFETY: the libraries take their handles on any thread, and Rust never reads through one.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

/// Declares a table of a library's functions, all found at once. Those `like` a module of cudarc
/// must have the parameters that it gives them.
macro_rules! functions {
    ($table:ident like $sys:ident { $($name:ident($($ty:ty),*);)* }
     $(and { $($other:ident($($other_ty:ty),*);)* })?) => {
        $(const _: unsafe fn($($ty),*) -> _Returned = $sys::$name;)*
        $crate::library::functions!($table { $($name($($ty),*);)* $($($other($($other_ty),*);)*)? });
    };
    ($table:ident { $($name:ident($($ty:ty),*);)* }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($ty),*) -> $crate::library::Status,)*
        }

        impl $table {
            fn find_in(library: &'static libloading::Library) -> Result<$table, String> {
                Ok($table {$(
                    // SAFETY: this is the function's type in CUDA's headers, and the library
                    // stays loaded.
                    $name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("it lacks ", stringify!($name)))?,
                )*})
            }
        }
    };
}
use functions;

/// The text in a buffer that a library has filled.
pub fn text(bytes: &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}
