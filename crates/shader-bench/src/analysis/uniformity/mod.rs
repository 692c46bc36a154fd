//! WGSL's uniformity analysis, which browsers run and naga does not. A barrier that only some
//! threads reach may hang one GPU and seem to work on another.
//!
//! Each function becomes a graph from every value, and every point of control, to what decides it.
//! A function is then summed up for its callers by which of its inputs must be uniform, and which
//! decide its outputs. The whole is done once for workgroups, and once for subgroups.

mod control;
mod values;

use anyhow::{Result, bail};
use naga::diagnostic_filter::{FilterableTriggeringRule, Severity};
use naga::valid::FunctionInfo;
use naga::{Binding, BuiltIn, Function, Handle, Module, Span, Type, TypeInner};
use situ::__private::dialect::ELECTION;

use super::graph::{Graph, Node};
use crate::source::Source;

/// The threads that must stay together.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Workgroup,
    Subgroup,
}

/// What a value can depend on, as a function sees it.
#[derive(Clone, Copy)]
enum Input {
    /// Which threads call it.
    Control,
    Argument(usize),
    /// What a pointer argument points to.
    Contents(usize),
    /// Something at this place that may differ between threads.
    Varying(Span),
}

/// A call that needs something to be uniform.
#[derive(Clone, Copy)]
struct Need {
    call: Span,
    is_of_argument: bool,
}

struct Summary {
    needs: Vec<(Input, Need)>,
    result: Vec<Input>,
    /// What each pointer argument points to afterwards.
    contents: Vec<Vec<Input>>,
}

/// The walk over one function.
struct Walk<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    scope: Scope,
    callees: &'a [Summary],
    graph: Graph<Input>,
    /// A node for each expression.
    values: Vec<Node>,
    /// What each argument points to at this point, and then what each local variable holds.
    variables: Vec<Node>,
    /// For each statement around this point that they lead to, the variables at those jumps.
    breaks: Vec<Vec<Vec<Node>>>,
    continues: Vec<Vec<Vec<Node>>>,
    needs: Vec<(Node, Need)>,
    result: Node,
    contents: Vec<Node>,
}

/// Refuses a shader whose functions, or whose entry point of this index, break the rules.
pub fn check(source: &Source, entry: usize) -> Result<()> {
    let Source { module, info, .. } = source;
    let entry = (&module.entry_points[entry].function, info.get_entry_point(entry));
    for scope in [Scope::Workgroup, Scope::Subgroup] {
        let mut summaries = Vec::new();
        // naga puts each function after those that it calls.
        let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
        for (function, info) in functions.chain([entry]) {
            let summary = Walk::summary(module, function, info, scope, &summaries);
            for &(input, need) in &summary.needs {
                if let Input::Varying(cause) = input {
                    bail!(complaint(source, scope, need, cause));
                }
            }
            summaries.push(summary);
        }
    }
    Ok(())
}

fn complaint(source: &Source, scope: Scope, need: Need, cause: Span) -> String {
    let name = |span: Span| {
        let range = span.to_range().unwrap_or_default();
        let text = match source.text.get(range.start..).is_some_and(|x| x.starts_with(ELECTION)) {
            true => "subgroupElect",
            false => source.text.get(range).unwrap_or_default(),
        };
        text.split(['(', '\n']).next().unwrap_or_default().trim().to_owned()
    };
    let (group, way_out) = match scope {
        Scope::Workgroup => ("workgroup", "read it with workgroupUniformLoad"),
        Scope::Subgroup => ("subgroup", "add `diagnostic(off, subgroup_uniformity);`"),
    };
    let fault = match need.is_of_argument {
        true => "has an argument that is not uniform",
        false => "is not in uniform control flow",
    };
    format!(
        "{}: `{}` {fault}, so browsers refuse it and a GPU may hang or go wrong; it depends on \
         `{}` at {}, which may differ within a {group}; make every thread take the same way to \
         the call, or if that value is the same for all, {way_out}",
        source.place(need.call),
        name(need.call),
        name(cause),
        source.place(cause),
    )
}

impl<'a> Walk<'a> {
    fn summary(
        module: &'a Module,
        function: &'a Function,
        info: &'a FunctionInfo,
        scope: Scope,
        callees: &'a [Summary],
    ) -> Summary {
        let mut graph = Graph::new();
        let (start, constant) = (graph.source(Input::Control), graph.join([]));
        let arguments = 0..function.arguments.len();
        let pointed = arguments.clone().map(|index| graph.source(Input::Contents(index)));
        let variables = pointed.chain(function.local_variables.iter().map(|_| constant)).collect();
        let mut walk = Walk {
            module,
            function,
            info,
            scope,
            callees,
            values: vec![constant; function.expressions.len()],
            variables,
            breaks: Vec::new(),
            continues: Vec::new(),
            needs: Vec::new(),
            result: graph.join([]),
            contents: arguments.map(|_| graph.join([])).collect(),
            graph,
        };
        walk.take_arguments();
        walk.body(start);

        let mut search = walk.graph.search();
        let needs = walk
            .needs
            .iter()
            .flat_map(|&(node, need)| search(node).into_iter().map(move |input| (input, need)));
        let inputs = |&node: &Node| {
            let inputs = walk.graph.search()(node);
            // One cause is enough, and more would multiply with each caller.
            let varying = inputs.iter().find(|input| matches!(input, Input::Varying(_)));
            varying.map(|&varying| vec![varying]).unwrap_or(inputs)
        };
        let contents = walk.contents.iter().map(inputs).collect();
        Summary { needs: needs.collect(), result: inputs(&walk.result), contents }
    }

    /// Whether an entry point's argument is the same for all threads. A struct counts as a whole.
    fn is_uniform(&self, binding: Option<&Binding>, ty: Handle<Type>) -> bool {
        use BuiltIn::*;
        match (binding, &self.module.types[ty].inner) {
            (Some(Binding::BuiltIn(SubgroupId)), _) => self.scope == Scope::Subgroup,
            (Some(Binding::BuiltIn(name)), _) => {
                matches!(name, WorkGroupId | NumWorkGroups | NumSubgroups | SubgroupSize)
            }
            (None, TypeInner::Struct { members, .. }) => {
                members.iter().all(|member| self.is_uniform(member.binding.as_ref(), member.ty))
            }
            _ => true,
        }
    }

    /// Whether a `diagnostic` lets this function call subgroup functions anywhere.
    fn is_excused(&self) -> bool {
        let node = |handle| &self.module.diagnostic_filters[handle];
        let leaf = self.function.diagnostic_filter_leaf.map(node);
        let mut filters = std::iter::successors(leaf, |it| it.parent.map(node)).map(|it| &it.inner);
        let rule = FilterableTriggeringRule::Unknown("subgroup_uniformity".into());
        let filter = filters.find(|filter| filter.triggering_rule == rule);
        filter.is_some_and(|filter| filter.new_severity != Severity::Error)
    }
}
