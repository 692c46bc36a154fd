//! What WGSL's pointers point to: indexing, bounds checks, loads and stores.

use naga::proc::TypeResolution;
use naga::{AddressSpace, Expression, GlobalVariable, Handle, TypeInner};

use super::body::{Body, Code};
use super::formulas::{bare, call};
use super::types::COMPONENTS;

#[derive(Clone)]
pub struct Place {
    /// A C++ lvalue.
    pub text: String,
    /// The run-time index of a component, if `text` is a vector that should stay in registers.
    pub component: Option<String>,
    /// The condition that it lies within its binding. If not, it reads as zero and ignores writes.
    pub guard: Option<String>,
    /// Whether `text` means the same place at any time.
    pub is_fixed: bool,
}

impl Place {
    pub fn variable(name: &str) -> Code {
        Code::Place(Place { text: name.to_owned(), component: None, guard: None, is_fixed: true })
    }

    /// `value`, which uses this place, or a zero of type `ty` if the place is out of bounds.
    pub fn or_zero(&self, value: String, ty: &str) -> String {
        match &self.guard {
            Some(guard) => format!("({guard} ? {value} : {ty}{{}})"),
            None => value,
        }
    }

    /// `statement`, which uses this place, unless the place is out of bounds.
    pub fn or_nothing(&self, statement: String) -> String {
        match &self.guard {
            Some(guard) => format!("if ({guard}) {statement}"),
            None => statement,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Index {
    Known(u32),
    Computed(Handle<Expression>),
}

impl Body<'_, '_> {
    pub fn place(&mut self, pointer: Handle<Expression>) -> Place {
        match self.code(pointer) {
            Code::Place(place) => place,
            Code::Value(text) => Place { text, component: None, guard: None, is_fixed: false },
        }
    }

    pub fn global(&mut self, handle: Handle<GlobalVariable>) -> Code {
        self.unit.used_globals.insert(handle);
        Place::variable(&self.unit.global_names[handle.index()])
    }

    /// The length of the runtime-sized array that `pointer` points to.
    pub fn array_length(&mut self, pointer: Handle<Expression>) -> String {
        let Some(global) = self.function.originating_global(pointer) else {
            return self.unit.lacks("the length of an array that is a parameter");
        };
        self.unit.used_globals.insert(global);
        self.unit.used_lengths.insert(global);
        self.unit.length_names[&global].clone()
    }

    /// A member, element or component of a value, or the place of one.
    pub fn part(&mut self, base: Handle<Expression>, index: Index) -> Code {
        let space = self.inner(base).pointer_space();
        let ty = self.inner(base).pointer_base_type().unwrap_or_else(|| self.ty(base).clone());
        let inner = self.unit.inner(&ty);
        let in_registers =
            matches!(space, None | Some(AddressSpace::Function | AddressSpace::Private));
        let mut place = self.place(base);
        place.is_fixed &= matches!(index, Index::Known(_));
        let whole = std::mem::take(&mut place.text);
        place.text = match (self.unit.elements(inner), inner, index) {
            (Some((element, Some(length))), _, _) => {
                let index = self.clamped(index, length);
                format!("{whole}.e[{index}]{}", self.unit.unwrap_element(&element))
            }
            (Some((element, None)), _, _) => {
                let index = match index {
                    Index::Known(index) => index.to_string(),
                    Index::Computed(index) if self.unit.checked => self.repeatable(index),
                    Index::Computed(index) => self.value(index),
                };
                if self.unit.checked {
                    // An index may be an i64, whose high bits must count.
                    place.guard = Some(format!("u64({index}) < {}", self.array_length(base)));
                }
                format!("{whole}[{}]{}", bare(&index), self.unit.unwrap_element(&element))
            }
            (_, TypeInner::Vector { .. }, Index::Known(index)) => {
                format!("{whole}.{}", COMPONENTS[index as usize])
            }
            (_, TypeInner::Vector { .. }, Index::Computed(index)) if in_registers => {
                place.component = Some(self.value(index));
                whole
            }
            (_, &TypeInner::Vector { size, .. }, _) => {
                format!("(&{whole}.x)[{}]", self.clamped(index, size.into()))
            }
            (_, TypeInner::Struct { .. }, Index::Known(index)) if let Some(ty) = ty.handle() => {
                format!("{whole}.{}", self.unit.record(ty).members[index as usize].0)
            }
            _ => self.unit.lacks("this index"),
        };
        if space.is_some() { Code::Place(place) } else { Code::Value(read(&place)) }
    }

    /// An index into something of a fixed length.
    fn clamped(&mut self, index: Index, length: u32) -> String {
        match index {
            Index::Known(index) => index.to_string(),
            Index::Computed(index) if self.unit.checked => {
                format!("min({}, {}u)", call("u32", &[self.value(index)]), length - 1)
            }
            Index::Computed(index) => bare(&self.value(index)).to_owned(),
        }
    }

    /// The value at `pointer`, which has type `ty`.
    pub fn load(&mut self, pointer: Handle<Expression>, ty: &TypeResolution) -> String {
        let place = self.place(pointer);
        let is_atomic = self.inner(pointer).is_atomic_pointer(&self.unit.module.types);
        let value = if is_atomic { call("atomic_load", &[&place.text]) } else { read(&place) };
        place.or_zero(value, &self.unit.type_name(ty))
    }

    pub fn store(&mut self, pointer: Handle<Expression>, value: Handle<Expression>) {
        let (place, ty) = (self.place(pointer), self.ty(value));
        let in_storage =
            matches!(self.inner(pointer).pointer_space(), Some(AddressSpace::Storage { .. }));
        if in_storage && self.unit.has_padding(ty) {
            let value = self.repeatable(value);
            self.settle();
            self.open(place.or_nothing(String::new()).trim_end());
            // Named first, since the stores could change what its index reads.
            let target = self.declare("auto&", "target", &place.text);
            let value = self.declare("const auto", "source", &value);
            self.store_around_padding(&target, &value, ty);
            return self.close("}");
        }
        let value = self.value(value);
        self.settle();
        let statement = if self.inner(pointer).is_atomic_pointer(&self.unit.module.types) {
            call("atomic_store", &[&place.text, &value])
        } else if let Some(index) = &place.component {
            call("set_component", &[&place.text, index, &value])
        } else {
            format!("{} = {}", place.text, bare(&value))
        };
        self.line(&place.or_nothing(statement + ";"));
    }

    /// WGSL leaves a buffer's padding as it was, where C++ would copy it.
    fn store_around_padding(&mut self, target: &str, value: &str, ty: &TypeResolution) {
        let inner = self.unit.inner(ty);
        if !self.unit.has_padding(ty) {
            self.line(&format!("{target} = {value};"));
        } else if let Some((element, Some(length))) = self.unit.elements(inner) {
            let i = self.claim("i");
            let path = format!(".e[{i}]{}", self.unit.unwrap_element(&element));
            self.open(&format!("for (u32 {i} = 0; {i} < {length}; {i}++)"));
            self.store_around_padding(
                &format!("{target}{path}"),
                &format!("{value}{path}"),
                &element,
            );
            self.close("}");
        } else if let (TypeInner::Struct { members, .. }, Some(handle)) = (inner, ty.handle()) {
            for (member, (name, _)) in members.iter().zip(self.unit.record(handle).members.clone())
            {
                let ty = TypeResolution::Handle(member.ty);
                self.store_around_padding(
                    &format!("{target}.{name}"),
                    &format!("{value}.{name}"),
                    &ty,
                );
            }
        }
    }
}

fn read(place: &Place) -> String {
    match &place.component {
        Some(index) => call("component", &[&place.text, index]),
        None => place.text.clone(),
    }
}
