//! The ops. Each checks its arguments, and is then a primitive of the core or a few other ops.

mod activation;
mod arrange;
mod attention;
mod binary;
mod bits;
mod checks;
mod complex;
mod contract;
mod conv;
mod ctc;
mod deconv;
mod distance;
mod einsum;
mod fancy;
mod frames;
mod indexing;
mod join;
mod loss;
mod matmul;
mod norm;
mod operators;
mod order_statistics;
mod pad;
mod patches;
mod pool;
mod promotion;
mod reduce;
mod resize;
mod sampling;
mod scatter_reduce;
mod search;
mod sort;
mod special;
mod statistics;
mod unary;
mod views;
mod volumes;

pub use attention::AttentionOptions;
pub use binary::ClampBound;
pub(crate) use checks::check_eps;
pub use conv::ConvOptions;
pub use loss::{LossOptions, Reduction};
pub use norm::BatchNormOptions;
pub use operators::Operand;
pub use pad::PadMode;
pub use pool::PoolOptions;
pub(crate) use promotion::promote;
pub use resize::Interpolation;
pub use statistics::VarOptions;

/// Gives an options struct its `new` and its setters. With `or ()`, that stands for its defaults.
macro_rules! builder {
    ($type:ident or () $setters:tt) => {
        builder!($type $setters);

        impl From<()> for $type {
            fn from((): ()) -> $type {
                $type::default()
            }
        }
    };
    ($type:ident { $($(#[$doc:meta])* $field:ident($argument:ty) = |$value:ident| $stored:expr;)* }) => {
        impl $type {
            /// The defaults.
            pub fn new() -> $type {
                $type::default()
            }

            $(
                $(#[$doc])*
                pub fn $field(mut self, $value: $argument) -> $type {
                    self.$field = $stored;
                    self
                }
            )*
        }
    };
}
pub(crate) use builder;
