//! What a shader takes the numbers of each buffer for. Most may have any value, but an index or a
//! count must stay small, and bits that are read as a float should be a number.
//!
//! The graph leads from each value to the buffers whose large numbers could make it large.

use std::collections::BTreeSet;

use naga::valid::FunctionInfo;
use naga::{ArraySize, BinaryOperator, Expression, Function, GlobalVariable, Handle, Literal};
use naga::{MathFunction, Module, ScalarKind, Statement, TypeInner};

use super::graph::{Graph, Node};
use super::{each_statement, operands, root};
use crate::source::Source;

type Value = Handle<Expression>;

#[derive(Clone, PartialEq)]
pub enum Usage {
    /// As they are, they index an array of this length.
    IndexBelow(u32),
    /// As they are, they index the last array of this buffer.
    IndexOf(String),
    /// An index is computed from them, or they count the turns of a loop.
    Small,
    /// Their bits are read as floats.
    Floats,
}

/// The uses that the entry point of this index makes of variables, by their names.
pub fn all(source: &Source, entry: usize) -> Vec<(String, Usage)> {
    let Source { module, info, .. } = source;
    let mut graph = Graph::new();
    for (handle, _) in module.global_variables.iter() {
        graph.source(handle);
    }
    let mut trace =
        Trace { module, graph, callees: Vec::new(), found: Vec::new(), sinks: Vec::new() };
    for (handle, function) in module.functions.iter() {
        trace.follow(function, &info[handle]);
    }
    trace.follow(&module.entry_points[entry].function, info.get_entry_point(entry));

    for usage in [Usage::Small, Usage::Floats] {
        let sinks = trace.sinks.iter().filter(|sink| sink.1 == usage).map(|sink| sink.0);
        let buffers = sinks.flat_map(trace.graph.search());
        trace.found.extend(buffers.map(|buffer| (buffer, usage.clone())));
    }
    trace.found.into_iter().map(|(buffer, usage)| (name(module, buffer), usage)).collect()
}

fn name(module: &Module, variable: Handle<GlobalVariable>) -> String {
    module.global_variables[variable].name.clone().unwrap_or_default()
}

struct Trace<'a> {
    module: &'a Module,
    /// Its first nodes are the module's variables.
    graph: Graph<Handle<GlobalVariable>>,
    /// The arguments and the result of each function so far, which all its calls share.
    callees: Vec<(Vec<Node>, Node)>,
    found: Vec<(Handle<GlobalVariable>, Usage)>,
    sinks: Vec<(Node, Usage)>,
}

impl Trace<'_> {
    fn follow(&mut self, function: &Function, info: &FunctionInfo) {
        let module = self.module;
        let ty = |value: Value| info[value].ty.inner_with(&module.types);
        let arguments: Vec<Node> = function.arguments.iter().map(|_| self.graph.join([])).collect();
        let (result, counters, mut nodes) = (self.graph.join([]), counters(function), Vec::new());
        for (handle, expression) in function.expressions.iter() {
            let carried = carried(module, function, info, handle, &counters);
            nodes.push(match *expression {
                Expression::GlobalVariable(variable) => variable.index(),
                Expression::FunctionArgument(index) => arguments[index as usize],
                _ => self.graph.join(carried.iter().map(|operand| nodes[operand.index()])),
            });
            let (operand, usage) = match *expression {
                Expression::Access { base, index } => {
                    let direct = loaded_from(module, function, index);
                    if let Some(pair) = direct.zip(extent(module, function, base, ty(base))) {
                        self.found.push(pair);
                        continue;
                    }
                    (index, Usage::Small)
                }
                Expression::ImageLoad { coordinate, .. } => (coordinate, Usage::Small),
                Expression::Math { fun: MathFunction::Unpack2x16float, arg, .. } => {
                    (arg, Usage::Floats)
                }
                Expression::Bitcast { expr, .. }
                    if ty(handle).scalar_kind() == Some(ScalarKind::Float) =>
                {
                    (expr, Usage::Floats)
                }
                _ => continue,
            };
            self.sinks.push((nodes[operand.index()], usage));
        }

        let node = |value: Value| nodes[value.index()];
        let memory = |pointer: Value| node(root(function, pointer));
        each_statement(function, |statement| match *statement {
            Statement::Store { pointer, value } => self.graph.depend(memory(pointer), node(value)),
            Statement::ImageStore { coordinate, .. } => {
                self.sinks.push((node(coordinate), Usage::Small));
            }
            Statement::Atomic { pointer, value, result, .. } => {
                self.graph.depend(memory(pointer), node(value));
                result.into_iter().for_each(|x| self.graph.depend(node(x), memory(pointer)));
            }
            Statement::WorkGroupUniformLoad { pointer: argument, result }
            | Statement::SubgroupGather { argument, result, .. }
            | Statement::SubgroupCollectiveOperation { argument, result, .. } => {
                self.graph.depend(node(result), node(argument));
            }
            Statement::Return { value: Some(value) } => self.graph.depend(result, node(value)),
            Statement::Call { function, ref arguments, result } => {
                let (parameters, returned) = &self.callees[function.index()];
                for (&parameter, &argument) in parameters.iter().zip(arguments) {
                    self.graph.depend(parameter, node(argument));
                    if ty(argument).pointer_space().is_some() {
                        self.graph.depend(memory(argument), parameter);
                    }
                }
                result.into_iter().for_each(|result| self.graph.depend(node(result), *returned));
            }
            Statement::Loop { break_if: Some(condition), .. } => {
                self.sinks.push((node(condition), Usage::Small));
            }
            Statement::If { condition, ref accept, ref reject }
                if accept
                    .iter()
                    .chain(reject.iter())
                    .any(|x| matches!(x, Statement::Break | Statement::Return { .. })) =>
            {
                self.sinks.push((node(condition), Usage::Small));
            }
            _ => {}
        });
        self.callees.push((arguments, result));
    }
}

