//! C++ types with WGSL's layout.

use naga::proc::{IndexableLength, TypeResolution};
use naga::{
    ArraySize, Handle, Module, Scalar, ScalarKind, StructMember, Type, TypeInner, VectorSize,
};

use super::names::Scope;
use super::unit::{Record, Unit};

pub const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];

/// The widest load, and so the most that a binding is asked to be aligned to.
const MAX_ALIGNMENT: u32 = 16;

pub fn scalar_name(scalar: Scalar) -> String {
    let letter = match scalar.kind {
        ScalarKind::Bool => return "bool".to_owned(),
        ScalarKind::Sint | ScalarKind::AbstractInt => 'i',
        ScalarKind::Uint => 'u',
        ScalarKind::Float | ScalarKind::AbstractFloat => 'f',
    };
    format!("{letter}{}", 8 * scalar.width)
}

pub fn vector(size: VectorSize, scalar: Scalar) -> TypeResolution {
    TypeResolution::Value(TypeInner::Vector { size, scalar })
}

/// The offset and the stride of the runtime-sized array that `ty` is, or ends in.
pub fn runtime_sized_tail(module: &Module, ty: Handle<Type>) -> Option<(u32, u32)> {
    match module.types[ty].inner {
        TypeInner::Array { size: ArraySize::Dynamic, stride, .. } => Some((0, stride)),
        TypeInner::Struct { ref members, .. } => {
            let last = members.last()?;
            runtime_sized_tail(module, last.ty).map(|(_, stride)| (last.offset, stride))
        }
        _ => None,
    }
}

