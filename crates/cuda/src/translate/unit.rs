//! One translation unit. Types, constants, variables and functions enter it when first used.

use std::collections::{BTreeMap, BTreeSet};

use naga::proc::TypeResolution;
use naga::{Constant, Function, GlobalVariable, Handle, Module, Span, Type, TypeInner};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::Scope;
use super::types::runtime_sized_tail;

/// A struct as C++ has it.
#[derive(Clone)]
pub struct Record {
    pub name: String,
    /// Each member's name, and whether a member that is only padding comes before it.
    pub members: Vec<(String, bool)>,
}

pub struct Unit<'a> {
    pub module: &'a Module,
    pub checked: bool,
    /// The part of the WGSL that is being translated.
    pub span: Span,
    /// The first thing that has no translation. Work goes on, and its result is dropped.
    pub refusal: Option<(Span, String)>,

    /// The names outside functions. All are taken at the start, so that no local hides one.
    pub scope: Scope,
    pub struct_names: FxHashMap<Handle<Type>, String>,
    pub constant_names: Vec<String>,
    pub function_names: Vec<String>,
    pub global_names: Vec<String>,
    /// The names of the lengths of runtime-sized arrays.
    pub length_names: BTreeMap<Handle<GlobalVariable>, String>,

    pub records: FxHashMap<Handle<Type>, Record>,
    pub used_constants: FxHashSet<Handle<Constant>>,
    pub used_functions: BTreeSet<Handle<Function>>,
    pub used_globals: BTreeSet<Handle<GlobalVariable>>,
    pub used_lengths: BTreeSet<Handle<GlobalVariable>>,
    pub helper_signatures: FxHashSet<String>,
    /// The structs, constants and generated helpers so far, each after what it needs.
    pub definitions: String,
}

impl<'a> Unit<'a> {
    pub fn new(module: &'a Module, checked: bool) -> Unit<'a> {
        let mut scope = Scope::default();
        let mut claim = |name: &Option<String>| scope.claim(name.as_deref().unwrap_or("it"), None);
        let structs =
            module.types.iter().filter(|(_, it)| matches!(it.inner, TypeInner::Struct { .. }));
        let globals = || module.global_variables.iter();
        let runtime_sized = globals().filter(|(_, it)| runtime_sized_tail(module, it.ty).is_some());
        Unit {
            module,
            checked,
            span: Span::UNDEFINED,
            refusal: None,
            struct_names: structs.map(|(handle, it)| (handle, claim(&it.name))).collect(),
            constant_names: module.constants.iter().map(|(_, it)| claim(&it.name)).collect(),
            function_names: module.functions.iter().map(|(_, it)| claim(&it.name)).collect(),
            global_names: globals().map(|(_, it)| claim(&it.name)).collect(),
            length_names: runtime_sized
                .map(|(handle, it)| {
                    (handle, claim(&it.name.as_ref().map(|it| format!("{it}_length"))))
                })
                .collect(),
            scope,
            records: FxHashMap::default(),
            used_constants: FxHashSet::default(),
            used_functions: BTreeSet::new(),
            used_globals: BTreeSet::new(),
            used_lengths: BTreeSet::new(),
            helper_signatures: FxHashSet::default(),
            definitions: String::new(),
        }
    }

    /// Moves on to `span`, if naga kept one.
    pub fn visit(&mut self, span: Span) {
        if span.is_defined() {
            self.span = span;
        }
    }

    /// Records why the current span has no translation, and returns text to carry on with.
    pub fn refuse(&mut self, reason: &str) -> String {
        self.refusal.get_or_insert_with(|| (self.span, reason.to_owned()));
        String::new()
    }

    /// Refuses a feature of WGSL that CUDA kernels lack.
    pub fn lacks(&mut self, feature: &str) -> String {
        self.refuse(&format!("{feature} cannot be translated to CUDA; run this on a `gpu` device"))
    }

    pub fn inner<'b>(&self, ty: &'b TypeResolution) -> &'b TypeInner
    where
        'a: 'b,
    {
        ty.inner_with(&self.module.types)
    }
}
