//! Fused programs as `load` and `store` functions.

use situ_core::{BinaryOp, Instruction, Lane, Program, Register, Step};

use super::{Prelude, emit, four, pinned};
use crate::shader::{Name, Part};

impl Prelude<'_> {
    pub(super) fn load(&mut self, program: &Program) {
        let lane = self.program("load", program);
        let (scalar, quad) = self.types(lane);
        emit!(self, "fn load(i: u32) -> {scalar} {{ return {}; }}", call("load", program));
        emit!(self, "fn load4(i: u32, n: u32) -> {quad} {{");
        self.quad("load", program, &quad);
        emit!(self, "    return values;\n}}");
    }

    pub(super) fn store(&mut self, program: &Program) {
        let lane = self.program("store", program);
        let (scalar, quad) = self.types(result_lane(program).unwrap_or(lane));
        let output = self.storage_of("output".into());
        emit!(self, "fn store4(i: u32, n: u32, results: {quad}) {{");
        for part in self.parts {
            if let Part::Extra(name, _) = part {
                emit!(self, "    {name}_store4(i, n);");
            }
        }
        self.quad("store", program, &self.types(lane).1);
        if output.quads {
            emit!(self, "    output_write4(output_position(i), values);\n}}");
            return;
        }
        emit!(self, "    let p = output_positions(i, n);");
        for lane in 0..4 {
            emit!(self, "    if n > {lane}u {{ output_write(p[{lane}], values[{lane}]); }}");
        }
        emit!(self, "}}\nfn store(i: u32, result: {scalar}) {{");
        emit!(self, "    output_write(output_position(i), {});\n}}", call("store", program));
    }

    pub(super) fn extra(&mut self, name: Name, program: &Program) {
        let lane = self.program(&name.to_string(), program);
        emit!(self, "fn {name}_store4(i: u32, n: u32) {{");
        self.quad(&name.to_string(), program, &self.types(lane).1);
        if self.storage_of(name).quads {
            emit!(self, "    {name}_write4(i, values);");
        } else {
            for lane in 0..4 {
                emit!(self, "    if n > {lane}u {{ {name}_write(i + {lane}u, values[{lane}]); }}");
            }
        }
        emit!(self, "}}");
    }

    /// Declares `values`: the program's for the quad at `i`.
    fn quad(&mut self, name: &str, program: &Program, quad: &str) {
        self.fetch(program);
        let values = four(|lane| {
            let from = source_lane(program, lane);
            let result = result_lane(program).map(|_| format!(", results[{from}]"));
            let inputs = inputs(program).into_iter().map(|(input, _)| format!(", {input}[{from}]"));
            let arguments: String = result.into_iter().chain(inputs).collect();
            format!("{name}_value(i + lanes(n)[{lane}]{arguments})")
        });
        emit!(self, "    let values = {quad}({values});");
    }

    /// Declares the quad at `i` of each input. Where the code is for any layout, one test finds
    /// the common case, in which the loads follow each other and so overlap.
    fn fetch(&mut self, program: &Program) {
        let any_layout = self.parts.contains(&Part::AnyLayout);
        let mut tested = Vec::new();
        for (input, lane) in inputs(program) {
            if any_layout
                && self.parts.contains(&Part::Input(input))
                && self.storage_of(input).quads
            {
                emit!(self, "    var {input}: {};", self.types(lane).1);
                tested.push(input);
            } else {
                emit!(self, "    let {input} = {input}_at4(i, n);");
            }
        }
        if !tested.is_empty() {
            let each = |text: fn(&Name) -> String| tested.iter().map(text).collect::<Vec<_>>();
            let dense = each(|input| format!("(params.{input}_quads == DENSE)")).join(" & ");
            let direct = each(|input| format!("{input} = {input}_read4(i);")).join(" ");
            let general = each(|input| format!("{input} = {input}_at4(i, n);")).join(" ");
            emit!(self, "    if {dense} {{ {direct} }} else {{ {general} }}");
        }
    }

    /// Defines `name_value`, the program as a function of its index, result and inputs, and
    /// returns its lane.
    fn program(&mut self, name: &str, program: &Program) -> Lane {
        let lane = program.lane().unwrap_or(Lane::F32);
        let result = result_lane(program).map(|lane| ("result".into(), lane));
        let arguments = result.into_iter().chain(inputs(program));
        let arguments: String = arguments
            .map(|(name, lane): (Name, Lane)| format!(", {name}: {}", self.maths.type_name(lane)))
            .collect();
        emit!(self, "fn {name}_value(i: u32{arguments}) -> {} {{", self.maths.type_name(lane));
        for register in 0..program.steps.len() {
            emit!(self, "    let r{register} = {};", self.step(program, register));
        }
        emit!(self, "    return r{};\n}}", program.steps.len().saturating_sub(1));
        lane
    }

    /// What a step computes is pinned, so that it is rounded as it would be if it were stored.
    fn step(&self, program: &Program, register: usize) -> String {
        let (maths, Step { instruction, lane }) = (&self.maths, program.steps[register]);
        let r = |register: Register| format!("r{register}");
        let lane_of = |register: Register| program.steps[usize::from(register)].lane;
        let value = match instruction {
            Instruction::Input(index) => return format!("input{index}"),
            Instruction::Remapped { map, .. } | Instruction::Mask(map) => {
                return format!("map{map}");
            }
            Instruction::Constant(index) => {
                return self.number(Name::numbered("constant", index), lane);
            }
            Instruction::Index => maths.cast(Lane::U32, lane, "i"),
            Instruction::Random(index) => {
                let key = format!("params.constant{index}");
                maths.random(&format!("{key}_low"), &format!("{key}_high"), "i")
            }
            Instruction::Result => "result".to_owned(),
            Instruction::Unary(op, a) => maths.unary(op, lane, &r(a)),
            // A compiler would make 0 of `x - x` and 1 of `x / x`, whatever `x` is.
            Instruction::Binary(op @ (BinaryOp::Sub | BinaryOp::Div), a, b) => {
                maths.binary(op, lane, &r(a), &pinned(lane, &r(b)))
            }
            Instruction::Binary(op, a, b) => maths.binary(op, lane_of(a), &r(a), &r(b)),
            Instruction::Select(condition, a, b) => maths.select(lane, &r(condition), &r(a), &r(b)),
            Instruction::Cast(a) => maths.cast(lane_of(a), lane, &r(a)),
            Instruction::Narrow(dtype, a) => maths.narrow(dtype, &r(a)),
            #[cfg(not(target_family = "wasm"))]
            Instruction::Argument(a) => return r(a),
            #[cfg(not(target_family = "wasm"))]
            Instruction::Function(id) => {
                let is_argument = |x: &&Step| matches!(x.instruction, Instruction::Argument(_));
                let count = program.steps[..register].iter().rev().take_while(is_argument).count();
                let arguments = (register - count..register).map(|a| r(a as Register));
                format!("{}({})", id.function().symbol, super::list(arguments))
            }
        };
        pinned(lane, &value)
    }
}

