//! Control flow and calls.

use naga::{Block, Expression, Function, Handle, Statement as S, SwitchCase, SwitchValue};

use super::body::{Body, Code};
use super::formulas::{bare, call};

impl Body<'_, '_> {
    pub fn block(&mut self, block: &Block) {
        for (statement, span) in block.span_iter() {
            self.unit.visit(*span);
            self.statement(statement);
        }
    }

    /// Runs `write` for code that some threads may skip or repeat.
    fn branching(&mut self, write: impl FnOnce(&mut Self)) {
        self.settle();
        let all_arrive = std::mem::take(&mut self.all_arrive);
        write(self);
        self.all_arrive = all_arrive;
    }

    /// Writes the end of a C++ scope. What still waits there is never used.
    fn end(&mut self) {
        self.settle();
        self.close("}");
    }

    fn statement(&mut self, statement: &S) {
        match *statement {
            S::Emit(ref range) => range.clone().for_each(|handle| self.evaluate(handle)),
            // Every name in a function is unique, so a block needs no braces.
            S::Block(ref block) => self.block(block),
            S::If { condition, ref accept, ref reject } => {
                let condition = self.value(condition);
                self.branching(|body| body.choice(&condition, accept, reject));
            }
            S::Switch { selector, ref cases } => {
                let selector = self.value(selector);
                self.branching(|body| body.switch(&selector, cases));
            }
            S::Loop { body: ref turn, ref continuing, break_if } => {
                self.branching(|body| body.repeat(turn, continuing, break_if));
            }
            S::Break => self.settled("break;"),
            S::Continue => match self.continue_labels.last() {
                Some(Some(label)) => self.settled(&format!("goto {label};")),
                _ => self.settled("continue;"),
            },
            S::Return { value: Some(value) } => {
                let value = self.value(value);
                self.settled(&format!("return {};", bare(&value)));
            }
            S::Return { value: None } => self.settled("return;"),
            S::Store { pointer, value } => self.store(pointer, value),
            S::Call { function, ref arguments, result } => self.invoke(function, arguments, result),
            _ => self.cooperate(statement),
        }
    }

    /// Writes a statement whose operands have been used.
    pub fn settled(&mut self, line: &str) {
        self.settle();
        self.line(line);
    }

    /// Writes a statement that gives `result` its value.
    pub fn produce(&mut self, result: Handle<Expression>, value: String) {
        self.settle();
        self.name(result, Code::Value(value));
    }

    fn choice(&mut self, condition: &str, accept: &Block, reject: &Block) {
        if accept.is_empty() {
            self.open(&format!("if (!{condition})"));
            self.block(reject);
            return self.end();
        }
        self.open(&call("if ", &[condition]));
        self.block(accept);
        if !reject.is_empty() {
            self.settle();
            self.otherwise();
            self.block(reject);
        }
        self.end();
    }

    fn switch(&mut self, selector: &str, cases: &[SwitchCase]) {
        self.open(&call("switch ", &[selector]));
        for case in cases {
            let label = match case.value {
                SwitchValue::I32(value) => format!("case {value}:"),
                SwitchValue::U32(value) => format!("case {value}u:"),
                SwitchValue::Default => "default:".to_owned(),
            };
            // WGSL falls through only from one selector of a list to the next.
            if case.fall_through {
                self.line(&label);
                continue;
            }
            self.open(&label);
            self.block(&case.body);
            if !case.body.last().is_some_and(S::is_terminator) {
                self.settled("break;");
            }
            self.end();
        }
        self.end();
    }

    fn repeat(&mut self, turn: &Block, continuing: &Block, break_if: Option<Handle<Expression>>) {
        let has_tail = !continuing.is_empty() || break_if.is_some();
        let first_jump = turn.iter().position(continues).filter(|_| has_tail);
        let label = first_jump.map(|_| self.claim("next_turn"));
        self.continue_labels.push(label.clone());
        self.open("for (;;)");
        for (number, (statement, span)) in turn.span_iter().enumerate() {
            // A jump may not pass a declaration. The tail can use only those before the jump.
            if Some(number) == first_jump {
                self.settle();
                self.open("");
            }
            self.unit.visit(*span);
            self.statement(statement);
        }
        if let Some(label) = label {
            self.end();
            self.line(&format!("{label}:;"));
        }
        self.continue_labels.pop();
        self.block(continuing);
        if let Some(condition) = break_if {
            let condition = self.value(condition);
            self.settled(&format!("if ({}) break;", bare(&condition)));
        }
        self.end();
    }

    fn invoke(
        &mut self,
        function: Handle<Function>,
        arguments: &[Handle<Expression>],
        result: Option<Handle<Expression>>,
    ) {
        self.unit.used_functions.insert(function);
        let arguments: Vec<_> = arguments.iter().map(|&argument| self.value(argument)).collect();
        let text = call(&self.unit.function_names[function.index()], &arguments);
        match result {
            Some(result) => self.produce(result, text),
            None => self.settled(&(text + ";")),
        }
    }
}

/// Whether `statement` can continue the loop around it.
fn continues(statement: &S) -> bool {
    match statement {
        S::Continue => true,
        S::Block(block) => block.iter().any(continues),
        S::If { accept, reject, .. } => accept.iter().chain(reject).any(continues),
        S::Switch { cases, .. } => cases.iter().flat_map(|case| &case.body).any(continues),
        _ => false,
    }
}
