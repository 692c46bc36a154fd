//! Runs a program a step at a time over blocks of indices that stay in the L1 cache.

mod block;
mod steps;

use bytemuck::cast_slice_mut;
use situ_core::{Instruction, Kernel, LEAN, Lane, Result, Step, random_run};
use smallvec::{SmallVec, smallvec};

use self::block::{Block, CHUNK, Operand};
use crate::matrix::{Matrix, Target};
use crate::memory::Scratch;
use crate::remap::{self, Found};
use crate::simd::{Ahead, vectorized};
use crate::view::{Source, Span};

/// The most elements in a block, padding included.
const BLOCK: usize = 2048;
/// The width of a block when something is read across its memory order.
const TRANSPOSED_COLS: usize = 64;
/// The odd extra lines keep registers out of each other's cache sets.
const REGISTER_BYTES: usize = BLOCK * 8 + 5 * 64;
const CONSTANT_BYTES: usize = CHUNK * 8;
/// A chunk of a mask that is false throughout, and of one that is true.
static UNIFORM_MASKS: [[u8; CHUNK]; 2] = [[0; CHUNK], [1; CHUNK]];

type PerStep<T> = SmallVec<[T; 16]>;

/// One thread's means of running one of a kernel's programs.
pub struct Interpreter<'a> {
    kernel: &'a Kernel,
    steps: &'a [Step],
    inputs: &'a [Source<'a>],
    /// For each step, the offset of its room in `memory`.
    homes: PerStep<usize>,
    /// For each step, where its values in the current block are, which may be in an input.
    values: PerStep<Operand>,
    memory: Scratch<u8>,
    /// Room for a block of a narrow dtype, if that is read through a map.
    narrow: Vec<u16>,
    /// For each of the kernel's maps.
    tables: Vec<Vec<u32>>,
    transposes: bool,
}