impl Unit<'_> {
    /// The element type of an array or a matrix, and the length if that is fixed.
    pub fn elements(&self, ty: &TypeInner) -> Option<(TypeResolution, Option<u32>)> {
        match *ty {
            TypeInner::Array { base, size, .. } => match size.resolve(self.module.to_ctx()) {
                Ok(IndexableLength::Known(length)) => {
                    Some((TypeResolution::Handle(base), Some(length)))
                }
                _ => Some((TypeResolution::Handle(base), None)),
            },
            TypeInner::Matrix { columns, rows, scalar } => {
                Some((vector(rows, scalar), Some(columns.into())))
            }
            _ => None,
        }
    }

    /// Whether a value is wrapped in `padded` where it is an element.
    pub fn is_padded(&self, element: &TypeResolution) -> bool {
        matches!(self.inner(element), TypeInner::Vector { size: VectorSize::Tri, .. })
    }

    /// What follows a subscript to reach an element's value.
    pub fn unwrap_element(&self, element: &TypeResolution) -> &'static str {
        if self.is_padded(element) { ".v" } else { "" }
    }

    /// C++ would compute with 16-bit integers as ints, so they would not wrap.
    pub fn check_scalar(&mut self, ty: &TypeInner) {
        if matches!(ty.scalar(), Some(Scalar::I16 | Scalar::U16)) {
            self.lacks("a 16-bit integer");
        }
    }

    pub fn handle_name(&mut self, ty: Handle<Type>) -> String {
        self.type_name(&TypeResolution::Handle(ty))
    }

    /// The C++ type. For a runtime-sized array, it is that of an element.
    pub fn type_name(&mut self, ty: &TypeResolution) -> String {
        let inner = self.inner(ty);
        self.check_scalar(inner);
        if let Some((element, length)) = self.elements(inner) {
            let mut name = self.type_name(&element);
            if self.is_padded(&element) {
                name = format!("padded<{name}>");
            }
            return length.map_or(name.clone(), |length| format!("array<{name}, {length}>"));
        }
        match (inner, ty.handle()) {
            (&(TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar)), _) => scalar_name(scalar),
            (&TypeInner::Vector { size, scalar }, _) => {
                format!("vec{}<{}>", size as u8, scalar_name(scalar))
            }
            (TypeInner::Struct { .. }, Some(handle)) => self.record(handle).name.clone(),
            (TypeInner::CooperativeMatrix { .. }, _) => {
                format!("array<{}, 8>", self.fragment_element(inner))
            }
            _ => self.lacks("a texture, a sampler or another opaque type"),
        }
    }

    /// A value of `ty` from its members, elements or components.
    pub fn construct(&mut self, ty: &TypeResolution, parts: &[String]) -> String {
        let name = self.type_name(ty);
        if let Some((element, _)) = self.elements(self.inner(ty)) {
            let (open, close) = if self.is_padded(&element) { ("{", "}") } else { ("", "") };
            let elements: Vec<_> =
                parts.iter().map(|part| format!("{open}{part}{close}")).collect();
            return format!("{name}{{{{{}}}}}", elements.join(", "));
        }
        let mut parts = parts.to_vec();
        if let Some(record) = ty.handle().and_then(|handle| self.records.get(&handle)) {
            for (part, _) in parts.iter_mut().zip(&record.members).filter(|(_, member)| member.1) {
                part.insert_str(0, "{}, ");
            }
        }
        format!("{name}{{{}}}", parts.join(", "))
    }

    /// Defines a struct, unless that has been done.
    pub fn record(&mut self, ty: Handle<Type>) -> &Record {
        let module = self.module;
        if let TypeInner::Struct { ref members, span } = module.types[ty].inner
            && !self.records.contains_key(&ty)
        {
            self.define_record(ty, members, span);
        }
        &self.records[&ty]
    }

    fn define_record(&mut self, ty: Handle<Type>, members: &[StructMember], span: u32) {
        let mut record = Record { name: self.struct_names[&ty].clone(), members: Vec::new() };
        let mut text = format!("struct {} {{\n", record.name);
        let mut scope = Scope::default();
        // C++ lets a member share its name with anything but a type that the struct uses.
        for name in self.struct_names.values() {
            scope.claim(name, None);
        }
        let pad = |scope: &mut Scope, bytes: u32| {
            format!("    u8 {}[{bytes}];\n", scope.claim("padding", None))
        };
        let mut end = 0u32;
        for member in members {
            let inner = &self.module.types[member.ty].inner;
            let is_late = member.offset > end.next_multiple_of(self.alignment(inner));
            if is_late {
                text += &pad(&mut scope, member.offset - end);
            }
            let name = scope.claim(member.name.as_deref().unwrap_or("member"), None);
            let length = if matches!(self.elements(inner), Some((_, None))) { "[1]" } else { "" };
            text += &format!("    {} {name}{length};\n", self.handle_name(member.ty));
            record.members.push((name, is_late));
            end = member.offset + self.size(member.ty);
        }
        if span > end.next_multiple_of(self.alignment(&self.module.types[ty].inner)) {
            text += &pad(&mut scope, span - end);
        }
        self.definitions += &(text + "};\n");
        self.records.insert(ty, record);
    }

    pub fn size(&self, ty: Handle<Type>) -> u32 {
        self.module.types[ty].inner.size(self.module.to_ctx())
    }

    /// What C++ aligns a type to. It divides WGSL's alignment.
    pub fn alignment(&self, ty: &TypeInner) -> u32 {
        if let Some((element, _)) = self.elements(ty) {
            return self.alignment(self.inner(&element));
        }
        match *ty {
            TypeInner::Vector { size: VectorSize::Tri, scalar }
            | TypeInner::Scalar(scalar)
            | TypeInner::Atomic(scalar) => scalar.width.into(),
            TypeInner::Vector { size, scalar } => {
                MAX_ALIGNMENT.min(u32::from(size) * u32::from(scalar.width))
            }
            TypeInner::Struct { ref members, .. } => {
                let each = members.iter().map(|it| self.alignment(&self.module.types[it.ty].inner));
                each.max().unwrap_or(1)
            }
            _ => 1,
        }
    }

    /// Whether some bytes of a value belong to none of its numbers.
    pub fn has_padding(&self, ty: &TypeResolution) -> bool {
        let inner = self.inner(ty);
        if let TypeInner::Struct { members, span } = inner {
            return members.iter().map(|member| self.size(member.ty)).sum::<u32>() < *span
                || members
                    .iter()
                    .any(|member| self.has_padding(&TypeResolution::Handle(member.ty)));
        }
        self.elements(inner).is_some_and(|(it, _)| self.is_padded(&it) || self.has_padding(&it))
    }
}
