//! Derivatives of functions, and rules of one's own.

use situ::autograd::{grad, hessian, hvp, jacobian, jvp, vjp, with_gradient};
use situ::{BackwardOptions, no_grad};

use super::*;

on_every_device! {
    fn derivatives_of_a_function_are_pytorchs(device) {
        let [weight, x, v] = [([3, 3], 0), ([2, 3], 1), ([2, 3], 2)].map(|x| wave(&x.0, x.1, device));
        let (weight, x, v) = (weight?, x?, v?);
        let layer = |x: &Tensor| x.matmul(&weight)?.tanh()?.softmax(-1)? * x;
        let energy = |x: &Tensor| layer(x)?.pow(2)?.sum(..);
        let tall = |x: &Tensor| wave(&[7, 2], 3, device)?.matmul(x)?.sin();
        let ([y], [pulled]) = vjp([&x], [&v], |[x]| Ok([layer(x)?]))?;
        assert_close(&y, &values(&layer(&x)?)?, 1e-6);
        for (name, got, shape) in [
            ("grad", &grad([&x], |[x]| energy(x))?[0], &[2, 3][..]),
            ("vjp", &pulled, &[2, 3]),
            ("jvp", &jvp([&x], [&v], |[x]| Ok([layer(x)?]))?.1[0], &[2, 3]),
            ("hvp", &hvp([&x], [&v], |[x]| energy(x))?[0], &[2, 3]),
            ("jacobian", &jacobian(&x, layer)?, &[2, 3, 2, 3]),
            ("tall", &jacobian(&wave(&[2], 4, device)?, tall)?, &[7, 2]),
            ("hessian", &hessian(&x, energy)?, &[2, 3, 2, 3]),
        ] {
            assert_eq!((got.shape(), got.device(), got.requires_grad()), (shape, device, false), "{name}");
            assert_close(got, &numbers(&format!("/derivatives/{name}")), 1e-5);
        }
    }
}

#[test]
fn a_captured_input_is_a_constant_and_calls_nest() -> Result<()> {
    for options in ["cpu", "cpu grad"] {
        let x = Tensor::new(3.0)?.to(options)?;
        assert_close(&grad([&x], |[own]| own * &x)?[0], &[3.0], 0.0);
        let [a, b] = grad([&x, &x], |[a, b]| (a * a)? * b)?;
        assert_close(&Tensor::stack([a, b], 0)?, &[18.0, 9.0], 0.0);
        // The inner derivative is 1 whatever `outer` is. Mixing the two up would give 2.
        let [slope] = grad([&x], |[outer]| outer * &grad([outer], |[inner]| outer + inner)?[0])?;
        assert_close(&slope, &[1.0], 0.0);
        // Here the inner function only captures the outer one's input.
        let one = Tensor::new(1.0)?;
        let [slope] = grad([&x], |[outer]| &grad([&one], |[inner]| inner * outer.pow(2))?[0] * 1)?;
        assert_close(&slope, &[6.0], 1e-6);
        let third = jacobian(&x, |x| hessian(x, |x| x.pow(4)))?;
        assert_close(&third, &[72.0], 1e-6);
        let second = jvp([&x], [&one], |[x]| Ok(jvp([x], [&one], |[x]| Ok([x.pow(3)?]))?.1))?;
        assert_close(&second.1[0], &[18.0], 1e-6);
    }
    Ok(())
}

#[test]
fn a_derivative_is_recorded_just_if_something_outside_needs_a_gradient() -> Result<()> {
    let (w, x) = (Param::new(&Tensor::new(2.0)?.to("cpu")?)?, Tensor::new(3.0)?);
    let hidden = (&w * &w)?;
    let [slope] = grad([&x], |[x]| (x * x)? * &hidden)?;
    // A penalty on the slope, 6 w², trains `w`. The stand-in for `x` is no leaf of it.
    let mut gradients = slope.backward_with(BackwardOptions::new().retain_graph(true))?;
    assert_close(&gradients.get(&w)?, &[24.0], 0.0);
    assert_close(&gradients.clip_norm(100.0)?, &[24.0], 1e-6);

    let [slope] = no_grad(|| grad([&x], |[x]| (x * x)? * &hidden))?;
    assert!(!slope.requires_grad());
    assert_close(&slope, &[24.0], 0.0);
    // The graph outside has been left whole.
    assert_close(&hidden.backward()?.get(&w)?, &[4.0], 0.0);

    let [flat] = grad([&w], |[w]| w * 5.0)?;
    assert_close(&flat.backward()?.get(&w)?, &[0.0], 0.0);
    let (_, [of_vector]) = jvp([&x], [&w], |[x]| Ok([(x * x)?]))?;
    assert_close(&of_vector.backward()?.get(&w)?, &[6.0], 0.0);
    Ok(())
}

