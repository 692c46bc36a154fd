//! What decides each value, and which calls need uniformity.

use naga::{AddressSpace, Barrier, CollectiveOperation, Expression, GatherMode, Handle};
use naga::{ImageClass, Span, Statement, StorageAccess, TypeInner};

use super::super::{operands, root};
use super::{Input, Need, Node, Scope, Walk};

type Value = Handle<Expression>;

impl Walk<'_> {
    pub(super) fn take_arguments(&mut self) {
        for (handle, expression) in self.function.expressions.iter() {
            if let Expression::FunctionArgument(index) = *expression {
                let argument = &self.function.arguments[index as usize];
                let input = match self.is_uniform(argument.binding.as_ref(), argument.ty) {
                    false if self.callees.len() == self.module.functions.len() => {
                        Input::Varying(self.function.expressions.get_span(handle))
                    }
                    _ => Input::Argument(index as usize),
                };
                self.values[handle.index()] = self.graph.source(input);
            }
        }
    }

    /// A value as it is used at a point that only some threads may reach.
    pub(super) fn value(&mut self, value: Value, control: Node) -> Node {
        self.graph.join([self.values[value.index()], control])
    }

    /// Follows a statement that goes on to the next.
    pub(super) fn act(&mut self, statement: &Statement, span: Span, control: Node) {
        match *statement {
            Statement::Emit(ref range) => range.clone().for_each(|x| self.evaluate(x, control)),
            Statement::Store { pointer, value } => {
                let value = self.value(value, control);
                self.store(pointer, value);
            }
            Statement::Call { function, ref arguments, result } => {
                self.call(function.index(), arguments, result, control);
            }
            Statement::Atomic { result: Some(result), .. } => {
                self.values[result.index()] = self.graph.source(Input::Varying(span));
            }
            Statement::ControlBarrier(Barrier::SUB_GROUP) => {
                self.require(Scope::Subgroup, span, control, None);
            }
            Statement::ControlBarrier(_) => self.require(Scope::Workgroup, span, control, None),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.require(Scope::Workgroup, span, control, Some(pointer));
                self.values[result.index()] = self.value(pointer, control);
            }
            Statement::SubgroupBallot { result, predicate } => {
                self.require(Scope::Subgroup, span, control, None);
                self.share(result, Some(predicate.unwrap_or(result)), span, control);
            }
            Statement::SubgroupCollectiveOperation { collective_op, argument, result, .. } => {
                self.require(Scope::Subgroup, span, control, None);
                let is_whole = collective_op == CollectiveOperation::Reduce;
                self.share(result, is_whole.then_some(argument), span, control);
            }
            Statement::SubgroupGather { mode, argument, result } => {
                use GatherMode::*;
                let distance = match mode {
                    ShuffleUp(distance) | ShuffleDown(distance) | ShuffleXor(distance) => {
                        Some(distance)
                    }
                    _ => None,
                };
                self.require(Scope::Subgroup, span, control, distance);
                let is_broadcast = matches!(mode, Broadcast(_) | BroadcastFirst);
                self.share(result, is_broadcast.then_some(argument), span, control);
            }
            Statement::SubgroupBallotFindBit { argument, result, .. } => {
                self.values[result.index()] = self.value(argument, control);
            }
            _ => {}
        }
    }

    fn evaluate(&mut self, handle: Value, control: Node) {
        let expression = &self.function.expressions[handle];
        let operands = operands(expression).into_iter().map(|operand| self.values[operand.index()]);
        let node = self.graph.join(operands.chain([control]));
        self.values[handle.index()] = node;
        if let Expression::ImageLoad { image, .. } = *expression
            && let TypeInner::Image { class: ImageClass::Storage { access, .. }, .. } =
                self.info[image].ty.inner_with(&self.module.types)
            && access.contains(StorageAccess::STORE)
        {
            let texel =
                self.graph.source(Input::Varying(self.function.expressions.get_span(handle)));
            self.graph.depend(node, texel);
        }
        let Expression::Load { pointer } = *expression else { return };
        let is_writable = |space: AddressSpace| space.access().contains(StorageAccess::STORE);
        let loaded = match self.variable(pointer) {
            Some(variable) => self.variables[variable],
            None if self.space(pointer).is_some_and(is_writable) => {
                self.graph.source(Input::Varying(self.function.expressions.get_span(handle)))
            }
            None => return,
        };
        self.graph.depend(node, loaded);
    }

    fn space(&self, pointer: Value) -> Option<AddressSpace> {
        self.info[pointer].ty.inner_with(&self.module.types).pointer_space()
    }

    /// The index among `variables` of what a value points into, if it is such a pointer.
    fn variable(&self, pointer: Value) -> Option<usize> {
        self.space(pointer).filter(|&space| space == AddressSpace::Function)?;
        match self.function.expressions[root(self.function, pointer)] {
            Expression::FunctionArgument(index) => Some(index as usize),
            Expression::LocalVariable(local) => Some(self.function.arguments.len() + local.index()),
            _ => None,
        }
    }

    fn store(&mut self, pointer: Value, value: Node) {
        let Some(variable) = self.variable(pointer) else { return };
        let rest = (root(self.function, pointer) != pointer).then_some(self.variables[variable]);
        let parts = [value, self.values[pointer.index()]].into_iter().chain(rest);
        self.variables[variable] = self.graph.join(parts);
    }

    fn call(&mut self, callee: usize, arguments: &[Value], result: Option<Value>, control: Node) {
        let (summary, before) = (&self.callees[callee], self.variables.clone());
        let node = |walk: &mut Self, inputs: &[Input]| {
            let node = walk.graph.join([control]);
            for &input in inputs {
                let source = match input {
                    Input::Control => control,
                    Input::Argument(index) => walk.values[arguments[index].index()],
                    Input::Contents(index) => {
                        walk.variable(arguments[index]).map_or(control, |variable| before[variable])
                    }
                    Input::Varying(_) => walk.graph.source(input),
                };
                walk.graph.depend(node, source);
            }
            node
        };
        for &(input, need) in &summary.needs {
            let node = node(self, &[input]);
            self.needs.push((node, need));
        }
        if let Some(result) = result {
            self.values[result.index()] = node(self, &summary.result);
        }
        for (&argument, contents) in arguments.iter().zip(&summary.contents) {
            let contents = node(self, contents);
            self.store(argument, contents);
        }
    }

    fn require(&mut self, scope: Scope, call: Span, control: Node, argument: Option<Value>) {
        if scope == self.scope && !(scope == Scope::Subgroup && self.is_excused()) {
            self.needs.push((control, Need { call, is_of_argument: false }));
            let argument = argument.map(|argument| self.values[argument.index()]);
            self.needs.extend(argument.map(|node| (node, Need { call, is_of_argument: true })));
        }
    }

    /// Sets the result of a subgroup function. One that gives its whole subgroup one value `of` an
    /// argument is as uniform there as the argument is. Any other may vary.
    fn share(&mut self, result: Value, of: Option<Value>, call: Span, control: Node) {
        self.values[result.index()] = match of.filter(|_| self.scope == Scope::Subgroup) {
            Some(argument) => self.value(argument, control),
            None => self.graph.source(Input::Varying(call)),
        };
    }
}
