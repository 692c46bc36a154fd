//! Recurrent layers.

use situ_core::ensure;

use super::linear::bound;
use super::param::unformatted;
use super::{Dropout, Module, Param};
use crate::ops::{Cell, Recurrence, Sequences};
use crate::{IntoOptions, Place, Result, RnnOptions, Tensor, Visitor, VisitorMut, shape};

/// The weights of all the layers and directions, under PyTorch's names.
#[derive(Clone, Debug)]
struct Stack {
    recurrence: Recurrence,
    weights: Vec<(String, Param)>,
    dropout: Dropout,
}

impl Stack {
    fn new(
        op: &str,
        recurrence: Recurrence,
        sizes: [usize; 2],
        options: impl IntoOptions,
    ) -> Result<Stack> {
        let ([inputs, hidden], options) = (sizes, unformatted(options)?);
        ensure!(hidden > 0, Argument, "{op}: the hidden size must be at least 1");
        let draw = |(_, shape): (String, Vec<usize>)| {
            shape::check(op, &shape)?;
            Param::uniform(shape, bound(hidden), &options)
        };
        let weights = recurrence.weights(inputs, hidden).into_iter().map(draw);
        Stack::of(recurrence, weights.collect::<Result<_>>()?)
    }

    fn of(recurrence: Recurrence, weights: Vec<Param>) -> Result<Stack> {
        let [inputs, hidden] =
            recurrence.sizes(&Vec::from_iter(weights.iter().map(|weight| &**weight)))?;
        let names = recurrence.weights(inputs, hidden).into_iter().map(|(name, _)| name);
        Ok(Stack { recurrence, weights: names.zip(weights).collect(), dropout: Dropout::new(0.0)? })
    }

    #[track_caller]
    fn run(&self, given: Sequences<'_>) -> Result<(Tensor, Vec<Tensor>)> {
        let weights = Vec::from_iter(self.weights.iter().map(|(_, weight)| &**weight));
        self.recurrence.run(given, &weights, &|x| self.dropout.forward(x))
    }
}

impl Place for Stack {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.weights.iter().for_each(|(name, weight)| visitor.member(name, weight));
        visitor.member("dropout", &self.dropout);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.weights.iter_mut().for_each(|(name, weight)| visitor.member(name, weight));
        visitor.member("dropout", &mut self.dropout);
    }
}

macro_rules! layers {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Place)]
        pub struct $name {
            #[place(flatten)]
            stack: Stack,
        }

        impl $name {
            /// A net whose values are uniform in `±1 / sqrt(hidden)`.
            pub fn new(
                inputs: usize,
                hidden: usize,
                arrangement: impl Into<RnnOptions>,
                options: impl IntoOptions,
            ) -> Result<$name> {
                let recurrence = Recurrence::new(stringify!($op), Cell::$name, arrangement.into())?;
                let stack = Stack::new(stringify!($name), recurrence, [inputs, hidden], options)?;
                Ok($name { stack })
            }

            #[doc = concat!("A net of these weights, in the order that [`Tensor::", stringify!($op), "`] takes.")]
            pub fn from_weights(
                weights: Vec<Param>,
                arrangement: impl Into<RnnOptions>,
            ) -> Result<$name> {
                let recurrence = Recurrence::new(stringify!($op), Cell::$name, arrangement.into())?;
                Ok($name { stack: Stack::of(recurrence, weights)? })
            }

            /// In training, drops the outputs of each layer but the last with this probability.
            pub fn dropout(self, probability: f64) -> Result<$name> {
                Ok($name { stack: Stack { dropout: Dropout::new(probability)?, ..self.stack } })
            }
        }

        /// It starts from a state of zeros, and gives the output alone.
        impl Module for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                Ok(self.run(x, None, None)?.0)
            }
        }
    )*};
}
layers! {
    /// A long short-term memory. See [`Tensor::lstm`].
    ///
    /// ```
    /// # use situ::{nn::Lstm, prelude::*};
    /// let lstm = Lstm::new(5, 8, (), ())?;
    /// let (_, (h, c)) = lstm.run(&Tensor::ones([10, 3, 5], ())?, None, None)?;
    /// let (next, _) = lstm.run(&Tensor::ones([1, 3, 5], ())?, Some((&h, &c)), None)?;
    /// assert_eq!(next.shape(), [1, 3, 8]);
    /// assert_eq!(lstm.parameters()[0].0, "weight_ih_l0");
    /// # Ok::<(), Error>(())
    /// ```
    Lstm = lstm;
    /// Gated recurrent units. See [`Tensor::gru`].
    ///
    /// ```
    /// # use situ::{nn::Gru, prelude::*};
    /// let (x, lengths) = (Tensor::ones([10, 2, 5], ())?, Tensor::new([10, 4])?);
    /// let (y, h) = Gru::new(5, 8, (), ())?.run(&x, None, Some(&lengths))?;
    /// assert_eq!(y.i((3, 1))?.to_vec::<f32>()?, h.i((0, 1))?.to_vec::<f32>()?);
    /// # Ok::<(), Error>(())
    /// ```
    Gru = gru;
}

impl Lstm {
    /// The output and the final hidden and cell states, perhaps from a given state, and for
    /// sequences of different `lengths`.
    #[track_caller]
    pub fn run(
        &self,
        x: &Tensor,
        state: Option<(&Tensor, &Tensor)>,
        lengths: Option<&Tensor>,
    ) -> Result<(Tensor, (Tensor, Tensor))> {
        let state = state.map_or(Vec::new(), |(hidden, cell)| vec![hidden, cell]);
        let (y, state) = self.stack.run(Sequences { input: x, state: &state, lengths })?;
        Ok((y, (state[0].clone(), state[1].clone())))
    }
}

impl Gru {
    /// The output and the final state, perhaps from a given one, and for sequences of different
    /// `lengths`.
    #[track_caller]
    pub fn run(
        &self,
        x: &Tensor,
        state: Option<&Tensor>,
        lengths: Option<&Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let (y, state) =
            self.stack.run(Sequences { input: x, state: state.as_slice(), lengths })?;
        Ok((y, state[0].clone()))
    }
}
