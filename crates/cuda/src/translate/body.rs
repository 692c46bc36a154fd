//! One function, and when its expressions get names.
//!
//! An expression that is used once is written where it is used. It waits for that only until the
//! next statement, which might change what it reads; then it gets a name of its own.

use naga::proc::TypeResolution;
use naga::valid::FunctionInfo;
use naga::{Expression, Function, Handle, TypeInner};

use super::formulas::{Operand, bare};
use super::names::{Scope, is_word};
use super::places::Place;
use super::unit::Unit;

/// An expression longer than this gets a name, which keeps lines readable.
const MAX_INLINE_CHARS: usize = 80;

/// A translated expression.
#[derive(Clone)]
pub enum Code {
    Value(String),
    Place(Place),
}

pub struct Body<'u, 'a> {
    pub unit: &'u mut Unit<'a>,
    pub function: &'a Function,
    info: &'a FunctionInfo,
    scope: Scope,
    pub arguments: Vec<String>,
    pub locals: Vec<String>,
    codes: Vec<Option<Code>>,
    /// The expressions that wait for their one use.
    waiting: Vec<Handle<Expression>>,
    /// For each loop around this point, the label that `continue` goes to, if it needs one.
    pub continue_labels: Vec<Option<String>>,
    /// Whether every thread that has not ended comes to this point.
    pub all_arrive: bool,
    text: String,
    depth: usize,
}

impl<'u, 'a> Body<'u, 'a> {
    /// Translates `function` to a method of `Thread`.
    pub fn method(
        unit: &'u mut Unit<'a>,
        name: &str,
        function: &'a Function,
        info: &'a FunctionInfo,
        is_entry_point: bool,
    ) -> String {
        let mut body = Body {
            unit,
            function,
            info,
            scope: Scope::default(),
            arguments: Vec::new(),
            locals: Vec::new(),
            codes: vec![None; function.expressions.len()],
            waiting: Vec::new(),
            continue_labels: Vec::new(),
            all_arrive: is_entry_point,
            text: String::new(),
            depth: 1,
        };
        let signature = body.signature(name);
        body.open(&signature);
        for (handle, local) in function.local_variables.iter() {
            body.unit.visit(function.local_variables.get_span(handle));
            let ty = body.unit.handle_name(local.ty);
            let value = local.init.map_or("{}".to_owned(), |init| body.value(init));
            let name = body.claim(local.name.as_deref().unwrap_or("local"));
            body.line(&format!("{ty} {name} = {};", bare(&value)));
            body.locals.push(name);
        }
        body.block(&function.body);
        body.close("}");
        body.text
    }

    fn signature(&mut self, name: &str) -> String {
        let (function, types) = (self.function, &self.unit.module.types);
        let mut parameters = Vec::new();
        for argument in &function.arguments {
            let ty = match types[argument.ty].inner {
                // naga lets it point only to a function's variable or a private one.
                TypeInner::Pointer { base, .. } => format!("{}&", self.unit.handle_name(base)),
                _ => self.unit.handle_name(argument.ty),
            };
            let name = self.claim(argument.name.as_deref().unwrap_or("argument"));
            parameters.push(format!("{ty} {name}"));
            self.arguments.push(name);
        }
        let result = function.result.as_ref().map(|result| self.unit.handle_name(result.ty));
        format!("DEVICE {} {name}({})", result.as_deref().unwrap_or("void"), parameters.join(", "))
    }

    pub fn claim(&mut self, wanted: &str) -> String {
        self.scope.claim(wanted, Some(&self.unit.scope))
    }

    pub fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
    }

    /// Writes `head {`, and indents what follows.
    pub fn open(&mut self, head: &str) {
        self.line(format!("{head} {{").trim_start());
        self.depth += 1;
    }

    pub fn close(&mut self, line: &str) {
        self.depth -= 1;
        self.line(line);
    }

    pub fn otherwise(&mut self) {
        self.depth -= 1;
        self.open("} else");
    }

    pub fn ty(&self, handle: Handle<Expression>) -> &'a TypeResolution {
        &self.info[handle].ty
    }

    pub fn inner(&self, handle: Handle<Expression>) -> &'a TypeInner {
        self.unit.inner(self.ty(handle))
    }

    /// Uses an expression.
    pub fn code(&mut self, handle: Handle<Expression>) -> Code {
        self.waiting.retain(|&waiting| waiting != handle);
        self.codes[handle.index()].clone().unwrap_or_else(|| self.expression(handle))
    }

    pub fn value(&mut self, handle: Handle<Expression>) -> String {
        match self.code(handle) {
            Code::Value(text) => text,
            Code::Place(place) => place.text,
        }
    }

    pub fn operand(&mut self, handle: Handle<Expression>) -> Operand {
        Operand { text: self.value(handle), ty: self.ty(handle).clone() }
    }

    /// A value as a name or a literal, for writing more than once.
    pub fn repeatable(&mut self, handle: Handle<Expression>) -> String {
        let text = self.value(handle);
        if text.chars().all(|c| is_word(c) || c == '.') {
            return text;
        }
        let ty = self.unit.type_name(self.ty(handle));
        self.declare(&format!("const {ty}"), "t", &text)
    }

    /// Declares a variable named like `wanted`, and returns its name.
    pub fn declare(&mut self, ty: &str, wanted: &str, value: &str) -> String {
        let name = self.claim(wanted);
        self.line(&format!("{ty} {name} = {};", bare(value)));
        name
    }

    /// Translates an expression at the point where WGSL evaluates it.
    pub fn evaluate(&mut self, handle: Handle<Expression>) {
        self.unit.visit(self.function.expressions.get_span(handle));
        let code = self.expression(handle);
        let uses = self.info[handle].ref_count;
        let is_let = self.function.named_expressions.contains_key(&handle);
        match &code {
            _ if uses == 0 => {}
            Code::Place(place) if place.is_fixed => {}
            Code::Value(text) if text.len() > MAX_INLINE_CHARS => return self.name(handle, code),
            _ if uses > 1 || is_let || self.is_atomic_load(handle) => {
                return self.name(handle, code);
            }
            _ => self.waiting.push(handle),
        }
        self.codes[handle.index()] = Some(code);
    }

    fn is_atomic_load(&self, handle: Handle<Expression>) -> bool {
        matches!(self.function.expressions[handle], Expression::Load { pointer }
            if self.inner(pointer).is_atomic_pointer(&self.unit.module.types))
    }

    /// Names the expressions that still wait. A statement calls it after using its own operands.
    pub fn settle(&mut self) {
        for handle in std::mem::take(&mut self.waiting) {
            let code = self.code(handle);
            self.name(handle, code);
        }
    }

    /// Evaluates `code` here and now, as the value of `handle`.
    pub fn name(&mut self, handle: Handle<Expression>, code: Code) {
        let wanted = self.function.named_expressions.get(&handle).map_or("t", String::as_str);
        self.codes[handle.index()] = Some(match code {
            Code::Value(text) => {
                let ty = self.unit.type_name(self.ty(handle));
                Code::Value(self.declare(&format!("const {ty}"), wanted, &text))
            }
            Code::Place(place) => Code::Place(Place {
                text: self.declare("auto&", wanted, &place.text),
                component: place.component.map(|index| self.declare("const u32", "index", &index)),
                guard: place.guard.map(|guard| self.declare("const bool", "in_bounds", &guard)),
                is_fixed: true,
            }),
        });
    }
}
