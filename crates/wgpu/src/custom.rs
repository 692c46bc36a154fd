//! Compiles users' shaders, and finds the place of a mistake in their text.

#[cfg(not(target_family = "wasm"))]
pub mod lavapipe;
#[cfg(not(target_family = "wasm"))]
pub mod parse;

use situ_core::{Error, Result};
use situ_shaders::{Shader, Target};
use wgpu::{CompilationMessageType, ErrorFilter};

use crate::context::{Context, catch, settle, so_far};
use crate::pipelines::{Pipeline, Trust, build};

/// As [`compile`](crate::pipelines::compile), with every safety check.
pub fn compile(
    context: &Context,
    shader: &Shader,
    target: &Target,
    writable: &[bool],
) -> Result<Pipeline> {
    let compile = || compile_here(context, shader, target, writable);
    cfg_select! {
        target_family = "wasm" => { compile() }
        _ => { shader.with_stack(compile) }
    }
}

fn compile_here(
    context: &Context,
    shader: &Shader,
    target: &Target,
    writable: &[bool],
) -> Result<Pipeline> {
    let (device, source) = (&context.device, shader.source(target));
    #[cfg(not(target_family = "wasm"))]
    if let Some(complaint) = lavapipe::complaint(device, &source) {
        return Err(shader.mistake(target, None, &complaint));
    }
    let ((built, complaint), check) = context.checked("a shader", || {
        // What fails validation is the user's to mend, so it gets a scope of its own.
        let scope = device.push_error_scope(ErrorFilter::Validation);
        (catch(|| build(context, shader.name(), &source, writable, Trust::None)), scope.pop())
    })?;
    let (raw, layout, module) =
        built.map_err(|panic| shader.mistake(target, None, &crash(&panic)))?;
    let (shader, target) = (shader.clone(), target.clone());
    let check = settle(async move {
        check.await?;
        match complaint.await {
            Some(complaint) => Err(diagnose(&shader, &target, &module, &complaint).await),
            None => Ok(()),
        }
    });
    so_far(&check).map(|()| Pipeline { raw, layout, check })
}

/// What a user is told of a panic in the compiler.
pub fn crash(panic: &str) -> String {
    let advice = match panic.contains("is not cached") {
        true => {
            "if a function is given a pointer to a part of a variable, as in `f(&a[i])`, give it \
             the whole variable or a copy of the part"
        }
        false => "this is a bug of the compiler's, so try writing it another way",
    };
    format!("the shader compiler failed ({panic}); {advice}")
}

async fn diagnose(
    shader: &Shader,
    target: &Target,
    module: &wgpu::ShaderModule,
    complaint: &wgpu::Error,
) -> Error {
    #[cfg(not(target_family = "wasm"))]
    if let Err((offset, message)) =
        parse::parse(&shader.source(target), wgpu::naga::valid::Capabilities::all())
    {
        return shader.mistake(target, offset, &message);
    }
    let mut messages = module.get_compilation_info().await.messages.into_iter();
    if let Some(error) = messages.find(|x| x.message_type == CompilationMessageType::Error) {
        let offset = error.location.map(|location| location.offset as usize);
        // naga found the text sound above, so its last note names a feature that the device lacks.
        #[cfg(not(target_family = "wasm"))]
        if let Some(note) = error.message.lines().rev().find_map(|x| x.trim().strip_prefix("= ")) {
            let message = format!("this device lacks a feature ({note}); write it without");
            return shader.mistake(target, offset, &message);
        }
        return shader.mistake(target, offset, error.message.trim().lines().next().unwrap_or(""));
    }
    // The text is sound, but the pipeline is not: its workgroup is too large, say. A browser opens
    // with the cause, and wgpu ends with it.
    let complaint = complaint.to_string();
    let mut lines = complaint.trim().lines();
    let cause = if crate::WEB { lines.next() } else { lines.next_back() };
    shader.mistake(target, None, cause.unwrap_or("the GPU refused it"))
}
