//! Turns the nodes of one kernel into that kernel and its programs.

use smallvec::SmallVec;

use crate::Result;
use crate::graph::{Elementwise, Op};
use crate::kernel::View;
use crate::kernel::{
    Buffer, DType, Instruction, Kernel, Lane, Layout, Primitive, Program, Register,
};
use crate::plan::{Edge, EntryId, Members, Outline, Role, Snapshot};

/// A kernel without its sizes, values and buffers.
pub(crate) struct Blueprint {
    pub members: Members,
    load: Program,
    store: Program,
    extras: Vec<Program>,
    reads: Reads,
}

/// What a kernel's programs read.
#[derive(Default)]
struct Reads {
    inputs: Vec<Edge>,
    maps: Vec<EntryId>,
    constants: Vec<EntryId>,
}

impl Blueprint {
    pub fn new(outline: &Outline, members: Members) -> Blueprint {
        let mut reads = Reads::default();
        let (mut load, mut store) = (Program::default(), Program::default());
        if let Some(&[loaded]) = members.primitive.map(|id| outline.split_inputs(id).0) {
            let mut writer = Writer::new(outline, &mut reads);
            members.load.iter().rev().for_each(|&id| writer.compute(id, false));
            writer.read(loaded);
            load = writer.program;
        }
        let mut storing = |ids: &[EntryId]| {
            let mut writer = Writer::new(outline, &mut reads);
            ids.iter().rev().for_each(|&id| writer.compute(id, id == ids[0]));
            writer.program
        };
        if members.primitive.is_none_or(|id| outline.entries[id].role != Role::InPlace) {
            store = storing(&members.store);
        }
        let extras = members.extras.iter().map(|&id| storing(&needs(outline, id, &members.store)));
        Blueprint { extras: extras.collect(), members, load, store, reads }
    }

    /// The entries that its scalars and random keys come from.
    pub fn constants(&self) -> &[EntryId] {
        &self.reads.constants
    }

    /// The kernel for `graph`, given the buffers of its output and of its extra ones.
    pub fn assemble(
        &self,
        graph: &Snapshot,
        (output, extras): (Buffer, impl Iterator<Item = Buffer>),
        mut view: impl FnMut(&Edge) -> Result<View>,
    ) -> Result<Kernel> {
        let (Members { store, primitive, .. }, details) = (&self.members, &graph.details);
        let operands = primitive.map_or(&[][..], |id| graph.outline.split_inputs(id).1);
        let whole = || Layout::contiguous(&[details[store[0]].len]);
        let (op, operands, layout) = match primitive.and_then(|id| details[id].op.as_ref()) {
            Some(Op::InPlace(op)) => (op.0, &operands[..operands.len() - 1], op.1.clone()),
            Some(Op::Primitive(op)) => (**op, operands, whole()),
            _ => (Primitive::Map, operands, whole()),
        };
        let written = |(&id, buffer): (&EntryId, Buffer)| View {
            buffer,
            dtype: graph.outline.entries[id].dtype,
            layout: layout.clone(),
        };
        let extras = self.members.extras.iter().zip(extras).map(written);
        Ok(Kernel {
            op,
            operands: operands.iter().map(&mut view).collect::<Result<_>>()?,
            inputs: self.reads.inputs.iter().map(view).collect::<Result<_>>()?,
            maps: self.reads.maps.iter().filter_map(|&id| details[id].map()).collect(),
            load: self.load.clone(),
            store: self.store.clone(),
            constants: self.reads.constants.iter().map(|&id| details[id].bits()).collect(),
            extras: self.extras.iter().cloned().zip(extras).collect(),
            output: written((&store[0], output)),
        })
    }
}

/// `result`, then the `members` that it needs. Each is listed before its inputs, so one walk does.
fn needs(outline: &Outline, result: EntryId, members: &[EntryId]) -> Vec<EntryId> {
    let mut needed = vec![result];
    for &id in members {
        if needed.iter().any(|&reader| outline.inputs(reader).iter().any(|edge| edge.entry == id)) {
            needed.push(id);
        }
    }
    needed
}

