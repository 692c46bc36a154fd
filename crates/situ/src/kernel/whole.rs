//! Shaders that declare everything themselves and are not parsed, for `situ bench`.

use std::sync::Arc;

use situ_core::{CustomKernel, Result, Value, ensure};

use super::{label, text};
use crate::Tensor;
use crate::site::Site;

/// Runs a shader that has its own bindings: `uniform`, the inputs as they are stored, and then the
/// outputs, which start from the given values.
pub fn run_shader(
    name: &str,
    wgsl: &str,
    uniform: &[u32],
    inputs: &[Tensor],
    outputs: &[Tensor],
    groups: [u32; 3],
) -> Result<Vec<Tensor>> {
    let (op, mut all) = (label(name), [inputs, outputs].concat());
    let is_empty = outputs.is_empty() || groups.contains(&0) || all.iter().any(|x| x.numel() == 0);
    ensure!(!is_empty, Shape, "{op}: it needs an output and a workgroup, and no empty array");
    let site = Site::of("kernel", all.iter())?;
    all.iter_mut().try_for_each(|tensor| site.bring(tensor))?;
    let mut values: Vec<Value> = all.into_iter().map(|tensor| tensor.into_value()).collect();
    let starts = values.split_off(inputs.len());
    let (shader, params) = (Arc::new(text::shader(name.into(), wgsl)?), uniform.into());
    let kernel = CustomKernel { shader, params, groups, flops: 0, inputs: vec![], outputs: vec![] };
    let outputs = Value::custom(&site.engine, kernel, &values, starts)?;
    Ok(outputs.into_iter().map(|output| site.tensor(output)).collect())
}
