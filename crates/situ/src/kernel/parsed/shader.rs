//! A shader as it was written for an application. Its text is changed to the form of any other
//! kernel: one entry point `main`, one uniform, and then the inputs and the outputs.

use std::sync::Arc;

use situ_core::wgsl::items::{Edits, Item, span};
use situ_core::{CustomShader, Result, bail, ensure};
use wgpu::naga::valid::Capabilities;
use wgpu::naga::{AddressSpace, ShaderStage, StorageAccess};

use super::uniforms::Uniforms;
use super::{Parsed, buffers, listed, overrides, parse, unused};
use crate::Scalar;
use crate::kernel::{Declared, Kernel, label};

/// The choices that an [existing shader](Kernel::shader) leaves open.
#[derive(Clone, Debug)]
#[must_use = "`build` makes the kernel"]
pub struct ShaderBuilder {
    name: String,
    source: String,
    entry_point: Option<String>,
    constants: Vec<(String, Scalar)>,
}

impl Kernel {
    /// Starts a kernel from a shader that declares its own bindings, in any groups. It needs the
    /// feature `wgpu`, and is not in a browser.
    ///
    /// Of the bindings that the entry point uses, the `read` buffers are the inputs and the
    /// `read_write` ones the outputs, each in the order of their groups and numbers. The members of
    /// its uniforms and immediates are the parameters.
    ///
    /// ```
    /// # use situ::{Kernel, prelude::*};
    /// let wgsl = "
    ///     struct Line { slope: f32, through: vec2f }
    ///     override THREADS: u32;
    ///     @group(0) @binding(0) var<storage> x: array<f32>;
    ///     @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    ///     @group(1) @binding(0) var<uniform> line: Line;
    ///
    ///     @compute @workgroup_size(THREADS)
    ///     fn along(@builtin(local_invocation_index) i: u32) {
    ///         y[i] = line.slope * (x[i] - line.through.x) + line.through.y;
    ///     }";
    /// let along = Kernel::shader("along", wgsl).constant("THREADS", 2).build()?;
    ///
    /// let x = Tensor::new([1.0, 2.0])?.to("gpu")?;
    /// let call = along.call([&x]).output(2).param("slope", 3).param_list("through", [1, 10]);
    /// let [y] = call.workgroups(1).run()?;
    /// assert_eq!(y.to_vec::<f32>()?, [10.0, 13.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shader(name: impl Into<String>, wgsl: impl Into<String>) -> ShaderBuilder {
        let (name, source) = (name.into(), wgsl.into());
        ShaderBuilder { name, source, entry_point: None, constants: Vec::new() }
    }
}

impl ShaderBuilder {
    /// Chooses among several `@compute` functions.
    pub fn entry_point(mut self, name: impl Into<String>) -> ShaderBuilder {
        self.entry_point = Some(name.into());
        self
    }

    /// The value of an `override`, by its name or its `@id`. Each value compiles anew.
    pub fn constant(mut self, name: impl Into<String>, value: impl Into<Scalar>) -> ShaderBuilder {
        self.constants.push((name.into(), value.into()));
        self
    }

    /// Reads and checks the text, so keep the kernel. Each device compiles it at its first call.
    ///
    /// # Errors
    ///
    /// [`Shader`](crate::ErrorKind::Shader), with a line and a column, for a mistake in the text,
    /// or for a texture or a sampler. [`Argument`](crate::ErrorKind::Argument) for an entry point
    /// or a constant that is wrong or missing.
    pub fn build(self) -> Result<Kernel> {
        let read = |parsed: &Parsed| self.declared(parsed);
        // No dtype holds 16-bit integers.
        let capabilities = Capabilities::all() - Capabilities::SHADER_INT16;
        Ok(Kernel(Arc::new(parse(&self.name, &self.source, capabilities, read)?)))
    }

