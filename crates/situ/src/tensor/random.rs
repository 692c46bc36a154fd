//! Random tensors. Each device has a generator, and one seed gives the same bits on all of them.

use std::f64::consts::TAU;

use situ_core::{DType, Dims, Elementwise, LEAN, Lane, Result, ensure};

use super::create::Order;
use crate::{Integer, IntoOptions, IntoShape, Scalar, Tensor, shape, site};

impl Order {
    fn bits(&self, shape: &[usize]) -> Tensor {
        self.source(Elementwise::Random(self.site.device.next_key()), DType::U32, shape)
    }

    fn shape_of_parts(&self, mut shape: Dims) -> Dims {
        shape.extend((!LEAN && self.complex).then_some(2));
        shape
    }

    /// Integers below 2^63.
    fn wide_bits(&self, shape: &[usize]) -> Result<Tensor> {
        let high = self.bits(shape).converted(DType::I64).shift_left(31)?;
        high.bitwise_xor(self.bits(shape).converted(DType::I64))
    }

    /// Floats in `[0, 1)` that `dtype` holds exactly, so that none rounds up to 1.
    fn uniform(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let digits = digits(dtype);
        let whole = match dtype {
            DType::F64 => self.wide_bits(shape)?.shift_right(63 - digits)?,
            _ => self.bits(shape).shift_right(32 - digits)?,
        };
        whole.converted(Lane::of(dtype).dtype()) * 0.5f64.powi(digits)
    }

    /// Draws with replacement, by a binary search of the running totals of `weights`, which are at
    /// most 1. They are scaled to integers, so that the totals are exact and a zero is never drawn.
    fn searched(&self, weights: &Tensor, samples: usize) -> Result<Tensor> {
        let mut shape = weights.shape().to_vec();
        let classes = std::mem::replace(&mut shape[weights.rank() - 1], samples);
        shape::check("multinomial", &shape)?;
        let rounds = classes.next_power_of_two().ilog2();
        let totals = (weights * 2f64.powi(52 - rounds as i32))?.converted(DType::I64).cumsum(-1)?;
        let targets = self.wide_bits(&shape)?.remainder(totals.slice(-1, -1..)?)?;
        (0..rounds).rev().try_fold(weights.constant(0, DType::I64, &shape), |found, round| {
            let further = (&found + (1i64 << round))?;
            let total = totals.gather(-1, &(further.minimum(classes)? - 1)?)?;
            total.le(&targets)?.where_cond(further, found)
        })
    }

    /// Draws from the exponential distribution with mean 1. None is zero.
    fn exponential(&self, shape: &[usize]) -> Result<Tensor> {
        let lane = Lane::of(self.dtype).dtype();
        // A uniform zero stands for its whole first step, so it becomes the middle of that.
        let least = 0.5f64.powi(1 + digits(lane));
        self.uniform(shape, lane)?.neg()?.log1p()?.neg()?.maximum(least)
    }

    /// A draw costs more to repeat than to store.
    fn deliver_draw(&self, draw: &Tensor) -> Result<Tensor> {
        let tensor = self.deliver(draw)?;
        Ok(tensor.with(tensor.value.clone().keep()))
    }
}

/// The binary digits of a float dtype.
fn digits(dtype: DType) -> i32 {
    match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F64 => 53,
        _ => 24,
    }
}

/// Refuses a dtype that does not hold each integer from `low` to `last`.
fn require_range(op: &str, low: i64, last: i64, dtype: DType) -> Result<()> {
    let holds = |end: i64| match dtype {
        DType::Bool => matches!(end, 0 | 1),
        _ if dtype.is_float() => end.unsigned_abs() <= 1 << digits(dtype),
        _ => Scalar::from(end).fits(dtype),
    };
    ensure!(
        holds(low) && holds(last),
        Argument,
        "{op}: {dtype} does not hold all of {low}..={last}"
    );
    Ok(())
}

fn float_order(op: &'static str, options: impl IntoOptions) -> Result<Order> {
    let order = Order::new(op, options, DType::F32)?;
    let dtype = order.dtype;
    ensure!(dtype.is_float(), DType, "{op}: {dtype} is not a float dtype; see `randint`");
    Ok(order)
}