#[test]
fn views_halves_complex_numbers_and_empty_tensors_have_derivatives() -> Result<()> {
    let cpu = Device::cpu();
    let table = wave(&[3, 4], 0, &cpu)?;
    for x in [table.t()?, table.i((.., 1))?, table.i(0)?.expand([2, 4])?, table.to("f16")?] {
        let ([unused, own], want) = (grad([&table, &x], |[_, x]| (x * x)?.sum(..))?, (&x * 2)?);
        assert_eq!((own.shape(), own.dtype()), (x.shape(), x.dtype()));
        assert_close(&own, &values(&want)?, 0.0);
        assert_close(&unused, &[0.0; 12], 0.0);
        assert_close(&jvp([&x], [&x], |[x]| Ok([(x + x)?]))?.1[0], &values(&want)?, 0.0);
    }

    let [z, v] = [[3.0, 4.0], [0.0, 1.0]].map(|parts| Tensor::new(parts)?.view_as_complex());
    let (z, v) = (z?, v?);
    assert_close(&grad([&z], |[z]| z.abs())?[0].view_as_real()?, &[0.6, 0.8], 1e-6);
    let square = |[z]: &[Tensor; 1]| Ok([(z * z)?]);
    assert_close(&jvp([&z], [&v], square)?.1[0].view_as_real()?, &[-8.0, 6.0], 1e-6);
    assert_close(&vjp([&z], [&v], square)?.1[0].view_as_real()?, &[8.0, 6.0], 1e-6);

    let empty = Tensor::zeros([0, 2], &cpu)?;
    assert_eq!(grad([&empty], |[x]| x.sum(..))?[0].shape(), [0, 2]);
    assert_eq!(jacobian(&empty, |x| x.sum(0))?.shape(), [2, 0, 2]);
    assert_close(&hessian(&table.i(0)?, |x| x.sum(..))?, &[0.0; 16], 0.0);
    assert_close(&jacobian(&table.i((0, 0))?, |_| table.i(0))?, &[0.0; 4], 0.0);
    Ok(())
}

#[test]
fn a_tall_jacobian_takes_a_pass_for_each_input() {
    alone(&[], || {
        let cpu = Device::cpu();
        let (times, x) = (wave(&[5000, 1], 0, &cpu)?, wave(&[2], 0, &cpu)?);
        let work = cost(&cpu, || jacobian(&x, |x| (&times * x)?.exp()?.sum(1))?.to_bytes())?;
        assert!(work.dispatches < 20, "{work:?}");
        Ok(())
    });
}

#[test]
fn misuse_names_the_function() -> Result<()> {
    let (x, whole) = (Tensor::ones([2], "cpu")?, Tensor::new([1, 2])?);
    let same = |[x]: &[Tensor; 1]| Ok([x.clone()]);
    assert_fails(grad([&x], |[x]| x.exp()), ErrorKind::Shape, &["grad", "one number"]);
    assert_fails(hessian(&x, Tensor::exp), ErrorKind::Shape, &["hessian", "one number"]);
    assert_fails(grad([&whole], |[x]| x.sum(..)), ErrorKind::DType, &["grad", "i32"]);
    assert_fails(grad([&x], |[x]| x.argmax(0)), ErrorKind::DType, &["grad", "real float"]);
    assert_fails(vjp([&x], [&x.i(0)?], same), ErrorKind::Shape, &["vjp", "vector"]);
    assert_fails(jvp([&x], [&x.i(0)?], same), ErrorKind::Shape, &["jvp", "vector"]);
    assert_fails(vjp([&x], [&x.to(gpu())?], same), ErrorKind::IncompatibleDevices, &["vjp"]);
    assert_fails(jacobian(&x, |x| x.complex(x)), ErrorKind::DType, &["jacobian", "complex"]);
    assert_fails(jacobian(&x, |x| x.sum(3)), ErrorKind::Axis, &["sum"]);
    let long = Tensor::ones([1 << 20], gpu())?;
    assert_fails(jacobian(&long, Tensor::exp), ErrorKind::OutOfMemory, &["jacobian", "jvp"]);
    Ok(())
}

/// `[sin x, cos x]`, whose rule is written in terms of its own results.
fn sin_cos(x: &Tensor) -> Result<[Tensor; 2]> {
    let outputs = [x.detach().sin()?, x.detach().cos()?];
    with_gradient(outputs, [x], |_, [sin, cos], [of_sin, of_cos]| {
        Ok([((of_sin * cos)? - of_cos * sin)?])
    })
}

on_every_device! {
    fn a_rule_of_ones_own_replaces_the_steps_and_has_derivatives_too(device) {
        let x = wave(&[3], 0, device)?.to("grad")?;
        let [rounded] = with_gradient([x.round()?], [&x], |_, _, [g]| Ok([g.clone()]))?;
        assert_close(&(rounded * 3)?.sum(..)?.backward()?.get(&x)?, &[3.0; 3], 0.0);

        let each = |formula: fn(f64) -> f64| values(&x).map(|x| Vec::from_iter(x.into_iter().map(formula)));
        let only_sin = |[x]: &[Tensor; 1]| sin_cos(x)?[0].sum(..);
        assert_close(&grad([&x], only_sin)?[0], &each(f64::cos)?, 1e-5);
        assert_close(&hvp([&x], [&x], only_sin)?[0], &each(|x| -x * x.sin())?, 1e-5);
        assert_close(&jvp([&x], [&x], |[x]| sin_cos(x))?.1[1], &each(|x| -x * x.sin())?, 1e-5);

        let [wrong] = with_gradient([x.exp()?], [&x], |_, _, [g]| Ok([g.sum(..)?]))?;
        assert_fails(wrong.sum(..)?.backward(), ErrorKind::Shape, &["with_gradient", "f32[3]"]);
    }
}

#[test]
fn values_that_are_put_by_axes_apart_have_a_forward_derivative() -> Result<()> {
    let (rows, columns) = (Tensor::new([1, 0])?, Tensor::new([0, 2])?);
    for (options, accumulate) in [("cpu f32", false), ("cpu f32", true), ("cpu c64", false)] {
        let zeros = Tensor::zeros([2, 3, 3], options)?;
        let put = |values: &Tensor| zeros.index_put((&rows, 1.., &columns), values, accumulate);
        let step = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to(options)?;
        let ([y], [change]) = situ::autograd::jvp([&step], [&step], |[x]| Ok([put(x)?]))?;
        // It is linear.
        assert!(y.equal(&put(&step)?)? && change.equal(&y)?, "{options}: {change}");
    }
    Ok(())
}