    fn declared(&self, parsed: &Parsed) -> Result<Declared> {
        let (op, Parsed { shader, module, info, .. }) = (label(&self.name), parsed);
        let (entry, mut edits) = (self.choose_entry_point(&op, parsed)?, Edits::default());
        let main = parsed.item(&module.entry_points[entry].name)?;
        let needs = unused::remove(parsed, main, &mut edits);
        overrides::set(&op, parsed, main.name().1, &self.constants, &mut edits)?;

        let mut bound: Vec<_> = module.global_variables.iter().collect();
        bound.retain(|(_, it)| it.binding.is_some() || it.space == AddressSpace::Immediate);
        bound.retain(|&(handle, _)| !info.get_entry_point(entry)[handle].is_empty());
        let is_written = |space: AddressSpace| space.access().contains(StorageAccess::STORE);
        bound.sort_by_key(|(_, global)| (is_written(global.space), global.binding));
        let (mut inputs, mut outputs, mut uniforms) = (Vec::new(), Vec::new(), Uniforms::default());
        for (handle, global) in bound {
            let item = parsed.item(global.name.as_deref().unwrap_or_default())?;
            let (offset, name) = item.name();
            match global.space {
                AddressSpace::Uniform | AddressSpace::Immediate => {
                    uniforms.add(parsed, handle, item, entry, &mut edits)?;
                }
                _ if !global.memory_decorations.is_empty() => {
                    let message = format!(
                        "`{name}` is `@coherent` or `@volatile`, which a kernel's buffer cannot \
                         be; remove that, and use atomics"
                    );
                    return Err(shader.mistake(Some(offset), &message));
                }
                AddressSpace::Storage { .. } => {
                    let binding = 1 + inputs.len() + outputs.len();
                    edits.replace(item.attributes(), format!("@group(0) @binding({binding}) "));
                    let list = if is_written(global.space) { &mut outputs } else { &mut inputs };
                    list.push(buffers::variable(module, global.ty, item));
                }
                _ => {
                    let advice = "a kernel takes only buffers; make it `var<storage>`, and pass \
                                  what `wgpu31::from_texture` gives";
                    let message = format!("`{name}` is a {}, but {advice}", item.type_text());
                    return Err(shader.mistake(Some(offset), &message));
                }
            }
        }
        if outputs.is_empty() {
            return Err(shader.mistake(None, "it uses no `read_write` buffer, so it has no output"));
        }
        // Last, so that a uniform's new name wins if its old one is `main`.
        name_main(parsed, main, &mut edits);

        let shader = CustomShader {
            name: self.name.clone(),
            source: edits.applied_to(&shader.source),
            declarations: uniforms.declarations(),
            uses_subgroups: shader.uses_subgroups && needs.subgroups,
            uses_i64: needs.i64,
            uses_f64: needs.f64,
            uses_f16: parsed.has_word("f16") && needs.f16,
        };
        Ok(Declared {
            shader: Arc::new(shader),
            inputs,
            outputs,
            params: Vec::new(),
            uniforms: Some(Box::new(move |op, numbers, bytes| uniforms.words(op, numbers, bytes))),
        })
    }

    /// Its place among all the entry points.
    fn choose_entry_point(&self, op: &str, parsed: &Parsed) -> Result<usize> {
        let all = parsed.module.entry_points.iter().enumerate();
        let compute: Vec<_> = all.filter(|(_, it)| it.stage == ShaderStage::Compute).collect();
        if compute.is_empty() {
            let advice = "it has no entry point; mark a function with `@compute`";
            return Err(parsed.shader.mistake(None, advice));
        }
        let names = listed(compute.iter().map(|(_, it)| &*it.name));
        let Some(wanted) = &self.entry_point else {
            ensure!(compute.len() == 1, Argument, "{op}: choose among {names} with `entry_point`");
            return Ok(compute[0].0);
        };
        match compute.iter().find(|(_, it)| it.name == *wanted) {
            Some(&(place, _)) => Ok(place),
            None => bail!(Argument, "{op}: it has no entry point {wanted:?}, only {names}"),
        }
    }
}

/// Gives `entry` the name `main`, and another to whatever else has that.
fn name_main(parsed: &Parsed, entry: Item, edits: &mut Edits) {
    edits.replace(span(entry.name()), "main".into());
    if parsed.module.entry_points.iter().all(|entry| entry.name != "main") {
        let namesakes = parsed.tokens.iter().filter(|token| token.1 == "main");
        namesakes.for_each(|&token| edits.replace(span(token), "situ_own_main".into()));
    }
}