/// Where `item` is in `list`, to which it is added if need be.
fn place<T: PartialEq>(list: &mut Vec<T>, item: T) -> u16 {
    let place = list.iter().position(|known| *known == item).unwrap_or(list.len());
    if place == list.len() {
        list.push(item);
    }
    place as u16
}

struct Writer<'a> {
    outline: &'a Outline,
    reads: &'a mut Reads,
    program: Program,
    computed: SmallVec<[(EntryId, Register); 16]>,
}

impl<'a> Writer<'a> {
    fn new(outline: &'a Outline, reads: &'a mut Reads) -> Self {
        Writer { outline, reads, program: Program::default(), computed: SmallVec::new() }
    }

    fn compute(&mut self, id: EntryId, is_stored: bool) {
        let (entry, inputs) = (&self.outline.entries[id], self.outline.inputs(id));
        let (dtype, lane) = (entry.dtype, Lane::of(entry.dtype));
        // Every result is narrowed as a store would narrow it, so that fusing changes no value.
        let mut must_narrow = true;
        let mut register = match entry.role {
            Role::Elementwise(op) => {
                let args: SmallVec<[Register; 3]> =
                    inputs.iter().map(|&edge| self.read(edge)).collect();
                match op {
                    Elementwise::Constant(_) => self.constant(Instruction::Constant, id, lane),
                    Elementwise::Random(_) => self.constant(Instruction::Random, id, lane),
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
                    #[cfg(not(target_family = "wasm"))]
                    Elementwise::Function(id) => {
                        for &argument in &args {
                            let lane = self.program.steps[usize::from(argument)].lane;
                            self.program.push(Instruction::Argument(argument), lane);
                        }
                        self.program.push(Instruction::Function(id), lane)
                    }
                    Elementwise::Cast => {
                        let from = self.outline.entries[inputs[0].entry].dtype;
                        must_narrow = from != dtype;
                        match Lane::of(from) == lane {
                            true => args[0],
                            false => self.program.push(Instruction::Cast(args[0]), lane),
                        }
                    }
                }
            }
            Role::Remap => {
                must_narrow = false;
                let (input, map) = (place(&mut self.reads.inputs, inputs[0]), self.map(id));
                self.program.push(Instruction::Remapped { input, map }, lane)
            }
            Role::Mask => {
                let map = self.map(id);
                self.program.push(Instruction::Mask(map), lane)
            }
            Role::Given | Role::Primitive | Role::InPlace | Role::Opaque => {
                self.program.push(Instruction::Result, lane)
            }
        };
        if must_narrow && !is_stored {
            register = self.narrow(register, dtype);
        }
        self.computed.push((id, register));
    }

    fn read(&mut self, edge: Edge) -> Register {
        if let Some(&(_, register)) = self.computed.iter().rfind(|(id, _)| *id == edge.entry) {
            return register;
        }
        let lane = Lane::of(self.outline.entries[edge.entry].dtype);
        if self.outline.is_constant(edge.entry) {
            return self.constant(Instruction::Constant, edge.entry, lane);
        }
        let instruction = Instruction::Input(place(&mut self.reads.inputs, edge));
        match self.program.steps.iter().position(|step| step.instruction == instruction) {
            Some(register) => register as Register,
            None => self.program.push(instruction, lane),
        }
    }

    fn map(&mut self, id: EntryId) -> u16 {
        place(&mut self.reads.maps, id)
    }

    /// Equal values still get a slot each, so that values never change a program's text.
    fn constant(
        &mut self,
        instruction: fn(u16) -> Instruction,
        id: EntryId,
        lane: Lane,
    ) -> Register {
        self.reads.constants.push(id);
        self.program.push(instruction(self.reads.constants.len() as u16 - 1), lane)
    }

    fn narrow(&mut self, register: Register, dtype: DType) -> Register {
        match Lane::of(dtype) {
            lane if lane.dtype() == dtype => register,
            lane => self.program.push(Instruction::Narrow(dtype, register), lane),
        }
    }
}
