//! Rough costs in f32 multiply-adds, by which long work is cut up to spare a GPU's watchdog.

use situ_core::{BinaryOp, Instruction, Kernel, Lane, Step, UnaryOp};

use crate::Target;
use crate::shader::Part;

/// The turns of the loops that the programs of `kernel` may take for one element.
pub(crate) fn turns(kernel: &Kernel, int64: bool) -> usize {
    use {BinaryOp::*, Instruction::*, UnaryOp::*};
    let turns = |step: &Step| match (step.instruction, step.lane) {
        (Binary(FloorDiv | Rem, ..), Lane::F32) => 20,
        (Binary(FloorDiv | Rem, ..), Lane::F64) => 110,
        (Binary(FloorDiv | Rem, ..), Lane::I64) if !int64 => 65,
        (Binary(Pow, ..), Lane::I32 | Lane::U32 | Lane::I64) => 65,
        (Unary(Sin | Cos, _), Lane::F64) => 6,
        // Nothing tells how long a user's loop is.
        #[cfg(not(target_family = "wasm"))]
        (Function(id), _) if id.function().has_loops => 2048,
        _ => 0,
    };
    kernel.load.steps.iter().chain(&kernel.store.steps).map(turns).sum()
}

/// How many times as long as in f32 a shader may take, in the slowest type that it computes in.
pub(crate) fn slowness(parts: &[Part], target: &Target) -> u64 {
    let of_lane = |lane| match lane {
        // Consumer cards have one f64 unit for as many as 64 of f32.
        Lane::F64 => 64,
        Lane::I64 if target.int64 => 4,
        Lane::I64 => 16,
        _ => 1,
    };
    let of_step = |step: &Step| match step.instruction {
        Instruction::Unary(..) | Instruction::Binary(..) => of_lane(step.lane),
        _ => 1,
    };
    let of_part = |part: &Part| match part {
        Part::Alias(_, lane) => of_lane(*lane),
        Part::Load(program) | Part::Store(program) | Part::Extra(_, program) => {
            program.steps.iter().map(of_step).fold(1, u64::max)
        }
        // Half types are converted by their bits.
        Part::Storage(_, storage) if storage.dtype.size() == 2 => 2,
        _ => 1,
    };
    let on_matrix_units = !crate::WASM && parts.iter().any(|x| matches!(x, Part::Fragments(_)));
    if on_matrix_units { 1 } else { parts.iter().map(of_part).fold(1, u64::max) }
}
