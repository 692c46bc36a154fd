//! Recurrent nets. ONNX's have peepholes, clipping and any activations, unlike Situ's own.

use situ::{DType, Result, Tensor};

use super::{dims, index, plus, table_size};
use crate::run::Call;

/// Directions of a net that go together. Every tensor of a step is `[directions, batch, ..]`.
struct Pass<'a> {
    call: &'a Call<'a>,
    hidden: usize,
    /// `[directions, hidden, gates * hidden]`, and its bias unless that came with the input's.
    weight: Tensor,
    bias: Option<Tensor>,
    peepholes: Option<Tensor>,
    activations: &'a [Activation<'a>],
}

/// The next state, from the input's share of the gates and the state so far.
type Step = fn(&Pass<'_>, &Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

pub fn rnn(c: &Call<'_>) -> Result<Vec<Tensor>> {
    run(c, &["Tanh"], 1, |pass, x, state| {
        Ok(vec![pass.activate(0, x + pass.project(&state[0], 0, 1))?])
    })
}

pub fn gru(c: &Call<'_>) -> Result<Vec<Tensor>> {
    run(c, &["Sigmoid", "Tanh"], 1, |pass, x, state| {
        let h = &state[0];
        let is_linear = pass.call.flag("linear_before_reset");
        let recalled = pass.project(h, 0, if is_linear { 3 } else { 2 })?;
        let gate = |i| pass.activate(0, pass.gates(x, i, 1)? + pass.gates(&recalled, i, 1));
        let recalled = match is_linear {
            true => (gate(1)? * pass.gates(&recalled, 2, 1))?,
            false => pass.project(&(gate(1)? * h)?, 2, 1)?,
        };
        let new = pass.activate(1, pass.gates(x, 2, 1)? + recalled)?;
        Ok(vec![((gate(0)? * (h - &new))? + new)?])
    })
}

pub fn lstm(c: &Call<'_>) -> Result<Vec<Tensor>> {
    run(c, &["Sigmoid", "Tanh", "Tanh"], 2, |pass, x, state| {
        let sums = (x + pass.project(&state[0], 0, 4))?;
        // The gates are in the order input, output, forget, cell.
        let gate = |index, cell: &Tensor| {
            let peephole = |all: &Tensor| pass.gates(all, index, 1)? * cell;
            let seen = pass.peepholes.as_ref().map(peephole).transpose()?;
            pass.activate(0, plus(pass.gates(&sums, index, 1)?, seen.as_ref()))
        };
        let input = gate(0, &state[1])?;
        let forget =
            if pass.call.flag("input_forget") { 1.0 - &input } else { gate(2, &state[1]) }?;
        let cell = ((forget * &state[1])? + (input * pass.activate(1, pass.gates(&sums, 3, 1))))?;
        Ok(vec![(gate(1, &cell)? * pass.activations[2].apply(&cell))?, cell])
    })
}

impl Pass<'_> {
    fn gates(&self, x: &Tensor, first: usize, count: usize) -> Result<Tensor> {
        x.narrow(-1, first * self.hidden, count * self.hidden)
    }

    /// The hidden state's share of some gates.
    fn project(&self, h: &Tensor, first: usize, count: usize) -> Result<Tensor> {
        let bias = self.bias.as_ref().map(|bias| self.gates(bias, first, count)).transpose()?;
        plus(h.matmul(&self.gates(&self.weight, first, count)?)?, bias.as_ref())
    }

    fn activate(&self, index: usize, x: Result<Tensor>) -> Result<Tensor> {
        let x = self.call.float("clip").map_or(x.clone(), |limit| x?.clamp(-limit, limit))?;
        self.activations[index].apply(&x)
    }
}

