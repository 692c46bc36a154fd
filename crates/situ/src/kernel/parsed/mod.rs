//! Users' WGSL that says for itself what it takes, which naga reads. A page does not download naga.

mod buffers;
mod function;
mod overrides;
mod shader;
mod uniforms;
mod unused;

use std::panic::{AssertUnwindSafe, catch_unwind};

use situ_core::wgsl::items::{self, Edits, Item};
use situ_core::wgsl::tokens;
use situ_core::{CustomShader, DType, Result, with_deep_stack};
use wgpu::naga::valid::{Capabilities, ModuleInfo};
use wgpu::naga::{Module, Scalar, ScalarKind};

pub use function::{FunctionCall, KernelFunction};
pub use shader::ShaderBuilder;

use super::text;

/// A valid text, both as naga sees it and as it is written.
struct Parsed<'a> {
    shader: &'a CustomShader,
    module: Module,
    info: ModuleInfo,
    tokens: &'a [(usize, &'a str)],
    items: Vec<Item<'a>>,
}

impl<'a> Parsed<'a> {
    /// The declaration of something that the module has.
    fn item(&self, name: &str) -> Result<Item<'a>> {
        let found = self.items.iter().find(|item| item.name().1 == name).copied();
        found.ok_or_else(|| self.shader.mistake(None, &format!("cannot find `{name}` in the text")))
    }

    fn has_word(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token.1 == word)
    }
}

/// Lends `wgsl` to `read`, if it is valid with these `capabilities`.
fn parse<T: Send>(
    name: &str,
    wgsl: &str,
    capabilities: Capabilities,
    read: impl FnOnce(&Parsed) -> Result<T> + Send,
) -> Result<T> {
    let shader = text::shader(name.to_owned(), wgsl)?;
    let work = || {
        // To naga, an array of an alias is not an array of what that stands for.
        let source = situ_wgpu::without_aliases(&shader.source);
        let (module, info) = situ_wgpu::parse(&source, capabilities).map_err(|(at, message)| {
            let offset = at.map(|at| situ_wgpu::offset_with_aliases(&shader.source, at));
            shader.mistake(offset, &message)
        })?;
        let shader =
            CustomShader { name: name.to_owned(), source, declarations: String::new(), ..shader };
        let tokens = &tokens(&shader.source);
        read(&Parsed { shader: &shader, module, info, tokens, items: items::split(tokens) })
    };
    // naga panics at an override that follows an array whose length is computed from another.
    let advice = "the shader compiler failed; declare any overrides first, or write it another way";
    let crash = |_| shader.mistake(None, advice);
    with_deep_stack(|| catch_unwind(AssertUnwindSafe(work)).map_err(crash)?)
}

/// The dtype that holds `scalar`. A u64 is held by its bits.
fn dtype_of(scalar: Scalar) -> DType {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => DType::Bool,
        (ScalarKind::Float, 2) => DType::F16,
        (ScalarKind::Float, 4) => DType::F32,
        (ScalarKind::Float, _) => DType::F64,
        (ScalarKind::Sint, 4) => DType::I32,
        (_, 4) => DType::U32,
        _ => DType::I64,
    }
}

/// Names for a message.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 12;
    let names: Vec<_> = names.collect();
    let rest = if names.len() > MOST { ", ..." } else { "" };
    format!("[{}{rest}]", names[..names.len().min(MOST)].join(", "))
}
