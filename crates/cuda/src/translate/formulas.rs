//! Small functions over vectors, matrices and f16, written out for the types that a shader uses.
//!
//! A formula sees only plain numbers: an f16 comes to it widened, and its results are narrowed.

use naga::proc::TypeResolution;
use naga::{Scalar, TypeInner};

use super::names::is_reserved;
use super::types::COMPONENTS;
use super::unit::Unit;

const PARAMETERS: [&str; 4] = ["a", "b", "c", "d"];

/// A C++ expression, in parentheses if it could bind loosely, and its WGSL type.
#[derive(Clone)]
pub struct Operand {
    pub text: String,
    pub ty: TypeResolution,
}

/// `text` without the parentheses around the whole of it.
pub fn bare(text: &str) -> &str {
    let mut depth = 0;
    let first_close = text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    });
    match first_close {
        Some(end) if end > 0 && end + 1 == text.len() => &text[1..end],
        _ => text,
    }
}

pub fn call(name: &str, arguments: &[impl AsRef<str>]) -> String {
    let arguments: Vec<_> = arguments.iter().map(|argument| bare(argument.as_ref())).collect();
    format!("{name}({})", arguments.join(", "))
}

impl Unit<'_> {
    /// The scalar that formulas see in place of an operand's.
    pub fn working_scalar(&self, operand: &Operand) -> Scalar {
        match self.inner(&operand.ty).scalar() {
            Some(Scalar::F16) | None => Scalar::F32,
            Some(scalar) => scalar,
        }
    }

    /// Applies `formula` to each component. A scalar operand serves for all of them.
    pub fn componentwise(
        &mut self,
        name: &str,
        operands: &[Operand],
        result: &TypeResolution,
        formula: impl Fn(&[String]) -> String,
    ) -> String {
        let is_plain = |ty| matches!(*self.inner(ty), TypeInner::Scalar(it) if it != Scalar::F16);
        if is_plain(result) && operands.iter().all(|operand| is_plain(&operand.ty)) {
            return formula(&operands.iter().map(|it| it.text.clone()).collect::<Vec<_>>());
        }
        self.helper(name, operands, result, |numbers| {
            let count = numbers.iter().map(Vec::len).max().unwrap_or(0);
            let nth =
                |i: usize| numbers.iter().map(|it| it[i % it.len()].clone()).collect::<Vec<_>>();
            (0..count).map(|i| formula(&nth(i))).collect()
        })
    }

    /// Calls a function that `formula` defines, from each operand's numbers to the result's.
    /// Matrices are in column order. A name such as `operator+` is called as that operator.
    pub fn helper(
        &mut self,
        name: &str,
        operands: &[Operand],
        result: &TypeResolution,
        formula: impl FnOnce(&[Vec<String>]) -> Vec<String>,
    ) -> String {
        let symbol = name.strip_prefix("operator");
        debug_assert!(symbol.is_some() || is_reserved(name), "a shader's `{name}` would hide it");
        let named = || operands.iter().zip(PARAMETERS);
        let parameters: Vec<_> =
            named().map(|(it, name)| format!("{} {name}", self.type_name(&it.ty))).collect();
        let signature = call(name, &parameters);
        if self.helper_signatures.insert(signature.clone()) {
            let numbers: Vec<_> = named().map(|(it, name)| self.numbers(name, &it.ty)).collect();
            let value = self.assemble(result, &mut formula(&numbers).into_iter());
            let result = self.type_name(result);
            let value =
                value.strip_prefix(&result).filter(|it| it.starts_with('{')).unwrap_or(&value);
            self.definitions += &format!("DEVICE {result} {signature} {{ return {value}; }}\n");
        }
        match (symbol, operands) {
            (Some(symbol), [a]) => format!("({symbol}{})", a.text),
            (Some(symbol), [a, b]) => format!("({} {symbol} {})", a.text, b.text),
            _ => call(name, &operands.iter().map(|it| &it.text).collect::<Vec<_>>()),
        }
    }

    fn numbers(&self, text: &str, ty: &TypeResolution) -> Vec<String> {
        let inner = self.inner(ty);
        if let Some((column, Some(count))) = self.elements(inner) {
            let nth = |i| format!("{text}.e[{i}]{}", self.unwrap_element(&column));
            return (0..count).flat_map(|i| self.numbers(&nth(i), &column)).collect();
        }
        let parts = match inner.components() {
            Some(count) => {
                COMPONENTS[..count as usize].iter().map(|it| format!("{text}.{it}")).collect()
            }
            None => vec![text.to_owned()],
        };
        if inner.scalar() == Some(Scalar::F16) {
            return parts.iter().map(|part| call("widen", &[part])).collect();
        }
        parts
    }

    fn assemble(
        &mut self,
        ty: &TypeResolution,
        numbers: &mut impl Iterator<Item = String>,
    ) -> String {
        let inner = self.inner(ty);
        let Some(count) = inner.components() else {
            let number = numbers.next().unwrap_or_default();
            let is_half = inner.scalar() == Some(Scalar::F16);
            return if is_half { call("narrow", &[number]) } else { bare(&number).to_owned() };
        };
        let types = (0..count as usize).filter_map(|i| inner.component_type(i));
        let parts: Vec<_> = types.map(|part| self.assemble(&part, numbers)).collect();
        self.construct(ty, &parts)
    }
}