impl<'a> Interpreter<'a> {
    pub fn new(kernel: &'a Kernel, steps: &'a [Step], inputs: &'a [Source<'a>]) -> Result<Self> {
        let (homes, size) = assign_rooms(steps);
        let mut memory = Scratch::<u8>::new(size)?;
        let (mut transposes, mut narrow) = (false, Vec::new());
        for (step, &home) in steps.iter().zip(&homes) {
            match step.instruction {
                Instruction::Constant(i) => {
                    let (bits, room) =
                        (kernel.constants[usize::from(i)], &mut memory[home..][..CONSTANT_BYTES]);
                    match step.lane.dtype().size() {
                        1 => room.fill(bits as u8),
                        4 => cast_slice_mut(room).fill(bits as u32),
                        _ => cast_slice_mut(room).fill(bits),
                    }
                }
                Instruction::Input(i) => {
                    transposes |= transposed_pitch(inputs[usize::from(i)]).is_some()
                }
                Instruction::Remapped { input, .. }
                    if inputs[usize::from(input)].memory.dtype != step.lane.dtype() =>
                {
                    narrow.resize(BLOCK, 0);
                }
                _ => {}
            }
        }
        let values =
            smallvec![Operand { start: std::ptr::null(), next_row: 0, next_chunk: 0 }; steps.len()];
        let tables = if LEAN {
            Vec::new()
        } else {
            kernel.maps.iter().map(|map| remap::table(map)).collect()
        };
        Ok(Interpreter { kernel, steps, inputs, homes, values, memory, narrow, tables, transposes })
    }

    /// The program's values: where they lie if it only reads an input, or else in `space`.
    pub fn read<'s>(&mut self, span: Span, space: &'s mut [u8]) -> Matrix<'s>
    where
        'a: 's,
    {
        if let Instruction::Input(i) = self.last().instruction
            && let Some(found) = self.inputs[usize::from(i)].find(span)
            && found.is_dense()
        {
            return found;
        }
        let dtype = self.last().lane.dtype();
        self.write(span, None, Target::rows(space, dtype, span.cols));
        Matrix::rows(space, dtype, span.cols)
    }

    /// Writes the program's values. A store program needs the op's `results` for the span.
    pub fn write(&mut self, span: Span, results: Option<Matrix<'_>>, mut to: Target<'_>) {
        let Step { instruction, lane } = self.last();
        assert_eq!(lane, Lane::of(to.dtype));
        match (instruction, results) {
            (Instruction::Input(i), _) => return self.inputs[usize::from(i)].copy_to(span, to),
            (Instruction::Result, Some(results)) => {
                return results.copy_to(span.rows, span.cols, to);
            }
            (Instruction::Constant(i), _) => {
                let constant =
                    Matrix::repeating(&self.kernel.constants[usize::from(i)], lane.dtype());
                return constant.copy_to(span.rows, span.cols, to);
            }
            _ => {}
        }
        let transposes = self.transposes || results.is_some_and(|results| results.col_stride > 1);
        let widest = if transposes && span.rows > 1 { TRANSPOSED_COLS } else { BLOCK };
        let mut cols = span.cols.min(widest);
        // Whole chunks go straight to the output, so a long row's ragged end is a block of its own.
        if cols > 16 * CHUNK {
            cols -= cols % CHUNK;
        }
        let rows = BLOCK / cols.next_multiple_of(CHUNK);
        for row in (0..span.rows).step_by(rows) {
            for col in (0..span.cols).step_by(cols) {
                let results = results.map(|results| results.at(row, col));
                self.run(span.part(row, col, rows, cols), results, to.at(row, col));
            }
        }
    }

    fn last(&self) -> Step {
        self.steps[self.steps.len() - 1]
    }

    fn run(&mut self, span: Span, results: Option<Matrix<'_>>, mut to: Target<'_>) {
        let Span { rows, cols, .. } = span;
        let padded = cols.next_multiple_of(CHUNK);
        let direct = padded == cols && to.dtype == self.last().lane.dtype();
        let (rooms, maps) = (self.memory.as_ptr_range(), &self.kernel.maps);
        let (memory, homes, values) =
            (self.memory.as_mut_ptr(), &self.homes[..], &mut self.values[..]);
        // This block of the output, and the next of the first few inputs that are read in order.
        let (mut ahead, mut streams) = (Ahead([to.block(1, 1).cast_const(); 4]), 1);
        for (i, &Step { instruction, lane }) in self.steps.iter().enumerate() {
            let is_last = i + 1 == self.steps.len();
            let home = memory.wrapping_add(homes[i]);
            let mut room = match instruction {
                Instruction::Constant(_) => {
                    values[i] = Operand { start: home, next_row: 0, next_chunk: 0 };
                    continue;
                }
                _ if is_last && direct => to.at(0, 0),
                // SAFETY: `new` gave the step this room, which no live value shares.
                _ => unsafe {
                    Target::shared(
                        std::ptr::slice_from_raw_parts_mut(home, REGISTER_BYTES),
                        lane.dtype(),
                        padded,
                    )
                },
            };
            let size = lane.dtype().size();
            let own = Operand {
                start: room.block(rows, padded),
                next_row: room.pitch * size,
                next_chunk: CHUNK * size,
            };
            let block = |a: u16, b: u16, c: u16| {
                let operand = |register: u16| values[..i][usize::from(register)];
                let operands = [operand(a), operand(b), operand(c)];
                // SAFETY: earlier steps left whole chunks of their lanes, and the room was checked.
                unsafe { Block::new(rows, padded / CHUNK, own, operands) }
            };
            let lane_of = |register: u16| self.steps[usize::from(register)].lane;
            let mut value = own;
            match instruction {
                Instruction::Input(input) => {
                    let source = self.inputs[usize::from(input)];
                    match source.find(span) {
                        Some(found) => value = fetch(found, span, own, room),
                        None => source.copy_to(span, room),
                    }
                    let in_order = rows == 1 || value.next_row == cols * size;
                    if value.start != own.start && in_order && streams < ahead.0.len() {
                        ahead.0[streams] = value.start.wrapping_add(rows * cols * size);
                        streams += 1;
                    }
                }
                Instruction::Remapped { .. } | Instruction::Mask(_) if LEAN => unreachable!(),
                Instruction::Remapped { input, map } => {
                    let source = self.inputs[usize::from(input)].memory;
                    let (map, table) = (&maps[usize::from(map)], &self.tables[usize::from(map)]);
                    match remap::find(map, span) {
                        Found::Nothing => {}
                        Found::Run(at) if !is_last => {
                            let run = Matrix { row_stride: cols, ..source.skip(at) };
                            value = fetch(run, span, own, room);
                        }
                        _ if source.dtype == room.dtype => {
                            remap::copy(map, table, source, span, room)
                        }
                        _ => {
                            let narrow: &mut [u8] = cast_slice_mut(&mut self.narrow);
                            remap::copy(
                                map,
                                table,
                                source,
                                span,
                                Target::rows(narrow, source.dtype, cols),
                            );
                            Matrix::rows(narrow, source.dtype, cols).copy_to(rows, cols, room);
                        }
                    }
                }
                Instruction::Mask(map) => match remap::find(&maps[usize::from(map)], span) {
                    found @ (Found::Nothing | Found::Run(_)) if !is_last => {
                        let row = &UNIFORM_MASKS[usize::from(matches!(found, Found::Run(_)))];
                        value = Operand { start: row.as_ptr(), next_row: 0, next_chunk: 0 };
                    }
                    _ => {
                        if remap::mask(&maps[usize::from(map)], span, !is_last, room) < rows {
                            value.next_row = 0;
                        }
                    }
                },
                Instruction::Result => {
                    value = fetch(results.expect("a store has results"), span, own, room)
                }
                Instruction::Index => count(span, room),
                Instruction::Random(key) => {
                    draw(self.kernel.constants[usize::from(key)], span, room)
                }
                Instruction::Unary(op, a) => steps::unary(op, lane, &block(a, a, a), ahead),
                Instruction::Binary(op, a, b) => steps::binary(op, lane_of(a), &block(a, b, b)),
                Instruction::Select(condition, a, b) => {
                    let is = |truth: usize| {
                        values[usize::from(condition)].start == UNIFORM_MASKS[truth].as_ptr()
                    };
                    let chosen = [b, a].into_iter().enumerate().find(|&(truth, _)| is(truth));
                    // A choice that is the same throughout needs no pass, unless the room of
                    // the chosen value is about to be used again.
                    match chosen.map(|(_, register)| values[usize::from(register)]) {
                        Some(chosen) if !is_last && !rooms.contains(&chosen.start) => {
                            value = chosen
                        }
                        _ => steps::select(lane, &block(condition, a, b)),
                    }
                }
                Instruction::Cast(a) => steps::cast(lane_of(a), lane, &block(a, a, a)),
                Instruction::Narrow(dtype, a) => steps::narrow(dtype, &block(a, a, a)),
                Instruction::Constant(_) => {}
                #[cfg(not(target_family = "wasm"))]
                Instruction::Argument(_) | Instruction::Function(_) => {
                    unreachable!("a user's function is refused at its call")
                }
            }
            values[i] = value;
        }
        if !direct {
            let room = &self.memory[self.homes[self.steps.len() - 1]..];
            Matrix::rows(room, self.last().lane.dtype(), padded).copy_to(rows, cols, to);
        }
    }
}

