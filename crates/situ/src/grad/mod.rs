//! Reverse-mode gradients. Each rule is written as ordinary ops, so it fuses, runs on any device,
//! and can be differentiated again.

mod attention;
mod custom;
mod elementwise;
mod gradients;
mod maps;
mod norms;
mod primitives;
mod probes;
mod products;
mod script;
mod segments;
mod views;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use situ_core::{LEAN, Lane, Layout, Origin, Record, Recorded, Result, Tape, Value};
use situ_core::{bail, ensure, error, with_recording};
use smallvec::SmallVec;

pub(crate) use attention::attended;
pub use gradients::Gradients;
pub(crate) use norms::Norm;
pub(crate) use probes::Probes;
pub(crate) use script::{is_repeat, key, note_read};
pub(crate) use segments::Segment;
use views::Sum;

use crate::ops::builder;
use crate::{Device, Tensor, precision};

/// Runs `work` without recording gradients on this thread.
///
/// ```
/// # use situ::prelude::*;
/// let x = Tensor::ones([2], "grad")?;
/// assert!(!situ::no_grad(|| &x * 2.0)?.requires_grad());
/// # Ok::<(), Error>(())
/// ```
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    with_recording(false, work)
}

/// The rarer arguments of [`Tensor::backward_with`].
///
/// ```
/// # use situ::{BackwardOptions, prelude::*};
/// let x = Tensor::new(3.0)?.to("grad")?;
/// let y = (&x * &x)?;
/// y.backward_with(BackwardOptions::new().retain_graph(true))?;
/// assert_eq!(y.backward()?.get(&x)?.item::<f32>()?, 6.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct BackwardOptions {
    retain_graph: bool,
    create_graph: bool,
}

builder!(BackwardOptions {
    /// Whether the saved values stay, for another backward pass.
    retain_graph(bool) = |retain| retain;
    /// Whether the gradients can be differentiated in turn. It retains the graph too.
    create_graph(bool) = |create| create;
});

/// Gradients. `x.to("grad")` makes a *leaf*, and what is computed from leaves is recorded.
impl Tensor {
    /// Whether this is a leaf, or was recorded as coming from one.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Tensor::ones([2], "grad")?.exp()?.requires_grad());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn requires_grad(&self) -> bool {
        self.value.tape().is_some()
    }

    /// The same tensor, through which no gradient flows.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new(3.0)?.to("grad")?;
    /// assert_eq!((&x * x.detach())?.backward()?.get(&x)?.item::<f32>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn detach(&self) -> Tensor {
        self.with(self.value.detached())
    }

    /// The gradients of this one-element tensor with respect to every leaf. It starts their
    /// computation, and frees each saved value as that goes, so it can be called only once.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1.0, 2.0])?.to("grad")?;
    /// let grads = (&x * &x)?.sum(..)?.backward()?;
    /// assert_eq!(grads.get(&x)?.to_vec::<f32>()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn backward(&self) -> Result<Gradients> {
        self.backward_with(BackwardOptions::new())
    }

    /// As [`backward`](Tensor::backward), for a second pass or for gradients of gradients.
    ///
    /// ```
    /// # use situ::{BackwardOptions, prelude::*};
    /// let x = Tensor::new(2.0)?.to("grad")?;
    /// let slope = x.pow(3)?.backward_with(BackwardOptions::new().create_graph(true))?.get(&x)?;
    /// assert_eq!(slope.backward()?.get(&x)?.round()?.item::<f32>()?, 12.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn backward_with(&self, options: BackwardOptions) -> Result<Gradients> {
        let summary = self.summary();
        ensure!(
            self.numel() == 1,
            Shape,
            "backward: {summary} is not one number; take its sum or mean"
        );
        self.require_real("backward")?;
        let Some(tape) = self.value.tape() else {
            bail!(
                Argument,
                "backward: nothing was recorded; use `.to(\"grad\")` on an input, outside `no_grad`"
            );
        };
        let seed = committed(self.value.detached())?.constant(1, self.dtype(), self.shape());
        let retains = options.retain_graph || options.create_graph;
        let shares = Shares::from_iter([(tape.clone(), self.value.layout().clone(), seed)]);
        precision::forget_leaves();
        let (gradients, _) =
            with_recording(options.create_graph, || propagate(shares, 0..0, retains))?;
        if !options.create_graph {
            // Planned together, they share their work. A failure shows when one is read.
            _ = Value::start_all(gradients.values().chain([&self.value]));
        }
        Ok(gradients)
    }

    /// This tensor as a leaf, or as no part of any graph, as `grad` asks.
    pub(crate) fn with_grad(self, grad: Option<bool>) -> Tensor {
        match grad {
            Some(true) if !self.requires_grad() => self.leaf(situ_core::next_tape_id()),
            Some(false) => self.detach(),
            _ => self,
        }
    }

    pub(crate) fn leaf(&self, key: u64) -> Tensor {
        self.with(self.value.leaf(key))
    }

    /// The key of its gradient, if this is a leaf and not just a view of one.
    pub(crate) fn leaf_key(&self) -> Option<u64> {
        match self.value.tape()?.origin() {
            Origin::Leaf { key, layout } if layout == *self.value.layout() => Some(key),
            _ => None,
        }
    }

    /// This result, which does not change with `inputs`, recorded as having a zero gradient.
    pub(crate) fn flat_in(self, inputs: &[&Tensor]) -> Result<Tensor> {
        inputs.iter().filter(|input| input.requires_grad()).try_fold(self, |result, input| {
            let nothing = input.pairs().at_least_1d().part(0, 0, 0).converted(result.value.dtype());
            let dense = result.with(result.value.dense());
            Ok(dense.with(dense.value.fill(Layout::contiguous(nothing.shape()), &nothing.value)))
        })
    }
}

