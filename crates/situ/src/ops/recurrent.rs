//! Long short-term memory and gated recurrent units.
//!
//! The input's share of the gates is one product for many steps. Each step is then a product with
//! the state and a kernel or two, in which a layer's two directions go together.

use std::borrow::Borrow;

use situ_core::{Result, ensure};

use super::builder;
use crate::site::Site;
use crate::{Integer, Tensor, shape};

/// The steps that share one product of their inputs, which bounds the memory of a long sequence.
const BLOCK: usize = 256;
/// Each step adds to the graph, so there is a limit.
const MOST_STEPS: usize = 1 << 24;

/// The arrangement of a recurrent net. `()` is the defaults.
///
/// ```
/// # use situ::{RnnOptions, nn::Gru, prelude::*};
/// let gru = Gru::new(4, 8, RnnOptions::new().layers(2).bidirectional(true).batch_first(true), ())?;
/// assert_eq!(gru.forward(&Tensor::ones([3, 10, 4], ())?)?.shape(), [3, 10, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct RnnOptions {
    layers: Option<i64>,
    bias: Option<bool>,
    bidirectional: bool,
    batch_first: bool,
}

builder!(RnnOptions or () {
    /// How many layers are stacked. The default is 1.
    layers(impl Integer) = |layers| Some(layers.widen());
    /// Whether the gates have biases. The default is true.
    bias(bool) = |bias| Some(bias);
    /// Whether each layer also reads the sequence backwards. The default is false.
    bidirectional(bool) = |both| both;
    /// Whether the input and the output are `[batch, steps, ..]`, not `[steps, batch, ..]`. The
    /// default is false. A state never is.
    batch_first(bool) = |is_first| is_first;
});

/// What is done at one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell {
    Lstm,
    Gru,
}

/// A recurrent net, without its weights.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recurrence {
    op: &'static str,
    cell: Cell,
    layers: usize,
    directions: usize,
    has_bias: bool,
    batch_first: bool,
}

/// What one call of a net is given, besides its weights.
pub(crate) struct Sequences<'a> {
    pub input: &'a Tensor,
    /// The hidden state, then any cell state. With none, they start at zero.
    pub state: &'a [&'a Tensor],
    pub lengths: Option<&'a Tensor>,
}

pub(super) fn check_steps(op: &str, steps: usize) -> Result<()> {
    ensure!(steps <= MOST_STEPS, Shape, "{op}: {steps} steps are past the limit of {MOST_STEPS}");
    Ok(())
}

impl Cell {
    fn gates(self) -> usize {
        if self == Cell::Lstm { 4 } else { 3 }
    }

    /// The next state, from the input's share of the gates and the hidden state's.
    fn step(self, given: &Tensor, recalled: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        let hidden = state[0].shape()[2];
        let gate = |all: &Tensor, gate: usize| all.part(2, gate * hidden, hidden);
        if self == Cell::Gru {
            let [reset, update] = [0, 1].map(|i| (gate(given, i) + gate(recalled, i))?.sigmoid());
            let new = (gate(given, 2) + reset? * gate(recalled, 2))?.tanh()?;
            return Ok(vec![((update? * (&state[0] - &new))? + new)?]);
        }
        let all = (recalled + given)?;
        let [input, forget, output] = [0, 1, 3].map(|i| gate(&all, i).sigmoid());
        let cell = ((forget? * &state[1])? + input? * gate(&all, 2).tanh())?;
        Ok(vec![(output? * cell.tanh())?, cell])
    }
}

impl Recurrence {
    pub fn new(op: &'static str, cell: Cell, options: RnnOptions) -> Result<Recurrence> {
        const MOST_LAYERS: usize = 1 << 16;
        let layers = shape::count(op, "the number of layers", options.layers.unwrap_or(1), 1)?;
        ensure!(
            layers <= MOST_LAYERS,
            Argument,
            "{op}: {layers} layers are past the limit of {MOST_LAYERS}"
        );
        let (directions, has_bias) =
            (1 + usize::from(options.bidirectional), options.bias != Some(false));
        Ok(Recurrence { op, cell, layers, directions, has_bias, batch_first: options.batch_first })
    }

    /// PyTorch's name and the shape of each weight, in its order.
    pub fn weights(self, inputs: usize, hidden: usize) -> Vec<(String, Vec<usize>)> {
        let (rows, mut all) = (hidden.saturating_mul(self.cell.gates()), Vec::new());
        for layer in 0..self.layers {
            let inputs = if layer == 0 { inputs } else { hidden.saturating_mul(self.directions) };
            let each = [
                ("weight_ih", vec![rows, inputs]),
                ("weight_hh", vec![rows, hidden]),
                ("bias_ih", vec![rows]),
                ("bias_hh", vec![rows]),
            ];
            for suffix in &["", "_reverse"][..self.directions] {
                let own = each.iter().take(if self.has_bias { 4 } else { 2 });
                all.extend(
                    own.map(|(role, shape)| (format!("{role}_l{layer}{suffix}"), shape.clone())),
                );
            }
        }
        all
    }

