//! From WGSL to a valid module with one entry point and no overrides.

use std::borrow::Cow;

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{Module, ShaderStage, Span, WithSpan};

use super::{Options, Refusal};

pub fn parse(wgsl: &str, options: &Options) -> Result<(Module, ModuleInfo), Refusal> {
    let mut module = naga::front::wgsl::parse_str(&for_naga(wgsl)).map_err(|error| {
        let span = error.labels().next().map_or(Span::UNDEFINED, |(span, _)| span);
        // Many notes are a list of overloads, too long for one line.
        let notes = error.notes().filter(|_| error.notes().len() <= 2);
        refusal(span, &[error.message()].into_iter().chain(notes).collect::<Vec<_>>().join("; "))
    })?;
    let name = entry_point(&module, options.entry_point)?;
    module.entry_points.retain(|entry| entry.name == name);
    // What CUDA lacks is refused later, where it is used and so has a line.
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = info.map_err(|error| invalid(&error))?;
    if module.overrides.is_empty() && options.overrides.is_empty() {
        return Ok((module, info));
    }

    // naga knows an override that has an `@id` by that alone.
    let key = |name: &str| {
        let declared = module.overrides.iter().find(|(_, it)| it.name.as_deref() == Some(name));
        declared.and_then(|(_, it)| it.id).map_or_else(|| name.to_owned(), |id| id.to_string())
    };
    let values: PipelineConstants =
        options.overrides.iter().map(|&(name, value)| (key(name), value)).collect();
    match process_overrides(&module, &info, Some((ShaderStage::Compute, &name)), &values) {
        Ok((module, info)) => Ok((module.into_owned(), info.into_owned())),
        Err(PipelineConstantError::ValidationError(error)) => Err(invalid(&error)),
        Err(PipelineConstantError::MissingValue(missing)) => {
            let mut all = module.overrides.iter();
            let found = all.find(|(_, it)| it.name.as_deref().is_some_and(|it| key(it) == missing));
            let span = found.map_or(Span::UNDEFINED, |(it, _)| module.overrides.get_span(it));
            Err(refusal(span, &format!("override `{missing}` has no default; give a value")))
        }
        Err(error) => Err((None, format!("cannot apply the overrides: {error}"))),
    }
}

/// Blanks what browsers take and naga refuses. Every other byte keeps its place.
fn for_naga(wgsl: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(wgsl);
    if let Some(rest) = wgsl.strip_prefix('\u{feff}') {
        text = format!("   {rest}").into();
    }
    for (start, _) in wgsl.match_indices("enable") {
        let Some((list, _)) = wgsl[start + "enable".len()..].split_once(';') else { break };
        let names: Vec<_> = list.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_directive = list.starts_with(char::is_whitespace) && names.iter().all(is_word);
        if !is_directive || !names.contains(&"subgroups") {
            continue;
        }
        let old = &wgsl[start..=start + "enable".len() + list.len()];
        let kept: Vec<_> = names.into_iter().filter(|name| *name != "subgroups").collect();
        let new =
            if kept.is_empty() { String::new() } else { format!("enable {};", kept.join(",")) };
        let padded = format!("{new:width$}", width = old.len());
        text.to_mut().replace_range(start..start + old.len(), &padded);
    }
    text
}

fn entry_point(module: &Module, wanted: Option<&str>) -> Result<String, Refusal> {
    let compute = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
    let names: Vec<_> = compute.map(|entry| entry.name.as_str()).collect();
    let list = names.join(", ");
    let reason = match (wanted, names.as_slice()) {
        (None, [only]) => return Ok((*only).to_owned()),
        (Some(name), _) if names.contains(&name) => return Ok(name.to_owned()),
        (_, []) => "there is no entry point; mark a function with `@compute`".to_owned(),
        (None, _) => format!("there are several entry points; name one of: {list}"),
        (Some(name), _) => format!("the shader has no entry point `{name}`; it has: {list}"),
    };
    Err((None, reason))
}

fn invalid(error: &WithSpan<ValidationError>) -> Refusal {
    let first: &dyn std::error::Error = error.as_inner();
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    // The spans narrow from the function to the expression.
    let span = error.spans().last().map_or(Span::UNDEFINED, |(span, _)| *span);
    refusal(span, &causes.join(": "))
}

pub fn refusal(span: Span, reason: &str) -> Refusal {
    let one_line = reason.split_whitespace().collect::<Vec<_>>().join(" ");
    (span.to_range().map(|range| range.start), one_line)
}
