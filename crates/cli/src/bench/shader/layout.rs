//! Where the numbers of a shader's buffers lie in memory.

use anyhow::{Result, bail, ensure};
use naga::valid::GlobalUse;
use naga::{AddressSpace, ArraySize, Handle, Module, Scalar, ScalarKind, StorageAccess};
use naga::{Type, TypeInner};

use super::source::Source;

/// The most numbers in one element of an array, or in a buffer outside its last array.
const MAX_SLOTS: usize = 1 << 24;

/// The place and the type of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub offset: usize,
    pub scalar: Scalar,
}

/// A member of a struct, or a whole variable, other than a buffer's last array.
#[derive(Clone, Debug)]
pub struct Field {
    /// Such as `params.size`.
    pub path: String,
    pub is_array: bool,
    pub slots: Vec<Slot>,
}

/// The array that a buffer is, or ends with.
#[derive(Clone, Debug)]
pub struct Array {
    pub stride: usize,
    /// Those of its first element.
    pub slots: Vec<Slot>,
    /// Its elements. It is 0 while a run-time size is unknown.
    pub count: usize,
}

/// A uniform or storage variable that an entry point uses.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub is_uniform: bool,
    pub is_writable: bool,
    /// Whether the shader loads from it, other than atomically.
    pub is_read: bool,
    pub is_written: bool,
    pub has_atomics: bool,
    pub fields: Vec<Field>,
    pub array: Option<Array>,
    /// Its size with one element of a run-time array.
    least_bytes: usize,
}

/// WGSL's name for a type of number.
pub fn name(scalar: Scalar) -> String {
    match scalar.kind {
        ScalarKind::Sint => format!("i{}", 8 * scalar.width),
        ScalarKind::Uint => format!("u{}", 8 * scalar.width),
        ScalarKind::Bool => "bool".into(),
        _ => format!("f{}", 8 * scalar.width),
    }
}

/// The buffers of an entry point, in the order of their bindings.
pub fn buffers(source: &Source, entry: usize) -> Result<Vec<Buffer>> {
    let (module, uses) = (&source.module, source.info.get_entry_point(entry));
    let mut variables: Vec<_> = module.global_variables.iter().collect();
    variables.retain(|(handle, _)| !uses[*handle].is_empty());
    variables.sort_by_key(|(_, variable)| variable.binding);
    let mut buffers = Vec::new();
    for (handle, variable) in variables {
        let name = variable.name.clone().unwrap_or_default();
        let is_writable = match variable.space {
            AddressSpace::Private | AddressSpace::WorkGroup => continue,
            AddressSpace::Uniform => false,
            AddressSpace::Storage { access } => access.contains(StorageAccess::STORE),
            _ => {
                bail!("`{name}` is not a buffer; only var<uniform> and var<storage> can be filled")
            }
        };
        let mut buffer = Buffer {
            name: name.clone(),
            is_uniform: variable.space == AddressSpace::Uniform,
            is_writable,
            is_read: uses[handle].contains(GlobalUse::READ) && !has_atomics(module, variable.ty),
            is_written: uses[handle].intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
            has_atomics: has_atomics(module, variable.ty),
            fields: Vec::new(),
            array: None,
            least_bytes: module.types[variable.ty].inner.size(module.to_ctx()) as usize,
        };
        buffer.add(module, variable.ty, name, 0, true)?;
        buffers.push(buffer);
    }
    Ok(buffers)
}

fn has_atomics(module: &Module, ty: Handle<Type>) -> bool {
    match &module.types[ty].inner {
        TypeInner::Atomic(_) => true,
        TypeInner::Array { base, .. } => has_atomics(module, *base),
        TypeInner::Struct { members, .. } => members.iter().any(|x| has_atomics(module, x.ty)),
        _ => false,
    }
}

fn add_slots(module: &Module, ty: Handle<Type>, at: usize, slots: &mut Vec<Slot>) -> Result<()> {
    let mut run = |at: usize, count: usize, scalar: Scalar| {
        let width = usize::from(scalar.width);
        slots.extend((0..count).map(|index| Slot { offset: at + index * width, scalar }));
    };
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => run(at, 1, scalar),
        TypeInner::Vector { size, scalar } => run(at, size as usize, scalar),
        TypeInner::Matrix { columns, rows, scalar } => {
            let stride = (rows as usize).next_power_of_two() * usize::from(scalar.width);
            (0..columns as usize).for_each(|x| run(at + x * stride, rows as usize, scalar));
        }
        TypeInner::Array { base, size: ArraySize::Constant(count), stride } => {
            for index in 0..count.get() as usize {
                add_slots(module, base, at + index * stride as usize, slots)?;
            }
        }
        TypeInner::Struct { ref members, .. } => {
            for member in members {
                add_slots(module, member.ty, at + member.offset as usize, slots)?;
            }
        }
        _ => bail!("a buffer holds something other than numbers"),
    }
    ensure!(slots.len() <= MAX_SLOTS, "an inner array has over 2^24 numbers; make it the last");
    Ok(())
}

impl Buffer {
    fn add(
        &mut self,
        module: &Module,
        ty: Handle<Type>,
        path: String,
        at: usize,
        is_last: bool,
    ) -> Result<()> {
        let mut slots = Vec::new();
        match module.types[ty].inner {
            TypeInner::Struct { ref members, .. } => {
                for (index, member) in members.iter().enumerate() {
                    let path = format!("{path}.{}", member.name.as_deref().unwrap_or_default());
                    let is_last = is_last && index + 1 == members.len();
                    self.add(module, member.ty, path, at + member.offset as usize, is_last)?;
                }
            }
            TypeInner::Array { base, size, stride } if is_last => {
                add_slots(module, base, at, &mut slots)?;
                let count = if let ArraySize::Constant(count) = size { count.get() } else { 0 };
                self.array = Some(Array { stride: stride as usize, slots, count: count as usize });
            }
            ref inner => {
                add_slots(module, ty, at, &mut slots)?;
                let is_array = matches!(inner, TypeInner::Array { .. });
                self.fields.push(Field { path, is_array, slots });
            }
        }
        Ok(())
    }

    /// The numbers of its last array, in order.
    pub fn array_slots(&self) -> impl Iterator<Item = Slot> {
        self.array.iter().flat_map(|Array { stride, slots, count }| {
            (0..*count).flat_map(move |index| {
                slots.iter().map(move |slot| Slot { offset: slot.offset + index * stride, ..*slot })
            })
        })
    }

    /// All its numbers, in order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.fields.iter().flat_map(|field| field.slots.iter().copied()).chain(self.array_slots())
    }

    /// The numbers that a file gives: those of its last array, or all if it has none.
    pub fn data_slots(&self) -> impl Iterator<Item = Slot> {
        let fields = self.fields.iter().filter(|_| self.array.is_some());
        self.slots().skip(fields.map(|field| field.slots.len()).sum())
    }

    /// How many numbers its last array holds.
    pub fn length(&self) -> usize {
        self.array.as_ref().map_or(0, |array| array.count * array.slots.len())
    }

    pub fn bytes(&self) -> usize {
        let array = self.array.as_ref();
        let end = array.map_or(0, |array| array.slots[0].offset + array.count * array.stride);
        end.max(self.least_bytes).next_multiple_of(4)
    }
}

impl Field {
    /// The names that it can be set by: its path, that without the variable, and its own.
    pub fn names(&self) -> [&str; 3] {
        let path = self.path.as_str();
        let inner = path.split_once('.').map_or(path, |(_, inner)| inner);
        [path, inner, path.rsplit('.').next().unwrap_or(path)]
    }
}