    /// The sizes of the input and of the hidden state, which all of `weights` must agree on.
    pub fn sizes(self, weights: &[&Tensor]) -> Result<[usize; 2]> {
        let op = self.op;
        let [inputs, hidden] =
            [0, 1].map(|i| weights.get(i).and_then(|x| x.shape().last()).map_or(0, |&n| n));
        let wanted = self.weights(inputs, hidden);
        ensure!(
            weights.len() == wanted.len(),
            Argument,
            "{op}: these options take {} weights, not {}: for each layer and direction, \
             `weight_ih`, `weight_hh` and any two biases",
            wanted.len(),
            weights.len()
        );
        for (weight, (name, shape)) in weights.iter().zip(&wanted) {
            weight.require_shape(op, name, shape)?;
        }
        Ok([inputs, hidden])
    }

    /// The last layer's output, and the final state. `between` is applied to the other layers'
    /// outputs.
    #[track_caller]
    pub fn run(
        self,
        given: Sequences<'_>,
        weights: &[&Tensor],
        between: &dyn Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        let Recurrence { op, layers, directions, .. } = self;
        let [inputs, hidden] = self.sizes(weights)?;
        let floats = [given.input].into_iter().chain(given.state.iter().chain(weights).copied());
        let site = Site::of(op, floats.clone().chain(given.lengths))?;
        let bring = |x: &Tensor| {
            let mut x = x.clone();
            site.bring(&mut x).map(|()| x)
        };
        let floats = floats.map(bring).collect::<Result<Vec<_>>>()?;
        let (input, (state, weights)) = (&floats[0], floats[1..].split_at(given.state.len()));
        input.require_float(op)?;
        floats.iter().try_for_each(|x| input.require_same_dtype(op, x))?;

        let mut x = self.steps_first(input, inputs)?;
        let [steps, batch] = [x.shape()[0], x.shape()[1]];
        shape::check(op, &[steps, batch, directions * layers, hidden, self.cell.gates()])?;
        let shape = [layers * directions, batch, hidden];
        state.iter().try_for_each(|state| state.require_shape(op, "state", &shape))?;
        let is_active =
            given.lengths.map(|lengths| self.active(&bring(lengths)?, steps, batch)).transpose()?;

        let mut finals = Vec::new();
        for (layer, weights) in weights.chunks(weights.len() / layers).enumerate() {
            let zeros = || x.constant(0, x.dtype(), &[directions, batch, hidden]);
            let start = |i: usize| {
                state.get(i).map_or_else(zeros, |all| all.part(0, layer * directions, directions))
            };
            let state = (0..if self.cell == Cell::Lstm { 2 } else { 1 })
                .map(|i| start(i).widened())
                .collect();
            let own = if layer > 0 { between(&x)? } else { x.clone() };
            let (outputs, state) = self.layer(&own, weights, state, is_active.as_ref())?;
            x = outputs.converted(input.dtype());
            finals.push(state);
        }
        let join = |i: usize| {
            Ok(Tensor::cat(finals.iter().map(|state| &state[i]), 0)?.converted(x.dtype()))
        };
        let state = (0..finals[0].len()).map(join).collect::<Result<_>>()?;
        Ok((if self.batch_first { x.transpose(0, 1)? } else { x }, state))
    }

    fn steps_first(self, x: &Tensor, inputs: usize) -> Result<Tensor> {
        let (op, shape) = (self.op, x.shape());
        let axes = if self.batch_first { "batch, steps" } else { "steps, batch" };
        let fits = x.rank() == 3 && shape[2] == inputs;
        ensure!(fits, Shape, "{op}: the input is {shape:?}, not [{axes}, {inputs}]");
        let x = if self.batch_first { x.transpose(0, 1)? } else { x.clone() };
        check_steps(op, x.non_empty(op, &[0])?.shape()[0])?;
        Ok(x)
    }

    /// `[directions, steps, batch, 1]`: whether a step, in the order that it is taken, is within
    /// its sequence.
    fn active(self, lengths: &Tensor, steps: usize, batch: usize) -> Result<Tensor> {
        lengths.require_shape(self.op, "list of lengths", &[batch])?;
        let lengths = lengths.checked_indices(self.op, steps + 1)?;
        self.both_ways(&lengths.positions(steps).along(0, 3).lt(lengths.along(1, 3))?)
    }

    /// A sequence in the order of each direction, along a new first axis.
    fn both_ways(self, x: &Tensor) -> Result<Tensor> {
        if self.directions == 1 {
            x.unsqueeze(0)
        } else {
            Tensor::stack([x.clone(), x.flip(0)?], 0)
        }
    }

