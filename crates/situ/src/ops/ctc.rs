//! Connectionist temporal classification.
//!
//! A target of `n` labels has `2n + 1` *states*: its labels, with a blank before, between and after
//! them. At each step a path stays in its state, moves to the next, or skips a blank between two
//! labels that differ. The loss sums over all paths, one elementwise kernel a step.

use situ_core::{DType, Result, ensure};

use super::recurrent::check_steps;
use crate::{IntoShape, LossOptions, Reduction, Tensor, shape, site};

const OP: &str = "ctc_loss";
const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// Sequence losses.
impl Tensor {
    /// The negative log-likelihood of each sample's labels, over all the ways to align them with
    /// these log-probabilities `[steps, batch, classes]`.
    ///
    /// `targets` are integers: `[batch, longest]`, or all the samples' labels in one vector. Each
    /// list of lengths has one for each sample. The mean divides each loss by its target's length
    /// first. The gradient is PyTorch's, which takes the input to come from `log_softmax`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// // Of the four paths over two steps, three spell the label.
    /// let log_probs = Tensor::zeros([2, 1, 2], ())?.log_softmax(-1)?;
    /// let loss = log_probs.ctc_loss(&Tensor::new([[1]])?, [2], [1], ())?;
    /// assert!((loss.item::<f32>()? + 0.75f32.ln()).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ctc_loss(
        &self,
        targets: &Tensor,
        input_lengths: impl IntoShape,
        target_lengths: impl IntoShape,
        options: impl Into<LossOptions>,
    ) -> Result<Tensor> {
        let options = options.into().only(OP, &["blank", "zero_infinity"])?;
        let [x, targets] = site::gather(OP, [self, targets])?;
        x.require_float(OP)?;
        x.require_rank(OP, "input", &["steps", "batch", "classes"])?;
        let (blank, classes) = (options.blank.unwrap_or(0), x.shape()[2]);
        let is_class = (0..classes as i64).contains(&blank);
        ensure!(is_class, Argument, "{OP}: the blank is {blank}, but classes are 0..{classes}");
        let lattice = Lattice::new(
            &x,
            &targets,
            [&input_lengths.integers(), &target_lengths.integers()],
            blank,
        )?;
        x.in_float(|x| {
            let counts = (&lattice.last / 2)?.clamp(1, None)?.without(&[1]);
            let losses = lattice.losses(&x, options.zero_infinity)?;
            let is_mean = options.reduction == Reduction::Mean;
            options.reduction.apply(if is_mean { (losses / counts)? } else { losses })
        })
    }
}

/// The states of each sample's target.
struct Lattice {
    /// `[batch, states]`: the class of each state. Those past a sample's last are blanks.
    classes: Tensor,
    /// `[batch, 1]`: the last state.
    last: Tensor,
    /// `[steps, batch, 1]`: whether a sample has this step. The steps end with the longest sample.
    is_active: Tensor,
}

impl Lattice {
    fn new(
        x: &Tensor,
        targets: &Tensor,
        [inputs, labels]: [&[i64]; 2],
        blank: i64,
    ) -> Result<Lattice> {
        let (batch, is_joined) = (x.shape()[1], targets.rank() == 1);
        ensure!(
            is_joined || targets.rank() == 2 && targets.shape()[0] == batch,
            Shape,
            "{OP}: the targets are {:?}, not [{batch}, longest] or one vector",
            targets.shape()
        );
        let room = targets.size(-1)?;
        let (steps, longest) = (
            longest("input", inputs, batch, x.shape()[0])?,
            longest("target", labels, batch, room)?,
        );
        check_steps(OP, steps)?;
        shape::check(OP, &[steps, 2 * batch, 2 * longest + 1])?;
        let total: i64 = labels.iter().sum();
        let adds_up = !is_joined || total == room as i64;
        ensure!(
            adds_up,
            Shape,
            "{OP}: the target lengths add up to {total}, not to the {room} labels given"
        );

        let starts = labels.iter().scan(0, |end, &length| {
            Some(std::mem::replace(end, *end + if is_joined { length } else { room as i64 }))
        });
        let column = |values: Vec<i64>| x.table(values).along(0, 2);
        let (states, last) =
            (x.positions(2 * longest + 1), column(labels.iter().map(|n| 2 * n).collect()));
        let is_label = states.bitwise_and(1)?.eq(1)?.logical_and(states.lt(&last))?;
        let places = is_label
            .where_cond(column(starts.collect()) + states.shift_right(1)?, targets.numel())?;
        let listed = targets
            .as_indices(OP)?
            .converted(DType::I64)
            .reshape(targets.numel())?
            .pad([0, 1], blank)?;
        let classes =
            listed.select(OP, 0, &places.reshape(places.numel())?)?.reshaped(places.shape());
        let is_active = x.positions(steps).along(0, 3).lt(column(inputs.to_vec()))?;
        Ok(Lattice { classes, last, is_active })
    }

