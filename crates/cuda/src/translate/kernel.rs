//! The kernel, its parameters, and the whole source.
//!
//! WGSL's functions become methods of a `Thread`, whose members refer to the bindings and the
//! private variables. All is inlined, so the `Thread` itself leaves no trace.

use std::collections::BTreeMap;

use naga::proc::TypeResolution;
use naga::valid::ModuleInfo;
use naga::{
    AddressSpace, Binding, BuiltIn, GlobalVariable, Handle, Span, StorageAccess, Type, TypeInner,
};

use super::body::Body;
use super::formulas::call;
use super::prelude::prelude_for;
use super::threads::WARP_THREADS;
use super::types::runtime_sized_tail;
use super::unit::Unit;
use super::{KERNEL, Parameter, ParameterKind, Translation};

const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u64 = 48 << 10;
const MAX_PARAMETER_BYTES: u64 = 32_764;

/// What a shader's module-level variables become.
#[derive(Default)]
struct Variables {
    parameters: Vec<Parameter>,
    /// The C++ of each of `parameters`.
    declarations: Vec<String>,
    parameter_bytes: u64,
    shared: String,
    shared_bytes: u64,
    /// `Thread`'s members, and what the kernel makes them from.
    members: String,
    initializers: Vec<String>,
    /// The kernel's first statements.
    setup: String,
}

impl Variables {
    fn member(&mut self, declaration: &str, initializer: String) {
        self.members += &format!("    {declaration};\n");
        self.initializers.push(initializer);
    }

    fn parameter(&mut self, parameter: Parameter, declaration: String, bytes: u32, alignment: u32) {
        self.parameters.push(parameter);
        self.declarations.push(declaration);
        self.parameter_bytes =
            self.parameter_bytes.next_multiple_of(alignment.into()) + u64::from(bytes);
    }
}

impl<'a> Unit<'a> {
    pub fn kernel(&mut self, info: &'a ModuleInfo) -> Translation {
        let module = self.module;
        let entry = &module.entry_points[0];
        let size = entry.workgroup_size;
        let threads = size.iter().map(|&side| u64::from(side)).fold(1, u64::saturating_mul);
        let start = Span::total_span(entry.function.body.span_iter().map(|(_, span)| *span));
        self.visit(start);
        if threads > MAX_THREADS || size.iter().zip(MAX_BLOCK).any(|(&side, most)| side > most) {
            let source = self.refuse(&format!(
                "`{}` has workgroups of {size:?}, but CUDA allows {MAX_THREADS} threads, and {} along z",
                entry.name, MAX_BLOCK[2]
            ));
            return Translation { source, workgroup_size: size, parameters: Vec::new() };
        }

        let main = self.scope.claim(&entry.name, None);
        let inputs = entry.function.arguments.iter();
        let inputs: Vec<_> = inputs.map(|it| self.input(it.ty, it.binding.as_ref())).collect();
        let last = Body::method(self, &main, &entry.function, info.get_entry_point(0), true);
        // A function calls only earlier ones.
        let mut methods = BTreeMap::new();
        while let Some(handle) = self.used_functions.pop_last() {
            self.visit(module.functions.get_span(handle));
            let name = self.function_names[handle.index()].clone();
            let method = Body::method(self, &name, &module.functions[handle], &info[handle], false);
            methods.insert(handle, method);
        }
        let methods: Vec<_> = methods.into_values().chain([last]).collect();

        let mut used = Vec::from_iter(self.used_globals.clone());
        used.sort_by_key(|&handle| module.global_variables[handle].binding);
        let mut variables = Variables::default();
        for handle in used {
            self.variable(handle, &mut variables);
        }
        if self.checked && variables.shared_bytes > 0 {
            variables.setup += "    __syncthreads();\n";
        }

        // Unless told that one block is enough, ptxas spills a little to fit more of them. That
        // befalls small blocks, and those with large tiles.
        let blocks = if threads < 256 || variables.shared_bytes >= 32 << 10 { ", 1" } else { "" };
        let Variables { parameters, declarations, shared, members, initializers, setup, .. } =
            variables;
        let code = format!(
            "{}{shared}\nstruct Thread {{\n{members}\n{}}};\n\n\
             extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {KERNEL}(\n    {}\n) {{\n\
             {setup}    Thread{{{}}}.{};\n}}\n",
            self.definitions,
            methods.join("\n"),
            declarations.join(",\n    "),
            initializers.join(", "),
            call(&main, &inputs),
        );
        let source = format!("namespace wgsl {{\n\n{}\n\n{code}\n}}\n", prelude_for(&code));
        Translation { source, workgroup_size: size, parameters }
    }