/// The lane of its inputs that this lane of a quad reads. A spare one holds padding, on which a
/// user's loop might never end.
#[cfg(not(target_family = "wasm"))]
fn source_lane(program: &Program, lane: usize) -> String {
    match program.functions().any(|id| id.function().has_loops) {
        true => format!("lanes(n)[{lane}]"),
        false => lane.to_string(),
    }
}

#[cfg(target_family = "wasm")]
fn source_lane(_: &Program, lane: usize) -> usize {
    lane
}

/// The program's value at the flat index `i`.
fn call(name: &str, program: &Program) -> String {
    let result = result_lane(program).map(|_| ", result".to_owned());
    let inputs = inputs(program).into_iter().map(|(input, _)| format!(", {input}_at(i)"));
    format!("{name}_value(i{})", result.into_iter().chain(inputs).collect::<String>())
}

fn result_lane(program: &Program) -> Option<Lane> {
    let step = program.steps.iter().find(|step| step.instruction == Instruction::Result)?;
    Some(step.lane)
}

/// The inputs that `program` reads, once each.
fn inputs(program: &Program) -> Vec<(Name, Lane)> {
    let mut inputs = Vec::new();
    for step in &program.steps {
        let name = match step.instruction {
            Instruction::Input(index) => Name::numbered("input", index),
            Instruction::Remapped { map, .. } | Instruction::Mask(map) => {
                Name::numbered("map", map)
            }
            _ => continue,
        };
        if !inputs.contains(&(name, step.lane)) {
            inputs.push((name, step.lane));
        }
    }
    inputs
}
