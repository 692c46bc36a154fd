//! The generated end of a shader: constants, parameters, bindings and the fused programs.

mod maps;
mod program;
mod views;

use situ_core::{BinaryOp, LEAN, Lane};

use crate::shader::{Name, Part};
use crate::{Maths, Target};

/// Appends a formatted line to a prelude.
macro_rules! emit {
    ($prelude:expr, $($text:tt)+) => {{
        let line = format!($($text)+);
        $prelude.text.extend([line.as_str(), "\n"]);
    }};
}
use emit;

/// The text so far, and what writing more of it needs.
pub(crate) struct Prelude<'a> {
    parts: &'a [Part],
    target: &'a Target,
    maths: Maths,
    text: String,
    /// The last binding number given out.
    binding: usize,
}

impl Prelude<'_> {
    /// The `enable` lines, and the text that follows `files`.
    pub fn generate(parts: &[Part], files: &str, target: &Target) -> (String, String) {
        let mut maths = Maths::new(target);
        let extensions = |part: &Part| match part {
            Part::Fragments(_) => Some("enable f16, wgpu_cooperative_matrix;\n"),
            Part::Halves => Some("enable f16;\n"),
            _ => None,
        };
        maths.f16_enables = parts.iter().find_map(extensions).filter(|_| !crate::WASM);
        maths.require(files);
        let mut prelude = Prelude { parts, target, maths, text: String::new(), binding: 0 };
        prelude.params();
        for part in parts {
            prelude.part(part);
        }
        let (enables, library) = prelude.maths.finish();
        (enables, prelude.text + &library)
    }

    fn params(&mut self) {
        emit!(self, "struct Params {{");
        for part in self.parts {
            match part {
                Part::Axis(name, Some(number)) => emit!(self, "    {name}{number}: Axis,"),
                Part::Axis(name, None) => emit!(self, "    {name}: Axis,"),
                Part::Quad(name, number) => emit!(self, "    {name}{number}: vec4<u32>,"),
                _ => {}
            }
        }
        for part in self.parts {
            if let Part::Param(name) = part {
                emit!(self, "    {name}: u32,");
            }
        }
        let name = match !crate::WASM && self.parts.contains(&Part::HoldParams(true)) {
            true => "given_params: Params;\nvar<private> params",
            false => "params",
        };
        emit!(self, "}}\n@group(0) @binding(0) var<uniform> {name}: Params;");
    }

    fn part(&mut self, part: &Part) {
        match *part {
            Part::File(_)
            | Part::Operand(..)
            | Part::Param(_)
            | Part::Axis(..)
            | Part::Quad(..)
            | Part::AnyLayout => {}
            Part::HoldParams(true) if !crate::WASM => {
                emit!(self, "fn hold_params() {{ params = given_params; }}");
            }
            Part::HoldParams(_) => emit!(self, "fn hold_params() {{}}"),
            Part::Constant(name, value) => emit!(self, "const {name} = {value}u;"),
            Part::Flag(name, value) => emit!(self, "const {name} = {value};"),
            Part::Alias(name, lane) => {
                let (scalar, quad) = self.types(lane);
                emit!(self, "alias {name} = {scalar};\nalias {name}4 = {quad};");
            }
            Part::Number(name, lane) => {
                let (scalar, value) = (self.maths.type_name(lane), self.number(name, lane));
                emit!(self, "fn {name}() -> {scalar} {{ return {value}; }}");
            }
            Part::Unary(name, op, lane) => {
                let value = self.maths.unary(op, lane, &pinned(lane, "a"));
                self.function(name, &["a"], lane, lane, &value);
            }
            Part::Pinned(lane) => {
                self.function("pinned".into(), &["a"], lane, lane, &pinned(lane, "a"));
            }
            Part::Binary(name, op, lane) => {
                let result = if op.is_comparison() { Lane::Bool } else { lane };
                let value = self.maths.binary(op, lane, "a", "b");
                self.function(name, &["a", "b"], lane, result, &value);
            }
            Part::Cast(name, from, to) => {
                self.function(name, &["a"], from, to, &self.maths.cast(from, to, "a"));
            }
            Part::MultiplyAdd(lane) => self.multiply_add(lane),
            Part::Fragments(_) | Part::Halves if crate::WASM => {}
            Part::Halves => emit!(self, "alias Staged4 = vec4<f16>;"),
            Part::Fragments(side) => {
                for (role, scalar) in [("A", "f16"), ("B", "f16"), ("C", "f32")] {
                    emit!(self, "alias Fragment{role} = coop_mat{side}x{side}<{scalar}, {role}>;");
                }
            }
            Part::Storage(name, storage) => self.storage(name, storage),
            Part::KnownQuads(..) => {}
            Part::Walk(name, rank) => self.walk(name, rank),
            Part::Input(name) => self.input(name),
            Part::IndexMap(..) | Part::MappedInput(..) if LEAN => {}
            Part::IndexMap(name, ref axes) => self.index_map(name, axes),
            Part::MappedInput(name, source, whole) => self.mapped_input(name, source, whole),
            Part::Load(ref program) => self.load(program),
            Part::Store(ref program) => self.store(program),
            Part::Extra(name, ref program) => self.extra(name, program),
            Part::Fault(lane) => self.fault(lane),
        }
    }

    /// The types of one value of `lane`, and of four.
    fn types(&self, lane: Lane) -> (&'static str, String) {
        let scalar = self.maths.type_name(lane);
        match lane {
            Lane::I64 if !self.target.int64 => (scalar, format!("array<{scalar}, 4>")),
            _ => (scalar, format!("vec4<{scalar}>")),
        }
    }

    /// The value of `lane` in the two parameters of `name`.
    fn number(&self, name: Name, lane: Lane) -> String {
        self.maths.from_words(lane, &format!("params.{name}_low"), &format!("params.{name}_high"))
    }

    /// Defines `name` as `value`, and `name4` as that for each lane.
    fn function(&mut self, name: Name, arguments: &[&str], from: Lane, to: Lane, value: &str) {
        let ((scalar, quad), (result, results)) = (self.types(from), self.types(to));
        let each = |suffix: &str| list(arguments.iter().map(|name| format!("{name}{suffix}")));
        emit!(
            self,
            "fn {name}({}) -> {result} {{ return {value}; }}",
            each(&format!(": {scalar}"))
        );
        let values = four(|lane| format!("{name}({})", each(&format!("[{lane}]"))));
        let arguments = each(&format!(": {quad}"));
        emit!(self, "fn {name}4({arguments}) -> {results} {{ return {results}({values}); }}");
    }

    fn multiply_add(&mut self, lane: Lane) {
        let (scalar, quad) = self.types(lane);
        let exact = |index| {
            let product = self.maths.binary(BinaryOp::Mul, lane, "a", &format!("b[{index}]"));
            self.maths.binary(BinaryOp::Add, lane, &product, &format!("c[{index}]"))
        };
        let value = match lane {
            Lane::F32 | Lane::F64 => format!("fma({quad}(a), b, c)"),
            _ => format!("{quad}({})", four(exact)),
        };
        emit!(self, "fn multiply_add(a: {scalar}, b: {quad}, c: {quad}) -> {quad} {{");
        emit!(self, "    return {value};\n}}");
    }

    fn next_binding(&mut self) -> String {
        self.binding += 1;
        format!("@group(0) @binding({})", self.binding)
    }

    fn fault(&mut self, lane: Lane) {
        let (binding, scalar) = (self.next_binding(), self.maths.type_name(lane));
        let words = self.maths.to_words(Lane::I64, &self.maths.cast(lane, Lane::I64, "index"));
        emit!(
            self,
            "{binding} var<storage, read_write> fault_flag: atomic<u32>;
fn checked_index(index: {scalar}) -> u32 {{
    let words = {words};
    let valid = words.y == 0u && words.x < params.index_limit;
    if !valid {{ atomicStore(&fault_flag, 1u); }}
    return select(0u, words.x, valid);
}}"
        );
    }
}

/// `value` behind a sum of integers that changes nothing, though no compiler can know that.
///
/// Compilers may regroup, fuse and cancel float arithmetic, and assume that it gives no NaN or
/// infinity. Metal's and Microsoft's do so by default. None can see through this.
fn pinned(lane: Lane, value: &str) -> String {
    match lane {
        Lane::F32 => format!("bitcast<f32>(bitcast<u32>({value}) + params.zero)"),
        Lane::F64 if !crate::WASM => {
            format!("bitcast<f64>(bitcast<u64>({value}) + u64(params.zero))")
        }
        _ => value.to_owned(),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// An expression for each lane of a quad, separated by commas.
fn four(lane: impl Fn(usize) -> String) -> String {
    list((0..4).map(lane))
}