    fn variable(&mut self, handle: Handle<GlobalVariable>, variables: &mut Variables) {
        let global = &self.module.global_variables[handle];
        self.visit(self.module.global_variables.get_span(handle));
        let (ty, name) = (self.handle_name(global.ty), self.global_names[handle.index()].clone());
        let inner = &self.module.types[global.ty].inner;
        let (size, alignment) = (self.size(global.ty), self.alignment(inner));
        let tail = runtime_sized_tail(self.module, global.ty);
        let (group, binding) = global.binding.map_or((0, 0), |it| (it.group, it.binding));
        let fixed_bytes = tail.map_or(size, |(offset, _)| offset);
        let parameter = |kind| Parameter { group, binding, kind, fixed_bytes };
        match global.space {
            _ if !global.memory_decorations.is_empty() => {
                _ = self.lacks("`@coherent` or `@volatile`")
            }
            AddressSpace::Immediate => _ = self.lacks("`var<immediate>`"),
            AddressSpace::Uniform => {
                let declaration = format!("const GRID_CONSTANT {ty} {name}");
                variables.parameter(
                    parameter(ParameterKind::Uniform { size }),
                    declaration,
                    size,
                    alignment,
                );
                variables.member(&format!("const {ty}& {name}"), name.clone());
            }
            AddressSpace::Storage { access } => {
                let writable = access.contains(StorageAccess::STORE);
                // Other threads change what is writable, which `__restrict__` would deny.
                let (constant, restrict) =
                    if writable { ("", "") } else { ("const ", " __restrict__") };
                let declaration = format!("{constant}{ty}*{restrict} {name}");
                variables.parameter(
                    parameter(ParameterKind::Pointer { writable }),
                    declaration,
                    8,
                    8,
                );
                match self.elements(inner) {
                    Some((_, None)) => {
                        variables.member(&format!("{constant}{ty}* {name}"), name.clone())
                    }
                    _ => variables.member(&format!("{constant}{ty}& {name}"), format!("*{name}")),
                }
                if let Some((offset, stride)) = tail.filter(|_| self.used_lengths.contains(&handle))
                {
                    let bytes = self.scope.claim(&format!("{name}_bytes"), None);
                    variables.parameter(
                        parameter(ParameterKind::Length),
                        format!("u64 {bytes}"),
                        8,
                        8,
                    );
                    let length = format!("arrayLength({bytes}, {offset}, {stride})");
                    variables.member(&format!("u32 {}", self.length_names[&handle]), length);
                }
            }
            AddressSpace::Private => {
                let value = global.init.map_or("{}".to_owned(), |init| self.initializer(init));
                variables.setup += &format!("    {ty} {name} = {value};\n");
                variables.member(&format!("{ty}& {name}"), name.clone());
            }
            AddressSpace::WorkGroup => {
                variables.shared += &format!("__shared__ {ty} {name};\n");
                variables.shared_bytes =
                    variables.shared_bytes.next_multiple_of(alignment.into()) + u64::from(size);
                if self.checked {
                    let (thread, threads) = (self.thread_index(), self.threads());
                    variables.setup +=
                        &format!("    zero_together({name}, {thread}, {threads});\n");
                }
            }
            _ => _ = self.lacks("this kind of variable"),
        }
        for (what, bytes, most) in [
            ("workgroup variables", variables.shared_bytes, MAX_SHARED_BYTES),
            ("uniforms and other parameters", variables.parameter_bytes, MAX_PARAMETER_BYTES),
        ] {
            if bytes > most {
                self.refuse(&format!(
                    "the {what} take {bytes} bytes, but CUDA allows {most}; move some to a storage buffer"
                ));
            }
        }
    }

    pub fn threads(&self) -> u32 {
        self.module.entry_points[0].workgroup_size.iter().product()
    }

    fn thread_index(&self) -> String {
        match self.module.entry_points[0].workgroup_size {
            [_, 1, 1] => "threadIdx.x".to_owned(),
            [x, y, _] => format!("(threadIdx.x + {x}u * (threadIdx.y + {y}u * threadIdx.z))"),
        }
    }

    /// An argument of the entry point: a built-in value, or a struct of them.
    fn input(&mut self, ty: Handle<Type>, binding: Option<&Binding>) -> String {
        let module = self.module;
        let size = module.entry_points[0].workgroup_size;
        let axes = |each: &dyn Fn(char, u32) -> String| -> Vec<String> {
            "xyz".chars().zip(size).map(|(axis, side)| each(axis, side)).collect()
        };
        let parts = match (binding.and_then(Binding::to_built_in), &module.types[ty].inner) {
            (Some(BuiltIn::LocalInvocationIndex), _) => return self.thread_index(),
            (Some(BuiltIn::SubgroupSize), _) => return format!("{WARP_THREADS}u"),
            (Some(BuiltIn::NumSubgroups), _) => {
                return format!("{}u", self.threads().div_ceil(WARP_THREADS));
            }
            (Some(BuiltIn::SubgroupId), _) => {
                return format!("{} / {WARP_THREADS}u", self.thread_index());
            }
            (Some(BuiltIn::SubgroupInvocationId), _) => {
                return format!("{} % {WARP_THREADS}u", self.thread_index());
            }
            (Some(BuiltIn::LocalInvocationId), _) => axes(&|axis, _| format!("threadIdx.{axis}")),
            (Some(BuiltIn::WorkGroupId), _) => axes(&|axis, _| format!("blockIdx.{axis}")),
            (Some(BuiltIn::NumWorkGroups), _) => axes(&|axis, _| format!("gridDim.{axis}")),
            (Some(BuiltIn::GlobalInvocationId), _) => {
                axes(&|axis, side| format!("blockIdx.{axis} * {side}u + threadIdx.{axis}"))
            }
            (None, TypeInner::Struct { members, .. }) => members
                .iter()
                .map(|member| self.input(member.ty, member.binding.as_ref()))
                .collect(),
            _ => return self.lacks("an input of this entry point"),
        };
        self.construct(&TypeResolution::Handle(ty), &parts)
    }
}
