//! The tensors that fit a shader's storage buffers.

use situ_core::DType;
use wgpu::naga::{ArraySize, Handle, Module, Type, TypeInner, VectorSize};

use super::{Item, dtype_of};
use crate::kernel::variable::Variable;

/// What the buffer that `item` declares takes, if its type is `ty`.
pub fn variable(module: &Module, ty: Handle<Type>, item: Item) -> Variable {
    let (inner, only) = (&module.types[ty].inner, only_dtype(module, ty));
    let (dtype, mut element) = (only.unwrap_or(DType::U32), item.type_text());
    let numbers = |bytes: u32| (bytes as usize).div_ceil(dtype.size());
    let width = match *inner {
        TypeInner::Array { size: ArraySize::Dynamic, stride, .. } => {
            let inside = element.strip_prefix("array<").and_then(|rest| rest.strip_suffix('>'));
            element = format!("{} ({} each)", inside.unwrap_or(&element), numbers(stride));
            numbers(stride)
        }
        _ => 1,
    };
    let (name, least) = (item.name().1.to_owned(), numbers(inner.size(module.to_ctx())));
    let is_vec3 = matches!(*inner, TypeInner::Array { base, .. }
        if matches!(module.types[base].inner, TypeInner::Vector { size: VectorSize::Tri, .. }));
    Variable { name, element, dtype, width, least, is_mixed: only.is_none(), is_vec3 }
}

/// The dtype of all the numbers in `ty`, if they have one.
fn only_dtype(module: &Module, ty: Handle<Type>) -> Option<DType> {
    // A type comes after its parts, so one pass does, however often each is used.
    let mut dtypes: Vec<Option<DType>> = Vec::new();
    for (_, part) in module.types.iter().take(ty.index() + 1) {
        dtypes.push(match part.inner {
            TypeInner::Atomic(scalar) => Some(dtype_of(scalar)),
            TypeInner::Array { base, .. } => dtypes[base.index()],
            TypeInner::Struct { ref members, .. } => {
                let each = members.iter().map(|member| dtypes[member.ty.index()]);
                each.reduce(|a, b| a.filter(|_| a == b)).flatten()
            }
            ref other => other.scalar().map(dtype_of),
        });
    }
    dtypes[ty.index()]
}
