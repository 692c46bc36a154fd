//! The table of calls, and the macro that fills it.

use wasm_bindgen::JsValue;

use crate::arguments::{Argument, FromJs};
use crate::host::Result;

pub struct Call {
    pub name: &'static str,
    pub run: fn(&mut Arguments<'_>) -> Result<JsValue>,
}

/// The arguments of one call that have yet to be read.
pub struct Arguments<'a> {
    call: &'static str,
    values: [&'a JsValue; 5],
    position: usize,
}

impl<'a> Arguments<'a> {
    pub fn new(call: &'static str, values: [&'a JsValue; 5]) -> Arguments<'a> {
        Arguments { call, values, position: 0 }
    }

    #[inline(never)]
    pub fn next<T: FromJs>(&mut self, name: &str) -> Result<T> {
        self.next_argument(name).read()
    }

    pub fn next_argument<'n>(&mut self, name: &'n str) -> Argument<'n>
    where
        'a: 'n,
    {
        self.position += 1;
        Argument { call: self.call, name, value: self.values[self.position - 1] }
    }
}

/// Makes a table from lines of `name(argument: Type, optional: Type = default) => result;`.
///
/// Before them may come lines of `helper: name = function, …;`, for ops of one signature that share
/// the code which reads their arguments.
macro_rules! calls {
    (
        $([$helper:ident: $($shared:ident = $function:expr),*];)*
        $($name:ident($($argument:ident: $type:ty $(= $default:expr)?),*) => $result:expr;)*
    ) => {
        &[
            $($($crate::calls::Call {
                name: stringify!($shared),
                run: |arguments| $helper(arguments, $function),
            },)*)*
            $($crate::calls::Call {
                name: stringify!($name),
                run: |_arguments| {
                    $(let $argument: $type = calls!(@read _arguments $argument $($default)?);)*
                    $crate::results::ToJs::to_js($result)
                },
            },)*
        ]
    };
    (@read $arguments:ident $name:ident) => {
        $arguments.next(stringify!($name))?
    };
    (@read $arguments:ident $name:ident $default:expr) => {
        $arguments.next::<Option<_>>(stringify!($name))?.unwrap_or($default)
    };
}