/// The variables that go up or down by steps. A loop over a number's bits has none.
fn counters(function: &Function) -> BTreeSet<Value> {
    use BinaryOperator::{Add, And, Subtract};
    let (expressions, mut counters) = (&function.expressions, BTreeSet::new());
    each_statement(function, |statement| {
        if let Statement::Store { pointer, value } = *statement
            && let Expression::Binary { op: Add | Subtract, left, right } = expressions[value]
            && expressions[left] == (Expression::Load { pointer })
            && !matches!(expressions[right], Expression::Binary { op: And, .. })
        {
            counters.insert(pointer);
        }
    });
    counters
}

/// Whether `value` is a counter after at most so many operations, as `u32(k + 3)` is after two.
fn is_of_counter(function: &Function, counters: &BTreeSet<Value>, value: Value, steps: u8) -> bool {
    match &function.expressions[value] {
        Expression::Load { pointer } => counters.contains(pointer),
        other @ (Expression::Binary { .. } | Expression::As { .. }) if steps > 0 => {
            operands(other).into_iter().any(|x| is_of_counter(function, counters, x, steps - 1))
        }
        _ => false,
    }
}

/// The operands whose size can pass to `value`. A comparison has those that end a count.
fn carried(
    module: &Module,
    function: &Function,
    info: &FunctionInfo,
    value: Value,
    counters: &BTreeSet<Value>,
) -> Vec<Value> {
    use BinaryOperator::*;
    use MathFunction as M;
    let expressions = &function.expressions;
    let known = |value: Value| {
        let expression = match expressions[value] {
            Expression::Constant(it) => &module.global_expressions[module.constants[it].init],
            ref other => other,
        };
        match *expression {
            Expression::Literal(Literal::U32(number)) => Some(number),
            Expression::Literal(Literal::I32(number)) => Some(number as u32),
            _ => None,
        }
    };
    let is_counter = |value| is_of_counter(function, counters, value, 2);
    let is_carried = match expressions[value] {
        Expression::Access { base, .. } => return vec![base],
        Expression::ImageLoad { image, .. } | Expression::ImageSample { image, .. } => {
            return vec![image];
        }
        Expression::Select { accept, reject, .. } => return vec![accept, reject],
        // A count in a buffer's header says nothing of its array.
        Expression::AccessIndex { base, .. } => {
            let ty = info[value].ty.inner_with(&module.types).pointer_base_type();
            let is_number = ty.is_some_and(|ty| ty.inner_with(&module.types).scalar().is_some());
            let is_struct = |variable: Handle<GlobalVariable>| {
                let ty = module.global_variables[variable].ty;
                matches!(module.types[ty].inner, TypeInner::Struct { .. })
            };
            !(is_number
                && matches!(expressions[base], Expression::GlobalVariable(x) if is_struct(x)))
        }
        Expression::Binary { op, left, right } => match op {
            Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual => {
                is_counter(left) || is_counter(right)
            }
            And => known(left).max(known(right)) > Some(0xffff),
            ShiftRight => known(right) < Some(16),
            Modulo => false,
            _ => true,
        },
        Expression::Math { fun, .. } => matches!(
            fun,
            M::Abs | M::Max | M::Floor | M::Ceil | M::Round | M::Trunc | M::Fma | M::Dot | M::Sqrt
        ),
        _ => true,
    };
    if is_carried { operands(&expressions[value]) } else { Vec::new() }
}

/// The buffer that `value` is a number of, if nothing was done to it.
fn loaded_from(
    module: &Module,
    function: &Function,
    mut value: Value,
) -> Option<Handle<GlobalVariable>> {
    loop {
        match function.expressions[value] {
            Expression::As { expr: inner, .. } | Expression::AccessIndex { base: inner, .. } => {
                value = inner;
            }
            Expression::Load { pointer } => {
                let variable = function.originating_global(pointer)?;
                let is_input = |it: &GlobalVariable| {
                    it.binding.is_some()
                        && matches!(module.types[it.ty].inner, TypeInner::Array { .. })
                };
                return is_input(&module.global_variables[variable]).then_some(variable);
            }
            _ => return None,
        }
    }
}

/// The use that indexing `array`, of this type, makes of an index.
fn extent(module: &Module, function: &Function, array: Value, ty: &TypeInner) -> Option<Usage> {
    let pointed = ty.pointer_base_type();
    match pointed.as_ref().map_or(ty, |ty| ty.inner_with(&module.types)) {
        TypeInner::Array { size: ArraySize::Constant(size), .. } => {
            Some(Usage::IndexBelow(size.get()))
        }
        TypeInner::Array { .. } => {
            Some(Usage::IndexOf(name(module, function.originating_global(array)?)))
        }
        _ => None,
    }
}
