//! Expressions.

use naga::{Expression as E, Handle, Literal, RelationalFunction, TypeInner};

use super::body::{Body, Code};
use super::formulas::{bare, call};
use super::literals::literal;
use super::places::{Index, Place};
use super::types::COMPONENTS;

impl Body<'_, '_> {
    pub fn expression(&mut self, handle: Handle<E>) -> Code {
        let (function, ty) = (self.function, self.ty(handle));
        self.unit.check_scalar(self.inner(handle));
        Code::Value(match function.expressions[handle] {
            E::GlobalVariable(global) => return self.global(global),
            E::LocalVariable(local) => return Place::variable(&self.locals[local.index()]),
            E::FunctionArgument(number) if self.inner(handle).pointer_space().is_some() => {
                return Place::variable(&self.arguments[number as usize]);
            }
            E::Access { base, index } => return self.part(base, Index::Computed(index)),
            E::AccessIndex { base, index } => return self.part(base, Index::Known(index)),

            E::FunctionArgument(number) => self.arguments[number as usize].clone(),
            E::Literal(value) => literal(value),
            E::Constant(constant) => self.unit.constant(constant),
            E::ZeroValue(_) => format!("{}{{}}", self.unit.type_name(ty)),
            E::Load { pointer } => self.load(pointer, ty),
            E::ArrayLength(pointer) => self.array_length(pointer),
            E::Compose { ref components, .. } => self.compose(handle, components),
            E::Splat { size, value } => {
                let parts = vec![self.repeatable(value); size as usize];
                self.unit.construct(ty, &parts)
            }
            E::Swizzle { size, vector, pattern } => {
                let vector = self.repeatable(vector);
                let parts = pattern.map(|it| format!("{vector}.{}", COMPONENTS[it as usize]));
                self.unit.construct(ty, &parts[..size as usize])
            }
            E::Unary { op, expr } => {
                let operand = self.operand(expr);
                self.unit.unary(op, operand)
            }
            E::Binary { op, left, right } => {
                let (operands, known) =
                    ([self.operand(left), self.operand(right)], self.known(right));
                self.unit.binary(op, &operands, known, ty)
            }
            E::Select { condition, accept, reject } => {
                let operands = [reject, accept, condition].map(|it| self.operand(it));
                self.unit.componentwise("select", &operands, ty, |it| call("select", it))
            }
            E::Relational {
                fun: fun @ (RelationalFunction::All | RelationalFunction::Any),
                argument,
            } => {
                let is_all = fun == RelationalFunction::All;
                let (name, symbol) = if is_all { ("all", " && ") } else { ("any", " || ") };
                let operand = self.operand(argument);
                self.unit.helper(name, &[operand], ty, |it| vec![it[0].join(symbol)])
            }
            E::Math { fun, arg, arg1, arg2, arg3 } => {
                let arguments = [Some(arg), arg1, arg2, arg3].into_iter().flatten();
                let operands: Vec<_> = arguments.map(|it| self.operand(it)).collect();
                self.unit.builtin(fun, &operands, ty)
            }
            E::As { expr, target } => {
                let operand = self.operand(expr);
                self.unit.convert(operand, target, ty)
            }
            E::Bitcast { expr, .. } => {
                call(&format!("bitcast<{}>", self.unit.type_name(ty)), &[self.value(expr)])
            }
            E::ImageSample { .. } | E::ImageLoad { .. } | E::ImageQuery { .. } => {
                self.unit.lacks("a texture")
            }
            E::CooperativeLoad { data, .. } => self.load_fragment(handle, data),
            E::CooperativeMultiplyAdd { a, b, c } => {
                call("coopMultiplyAdd", &[a, b, c].map(|it| self.value(it)))
            }
            _ => self.unit.lacks("this expression"),
        })
    }

    fn compose(&mut self, handle: Handle<E>, components: &[Handle<E>]) -> String {
        let mut parts = Vec::new();
        for &part in components {
            match (self.inner(handle), self.inner(part)) {
                (TypeInner::Vector { .. }, &TypeInner::Vector { size, .. }) => {
                    let vector = self.repeatable(part);
                    parts.extend(
                        COMPONENTS[..size as usize].iter().map(|it| format!("{vector}.{it}")),
                    );
                }
                _ => parts.push(bare(&self.value(part)).to_owned()),
            }
        }
        self.unit.construct(self.ty(handle), &parts)
    }

    /// The value of a literal or of a scalar constant.
    fn known(&self, handle: Handle<E>) -> Option<Literal> {
        let module = self.unit.module;
        let mut expression = &self.function.expressions[handle];
        while let E::Constant(constant) = *expression {
            expression = &module.global_expressions[module.constants[constant].init];
        }
        match *expression {
            E::Literal(value) => Some(value),
            _ => None,
        }
    }
}