/// `states` is how many tensors a state has.
fn run(c: &Call<'_>, defaults: &[&str], states: usize, step: Step) -> Result<Vec<Tensor>> {
    let time_first = |x: &Tensor| x.transpose(0, usize::from(c.flag("layout")));
    let (x, mode) = (time_first(c.x()?)?, c.text_or("direction", "forward"));
    let ([steps, batch, _], [directions, rows, hidden]) = (dims(&x)?, dims(c.input(2)?)?);
    ensure!(
        directions == 1 + usize::from(mode == "bidirectional"),
        Shape,
        "its weights are not {mode}"
    );
    let activations = activations(c, &defaults.repeat(directions))?;
    let lengths = c.optional(4).map(|lengths| lengths.to(DType::I64)).transpose()?;

    let (each, first) = (defaults.len(), &activations[..defaults.len()]);
    let together = if activations.chunks(each).all(|own| own == first) { directions } else { 1 };
    let in_order = |x: &Tensor, direction: usize| match &lengths {
        _ if direction == 0 && mode != "reverse" => Ok(x.clone()),
        Some(lengths) => index::reversed(x, lengths),
        None => x.flip(0),
    };

    let (mut outputs, mut finals) = (Vec::new(), vec![Vec::new(); states]);
    for first in (0..directions).step_by(together) {
        let own = |x: &Tensor| x.narrow(0, first, together);
        let row = |index| c.optional(index).map(|x| own(x)?.unsqueeze(1)).transpose();
        let (early, bias) = match row(3)?.map(|x| [0, rows].map(|at| x.narrow(2, at, rows))) {
            None => (None, None),
            // There the reset gate scales the state's bias too.
            Some([a, b]) if c.flag("linear_before_reset") => (Some(a?), Some(b?)),
            Some([a, b]) => (Some((a? + b)?), None),
        };
        let (weight, activations) = (own(c.input(2)?)?.t()?, &activations[first * each..]);
        let pass = Pass { call: c, hidden, weight, bias, peepholes: row(7)?, activations };
        let ways = (first..first + together).map(|direction| in_order(&x, direction));
        let ways = Tensor::stack(ways.collect::<Result<Vec<_>>>()?, 0)?.flatten(1, 2)?;
        let inputs = plus(ways.matmul(&own(c.input(1)?)?.t()?)?, early.as_ref())?;
        let initial = |part| match c.optional(5 + part) {
            Some(given) => own(&time_first(given)?),
            None => Tensor::zeros([together, batch, hidden], &inputs),
        };
        let mut state: Vec<Tensor> = (0..states).map(initial).collect::<Result<_>>()?;
        let mut history = vec![Tensor::zeros([0, batch, hidden], &inputs)?];
        for time in 0..table_size(&[steps])? {
            let mut next = step(&pass, &inputs.narrow(1, time * batch, batch)?, &state)?;
            let mut output = next[0].clone();
            if let Some(lengths) = &lengths {
                let is_running = lengths.gt(time as i64)?.unsqueeze(1)?;
                output = is_running.where_cond(output, 0.0)?;
                next = next
                    .iter()
                    .zip(state)
                    .map(|(new, old)| is_running.where_cond(new, old))
                    .collect::<Result<_>>()?;
            }
            history.push(output);
            state = next;
        }
        let history = Tensor::cat(history, 0)?.reshape([steps, together, batch, hidden])?;
        for way in 0..together {
            outputs.push(in_order(&history.i((.., way))?, first + way)?);
        }
        for (list, part) in finals.iter_mut().zip(state) {
            // As in ONNX Runtime, an empty sequence ends with zeros.
            list.push(match &lengths {
                Some(lengths) => lengths.gt(0)?.unsqueeze(1)?.where_cond(part, 0.0)?,
                None => part,
            });
        }
    }
    let y = Tensor::stack(outputs, 1)?;
    let y = if c.flag("layout") { y.movedim(2, 0) } else { Ok(y) };
    [y].into_iter().chain(finals.iter().map(|list| time_first(&Tensor::cat(list, 0)?))).collect()
}

#[derive(PartialEq)]
struct Activation<'a> {
    name: &'a str,
    alpha: f64,
    beta: f64,
}

/// The activations that have an alpha or a beta take them from the lists in turn.
fn activations<'a>(c: &'a Call<'_>, defaults: &[&'a str]) -> Result<Vec<Activation<'a>>> {
    let given: Vec<&str> = c.texts("activations").iter().map(String::as_str).collect();
    let Some(names) = if given.is_empty() { defaults } else { &given }.get(..defaults.len()) else {
        bail!(Format, "it needs {} activations", defaults.len())
    };
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| c.floats(name).unwrap_or_default().iter().copied());
    let activation = |&name: &&'a str| {
        let (alpha, beta) = match name {
            "Affine" => (Some(1.0), Some(0.0)),
            "ScaledTanh" => (Some(1.0), Some(1.0)),
            "HardSigmoid" => (Some(0.2), Some(0.5)),
            "LeakyRelu" => (Some(0.01), None),
            "ThresholdedRelu" | "Elu" => (Some(1.0), None),
            _ => (None, None),
        };
        let alpha = alpha.map_or(0.0, |default| alphas.next().unwrap_or(default));
        Activation {
            name,
            alpha,
            beta: beta.map_or(0.0, |default| betas.next().unwrap_or(default)),
        }
    };
    Ok(names.iter().map(activation).collect())
}

impl Activation<'_> {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let Activation { name, alpha, beta } = *self;
        match name {
            "Relu" => x.relu(),
            "Sigmoid" => x.sigmoid(),
            "Affine" => (x * alpha)? + beta,
            "LeakyRelu" => x.leaky_relu(alpha),
            "ThresholdedRelu" => x.ge(alpha)?.where_cond(x, 0.0),
            "ScaledTanh" => (x * beta)?.tanh()? * alpha,
            "HardSigmoid" => ((x * alpha)? + beta)?.clamp(0.0, 1.0),
            "Elu" => x.elu(alpha),
            "Softsign" => x.softsign(),
            "Softplus" => x.softplus(),
            _ => x.tanh(),
        }
    }
}
