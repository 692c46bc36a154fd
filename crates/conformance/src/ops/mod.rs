//! Calls the op that a case names.

use situ::{Result, Tensor};

use crate::arguments::Arguments;

/// Returns from the function if `$op` is one of these methods, after `$call` has called it.
macro_rules! by_name {
    ($op:ident, $call:ident: $($method:ident)*) => {
        match $op {
            $(stringify!($method) => return $call!($method),)*
            _ => {}
        }
    };
}

/// Binds input `$position`, a tensor or a number, to `$name` for `$body`.
macro_rules! with_operand {
    ($a:ident[$position:literal], |$name:ident| $body:expr) => {
        match $a.optional($position) {
            Some($name) => $body,
            None => $a.number($position).and_then(|$name| $body),
        }
    };
}

mod algebra;
mod arrays;
mod basic;
mod complex;
mod fourier;
mod layers;

pub(crate) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Vec<Tensor>> {
    macro_rules! try_families {
        ($($family:ident)*) => {$(
            if !cfg!(situ_lean) && let Some(outputs) = $family::apply(op, a).await? {
                return Ok(outputs);
            }
        )*};
    }
    try_families!(arrays layers complex fourier algebra);
    basic::apply(op, a).await
}