    fn losses(self, x: &Tensor, zero_infinity: bool) -> Result<Tensor> {
        let mut sums = self.start_at(x, 0)?;
        let (scores, can_skip) = (self.scores(&x.detach())?, can_skip(&self.classes)?);
        for step in 0..scores.shape()[0] {
            sums = stepped(&sums, &can_skip, [&scores, &self.is_active], step)?;
        }
        // A path may end on the last label or on the blank after it, as one more move would find.
        let totals = moved(&sums, &can_skip)?.gathered(OP, 1, &self.last)?;
        let is_dropped = totals.eq(IMPOSSIBLE)?.logical_and(zero_infinity)?;
        let losses = totals.neg()?.masked_fill(&is_dropped, 0)?.without(&[1]);
        Ok(losses.with_rule(&[x], move |inputs, g| {
            let x = &inputs[0];
            let lattice = self.placed_like(x);
            let (steps, counts) =
                (lattice.is_active.shape()[0], x.with(is_dropped.value.clone()).logical_not()?);
            let slope = (x.part(0, 0, steps).exp()? - lattice.shares(x)?)?;
            let slope =
                lattice.is_active.logical_and(counts)?.where_cond(slope * g.along(1, 3), 0.0)?;
            Ok(vec![slope.pad([0, 0, 0, 0, 0, x.shape()[0] - steps], 0)?])
        }))
    }

    /// A rule runs beside its inputs, whatever the default device is by then.
    fn placed_like(&self, x: &Tensor) -> Lattice {
        let [classes, last, is_active] =
            [&self.classes, &self.last, &self.is_active].map(|own| x.with(own.value.clone()));
        Lattice { classes, last, is_active }
    }

    /// The logarithms of paths that are all in one state.
    fn start_at(&self, x: &Tensor, state: impl crate::Operand) -> Result<Tensor> {
        let elsewhere = x.positions(self.classes.shape()[1]).ne(state)?;
        x.constant(0, x.dtype(), self.classes.shape()).masked_fill(&elsewhere, IMPOSSIBLE)
    }

    fn at_each_step(&self) -> Result<Tensor> {
        self.classes.expand([
            self.is_active.shape()[0],
            self.classes.shape()[0],
            self.classes.shape()[1],
        ])
    }

    /// `[steps, batch, states]`: the log-probability of each state's class.
    fn scores(&self, x: &Tensor) -> Result<Tensor> {
        x.gathered(OP, 2, &self.at_each_step()?)
    }

    /// `[steps, batch, classes]`: the share of a sample's paths that give each class at each step.
    fn shares(&self, x: &Tensor) -> Result<Tensor> {
        let scores = self.scores(x)?;
        let (steps, batch) = (scores.shape()[0], scores.shape()[1]);
        let zeros = x.constant(0, x.dtype(), &[steps, batch, x.shape()[2]]);
        if steps == 0 {
            return Ok(zeros);
        }
        // The paths from the end are those of the mirrored problem, which runs beside this one.
        let both = |x: &Tensor| Tensor::cat([x.clone(), x.flip([0, 2])?], 1);
        let can_skip = can_skip(&Tensor::cat([self.classes.clone(), self.classes.flip(1)?], 0)?)?;
        let mut sums =
            Tensor::cat([self.start_at(x, 0)?, self.start_at(x, &self.last)?.flip(1)?], 0)?;
        let (inputs, mut all) = ([both(&scores)?, both(&self.is_active)?], Vec::new());
        for step in 0..steps {
            sums = stepped(&sums, &can_skip, inputs.each_ref(), step)?;
            all.push(sums.clone());
        }
        let all = Tensor::stack(all, 0)?;
        // Both halves count the step itself.
        let through = (all.part(1, 0, batch) + all.part(1, batch, batch).flip([0, 2]))?;
        let through = (through - scores.masked_fill(&scores.eq(IMPOSSIBLE)?, 0))?;
        let through = self.is_active.where_cond(through, 0.0)?;
        zeros.scattered(OP, 2, &self.at_each_step()?, &through.softmax(2)?, true)
    }
}

/// The largest of a batch's lengths, each of which must be at most `room`.
fn longest(role: &str, lengths: &[i64], batch: usize, room: usize) -> Result<usize> {
    let count = lengths.len();
    ensure!(
        count == batch,
        Shape,
        "{OP}: a batch of {batch} needs as many {role} lengths, not {count}"
    );
    lengths.iter().try_fold(0, |longest, &length| {
        let fits = (0..=room as i64).contains(&length);
        ensure!(
            fits,
            Argument,
            "{OP}: {role} lengths must be from 0 to {room}, but one is {length}"
        );
        Ok(longest.max(length as usize))
    })
}

/// `x` with its states moved on by `count`.
fn later(x: &Tensor, count: i64, fill: impl Into<crate::Scalar>) -> Result<Tensor> {
    let count = count.min(x.shape()[1] as i64);
    x.pad([count, -count], fill.into())
}

fn can_skip(classes: &Tensor) -> Result<Tensor> {
    classes.ne(later(classes, 2, 0))
}

/// The logarithm of the sum of the paths that can move to each state.
fn moved(sums: &Tensor, can_skip: &Tensor) -> Result<Tensor> {
    let next = later(sums, 1, IMPOSSIBLE)?;
    let skipping = can_skip.where_cond(later(sums, 2, IMPOSSIBLE), IMPOSSIBLE)?;
    let largest = sums.maximum(&next)?.maximum(&skipping)?.detach();
    let is_empty = largest.eq(IMPOSSIBLE)?;
    let shift = largest.masked_fill(&is_empty, 0)?;
    let share = |paths: &Tensor| (paths - &shift)?.exp();
    ((share(sums)? + share(&next))? + share(&skipping))?.masked_fill(&is_empty, 1)?.log()? + largest
}

fn stepped(sums: &Tensor, can_skip: &Tensor, inputs: [&Tensor; 2], step: usize) -> Result<Tensor> {
    let [scores, is_active] = inputs.map(|x| x.part(0, step, 1).without(&[0]));
    is_active.where_cond(moved(sums, can_skip)? + scores, sums)
}