fn no_rule<T>() -> Result<T> {
    bail!(Unsupported, "backward: an op has no rule; please report this bug in Situ")
}

/// Rules work on committed tensors, so that no default device can move them.
fn committed(value: Value) -> Result<Tensor> {
    Device::owning(value.engine()).map(|device| Tensor::of(value, device, true))
}

/// Takes `shares` back to the leaves, or only as far as the tapes whose ids are among `ends`. Those
/// are then left waiting, and older ones get nothing.
fn propagate(shares: Shares, ends: Range<u64>, retains: bool) -> Result<(Gradients, Waiting)> {
    precision::exact(|| walk(shares, ends, retains))
}

fn walk(mut shares: Shares, ends: Range<u64>, retains: bool) -> Result<(Gradients, Waiting)> {
    let mut gradients = Gradients::default();
    // A tape's id is larger than its inputs', so the last one has received all its gradient.
    let mut waiting = Waiting::new();
    loop {
        for (tape, view, gradient) in shares.drain(..) {
            if !LEAN && tape.id < ends.start {
                continue;
            }
            // Gradients stay in f32 at least, until they reach a leaf.
            let gradient = gradient.converted(Lane::of(tape.dtype).dtype());
            let (tape, sum) = waiting.entry(tape.id).or_insert_with(|| (tape, Sum::default()));
            sum.add(tape.len, &view, gradient)?;
        }
        let is_done = !LEAN && waiting.last_key_value().is_some_and(|(&id, _)| id < ends.end);
        let last = if is_done { None } else { waiting.pop_last() };
        let Some((_, (tape, sum))) = last else { return Ok((gradients, waiting)) };
        let gradient = sum.total(tape.len)?;
        match tape.origin() {
            Origin::Leaf { key, layout } => {
                let mut gradient = views::seen_through(&gradient, &layout).converted(tape.dtype);
                // So that a constant gradient, as of `relu`, has a derivative too.
                if !gradient.requires_grad() {
                    let leaf = gradient.with(gradient.value.clone().with_tape(Some(tape)));
                    gradient = gradient.flat_in(&[&leaf])?;
                }
                gradients.add(key, gradient)?;
            }
            Origin::Op(record) => {
                shares = if let Recorded::Custom(kernel) = &record.op {
                    let own = (&*tape, gradient);
                    match if LEAN { None } else { kernel.rule.downcast_ref::<Segment>() } {
                        Some(segment) => {
                            segment.shares(own, kernel, (&mut waiting, &gradients), retains)?
                        }
                        None => custom::shares(own, (&record, kernel), &mut waiting, retains)?,
                    }
                } else {
                    let g = gradient.reshaped(&record.shape);
                    Step { tape: &tape, record: &record, g }.shares()?
                };
                if !retains {
                    tape.spend();
                }
            }
            Origin::DeadEnd => {}
            Origin::Spent => bail!(
                Argument,
                "backward: an earlier pass freed this graph; give that one `retain_graph`, or `detach` what is carried over"
            ),
        }
    }
}

