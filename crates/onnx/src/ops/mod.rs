//! The ops. [`table`] lists them all, and each other file holds one family.

mod arrange;
mod attention;
mod blocks;
mod conv;
mod deconv;
mod detection;
mod elementwise;
mod fused;
mod index;
mod integer;
mod linear;
mod loss;
mod make;
mod microsoft;
mod norm;
mod pool;
mod qlinear;
mod quantised;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod signal;
mod table;
mod window;

use situ::{DType, Result, Tensor};

pub use fused::{
    ANGLE, ATTENTION, GELU, GELU_TANH, LAYER_NORM, RMS_NORM, SCALED_CONV, SCALED_MATMUL,
};
pub use norm::trains;

use crate::graph::Node;
use crate::run::{Call, Pending, Value};

/// The newest opset of the standard domain whose meanings are known here.
const NEWEST: i64 = 29;

pub struct Op {
    pub name: &'static str,
    pub run: Run,
    /// The most inputs that it takes.
    inputs: usize,
    /// Every attribute that it follows, with spaces between. Any other is refused. A bare name is
    /// an integer. Others end in `:float`, `:ints`, `:floats`, `:text`, `:dtype`, `:tensor`,
    /// `:graph`, `:unused`, or in the values that are allowed, as in `mode=edge|wrap`.
    pub attributes: &'static str,
    /// The inputs whose values it needs on the host.
    pub reads: &'static [usize],
    /// The first opset in which it means what it does here.
    since: i64,
    /// Names whatever else about a node it cannot do.
    limit: fn(&Node) -> Option<&'static str>,
    /// Whether it takes several steps, so that halves are computed in f32 and rounded once.
    pub is_wide: bool,
    pub is_random: bool,
    /// The inputs that are its weights, and what is done at load if they are constant.
    pub arranges: Option<(&'static [usize], Arrange)>,
}

/// From a node's weights alone, gives inputs that do the same job faster, each with its index.
pub type Arrange = fn(&Call<'_>) -> Result<Vec<(usize, Value)>>;

#[derive(Clone, Copy)]
pub enum Run {
    One(fn(&Call<'_>) -> Result<Tensor>),
    Many(fn(&Call<'_>) -> Result<Vec<Tensor>>),
    Values(fn(&Call<'_>) -> Result<Vec<Value>>),
    /// The shapes of its results depend on the data.
    Waiting(fn(&Call<'_>) -> Result<Pending<'static, Tensor>>),
    Control(Control),
}

#[derive(Clone, Copy)]
pub enum Control {
    If,
    Loop,
    Scan,
    SequenceMap,
}

pub fn find(domain: &str, name: &str, opset: Option<i64>) -> Result<(&'static Op, i64)> {
    let (ops, newest, prefix) = match domain {
        "" => (table::STANDARD, NEWEST, String::new()),
        "com.microsoft" => (table::MICROSOFT, 1, format!("{domain}.")),
        _ => (&[][..], 0, format!("{domain}.")),
    };
    let Some(op) = ops.iter().find(|op| op.name == name) else {
        bail!(Unsupported, "the op {prefix}{name}")
    };
    let Some(opset) = opset else { bail!(Format, "it uses {prefix}{name} with no opset for it") };
    ensure!(opset <= newest, Unsupported, "{prefix}opset {opset} (the newest is {newest})");
    ensure!(opset >= op.since, Unsupported, "{prefix}{name} of opset {opset}");
    Ok((op, opset))
}

impl Op {
    const fn new(name: &'static str, inputs: usize, run: Run) -> Op {
        let (is_wide, is_random) = (false, false);
        Op {
            name,
            run,
            inputs,
            attributes: "",
            reads: &[],
            since: 1,
            limit: |_| None,
            is_wide,
            is_random,
            arranges: None,
        }
    }

    const fn with(self, attributes: &'static str) -> Op {
        Op { attributes, ..self }
    }

    const fn reads(self, reads: &'static [usize]) -> Op {
        Op { reads, ..self }
    }

    const fn since(self, since: i64) -> Op {
        Op { since, ..self }
    }

    const fn limit(self, limit: fn(&Node) -> Option<&'static str>) -> Op {
        Op { limit, ..self }
    }

    const fn arranges(self, weights: &'static [usize], arrange: Arrange) -> Op {
        Op { arranges: Some((weights, arrange)), ..self }
    }

    const fn wide(self) -> Op {
        Op { is_wide: true, ..self }
    }

    const fn random(self) -> Op {
        Op { is_random: true, ..self }
    }

    /// Refuses a node that asks for more than this op does.
    pub fn admit(&self, node: &Node) -> Result<()> {
        let Op { name, inputs, .. } = *self;
        let has_more = node.inputs.iter().skip(inputs).any(Option::is_some);
        ensure!(!has_more, Unsupported, "{name} with more than {inputs} inputs");
        (self.limit)(node).map_or(Ok(()), |what| bail!(Unsupported, "{name} with {what}"))
    }
}

const fn one(name: &'static str, inputs: usize, run: fn(&Call<'_>) -> Result<Tensor>) -> Op {
    Op::new(name, inputs, Run::One(run))
}

const fn many(name: &'static str, inputs: usize, run: fn(&Call<'_>) -> Result<Vec<Tensor>>) -> Op {
    Op::new(name, inputs, Run::Many(run))
}

/// A size, a step or a count from a model. The limit keeps the product of two far from overflow.
pub fn size(value: i64) -> Result<usize> {
    ensure!((0..=i32::MAX.into()).contains(&value), Argument, "{value} is out of range for a size");
    Ok(value as usize)
}

fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().copied().map(size).collect()
}

/// A product of sizes. Where it overflows, no tensor can have it.
fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// Refuses to build an absurd table on the host.
fn table_size(sizes: &[usize]) -> Result<usize> {
    let fits = sizes.iter().chain(&[product(sizes)]).all(|&size| size <= 1 << 24);
    ensure!(fits, Shape, "a table of {sizes:?} is too large");
    Ok(product(sizes))
}

/// An axis of a tensor of this rank, where a negative one counts from the end.
fn axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), Axis, "axis {axis} is out of range for {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

/// Distinct axes, or all of them if none are given.
fn axes(given: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    let Some(given) = given else { return Ok((0..rank).collect()) };
    let mut axes = Vec::new();
    for &given in given {
        let axis = axis(given, rank)?;
        ensure!(!axes.contains(&axis), Axis, "axis {given} is repeated");
        axes.push(axis);
    }
    Ok(axes)
}

fn dims<const N: usize>(x: &Tensor) -> Result<[usize; N]> {
    x.shape().try_into().or_else(|_| bail!(Shape, "{:?} must have {N} axes", x.shape()))
}

/// The batch, the channels and the other axes.
fn image_dims(x: &Tensor) -> Result<(usize, usize, &[usize])> {
    let [batch, channels, rest @ ..] = x.shape() else {
        bail!(Shape, "{:?} is not [batch, channels, ..]", x.shape())
    };
    Ok((*batch, *channels, rest))
}

pub fn joined<const N: usize>(parts: [&[usize]; N]) -> Vec<usize> {
    parts.concat()
}

/// `x` with axes of size 1 around it, so that its first is `axis` of `rank`.
pub fn along(x: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    x.reshape(joined([x.shape(), &vec![1; rank.saturating_sub(axis + x.rank())]]))
}

/// The i64 positions from 0 to `count`, placed like `x`.
fn positions(count: usize, x: &Tensor) -> Result<Tensor> {
    Tensor::arange(count, (x, DType::I64))
}

/// `x` in f32 if it is of a half type.
pub fn widened(x: &Tensor) -> Result<Tensor> {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.to(DType::F32) } else { Ok(x.clone()) }
}

/// `x`, plus `bias` if there is one.
fn plus(x: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    bias.map_or(Ok(x.clone()), |bias| x + bias)
}
