//! The one error type.

use std::fmt;
use std::sync::Arc;

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Sizes or ranks do not fit each other.
    Shape,
    /// The op does not take this dtype, or dtypes that must agree differ.
    DType,
    /// An axis is out of range or repeated.
    Axis,
    /// An index is out of range.
    Index,
    /// Any other invalid argument.
    Argument,
    /// The operands are committed to different devices.
    IncompatibleDevices,
    /// The named device does not exist.
    NoSuchDevice,
    /// The transfer guard refused an implicit copy.
    Transfer,
    /// The device or this build cannot do it.
    Unsupported,
    /// The call would have to wait, which a browser does not allow.
    WouldBlock,
    /// The device, or its memory budget, has no room.
    OutOfMemory,
    /// The driver lost the device.
    DeviceLost,
    /// The driver refused a shader or a dispatch.
    Shader,
    /// A file could not be read or written.
    Io,
    /// A file is not in the expected format.
    Format,
    /// The values have no answer, as when a matrix is singular.
    Numerical,
}

/// A failure: its kind, and one line that names the cause and the way out.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Failure>);

// Behind one pointer, because each `?` has code to copy an error, and a page downloads that code.
#[derive(PartialEq, Eq)]
struct Failure {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes an error that displays as `message`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new(Failure { kind, message: message.into() }))
    }

    /// What `error!` calls, so that each use of it is one call.
    #[doc(hidden)]
    #[cold]
    #[inline(never)]
    pub fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
        Error::new(kind, fmt::format(message))
    }

    /// Whether a kernel finds it in its operands. Then it spoils only what depends on that result.
    #[doc(hidden)]
    pub fn is_about_values(&self) -> bool {
        matches!(self.kind(), ErrorKind::Index | ErrorKind::Numerical)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `unwrap` and `fn main() -> Result` show this form, so it reads as a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{:?}]", self.0.message, self.0.kind)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from a kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::formatted($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`error!`](crate::error!).
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`error!`](crate::error!) unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    };
}
