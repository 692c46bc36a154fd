//! Plans a user's kernel: one dispatch, just as they asked for it.

use situ_core::{CustomKernel, CustomShader, Result, View, ensure};

use crate::{Binding, Dispatch, MAX_PARAMS_BYTES, Plan, Resource, Shader, Target};

/// What a byte of memory traffic costs, in multiply-adds.
const BYTE_COST: u64 = 2;
/// What one of f64 costs on a consumer card.
const F64_COST: u64 = 64;

/// Turns a user's kernel into its dispatch on `target`.
///
/// # Errors
///
/// `Unsupported`, naming the limit, if the target cannot run it.
pub fn plan_custom(kernel: &CustomKernel, target: &Target) -> Result<Plan> {
    let CustomKernel { shader, params, groups, flops, inputs, outputs } = kernel;
    let binding = |view: &View, writable| Binding {
        resource: Resource::Buffer(view.buffer.clone()),
        offset: view.layout.offset * view.dtype.size(),
        // Exact, so that `arrayLength` is, and no stray read finds what the pool left beyond it.
        size: (view.layout.numel() * view.dtype.size()).next_multiple_of(4),
        writable,
    };
    let inputs = inputs.iter().map(|view| binding(view, false));
    let bindings: Vec<_> = inputs.chain(outputs.iter().map(|view| binding(view, true))).collect();
    let bytes: u64 = bindings.iter().map(|binding| binding.size as u64).sum();
    let arithmetic = (flops / 2).saturating_mul(if shader.uses_f64 { F64_COST } else { 1 });
    let dispatch = Dispatch {
        shader: Shader::custom(shader.clone()),
        params: params.clone(),
        bindings,
        groups: *groups,
        cost: arithmetic.max(bytes.saturating_mul(BYTE_COST)),
    };
    check(shader, &dispatch, target)?;
    Ok(Plan { scratch: Vec::new(), dispatches: vec![dispatch] })
}

fn check(shader: &CustomShader, dispatch: &Dispatch, target: &Target) -> Result<()> {
    let (name, Dispatch { bindings, groups, params, .. }) = (shader.name.escape_debug(), dispatch);
    for (is_used, is_there, feature) in [
        (shader.uses_subgroups, target.subgroup_sizes.is_some(), "subgroups"),
        (shader.uses_i64, target.int64, "i64 in WGSL"),
        (shader.uses_f64, target.f64, "f64"),
        #[cfg(not(target_family = "wasm"))]
        (shader.uses_f16, target.f16, "f16 in WGSL"),
    ] {
        ensure!(
            !is_used || is_there,
            Unsupported,
            "kernel `{name}`: this device has no {feature}; write it without"
        );
    }
    let (count, most) = (bindings.len(), target.bindings);
    ensure!(
        count <= most,
        Unsupported,
        "kernel `{name}`: {count} inputs and outputs are more than this device's {most} storage \
         bindings; join some with `cat`"
    );
    let largest = bindings.iter().map(|binding| binding.size).max().unwrap_or(0);
    let most = target.binding_bytes;
    ensure!(
        largest <= most,
        Unsupported,
        "kernel `{name}`: a tensor of {largest} bytes is past this device's largest binding, \
         {most} bytes; run it on parts"
    );
    let most = target.groups_per_axis;
    ensure!(
        groups.iter().all(|&count| count <= most),
        Unsupported,
        "kernel `{name}`: {groups:?} workgroups are past this device's limit of {most} along an \
         axis; spread them over two axes, or give each thread more to do"
    );
    ensure!(
        4 * params.len() <= MAX_PARAMS_BYTES,
        Unsupported,
        "kernel `{name}`: its parameters take more than {MAX_PARAMS_BYTES} bytes; pass a tensor"
    );
    Ok(())
}

impl Shader {
    /// Calls `compile`, with a deep stack if a user wrote some of the shader.
    #[cfg(not(target_family = "wasm"))]
    pub fn with_stack<T: Send>(&self, compile: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.is_custom() { situ_core::with_deep_stack(compile) } else { compile() }
    }
}

/// What must open the shader. Browsers need the line for subgroups, and naga refuses it.
pub(crate) fn enables(shader: &CustomShader, target: &Target) -> String {
    let subgroups = (shader.uses_subgroups && target.browser).then_some("enable subgroups;");
    let mut lines: String =
        subgroups.into_iter().chain(shader.uses_f64.then_some("enable wgpu_f64;")).collect();
    if !crate::WASM && shader.uses_f16 {
        lines += "enable f16;";
    }
    lines
}
