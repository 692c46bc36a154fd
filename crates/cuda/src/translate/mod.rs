//! Translates compute WGSL to CUDA C++, through naga's IR.
//!
//! The output needs no headers. `docs/translator.md` describes its shape and what it promises.

mod body;
mod builtins;
mod expressions;
mod formulas;
mod fragments;
mod kernel;
mod literals;
mod names;
mod operators;
mod parse;
mod places;
mod prelude;
mod statements;
mod threads;
mod types;
mod unit;

use situ_core::{Result, error};

/// The name of every translation's `extern "C"` kernel.
pub const KERNEL: &str = "situ_main";

/// What NVRTC needs to be told, besides the architecture.
pub const NVRTC_OPTIONS: &[&str] = &["--std=c++17", "--disable-warnings"];

/// What to translate, and how far to trust it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// The compute entry point. `None` asks for the only one.
    pub entry_point: Option<&'a str>,
    /// Values of `override` declarations, by name or by `@id`.
    pub overrides: &'a [(&'a str, f64)],
    /// Whether to check indices, zero workgroup memory, and allow subgroup operations that only
    /// part of a subgroup reaches. Without it, the shader must need none of these.
    pub checked: bool,
}

/// A kernel's source, and how to launch it.
#[derive(Clone, Debug)]
pub struct Translation {
    /// CUDA C++ that defines [`KERNEL`].
    pub source: String,
    /// The block's dimensions.
    pub workgroup_size: [u32; 3],
    /// The kernel's parameters, in order. A binding that the entry point does not use has none.
    pub parameters: Vec<Parameter>,
}

/// One parameter of a kernel, and the binding that it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The binding's `@group`.
    pub group: u32,
    /// The binding's `@binding`.
    pub binding: u32,
    /// What to pass.
    pub kind: ParameterKind,
    /// The bytes that the binding must hold: all but a runtime-sized array. No check covers them.
    pub fixed_bytes: u32,
}

/// What a launch passes for a [`Parameter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// A uniform's bytes, by value.
    Uniform {
        /// How many.
        size: u32,
    },
    /// A storage binding's address: a multiple of 16.
    Pointer {
        /// Whether the kernel may write there. If not, no writable binding may overlap it.
        writable: bool,
    },
    /// A storage binding's size in bytes, as a `u64`.
    Length,
}

/// Translates one compute entry point of `wgsl`.
///
/// # Errors
///
/// [`Shader`](situ_core::ErrorKind::Shader), with the line, if the WGSL is invalid or uses what a
/// CUDA kernel cannot have.
pub fn translate(wgsl: &str, options: &Options) -> Result<Translation> {
    translate_or_locate(wgsl, options).map_err(|(offset, reason)| {
        match offset.and_then(|offset| wgsl.as_bytes().get(..offset)) {
            Some(before) => {
                let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
                error!(Shader, "WGSL line {line}: {reason}")
            }
            None => error!(Shader, "WGSL: {reason}"),
        }
    })
}

/// The byte offset of what has no translation, if it has one place, and the reason.
pub type Refusal = (Option<usize>, String);

/// [`translate`], for a caller that put the text together and knows whose line an offset is in.
pub fn translate_or_locate(wgsl: &str, options: &Options) -> Result<Translation, Refusal> {
    let (module, info) = parse::parse(wgsl, options)?;
    let mut unit = unit::Unit::new(&module, options.checked);
    let translation = unit.kernel(&info);
    match unit.refusal {
        Some((span, reason)) => Err(parse::refusal(span, &reason)),
        None => Ok(translation),
    }
}
