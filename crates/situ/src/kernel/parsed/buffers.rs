//! The tensors that fit a shader's storage buffers.

use situ_core::DType;
use wgpu::naga::{ArraySize, Handle, Module, Type, TypeInner};

use super::{Item, dtype_of};
use crate::kernel::variable::Variable;

/// What the buffer that `item` declares takes, if its type is `ty`.
pub fn variable(module: &Module, ty: Handle<Type>, item: Item) -> Variable {
    let (only, (start, last)) = (only_dtype(module, ty), last_part(module, ty));
    let (dtype, mut element) = (only.unwrap_or(DType::U32), item.type_text());
    let numbers = |bytes: u32| (bytes as usize).div_ceil(dtype.size());
    let (mut width, mut padded_row) = (1, None);
    if let TypeInner::Array { base, size, stride } = module.types[last].inner {
        let row = [numbers(unpadded_bytes(module, base)), numbers(stride)];
        padded_row = (row[0] < row[1]).then_some(row);
        if size == ArraySize::Dynamic {
            let inside = element.strip_prefix("array<").and_then(|rest| rest.strip_suffix('>'));
            let inside = module.types[base].name.as_deref().or(inside).unwrap_or(&element);
            (element, width) = (format!("{inside} ({} each)", numbers(stride)), numbers(stride));
        }
    }
    let (name, header) = (item.name().1.to_owned(), numbers(start));
    let least = numbers(module.types[ty].inner.size(module.to_ctx()));
    Variable { name, element, dtype, header, width, least, is_mixed: only.is_none(), padded_row }
}

/// The offset and the type of what `ty` ends with, inside any structs.
fn last_part(module: &Module, ty: Handle<Type>) -> (u32, Handle<Type>) {
    let TypeInner::Struct { members, .. } = &module.types[ty].inner else { return (0, ty) };
    members.last().map_or((0, ty), |member| {
        let (offset, part) = last_part(module, member.ty);
        (member.offset + offset, part)
    })
}

/// The bytes of the numbers in `ty`, without those between them.
fn unpadded_bytes(module: &Module, ty: Handle<Type>) -> u32 {
    let mut bytes: Vec<u32> = Vec::new();
    for (_, part) in module.types.iter().take(ty.index() + 1) {
        bytes.push(match part.inner {
            TypeInner::Matrix { columns, rows, scalar } => {
                columns as u32 * rows as u32 * u32::from(scalar.width)
            }
            TypeInner::Array { base, size: ArraySize::Constant(count), .. } => {
                bytes[base.index()].saturating_mul(count.get())
            }
            TypeInner::Struct { ref members, .. } => {
                members.iter().map(|member| bytes[member.ty.index()]).fold(0, u32::saturating_add)
            }
            ref other => other.size(module.to_ctx()),
        });
    }
    bytes[ty.index()]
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