/// The offset of each step's room, and the size of them all. Steps share if their lives allow.
fn assign_rooms(steps: &[Step]) -> (PerStep<usize>, usize) {
    let mut last_use: PerStep<usize> = smallvec![0; steps.len()];
    for (i, step) in steps.iter().enumerate() {
        step.instruction.reads().for_each(|read| last_use[usize::from(read)] = i);
    }
    let is_constant = |i: usize| matches!(steps[i].instruction, Instruction::Constant(_));
    let (mut homes, mut free, mut size) = (PerStep::new(), PerStep::new(), 0);
    for (i, step) in steps.iter().enumerate() {
        let reused = if is_constant(i) { None } else { free.pop() };
        homes.push(reused.unwrap_or(size));
        if reused.is_none() {
            size += if is_constant(i) { CONSTANT_BYTES } else { REGISTER_BYTES };
        }
        for read in step.instruction.reads().map(usize::from) {
            if last_use[read] == i && !is_constant(read) {
                last_use[read] = 0;
                free.push(homes[read]);
            }
        }
    }
    (homes, size)
}

/// Makes an operand of `matrix`, with as little copying to the step's `room` as it allows.
fn fetch(matrix: Matrix<'_>, span: Span, mut own: Operand, room: Target<'_>) -> Operand {
    assert_eq!(matrix.lane().dtype(), room.dtype);
    let Span { mut rows, mut cols, .. } = span;
    if matrix.is_dense() && matrix.holds(rows, cols.next_multiple_of(CHUNK)) {
        let next_row = matrix.row_stride * matrix.dtype.size();
        return Operand { start: matrix.bytes.as_ptr(), next_row, ..own };
    }
    if matrix.row_stride == 0 {
        (rows, own.next_row) = (1, 0);
    }
    if matrix.col_stride == 0 {
        (cols, own.next_chunk) = (CHUNK, 0);
    }
    matrix.copy_to(rows, cols, room);
    own
}

/// If neighbours in memory are far apart in flat index, how far.
pub fn transposed_pitch(source: Source<'_>) -> Option<usize> {
    let (shape, strides) = (&source.layout.shape, &source.layout.strides);
    // A few interleaved channels are better read one after another.
    let axis = strides.iter().position(|&stride| stride == 1).filter(|&axis| shape[axis] > 4)?;
    (strides[strides.len() - 1] > 1).then(|| shape[axis + 1..].iter().product())
}

fn count(span: Span, mut to: Target<'_>) {
    for row in 0..span.rows {
        let indices = (0..span.cols).map(|col| span.index(row, col));
        match to.dtype.size() {
            4 => to.row(row, span.cols).iter_mut().zip(indices).for_each(|(to, i)| *to = i as u32),
            _ => to.row(row, span.cols).iter_mut().zip(indices).for_each(|(to, i)| *to = i as u64),
        }
    }
}

fn draw(key: u64, span: Span, mut to: Target<'_>) {
    for row in 0..span.rows {
        let to = to.row::<u32>(row, span.cols);
        vectorized!(_ => for (run, to) in to.chunks_mut(2 * CHUNK).enumerate() {
            let first = span.index(row, run * 2 * CHUNK) as u64;
            to.copy_from_slice(&random_run::<{ 2 * CHUNK }>(key, first, span.step as u64)[..to.len()]);
        });
    }
}
