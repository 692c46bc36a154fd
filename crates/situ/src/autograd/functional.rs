//! Derivatives of functions, made of backward passes.

use situ_core::{ensure, with_recording};

use super::array;
use crate::grad::Probes;
use crate::{Result, Tensor, shape};

/// The gradients of a function whose result is one real number.
///
/// ```
/// # use situ::{autograd::grad, prelude::*};
/// let (a, b) = (Tensor::new(3.0)?, Tensor::new(5.0)?);
/// let [of_a, of_b] = grad([&a, &b], |[a, b]| (a * a)? * b)?;
/// assert_eq!([of_a.item::<f32>()?, of_b.item()?], [30.0, 9.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn grad<const N: usize>(
    inputs: [&Tensor; N],
    function: impl FnOnce(&[Tensor; N]) -> Result<Tensor>,
) -> Result<[Tensor; N]> {
    slopes("grad", inputs, function)
}

/// The results of a function, and their vector-Jacobian product: the gradient of each input, if
/// `vectors` are those of the results.
///
/// ```
/// # use situ::{autograd::vjp, prelude::*};
/// let (x, v) = (Tensor::new([1.0, 2.0])?, Tensor::new([1.0, 10.0])?);
/// let ([y], [of_x]) = vjp([&x], [&v], |[x]| Ok([(x * x)?]))?;
/// assert_eq!([y.to_vec::<f32>()?, of_x.to_vec()?], [[1.0, 4.0], [2.0, 40.0]]);
/// # Ok::<(), Error>(())
/// ```
pub fn vjp<const N: usize, const M: usize>(
    inputs: [&Tensor; N],
    vectors: [&Tensor; M],
    function: impl FnOnce(&[Tensor; N]) -> Result<[Tensor; M]>,
) -> Result<([Tensor; M], [Tensor; N])> {
    let call = Call::of("vjp", inputs, &vectors, function)?;
    Ok((call.results(), call.backward(vectors)?))
}

/// The results of a function, and their Jacobian-vector product: how fast each changes as the inputs
/// move along `vectors`. It differentiates a backward pass, so a rule of your own must allow that.
///
/// ```
/// # use situ::{autograd::jvp, prelude::*};
/// let (x, v) = (Tensor::new([3.0, 4.0])?, Tensor::new([1.0, 10.0])?);
/// let ([y], [change]) = jvp([&x], [&v], |[x]| Ok([(x * x)?.sum(..)?]))?;
/// assert_eq!([y.item::<f32>()?, change.item()?], [25.0, 86.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn jvp<const N: usize, const M: usize>(
    inputs: [&Tensor; N],
    vectors: [&Tensor; N],
    function: impl FnOnce(&[Tensor; N]) -> Result<[Tensor; M]>,
) -> Result<([Tensor; M], [Tensor; M])> {
    let call = Call::of("jvp", inputs, &vectors, function)?;
    Ok((call.results(), call.transposed()?.backward(vectors)?))
}

/// The Hessian of a function whose result is one real number, times `vectors`. It costs a few
/// gradients, and never forms the Hessian.
///
/// ```
/// # use situ::{autograd::hvp, prelude::*};
/// let (x, v) = (Tensor::new([1.0, 2.0])?, Tensor::new([1.0, 10.0])?);
/// let [product] = hvp([&x], [&v], |[x]| ((x * x)? * x)?.sum(..))?;
/// assert_eq!(product.to_vec::<f32>()?, [6.0, 120.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn hvp<const N: usize>(
    inputs: [&Tensor; N],
    vectors: [&Tensor; N],
    function: impl FnOnce(&[Tensor; N]) -> Result<Tensor>,
) -> Result<[Tensor; N]> {
    Call::of("hvp", inputs, &vectors, |x| slopes("hvp", x.each_ref(), function))?.backward(vectors)
}

/// The derivative of each element of a function's result by each of its input. It has the result's
/// axes, then the input's. Both must be real.
///
/// The function runs once. Then it takes a pass for each element of the result, or for each of the
/// input if those are fewer than half as many, as [`jvp`] does.
///
/// ```
/// # use situ::{autograd::jacobian, prelude::*};
/// let matrix = jacobian(&Tensor::new([1.0, 2.0])?, |x| x.cumsum(0)? * x)?;
/// assert_eq!(matrix.to_vec::<f32>()?, [2.0, 0.0, 2.0, 5.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn jacobian(
    input: &Tensor,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    matrix("jacobian", input, function)
}

