//! Literals and module-level constants.

use naga::proc::TypeResolution;
use naga::{Constant, Expression, Handle, Literal, TypeInner};

use super::types::vector;
use super::unit::Unit;

/// A literal of exactly its WGSL type, so that overloads and templates see that type.
pub fn literal(value: Literal) -> String {
    // Debug prints the shortest digits that give the same float back.
    let text = match value {
        Literal::Bool(value) => value.to_string(),
        Literal::F16(value) => format!("f16{{{:#06x} /* {value} */}}", value.to_bits()),
        Literal::F32(value) if value.is_finite() => format!("{value:?}f"),
        Literal::F32(value) => format!("bitcast<f32>({:#x}u)", value.to_bits()),
        Literal::F64(value) | Literal::AbstractFloat(value) if value.is_finite() => {
            format!("{value:?}")
        }
        Literal::F64(value) | Literal::AbstractFloat(value) => {
            format!("bitcast<f64>({:#x}ull)", value.to_bits())
        }
        // C++ reads these as the negation of a number too large for the type.
        Literal::I32(i32::MIN) => format!("{} - 1", i32::MIN + 1),
        Literal::I64(i64::MIN) => format!("{}ll - 1", i64::MIN + 1),
        Literal::I16(value) => value.to_string(),
        Literal::I32(value) => value.to_string(),
        Literal::I64(value) | Literal::AbstractInt(value) => format!("{value}ll"),
        Literal::U16(value) => format!("{value}u"),
        Literal::U32(value @ ..0xffff) => format!("{value}u"),
        Literal::U32(value) => format!("{value:#x}u"),
        Literal::U64(value) => format!("{value}ull"),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

impl Unit<'_> {
    /// Defines a constant, unless that has been done, and returns its name.
    pub fn constant(&mut self, handle: Handle<Constant>) -> String {
        let name = self.constant_names[handle.index()].clone();
        if self.used_constants.insert(handle) {
            let constant = &self.module.constants[handle];
            let (ty, value) = (self.handle_name(constant.ty), self.initializer(constant.init));
            let is_number = matches!(
                self.module.types[constant.ty].inner,
                TypeInner::Scalar(scalar) if scalar != naga::Scalar::F16
            );
            // Only a built-in type can be read by device code without living on the device.
            let kind = if is_number { "constexpr" } else { "static __device__ const" };
            self.definitions += &format!("{kind} {ty} {name} = {value};\n");
        }
        name
    }

    /// A module-level expression, which naga has evaluated, as literals in braces.
    pub fn initializer(&mut self, handle: Handle<Expression>) -> String {
        let module = self.module;
        match module.global_expressions[handle] {
            Expression::Literal(value) => literal(value),
            Expression::Constant(constant) => self.initializer(module.constants[constant].init),
            Expression::ZeroValue(ty) => format!("{}{{}}", self.handle_name(ty)),
            Expression::Compose { ty, ref components } => {
                let parts: Vec<_> = match module.types[ty].inner {
                    TypeInner::Vector { .. } => {
                        self.components(handle).into_iter().map(literal).collect()
                    }
                    _ => components.iter().map(|&part| self.initializer(part)).collect(),
                };
                self.construct(&TypeResolution::Handle(ty), &parts)
            }
            Expression::Splat { size, .. } => {
                let values = self.components(handle);
                let Some(scalar) = values.first().map(Literal::scalar) else {
                    return String::new();
                };
                let parts: Vec<_> = values.into_iter().map(literal).collect();
                self.construct(&vector(size, scalar), &parts)
            }
            _ => self.lacks("this constant expression"),
        }
    }

    /// The numbers in a module-level scalar or vector.
    fn components(&mut self, handle: Handle<Expression>) -> Vec<Literal> {
        let module = self.module;
        match module.global_expressions[handle] {
            Expression::Literal(value) => vec![value],
            Expression::Constant(constant) => self.components(module.constants[constant].init),
            Expression::Splat { size, value } => self.components(value).repeat(size as usize),
            Expression::Compose { ref components, .. } => {
                components.iter().flat_map(|&part| self.components(part)).collect()
            }
            Expression::ZeroValue(ty) => {
                let inner = &module.types[ty].inner;
                let zero = inner.scalar().and_then(Literal::zero);
                Vec::from_iter(zero).repeat(inner.components().unwrap_or(1) as usize)
            }
            _ => {
                self.lacks("this constant expression");
                Vec::new()
            }
        }
    }
}
