//! Rubbish for memory that a shader should write before it reads it.

use naga::{AddressSpace, ArraySize, Binding, BuiltIn, Handle, Module, ScalarKind};
use naga::{Type, TypeInner};
use situ_core::wgsl::items::{self, Edits};
use situ_core::wgsl::tokens;

use crate::layout::{self, Buffer, Slot};
use crate::pipeline::Stage;

/// Large enough to show in any sum or maximum. A NaN would not, since a GPU may drop it.
const FLOAT: f64 = 12_344.0;
/// Small enough to count a loop.
const INTEGER: f64 = 90.0;

pub fn value(slot: Slot) -> f64 {
    match slot.is_float() {
        _ if slot.is_normalised => INTEGER / slot.unit(),
        true => FLOAT,
        false => INTEGER,
    }
}

pub fn fill(bytes: &mut [u8], buffer: &Buffer) {
    for slot in buffer.array_slots() {
        slot.write(bytes, value(slot)).expect("it fits the narrowest integer");
    }
}

/// The shader with rubbish in its workgroup memory, and the names of the variables that have it.
/// Atomics keep their zeros, which shaders commonly count up from.
pub fn workgroup(stage: &Stage) -> Option<(String, Vec<String>)> {
    let (source, index) = (&stage.source, stage.source.position(&stage.entry));
    let (mut body, mut names) = (String::new(), Vec::new());
    for (variable, _) in layout::variables(source, index) {
        let name = variable.name.clone().unwrap_or_default();
        let threads = stage.workgroup.iter().fold(1, |all: u32, &side| all.saturating_mul(side));
        if variable.space == AddressSpace::WorkGroup
            && let Some(code) = stores(&source.module, variable.ty, &name, Some(threads))
        {
            body += &code;
            names.push(name);
        }
    }
    names.first()?;

    let tokens = tokens(&source.text);
    let items = items::split(&tokens);
    let entry = items.iter().find(|x| x.keyword() == "fn" && x.name().1 == stage.entry)?;
    let (parameters, start, mut edits) = (entry.after("(")?, entry.after("{")?, Edits::default());
    let thread = thread_index(&source.module, index).unwrap_or_else(|| {
        let parameter = "@builtin(local_invocation_index) situ_thread: u32,";
        edits.replace(parameters..parameters, parameter.into());
        "situ_thread".into()
    });
    edits.replace(start..start, format!("situ_poison({thread}); workgroupBarrier();"));
    let text = edits.applied_to(&source.text);
    Some((format!("{text}\nfn situ_poison(situ_thread: u32) {{ {body} }}"), names))
}

/// How an entry point spells its `local_invocation_index`, if it takes that.
fn thread_index(module: &Module, entry: usize) -> Option<String> {
    let wanted = Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex));
    module.entry_points[entry].function.arguments.iter().find_map(|argument| {
        let name = argument.name.clone()?;
        let TypeInner::Struct { members, .. } = &module.types[argument.ty].inner else {
            return (argument.binding == wanted).then_some(name);
        };
        let member = members.iter().find(|member| member.binding == wanted)?;
        Some(format!("{name}.{}", member.name.as_ref()?))
    })
}

/// Statements that fill `place`. So many `threads` share the outermost array.
fn stores(module: &Module, ty: Handle<Type>, place: &str, threads: Option<u32>) -> Option<String> {
    let number = |scalar: naga::Scalar| {
        let value = if scalar.kind == ScalarKind::Float { FLOAT } else { INTEGER };
        format!("{}({value})", layout::name(scalar))
    };
    Some(match module.types[ty].inner {
        TypeInner::Scalar(scalar) => format!("{place} = {};", number(scalar)),
        TypeInner::Vector { size, scalar } => {
            format!("{place} = vec{}({});", size as u8, number(scalar))
        }
        TypeInner::Matrix { columns, rows, scalar } => {
            let column = |x| format!("{place}[{x}] = vec{}({});", rows as u8, number(scalar));
            (0..columns as u8).map(column).collect()
        }
        TypeInner::Array { base, size: ArraySize::Constant(count), .. } => {
            let i = format!("situ_{}", place.len());
            let (first, step) = threads.map_or(("0u", 1), |threads| ("situ_thread", threads));
            let inner = stores(module, base, &format!("{place}[{i}]"), None)?;
            format!("for (var {i} = {first}; {i} < {count}u; {i} += {step}u) {{ {inner} }}")
        }
        TypeInner::Struct { ref members, .. } => {
            let each = members.iter().filter_map(|member| {
                stores(module, member.ty, &format!("{place}.{}", member.name.as_ref()?), threads)
            });
            each.reduce(|all, next| all + &next)?
        }
        _ => return None,
    })
}
