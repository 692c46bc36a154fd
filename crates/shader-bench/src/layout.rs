//! Where the numbers of a shader's buffers and textures lie in memory.

use anyhow::{Context, Result, bail, ensure};
use naga::valid::GlobalUse;
use naga::{AddressSpace, ArraySize, Handle, Module, Scalar, ScalarKind, StorageAccess};
use naga::{GlobalVariable, ImageClass, Type, TypeInner};

use crate::analysis::loads_plainly;
use crate::launch::Access;
use crate::source::Source;
use crate::texture::Texture;

/// The most numbers in one element of an array, or in a buffer outside its last array.
const MAX_SLOTS: usize = 1 << 24;

/// The place and the type of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub offset: usize,
    pub scalar: Scalar,
    /// Whether its integer stands for a fraction, as in a `rgba8unorm` texture.
    pub is_normalised: bool,
    pub is_atomic: bool,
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

/// A buffer or a texture, as one entry point uses it, or as a whole pipeline does.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    /// How it is first bound.
    pub access: Access,
    pub is_writable: bool,
    /// Whether what it starts with is loaded, other than atomically.
    pub is_read: bool,
    pub is_written: bool,
    pub is_result: bool,
    /// Whether what it starts with may be loaded atomically.
    pub has_atomics: bool,
    pub fields: Vec<Field>,
    /// A texture's is its texels.
    pub array: Option<Array>,
    pub texture: Option<Texture>,
    /// Its size with one element of a run-time array.
    pub least_bytes: usize,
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

/// The variables that an entry point uses, in the order of their bindings.
pub fn variables(source: &Source, entry: usize) -> Vec<(&GlobalVariable, GlobalUse)> {
    let uses = source.info.get_entry_point(entry);
    let all = source.module.global_variables.iter().map(|(handle, it)| (it, uses[handle]));
    let mut variables: Vec<_> = all.filter(|(_, uses)| !uses.is_empty()).collect();
    variables.sort_by_key(|(variable, _)| variable.binding);
    variables
}

/// The buffers and textures of an entry point, in the order of their bindings.
pub fn buffers(source: &Source, entry: usize) -> Result<Vec<Buffer>> {
    let (module, mut buffers) = (&source.module, Vec::new());
    for (variable, uses) in variables(source, entry) {
        let (name, ty) =
            (variable.name.clone().unwrap_or_default(), &module.types[variable.ty].inner);
        let mut texture = None;
        let access = match (variable.space, ty) {
            (AddressSpace::Private | AddressSpace::WorkGroup, _) => continue,
            (_, TypeInner::Sampler { .. }) => continue,
            (AddressSpace::Uniform, _) => Access::Uniform,
            (AddressSpace::Storage { access }, _) => {
                Access::Storage { is_writable: access.contains(StorageAccess::STORE) }
            }
            (_, &TypeInner::Image { dim, arrayed, class }) => {
                let declared = Texture::declared(dim, arrayed, class);
                let view = texture.insert(declared.with_context(|| format!("`{name}`"))?).view;
                match class {
                    ImageClass::Storage { access, .. } => Access::StorageTexture {
                        view,
                        is_readable: access.contains(StorageAccess::LOAD),
                        is_writable: access.contains(StorageAccess::STORE),
                    },
                    _ => Access::Sampled(view),
                }
            }
            _ => {
                bail!("`{name}` cannot be filled; make it a var<uniform>, var<storage> or texture")
            }
        };
        let is_loaded = uses.contains(GlobalUse::READ);
        let has_atomics = is_loaded && has_atomics(module, variable.ty)
            || texture.is_some() && uses.contains(GlobalUse::ATOMIC);
        let is_written = uses.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC);
        let mut buffer = Buffer {
            name: name.clone(),
            access,
            is_writable: access.is_writable(),
            is_read: is_loaded && (!has_atomics || loads_plainly(source, entry, variable)),
            is_written,
            is_result: is_written,
            has_atomics,
            fields: Vec::new(),
            array: texture.map(|texture| texture.array()),
            texture,
            least_bytes: 0,
        };
        if texture.is_none() {
            buffer.least_bytes = ty.size(module.to_ctx()) as usize;
            buffer.add(module, variable.ty, name, 0, true)?;
        }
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
        let is_atomic = matches!(module.types[ty].inner, TypeInner::Atomic(_));
        let slot = |index| Slot { is_atomic, ..Slot::new(at + index * width, scalar) };
        slots.extend((0..count).map(slot));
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

impl Slot {
    pub fn new(offset: usize, scalar: Scalar) -> Slot {
        Slot { offset, scalar, is_normalised: false, is_atomic: false }
    }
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

    /// Whether a shader uses more of it than its size.
    pub fn is_touched(&self) -> bool {
        self.is_read || self.is_written || self.has_atomics
    }

    /// Whether a pipeline writes it only on the way to its results.
    pub fn is_scratch(&self) -> bool {
        self.is_written && !self.is_result
    }

    /// Whether it is scratch space from its start, which other variants need not have.
    pub fn is_private(&self) -> bool {
        self.is_scratch() && !self.is_read
    }

    pub fn bytes(&self) -> usize {
        if let (Some(_), Some(texels)) = (self.texture, &self.array) {
            return texels.count.saturating_mul(texels.stride);
        }
        let array = self.array.as_ref();
        let end =
            |x: &Array| x.count.saturating_mul(x.stride).saturating_add(x.slots[0].offset + 3);
        array.map_or(0, end).max(self.least_bytes + 3) & !3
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