/// The second derivatives of a function whose result is one number. It has the input's axes twice.
///
/// ```
/// # use situ::{autograd::hessian, prelude::*};
/// let matrix = hessian(&Tensor::new([1.0, 2.0])?, |x| (x * x)?.sum(..)? + x.prod(..))?;
/// assert_eq!(matrix.round()?.to_vec::<f32>()?, [2.0, 1.0, 1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn hessian(input: &Tensor, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    matrix("hessian", input, |x| slopes("hessian", [x], |[x]| function(x)).map(|[slope]| slope))
}

fn slopes<const N: usize>(
    op: &'static str,
    inputs: [&Tensor; N],
    function: impl FnOnce(&[Tensor; N]) -> Result<Tensor>,
) -> Result<[Tensor; N]> {
    let call = Call::of(op, inputs, &[], |x| Ok([function(x)?]))?;
    let [y] = &call.outputs;
    let result = y.summary();
    ensure!(y.numel() == 1, Shape, "{op}: {result} is not one number; take its sum or mean");
    ensure!(y.dtype().is_float(), DType, "{op}: the function gave {result}, not a real float");
    call.backward([&y.constant(1, y.dtype(), y.shape())])
}

fn matrix(
    op: &'static str,
    input: &Tensor,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    input.require_real(op)?;
    let call = Call::of(op, [input], &[], |[x]| Ok([function(x)?]))?;
    let [output] = &call.outputs;
    output.require_real(op)?;
    output.require_float(op)?;
    let shape = [output.shape(), input.shape()].concat();
    shape::check(op, &shape)?;
    let most = input.value.engine().capabilities().buffer_bytes / input.dtype().size();
    ensure!(
        output.numel() * input.numel() <= most,
        OutOfMemory,
        "{op}: {shape:?} is too large for {}; take products with `jvp`, `vjp` or `hvp` instead",
        input.device()
    );
    if shape.contains(&0) {
        return Ok(input.constant(0, input.dtype(), &shape));
    }
    let whole = match output.numel() / 2 > input.numel() {
        true => call.transposed()?.rows()?.t()?.to(input)?,
        false => call.rows()?,
    };
    Ok(input.with(whole.reshaped(&shape).into_value()))
}

/// A function that has been recorded, from stand-ins for its `N` inputs.
struct Call<const N: usize, const M: usize> {
    op: &'static str,
    probes: Probes,
    outputs: [Tensor; M],
    /// Whether its derivatives are to be differentiated in turn.
    records: bool,
}

impl<const N: usize, const M: usize> Call<N, M> {
    fn of(
        op: &'static str,
        inputs: [&Tensor; N],
        vectors: &[&Tensor],
        function: impl FnOnce(&[Tensor; N]) -> Result<[Tensor; M]>,
    ) -> Result<Self> {
        let probes = Probes::of(op, &inputs)?;
        let outputs = with_recording(true, || function(&array(&probes.tensors)))?;
        Ok(Call { op, records: probes.are_followed(&outputs, vectors), probes, outputs })
    }

    fn results(&self) -> [Tensor; M] {
        self.outputs.each_ref().map(|y| if self.records { y.clone() } else { y.detach() })
    }

    fn backward(&self, vectors: [&Tensor; M]) -> Result<[Tensor; N]> {
        Ok(array(&self.probes.pull(&self.outputs, &vectors, self.records)?))
    }

    /// Its backward pass as a function of the results' gradients. That is linear, so its own
    /// backward pass multiplies by the Jacobian, whatever those gradients are.
    fn transposed(&self) -> Result<Call<M, N>> {
        let ones = self.outputs.each_ref().map(|y| y.constant(1, y.dtype(), y.shape()));
        let probes = Probes::of(self.op, &ones.each_ref())?;
        let gradients = self.probes.pull(&self.outputs, &Vec::from_iter(&probes.tensors), true)?;
        Ok(Call { op: self.op, probes, outputs: array(&gradients), records: self.records })
    }
}

impl Call<1, 1> {
    /// The Jacobian as a matrix, with a row for each element of the result.
    fn rows(&self) -> Result<Tensor> {
        let y = self.outputs[0].detach().committing(true);
        let row = |place: usize| {
            let [row] = self.backward([&y.positions(y.numel()).eq(place)?.reshaped(y.shape())])?;
            Ok(row.reshaped(&[row.numel()]).committing(true))
        };
        Tensor::stack((0..y.numel()).map(row).collect::<Result<Vec<_>>>()?, 0)
    }
}
