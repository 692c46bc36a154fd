//! Turns the nodes of one kernel into that kernel and its programs.

use smallvec::SmallVec;

use crate::fusion::Members;
use crate::graph::{Edge, Entry, EntryId};
use crate::node::{Elementwise, Op};
use crate::{Buffer, DType, Instruction, Kernel, Lane, Layout, Primitive, Program, Register};
use crate::{Result, View};

/// A kernel's programs, and what they read.
#[derive(Default)]
struct Programs<'graph> {
    load: Program,
    store: Program,
    extras: Vec<Program>,
    inputs: SmallVec<[&'graph Edge; 8]>,
    constants: Vec<u64>,
}

/// The kernel of `members`, given the buffers of its output and of its extra ones.
pub(crate) fn assemble(
    entries: &[Entry],
    members: &Members,
    (output, extras): (Buffer, impl Iterator<Item = Buffer>),
    mut view: impl FnMut(&Edge) -> Result<View>,
) -> Result<Kernel> {
    let (entry, primitive) = (&entries[members.store[0]], members.primitive.map(|id| &entries[id]));
    let operands = primitive.map_or(&[][..], |entry| entry.split_inputs().1);
    let whole = || Layout::contiguous(&[entry.len]);
    let (op, operands, layout) = match primitive.and_then(|entry| entry.op.as_ref()) {
        Some(Op::InPlace(op)) => (op.0, &operands[..operands.len() - 1], op.1.clone()),
        Some(Op::Primitive(op)) => (**op, operands, whole()),
        _ => (Primitive::Map, operands, whole()),
    };
    let programs = lower(entries, members);
    let extras = members.extras.iter().zip(extras).map(|(&id, buffer)| View {
        buffer,
        dtype: entries[id].dtype,
        layout: layout.clone(),
    });
    Ok(Kernel {
        op,
        operands: operands.iter().map(&mut view).collect::<Result<_>>()?,
        inputs: programs.inputs.into_iter().map(view).collect::<Result<_>>()?,
        load: programs.load,
        store: programs.store,
        constants: programs.constants,
        extras: programs.extras.into_iter().zip(extras).collect(),
        output: View { buffer: output, dtype: entry.dtype, layout },
    })
}

fn lower<'graph>(entries: &'graph [Entry], members: &Members) -> Programs<'graph> {
    let mut programs = Programs::default();
    let primitive = members.primitive.map(|id| &entries[id]);
    if let Some([loaded]) = primitive.map(|entry| entry.split_inputs().0) {
        let mut writer = Writer::new(entries, &mut programs);
        members.load.iter().rev().for_each(|&id| writer.compute(id, false));
        writer.read(loaded);
        programs.load = writer.program;
    }
    if !primitive.is_some_and(|entry| matches!(entry.op, Some(Op::InPlace(_)))) {
        let mut writer = Writer::new(entries, &mut programs);
        members.store.iter().rev().for_each(|&id| writer.compute(id, id == members.store[0]));
        programs.store = writer.program;
    }
    for &extra in &members.extras {
        // Each member is listed before its inputs, so one walk finds all that the extra needs.
        let mut needed = vec![extra];
        let reads = |reader: &EntryId, id| entries[*reader].inputs.iter().any(|x| x.entry == id);
        for &id in &members.store {
            if needed.iter().any(|reader| reads(reader, id)) {
                needed.push(id);
            }
        }
        let mut writer = Writer::new(entries, &mut programs);
        needed.iter().rev().for_each(|&id| writer.compute(id, id == extra));
        let program = writer.program;
        programs.extras.push(program);
    }
    programs
}

struct Writer<'graph, 'programs> {
    entries: &'graph [Entry],
    shared: &'programs mut Programs<'graph>,
    program: Program,
    computed: SmallVec<[(EntryId, Register); 16]>,
}

impl<'graph, 'programs> Writer<'graph, 'programs> {
    fn new(entries: &'graph [Entry], shared: &'programs mut Programs<'graph>) -> Self {
        Writer { entries, shared, program: Program::default(), computed: SmallVec::new() }
    }

    fn compute(&mut self, id: EntryId, is_stored: bool) {
        let entry = &self.entries[id];
        let (dtype, lane) = (entry.dtype, Lane::of(entry.dtype));
        // Small integers wrap at every step, but halves round only when they are cast or stored.
        let mut must_narrow = matches!(dtype, DType::U8 | DType::I8);
        let mut register = match entry.op {
            Some(Op::Elementwise(op)) => {
                let args: SmallVec<[Register; 3]> =
                    entry.inputs.iter().map(|edge| self.read(edge)).collect();
                match op {
                    Elementwise::Constant(bits) => self.constant(Instruction::Constant, bits, lane),
                    Elementwise::Random(key) => self.constant(Instruction::Random, key, lane),
                    Elementwise::Index => self.program.push(Instruction::Index, lane),
                    Elementwise::Unary(op) => {
                        self.program.push(Instruction::Unary(op, args[0]), lane)
                    }
                    Elementwise::Binary(op) => {
                        self.program.push(Instruction::Binary(op, args[0], args[1]), lane)
                    }
                    Elementwise::Select => {
                        self.program.push(Instruction::Select(args[0], args[1], args[2]), lane)
                    }
                    Elementwise::Cast => {
                        let from = self.entries[entry.inputs[0].entry].dtype;
                        must_narrow = from != dtype;
                        if from == dtype { args[0] } else { self.cast(args[0], from, lane) }
                    }
                }
            }
            _ => self.program.push(Instruction::Result, lane),
        };
        if must_narrow && !is_stored {
            register = self.narrow(register, dtype);
        }
        self.computed.push((id, register));
    }

    fn read(&mut self, edge: &'graph Edge) -> Register {
        if let Some(&(_, register)) = self.computed.iter().rfind(|(id, _)| *id == edge.entry) {
            return register;
        }
        let entry = &self.entries[edge.entry];
        let lane = Lane::of(entry.dtype);
        if let Some(bits) = entry.constant() {
            return self.constant(Instruction::Constant, bits, lane);
        }
        let inputs = &mut self.shared.inputs;
        let input = inputs.iter().position(|known| *known == edge).unwrap_or_else(|| {
            inputs.push(edge);
            inputs.len() - 1
        });
        let instruction = Instruction::Input(input as u16);
        match self.program.steps.iter().position(|step| step.instruction == instruction) {
            Some(register) => register as Register,
            None => self.program.push(instruction, lane),
        }
    }

    /// Equal values still get a slot each, so that values never change a program's text.
    fn constant(&mut self, instruction: fn(u16) -> Instruction, bits: u64, lane: Lane) -> Register {
        self.shared.constants.push(bits);
        self.program.push(instruction(self.shared.constants.len() as u16 - 1), lane)
    }

    fn cast(&mut self, mut register: Register, from: DType, to: Lane) -> Register {
        let instruction = self.program.steps[usize::from(register)].instruction;
        if !matches!(instruction, Instruction::Input(_) | Instruction::Narrow(..)) {
            register = self.narrow(register, from);
        }
        if Lane::of(from) == to {
            register
        } else {
            self.program.push(Instruction::Cast(register), to)
        }
    }

    fn narrow(&mut self, register: Register, dtype: DType) -> Register {
        match Lane::of(dtype) {
            lane if lane.dtype() == dtype => register,
            lane => self.program.push(Instruction::Narrow(dtype, register), lane),
        }
    }
}
