//! What the spread leaves out: the rarer dtypes, tuning's choices, and the whole maths library.

use situ_core::{
    Along, BinaryOp, DTYPES, DType, Instruction, Kernel, Lane, Primitive, ReduceOp, Result, UnaryOp,
};

use super::{Samples, attention, loading, primitives, products, reductions, row_ops, view};
use crate::{Choice, Shader, Target};

/// The steps that share one shader.
const STEPS: usize = 5;

/// The [`samples`](super::samples), then each primitive in every dtype, each tile and team that
/// tuning can choose, and each step of a program in every lane.
pub fn all_samples(target: &Target) -> Result<Vec<Shader>> {
    let mut samples = Samples::spread(target)?;
    let dtypes: Vec<_> = DTYPES.into_iter().filter(|&x| x != DType::F64 || target.f64).collect();
    for &dtype in &dtypes {
        samples.add(&primitives(dtype), Choice::PLANNER)?;
        if dtype == Lane::of(dtype).dtype() {
            let steps = steps(Lane::of(dtype), &dtypes);
            let maps: Vec<_> = steps.chunks(STEPS).map(|steps| map(dtype, steps)).collect();
            samples.add(&maps, Choice::PLANNER)?;
        }
    }
    let along = Along { outer: 3, len: 100, inner: 1 };
    let rarer = [
        loading(Primitive::Reduce(ReduceOp::Prod, along), DType::F32, 300, DType::F32, 3),
        loading(Primitive::Reduce(ReduceOp::Min, along), DType::F32, 300, DType::F32, 3),
        loading(Primitive::Scan(ReduceOp::Prod, along), DType::F32, 300, DType::F32, 300),
        attention(DType::F32, (40, 40, 64, Some(DType::Bool))),
    ];
    samples.add(&rarer, Choice::PLANNER)?;
    // The longest code: the widest heads that each compiler unrolls, with the costliest reads.
    let longest = [31, 63, 127].map(|x| attention(DType::F16, (40, 40, x, Some(DType::F16))));
    samples.add(&longest, Choice::PLANNER)?;
    for tile in 1..=4 {
        let choice = Choice { tile, halves: true, ..Choice::PLANNER };
        samples.add(products(DType::F16, false).iter().step_by(2), choice)?;
    }
    for team in [1, 8, 32, 128, 256] {
        let kernels = [&reductions(DType::F32, false)[1], &row_ops(DType::F32, false)[0]];
        samples.add(kernels, Choice { team, ..Choice::PLANNER })?;
    }
    Ok(samples.shaders)
}

/// Each instruction that takes values of `lane` in registers 0 and 1, with the lane of its value.
fn steps(lane: Lane, dtypes: &[DType]) -> Vec<(Instruction, Lane)> {
    use {BinaryOp::*, UnaryOp::*};
    let (unary, binary): (&[_], &[_]) = match lane {
        Lane::Bool => (&[Not], &[And, Or, Xor]),
        Lane::F32 | Lane::F64 => (
            &[
                Neg, Abs, Floor, Ceil, Round, Trunc, Sqrt, Exp, Exp2, Expm1, Log, Log2, Log1p, Sin,
                Cos, Tanh, Sigmoid, Erf, Gelu, GeluTanh,
            ],
            &[Add, Sub, Mul, Div, FloorDiv, Rem, Pow, Atan2],
        ),
        _ => (&[Neg, Abs, Not], &[Add, Sub, Mul, FloorDiv, Rem, Pow, And, Or, Xor, Shl, Shr]),
    };
    let binary = binary.iter().chain(&[Max, Min, Eq, Ne, Lt, Le]).map(|&op| {
        (Instruction::Binary(op, 0, 1), if op.is_comparison() { Lane::Bool } else { lane })
    });
    let conversions = dtypes.iter().filter_map(|&dtype| match Lane::of(dtype) {
        to if to.dtype() == dtype => (to != lane).then_some((Instruction::Cast(0), to)),
        to => (to == lane).then_some((Instruction::Narrow(dtype, 0), lane)),
    });
    let unary = unary.iter().map(|&op| (Instruction::Unary(op, 0), lane));
    unary.chain(binary).chain(conversions).collect()
}

/// A map of two inputs whose value depends on each of `steps`.
fn map(dtype: DType, steps: &[(Instruction, Lane)]) -> Kernel {
    let lane = Lane::of(dtype);
    let mut kernel = loading(Primitive::Map, dtype, 24, dtype, 24);
    kernel.inputs.push(view(dtype, &[24]));
    let mut program = std::mem::take(&mut kernel.load);
    let mut value = program.push(Instruction::Input(1), lane);
    let combine = if lane == Lane::Bool { BinaryOp::Xor } else { BinaryOp::Add };
    for &(instruction, to) in steps {
        let step = program.push(instruction, to);
        let step = if to == lane { step } else { program.push(Instruction::Cast(step), lane) };
        value = program.push(Instruction::Binary(combine, value, step), lane);
    }
    Kernel { store: program, ..kernel }
}