impl Tensor {
    /// Uniform floats in `[0, 1)`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!(Tensor::rand([100], ())?.to_vec::<f32>()?.iter().all(|x| (0.0..1.0).contains(x)));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rand(shape: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        let shape = shape::exact("rand", &shape.integers())?;
        let order = float_order("rand", options)?;
        let shape = order.shape_of_parts(shape);
        order.deliver_draw(&order.uniform(&shape, order.dtype)?.paired(order.complex))
    }

    /// Floats from the standard normal distribution.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert!((Tensor::randn([1000], ())?.std(..)?.item::<f32>()? - 1.0).abs() < 0.2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn randn(shape: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        let shape = shape::exact("randn", &shape.integers())?;
        let order = float_order("randn", options)?;
        // Box and Muller's transform. The parts of a complex number share its variance.
        let (shape, variance) =
            (order.shape_of_parts(shape), if order.complex { 0.5 } else { 1.0 });
        let radius = (order.exponential(&shape)? * (2.0 * variance))?.sqrt()?;
        let angle = ((order.uniform(&shape, radius.dtype())? - 0.5)? * TAU)?;
        order.deliver_draw(&(radius * angle.cos())?.paired(order.complex))
    }

    /// Uniform integers from `low` up to but not including `high`, in i64 unless `options` name a
    /// dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let dice = Tensor::randint(1, 7, [100], ())?.to_vec::<i64>()?;
    /// assert!(dice.iter().all(|eyes| (1..=6).contains(eyes)));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn randint(
        low: impl Integer,
        high: impl Integer,
        shape: impl IntoShape,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let (low, high) = (low.widen(), high.widen());
        let shape = shape::exact("randint", &shape.integers())?;
        let order = Order::new("randint", options, DType::I64)?;
        let count = high.checked_sub(low).unwrap_or(0);
        ensure!(count > 0, Argument, "randint: {low}..{high} must hold from 1 to 2^63 - 1 values");
        require_range("randint", low, high - 1, order.dtype)?;
        order.deliver_draw(&(order.wide_bits(&shape)?.remainder(count)? + low)?)
    }

    /// The integers `0..n` in a random order, in i64 unless `options` name a dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let shuffled = Tensor::randperm(4, ())?;
    /// assert_eq!(shuffled.sort(0, false)?.0.to_vec::<i64>()?, [0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn randperm(n: impl Integer, options: impl IntoOptions) -> Result<Tensor> {
        let n = shape::count("randperm", "n", n, 0)?;
        shape::check("randperm", &[n])?;
        let order = Order::new("randperm", options, DType::I64)?;
        require_range("randperm", 0, n.max(1) as i64 - 1, order.dtype)?;
        order.deliver_draw(&order.wide_bits(&[n])?.argsort(0, false)?)
    }

    /// Ones with the probabilities in this tensor, and zeros otherwise. Reading the result fails if
    /// any is not from 0 to 1.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([0.0, 1.0])?.bernoulli()?.to_vec::<f32>()?, [0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bernoulli(&self) -> Result<Tensor> {
        let [p] = site::gather("bernoulli", [self])?;
        let order = float_order("bernoulli", &p)?;
        let p = p.widened();
        let is_sound = p.ge(0)?.logical_and(p.le(1))?;
        let drawn = is_sound
            .where_cond(order.uniform(p.shape(), p.dtype())?.lt(&p)?.converted(DType::I32), -1)?;
        order.deliver_draw(
            &drawn.checked_indices("bernoulli (probabilities must be from 0 to 1)", 2)?,
        )
    }

    /// For each row of weights in the last axis, `samples` i64 indices drawn in proportion to them.
    ///
    /// # Errors
    ///
    /// Reading the result fails if a row has a negative or non-finite weight, or too few positive
    /// ones.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let drawn = Tensor::new([0.0, 3.0, 0.0])?.multinomial(2, true)?;
    /// assert_eq!(drawn.to_vec::<i64>()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multinomial(&self, samples: impl Integer, replacement: bool) -> Result<Tensor> {
        let [weights] = site::gather("multinomial", [self])?;
        let order = float_order("multinomial", &weights)?;
        let samples = shape::count("multinomial", "samples", samples, 1)?;
        let needed = if replacement { 1 } else { samples };
        let classes = weights.shape().last().copied().unwrap_or(0);
        ensure!(
            needed <= classes,
            Argument,
            "multinomial: cannot draw {samples} from weights of shape {:?}",
            weights.shape()
        );
        let weights = weights.widened();
        let is_sound = weights.ge(0)?.logical_and(weights.isfinite())?.all_keepdim(-1)?;
        let has_enough = weights.gt(0)?.sum_keepdim(-1)?.ge(needed)?;

        let rates = (&weights / weights.max_keepdim(-1))?;
        let drawn = match replacement {
            true => order.searched(&rates, samples)?,
            // Each class runs a race at the rate of its weight, and the first to finish are drawn.
            false => {
                let speeds = (&rates / order.exponential(rates.shape()))?;
                // A rate too small for the dtype must still beat a weight of zero.
                weights.gt(0)?.where_cond(speeds, -1)?.topk(samples, -1, true)?.1
            }
        };
        let drawn = is_sound.logical_and(has_enough)?.where_cond(drawn, -1)?;
        let op = "multinomial (weights must be finite, not negative, and enough of them positive)";
        Ok(weights.with(drawn.checked_indices(op, classes)?.converted(DType::I64).into_value()))
    }
}
