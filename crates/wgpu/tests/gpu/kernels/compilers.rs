//! What the planner does to spare other systems' compilers and watchdogs.

use situ_core::{BinaryOp, DType, Instruction, Kernel, Lane, Layout, Primitive, Program, Rows};
use situ_shaders::{Compiler, Target, plan};

use super::rig::{Rig, strided};

/// A map whose registers start with one input for each of `values`, and go on with `steps`.
fn chain(rig: &Rig, dtype: DType, values: &[f64], steps: &[(BinaryOp, u16, u16)]) -> Kernel {
    let input = |&value: &f64| rig.upload(dtype, Layout::contiguous(&[4]), vec![value; 4]).view;
    let (inputs, mut store): (Vec<_>, _) = (values.iter().map(input).collect(), Program::default());
    let loads = (0..values.len() as u16).map(Instruction::Input);
    for step in loads.chain(steps.iter().map(|&(op, a, b)| Instruction::Binary(op, a, b))) {
        store.push(step, Lane::of(dtype));
    }
    let kernel = rig.kernel(Primitive::Map, &[&inputs[0]], dtype, 4);
    Kernel { store, inputs, ..kernel }
}

#[test]
fn no_driver_regroups_fuses_or_cancels_the_steps_of_a_program() {
    use BinaryOp::*;
    let rig = Rig::hardware();
    for (dtype, digits) in [(DType::F32, 24), (DType::F64, 53)].into_iter().filter(|x| rig.has(x.0))
    {
        let (huge, near_one) = (2f64.powi(digits + 1), 1.0 + 2f64.powi(-digits / 2 - 2));
        let cases: [(&[f64], &[_], f64); 4] = [
            (&[1.0, huge], &[(Add, 0, 1), (Sub, 2, 1)], 0.0),
            // The square's last term is lost to rounding, unless an `fma` keeps it.
            (&[near_one, 1.0 - 2.0 * near_one], &[(Mul, 0, 0), (Add, 2, 1)], 0.0),
            (&[f64::INFINITY], &[(Sub, 0, 0)], f64::NAN),
            (&[0.0], &[(Div, 0, 0)], f64::NAN),
        ];
        for (values, steps, want) in cases {
            rig.check(chain(&rig, dtype, values, steps), &[want; 4], 0.0);
        }
    }
}

#[test]
fn a_large_maximum_does_not_swallow_the_logarithm_of_a_softmax() {
    let rig = Rig::hardware();
    let x = rig.upload(DType::F32, Layout::contiguous(&[4]), vec![1e30; 4]);
    let op = Primitive::Softmax { rows: Rows { rows: 1, cols: 4 }, log: true };
    rig.check(rig.kernel(op, &[&x.view], DType::F32, 4), &[0.25f64.ln(); 4], 1e-6);
}

#[test]
fn a_sort_is_right_with_the_loops_that_fxc_keeps() {
    let rig = Rig::new("fxc", |_| Target { compiler: Compiler::Fxc, ..Target::WEBGPU });
    let x = rig.seeded(DType::F32, Layout::contiguous(&[15]), 1);
    let mut order: Vec<_> = (0..15).collect();
    order.sort_by(|&a, &b| x.at(a).total_cmp(&x.at(b)));
    let op = Primitive::Argsort { rows: Rows { rows: 1, cols: 15 }, descending: false, keep: 15 };
    let want: Vec<_> = order.into_iter().map(|column| column as f64).collect();
    rig.check(rig.kernel(op, &[&x.view], DType::I64, 15), &want, 0.0);
}

#[test]
fn slow_types_are_cut_into_more_dispatches() {
    let rig = Rig::hardware();
    let dispatches = |dtype, int64| {
        let square = rig.upload(dtype, strided(&[1, 4096, 4096], &[0; 3], 0), vec![0.0]).view;
        let mut kernel = rig.kernel(Primitive::Matmul, &[&square, &square], dtype, 1);
        kernel.output.layout = Layout::contiguous(&[4096 * 4096]);
        plan(&kernel, &Target { f64: true, int64, ..Target::WEBGPU }).unwrap().dispatches.len()
    };
    // 2^36 multiply-adds, of which a dispatch takes 2^35 in f32.
    assert_eq!([DType::F32, DType::BF16, DType::F64].map(|x| dispatches(x, true)), [2, 4, 128]);
    assert_eq!([true, false].map(|int64| dispatches(DType::I64, int64)), [8, 32]);
}
