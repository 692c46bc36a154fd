//! Gives a shader's `override` declarations their values, as defaults in its text.

use situ_core::{DType, Result, ensure, error};
use wgpu::naga::back::PipelineConstants;
use wgpu::naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use wgpu::naga::{Override, ShaderStage};

use super::{Edits, Parsed, dtype_of, listed};
use crate::Scalar;
use crate::kernel::variable::fitted;

pub fn set(
    op: &str,
    parsed: &Parsed,
    entry_point: &str,
    constants: &[(String, Scalar)],
    edits: &mut Edits,
) -> Result<()> {
    let (Parsed { module, info, .. }, mut values) = (parsed, PipelineConstants::default());
    let all = || module.overrides.iter().map(|(_, it)| it).filter(|it| it.name.is_some());
    let find = |given: &str| all().find(|it| name_of(it) == given || key_of(it) == given);
    // The last value of an override wins.
    for (given, value) in constants.iter().rev() {
        let declared = find(given).ok_or_else(|| {
            let names = listed(all().map(name_of));
            error!(Argument, "{op}: it has no override {given:?}, only {names}")
        })?;
        let name = name_of(declared);
        let dtype = module.types[declared.ty].inner.scalar().map_or(DType::F32, dtype_of);
        let number = fitted(op, name, dtype, Some(*value))?.0;
        ensure!(
            number.to_f64().is_finite(),
            Argument,
            "{op}: the override `{name}` must be finite"
        );
        if values.contains_key(&key_of(declared)) {
            continue;
        }
        let literal = match dtype {
            DType::Bool => (number.to_f64() != 0.0).to_string(),
            _ if dtype.is_float() => format!("{:e}", number.to_f64()),
            _ => number.to_i64().to_string(),
        };
        edits.replace(parsed.item(name)?.after_name(), format!(": {dtype} = {literal}"));
        values.insert(key_of(declared), number.to_f64());
    }
    match process_overrides(module, info, Some((ShaderStage::Compute, entry_point)), &values) {
        Ok(_) => Ok(()),
        Err(PipelineConstantError::MissingValue(key)) => {
            let name = find(&key).map_or(&*key, name_of);
            Err(error!(
                Argument,
                "{op}: the override `{name}` has no value; give it with `constant`"
            ))
        }
        Err(cause) => {
            Err(error!(Argument, "{op}: its overrides cannot have these values: {cause}"))
        }
    }
}

fn name_of(declared: &Override) -> &str {
    declared.name.as_deref().unwrap_or_default()
}

/// naga knows an override that has an `@id` by that alone.
fn key_of(declared: &Override) -> String {
    declared.id.map_or_else(|| name_of(declared).to_owned(), |id| id.to_string())
}