/// The tapes that have received some gradient, by id.
type Waiting = BTreeMap<u64, (Arc<Tape>, Sum)>;

/// For each input that needs one: its tape, a view of its node, and that view's gradient.
type Shares = SmallVec<[(Arc<Tape>, Layout, Tensor); 2]>;

/// One recorded op on the way back.
struct Step<'a> {
    tape: &'a Arc<Tape>,
    record: &'a Record,
    /// The gradient of its result.
    g: Tensor,
}

impl Step<'_> {
    fn shares(&self) -> Result<Shares> {
        match &self.record.op {
            Recorded::Elementwise(op) => self.each(|input| self.elementwise(*op, input)),
            Recorded::Primitive(op) => self.primitive(*op),
            Recorded::InPlace(op, region) => self.each(|input| self.in_place(*op, region, input)),
            Recorded::Fill(region) => self
                .each(|input| Ok(if input == 0 { self.region_of(region) } else { self.g.clone() })),
            Recorded::Remap(_) if LEAN => no_rule(),
            Recorded::Remap(maps) => self.each(|_| self.remap(maps)),
            Recorded::Parts(regions) => {
                let g = self.g.with(self.g.value.contiguous()).reshaped(&[self.g.numel()]);
                self.each(|input| Ok(Step { g: g.clone(), ..*self }.region_of(&regions[input])))
            }
            // A rule for several outputs is no step of one.
            Recorded::Custom(_) => Ok(Shares::new()),
            Recorded::Transfer => {
                let home = |tape: &Tape| committed(self.g.value.transfer(&tape.engine)?);
                self.each(|input| {
                    home(self.record.inputs[input].tape.as_ref().unwrap_or(self.tape))
                })
            }
        }
    }

    /// Applies `rule` to each input that needs a gradient. It gives one element for each of theirs.
    fn each(&self, rule: impl Fn(usize) -> Result<Tensor>) -> Result<Shares> {
        self.each_by(&rule)
    }

    fn each_by(&self, rule: &dyn Fn(usize) -> Result<Tensor>) -> Result<Shares> {
        let mut shares = Shares::new();
        for (position, input) in self.record.inputs.iter().enumerate() {
            if let Some(tape) = &input.tape {
                // An op with no elements passes nothing back.
                let gradient = match self.g.numel() {
                    0 => committed(Value::scalar(
                        &tape.engine,
                        situ_core::Number::Int(0),
                        tape.dtype,
                    ))?
                    .broadcast_to("backward", &input.layout.shape)?,
                    _ => rule(position)?.reshaped(&input.layout.shape),
                };
                shares.push((tape.clone(), input.layout.clone(), gradient));
            }
        }
        Ok(shares)
    }

    /// An input as it was stored.
    fn input(&self, position: usize) -> Result<Tensor> {
        self.saved(self.record.inputs[position].value())
    }

    /// An input, widened.
    fn x(&self, position: usize) -> Result<Tensor> {
        Ok(self.input(position)?.widened())
    }

    /// The result, widened.
    fn y(&self) -> Result<Tensor> {
        Ok(self.saved(self.record.output(self.tape))?.widened())
    }

    fn saved(&self, value: Option<Value>) -> Result<Tensor> {
        let unsaved = || {
            error!(Unsupported, "backward: a value was not saved; please report this bug in Situ")
        };
        Ok(self.g.with(value.ok_or_else(unsaved)?))
    }

    fn zeros(&self, shape: &[usize]) -> Tensor {
        self.g.constant(0, self.g.dtype(), shape)
    }
}
