//! Einstein summation, as views, sums and matrix products.

use std::borrow::Borrow;

use situ_core::{Dims, Result, bail, ensure};

use super::join::gather_all;
use crate::Tensor;
use crate::list_map::ListMap;

/// The name of an axis. Those under `...` count from the right, and sort before the letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Unnamed(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A tensor with a distinct label for each axis.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// Einstein summation.
impl Tensor {
    /// Multiplies `operands` and sums over labels, as `equation` says. It takes ellipses, repeated
    /// labels, an implicit output and sizes of 1 that broadcast. It contracts from left to right.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
    /// assert_eq!(Tensor::einsum("ij,ji->", [&x, &x])?.item::<f32>()?, 29.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn einsum(
        equation: &str,
        operands: impl IntoIterator<Item: Borrow<Tensor>>,
    ) -> Result<Tensor> {
        let operands = gather_all("einsum", operands)?;
        let (inputs, output) = parse(equation, &operands)?;
        let mut sizes = ListMap::default();
        for (&label, &size) in inputs.iter().flatten().zip(operands.iter().flat_map(Tensor::shape))
        {
            let known = sizes.get_or_insert(label, size);
            ensure!(
                size == *known || size == 1 || *known == 1,
                Shape,
                "einsum: {equation:?} gives one label the sizes {known} and {size}"
            );
            *known = if size == 1 { *known } else { size };
        }

        let mut so_far: Option<Term> = None;
        for (position, (operand, labels)) in operands.iter().zip(&inputs).enumerate() {
            let later = inputs[position + 1..].iter().flatten();
            let needed: Vec<Label> = later.chain(&output).copied().collect();
            let term = Term::new(operand, labels, &sizes)?;
            so_far = Some(match so_far {
                None => term.summed_except(&needed)?,
                Some(left) => left.contracted(term, &needed)?,
            });
        }
        let result = so_far.map(|term| term.arranged(&output).converted(operands[0].dtype()));
        Ok(result.unwrap_or_else(|| operands[0].clone()))
    }
}

/// The labels of each operand, and of the result.
fn parse(equation: &str, operands: &[Tensor]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let text: String = equation.split_whitespace().collect();
    let (left, right) = text.split_once("->").map_or((&*text, None), |(a, b)| (a, Some(b)));
    let (terms, count) = (left.split(',').count(), operands.len());
    ensure!(
        terms == count,
        Argument,
        "einsum: {equation:?} has {terms} terms for {count} operands"
    );

    let labels = |term: &str, unnamed: &dyn Fn(usize) -> usize| {
        let (before, after) = term.split_once("...").map_or((term, None), |(a, b)| (a, Some(b)));
        let letters = || before.chars().chain(after.unwrap_or("").chars());
        if let Some(odd) = letters().find(|c| !c.is_ascii_alphabetic()) {
            bail!(Argument, "einsum: {odd:?} in {equation:?} is not a letter or part of one `...`");
        }
        let mut labels: Vec<Label> = letters().map(Label::Letter).collect();
        let count = after.map_or(0, |_| unnamed(labels.len()));
        let dots = (0..count).rev().map(|place| Label::Unnamed(std::cmp::Reverse(place)));
        labels.splice(before.len()..before.len(), dots);
        Ok(labels)
    };
    let mut inputs = Vec::new();
    for (term, operand) in left.split(',').zip(operands) {
        let (shape, labels) =
            (operand.shape(), labels(term, &|named| operand.rank().saturating_sub(named))?);
        ensure!(
            labels.len() == shape.len(),
            Shape,
            "einsum: {term:?} does not label shape {shape:?}"
        );
        inputs.push(labels);
    }

    let mut uses: ListMap<Label, usize> = ListMap::default();
    inputs.iter().flatten().for_each(|&label| *uses.get_or_insert(label, 0) += 1);
    let is_unnamed = |label: &Label| matches!(label, Label::Unnamed(_));
    let output: Vec<Label> = match right {
        Some(term) => labels(term, &|_| uses.keys().filter(|label| is_unnamed(label)).count())?,
        None => uses.keys().filter(|label| is_unnamed(label) || uses[label] == 1).collect(),
    };
    let is_sound = output.iter().all(|&label| uses.remove(label).is_some());
    ensure!(
        is_sound,
        Argument,
        "einsum: each output label of {equation:?} must be an input's, once"
    );
    Ok((inputs, output))
}

impl Term {
    /// Takes the diagonal where a label repeats, and broadcasts each axis to its label's size.
    fn new(tensor: &Tensor, given: &[Label], sizes: &ListMap<Label, usize>) -> Result<Term> {
        let (mut labels, mut layout) = (Vec::new(), tensor.value.layout().permuted(&[]));
        for (label, (size, stride)) in given.iter().zip(tensor.value.layout().axes()) {
            if let Some(axis) = labels.iter().position(|known| known == label) {
                let first = layout.shape[axis];
                ensure!(size == first, Shape, "einsum: sizes {first} and {size} have no diagonal");
                layout.strides[axis] += stride;
            } else {
                labels.push(*label);
                layout.shape.push(size);
                layout.strides.push(stride);
            }
        }
        let shape: Dims = labels.iter().map(|label| sizes[label]).collect();
        Ok(Term { tensor: tensor.element_view(layout).broadcast_to("einsum", &shape)?, labels })
    }

    fn summed_except(self, needed: &[Label]) -> Result<Term> {
        let (labels, summed): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|x| needed.contains(x));
        if summed.is_empty() {
            return Ok(self);
        }
        Ok(Term { tensor: self.tensor.widened().sum(&self.axes(&summed)[..])?, labels })
    }

    fn contracted(self, other: Term, needed: &[Label]) -> Result<Term> {
        let a = self.summed_except(&[needed, &other.labels].concat())?;
        let b = other.summed_except(&[needed, &a.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|x| b.labels.contains(x));
        let (batch, inner): (Vec<_>, Vec<_>) = shared.into_iter().partition(|x| needed.contains(x));
        let cols: Vec<_> = b.labels.iter().copied().filter(|x| !a.labels.contains(x)).collect();

        let dtype = super::promotion::promote(a.tensor.dtype(), b.tensor.dtype());
        let left = a.matrices(&batch, &rows, &inner).converted(dtype);
        let right = b.matrices(&batch, &inner, &cols).converted(dtype);
        let product = match (&inner[..], &rows[..], &cols[..]) {
            ([], ..) => (left.widened() * right.widened())?,
            (_, [], []) => (left.widened() * right.t()?.widened())?.sum(-1)?,
            _ => left.product("einsum", &right)?,
        };
        let shape = [a.sizes(&batch), a.sizes(&rows), b.sizes(&cols)].concat();
        Ok(Term { tensor: product.reshape(shape)?, labels: [batch, rows, cols].concat() })
    }

    /// The tensor as `[batch.., rows, cols]`.
    fn matrices(&self, batch: &[Label], rows: &[Label], cols: &[Label]) -> Tensor {
        let mut shape = self.sizes(batch);
        shape.extend([rows, cols].map(|labels| self.sizes(labels).iter().product::<usize>()));
        self.arranged(&[batch, rows, cols].concat()).reshaped(&shape)
    }

    fn arranged(&self, labels: &[Label]) -> Tensor {
        self.tensor.permuted(&self.axes(labels))
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        self.axes(labels).iter().map(|&axis| self.tensor.shape()[axis]).collect()
    }

    fn axes(&self, labels: &[Label]) -> Dims {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }
}
