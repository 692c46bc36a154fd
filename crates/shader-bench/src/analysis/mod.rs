//! What can be told of a shader without running it.

mod graph;
pub mod uniformity;
pub mod usage;

use std::collections::BTreeSet;

use naga::{Expression, Function, GlobalVariable, Handle, ImageQuery, Literal, Module};
use naga::{SampleLevel, Span, Statement};

use crate::source::Source;

/// A place where a shader may use a mip level other than 0.
pub struct MipUse<'a> {
    /// It is not known if the texture is a function's argument.
    pub texture: Option<&'a str>,
    pub span: Span,
}

pub fn mip_uses(Source { module, .. }: &Source) -> Vec<MipUse<'_>> {
    use Expression as E;
    let entries = module.entry_points.iter().filter(|x| x.stage == naga::ShaderStage::Compute);
    let functions = module.functions.iter().map(|(_, function)| function);
    let mut uses = Vec::new();
    for Function { expressions, .. } in functions.chain(entries.map(|entry| &entry.function)) {
        let is_zero = |level| {
            let level = match expressions[level] {
                E::Constant(constant) => {
                    &module.global_expressions[module.constants[constant].init]
                }
                ref other => other,
            };
            matches!(
                level,
                E::ZeroValue(_) | E::Literal(Literal::I32(0) | Literal::U32(0) | Literal::F32(0.0))
            )
        };
        for (asker, expression) in expressions.iter() {
            let image = match *expression {
                E::ImageLoad { image, level: Some(level), .. }
                | E::ImageSample { image, level: SampleLevel::Exact(level), .. }
                | E::ImageQuery { image, query: ImageQuery::Size { level: Some(level) } }
                    if !is_zero(level) =>
                {
                    image
                }
                E::ImageSample { image, level: SampleLevel::Gradient { .. }, .. }
                | E::ImageQuery { image, query: ImageQuery::NumLevels } => image,
                _ => continue,
            };
            let texture = match expressions[image] {
                E::GlobalVariable(variable) => module.global_variables[variable].name.as_deref(),
                _ => None,
            };
            uses.push(MipUse { texture, span: expressions.get_span(asker) });
        }
    }
    uses
}

/// Whether the entry point of this index loads a part of `variable` that is not an atomic.
pub fn loads_plainly(source: &Source, entry: usize, variable: &GlobalVariable) -> bool {
    let Source { module, info, .. } = source;
    let own = (&module.entry_points[entry].function, info.get_entry_point(entry));
    let functions = callees(module, own.0).into_iter().map(|x| (&module.functions[x], &info[x]));
    functions.chain([own]).any(|(function, info)| {
        function.expressions.iter().any(|(_, expression)| {
            let Expression::Load { pointer } = *expression else { return false };
            let origin = function.originating_global(pointer);
            origin.is_some_and(|origin| module.global_variables[origin].name == variable.name)
                && !info[pointer].ty.inner_with(&module.types).is_atomic_pointer(&module.types)
        })
    })
}

/// The functions that `caller` calls, directly or through others.
fn callees(module: &Module, caller: &Function) -> BTreeSet<Handle<Function>> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![caller]);
    while let Some(caller) = pending.pop() {
        each_statement(caller, |statement| {
            if let Statement::Call { function, .. } = *statement
                && found.insert(function)
            {
                pending.push(&module.functions[function]);
            }
        });
    }
    found
}

fn each_statement(function: &Function, mut visit: impl FnMut(&Statement)) {
    naga::proc::any_statement(&function.body, &mut |statement| {
        visit(statement);
        false
    });
}

/// The expressions that `expression` is computed from.
fn operands(expression: &Expression) -> Vec<Handle<Expression>> {
    use Expression as E;
    match *expression {
        E::Compose { ref components, .. } => components.clone(),
        E::Access { base: left, index: right } | E::Binary { left, right, .. } => vec![left, right],
        E::Select { condition, accept, reject } => vec![condition, accept, reject],
        E::Math { arg, arg1, arg2, arg3, .. } => {
            [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect()
        }
        E::ImageLoad { image, coordinate, array_index, sample, level } => {
            [Some(image), Some(coordinate), array_index, sample, level]
                .into_iter()
                .flatten()
                .collect()
        }
        E::ImageSample { image, coordinate, array_index, level, depth_ref, .. } => {
            let levels = match level {
                SampleLevel::Exact(level) | SampleLevel::Bias(level) => vec![level],
                SampleLevel::Gradient { x, y } => vec![x, y],
                SampleLevel::Auto | SampleLevel::Zero => Vec::new(),
            };
            [image, coordinate]
                .into_iter()
                .chain(array_index)
                .chain(depth_ref)
                .chain(levels)
                .collect()
        }
        E::ImageQuery { query: ImageQuery::Size { level: Some(only) }, .. }
        | E::AccessIndex { base: only, .. }
        | E::Splat { value: only, .. }
        | E::Swizzle { vector: only, .. }
        | E::Load { pointer: only }
        | E::Unary { expr: only, .. }
        | E::Relational { argument: only, .. }
        | E::As { expr: only, .. }
        | E::Bitcast { expr: only, .. } => vec![only],
        _ => Vec::new(),
    }
}

/// The variable or the argument that `pointer` points into.
fn root(function: &Function, mut pointer: Handle<Expression>) -> Handle<Expression> {
    while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } =
        function.expressions[pointer]
    {
        pointer = base;
    }
    pointer
}
