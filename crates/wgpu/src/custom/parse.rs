//! Reads a user's text with naga. wgpu's own report of a mistake points only to its function.

use wgpu::naga::Module;
use wgpu::naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// The valid module of `source`, or else the offset and the words of its first mistake.
pub fn parse(
    source: &str,
    capabilities: Capabilities,
) -> Result<(Module, ModuleInfo), (Option<usize>, String)> {
    let module = wgpu::naga::front::wgsl::parse_str(source).map_err(|error| {
        let offset = error.location(source).map(|location| location.offset as usize);
        // Many notes are a list of overloads, too long for one line.
        let notes = error.notes().take(if error.notes().len() > 2 { 0 } else { 2 });
        let words: Vec<_> = std::iter::once(error.message()).chain(notes).collect();
        (offset, words.join("; "))
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), capabilities);
    let info = validator.validate(&module).map_err(|error| {
        let innermost = error.spans().filter_map(|(span, _)| span.to_range()).last();
        let outermost: &dyn std::error::Error = error.as_inner();
        let causes = std::iter::successors(Some(outermost), |cause| cause.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        (innermost.map(|span| span.start), causes.join(": "))
    })?;
    Ok((module, info))
}