    /// Each part of `state` is `[directions, batch, hidden]`. It stays in f32 at least.
    fn layer(
        self,
        x: &Tensor,
        weights: &[Tensor],
        mut state: Vec<Tensor>,
        is_active: Option<&Tensor>,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        let Recurrence { op, cell, directions, .. } = self;
        let each = weights.len() / directions;
        let role = |role: usize| Tensor::stack(weights[role..].iter().step_by(each), 0);
        let (from_input, from_state) = (role(0)?.t()?, role(1)?.t()?);
        let bias = |i: usize| role(i)?.widened().unsqueeze(1);
        // A GRU's reset gate scales the state's bias too, so that cannot be added beforehand.
        let [early, late] = match (self.has_bias, cell) {
            (false, _) => [None, None],
            (true, Cell::Lstm) => [Some((bias(2)? + bias(3))?), None],
            (true, Cell::Gru) => [Some(bias(2)?), Some(bias(3)?)],
        };
        let shifted =
            |x: Tensor, bias: &Option<Tensor>| bias.iter().try_fold(x, |x, bias| x + bias);

        let (x, batch, mut outputs) = (self.both_ways(x)?, x.shape()[1], Vec::new());
        for block in x.split(BLOCK, 1)? {
            let given = shifted(block.flatten(1, 2)?.product(op, &from_input)?, &early)?;
            for step in 0..block.shape()[1] {
                let recalled = shifted(state[0].product(op, &from_state)?, &late)?;
                let mut next = cell.step(&given.part(1, step * batch, batch), &recalled, &state)?;
                if let Some(is_active) = is_active {
                    let is_active = is_active.part(1, outputs.len(), 1).without(&[1]);
                    for (next, old) in next.iter_mut().zip(&state) {
                        *next = is_active.where_cond(&*next, old)?;
                    }
                }
                outputs.push(next[0].clone());
                state = next;
            }
        }
        let outputs = is_active
            .into_iter()
            .try_fold(Tensor::stack(outputs, 1)?, |all, is_active| is_active.where_cond(all, 0))?;
        let way = |direction: usize| outputs.part(0, direction, 1).without(&[0]);
        Ok((
            if directions == 1 { way(0) } else { Tensor::cat([way(0), way(1).flip(0)?], 2)? },
            state,
        ))
    }
}

/// Recurrent nets of floats, as functions of their weights. [`nn::Lstm`](crate::nn::Lstm) and
/// [`nn::Gru`](crate::nn::Gru) hold the weights for you.
impl Tensor {
    /// Runs a long short-term memory over `[steps, batch, inputs]`. It gives the last layer's
    /// hidden states `[steps, batch, directions * hidden]`, and the final hidden and cell states.
    ///
    /// `weights` are in PyTorch's order: for each layer and direction `weight_ih`, `weight_hh`,
    /// `bias_ih` and `bias_hh`. A state is `[layers * directions, batch, hidden]`, and is zeros if
    /// none is given. With integer `lengths`, each sequence stops at its own, and its later outputs
    /// are zeros.
    ///
    /// ```
    /// # use situ::{RnnOptions, prelude::*};
    /// let weights = [Tensor::ones([4 * 8, 5], ())?, Tensor::ones([4 * 8, 8], ())?];
    /// let x = Tensor::ones([10, 3, 5], ())?;
    /// let (y, (h, c)) = x.lstm(&weights, None, None, RnnOptions::new().bias(false))?;
    /// assert_eq!([y.shape(), h.shape(), c.shape()], [[10, 3, 8], [1, 3, 8], [1, 3, 8]]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lstm(
        &self,
        weights: &[impl Borrow<Tensor>],
        state: Option<(&Tensor, &Tensor)>,
        lengths: Option<&Tensor>,
        options: impl Into<RnnOptions>,
    ) -> Result<(Tensor, (Tensor, Tensor))> {
        let state = state.map_or(Vec::new(), |(hidden, cell)| vec![hidden, cell]);
        let (given, weights) =
            (Sequences { input: self, state: &state, lengths }, borrowed(weights));
        let (y, state) =
            Recurrence::new("lstm", Cell::Lstm, options.into())?
                .run(given, &weights, &|x| Ok(x.clone()))?;
        Ok((y, (state[0].clone(), state[1].clone())))
    }

    /// As [`lstm`](Tensor::lstm), for gated recurrent units, which have no cell state.
    ///
    /// ```
    /// # use situ::{RnnOptions, prelude::*};
    /// let weights = [Tensor::ones([3 * 8, 5], ())?, Tensor::ones([3 * 8, 8], ())?];
    /// let x = Tensor::ones([10, 3, 5], ())?;
    /// let (y, h) = x.gru(&weights, None, None, RnnOptions::new().bias(false))?;
    /// assert_eq!([y.shape(), h.shape()], [[10, 3, 8], [1, 3, 8]]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gru(
        &self,
        weights: &[impl Borrow<Tensor>],
        state: Option<&Tensor>,
        lengths: Option<&Tensor>,
        options: impl Into<RnnOptions>,
    ) -> Result<(Tensor, Tensor)> {
        let (given, weights) =
            (Sequences { input: self, state: state.as_slice(), lengths }, borrowed(weights));
        let (y, state) =
            Recurrence::new("gru", Cell::Gru, options.into())?
                .run(given, &weights, &|x| Ok(x.clone()))?;
        Ok((y, state[0].clone()))
    }
}

fn borrowed(tensors: &[impl Borrow<Tensor>]) -> Vec<&Tensor> {
    tensors.iter().map(Borrow::borrow).collect()
}
