//! The ops. Each checks its arguments, and is then a primitive of the core or a few other ops.

mod activation;
mod adaptive;
mod arrange;
mod attention;
mod binary;
mod bits;
mod byte_products;
mod checks;
mod complex;
mod contract;
mod conv;
mod counts;
mod ctc;
mod deconv;
mod distance;
mod einsum;
mod fancy;
mod filters;
mod frames;
mod indexing;
mod join;
mod loss;
mod margins;
mod matmul;
mod norm;
mod operators;
mod order_statistics;
mod pad;
mod pair_losses;
mod patches;
mod pool;
mod promotion;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod scatter_reduce;
mod search;
mod series;
mod sort;
mod special;
mod statistics;
mod take;
mod unary;
mod unique;
mod views;
mod volumes;

pub use attention::AttentionOptions;
pub use binary::ClampBound;
pub(crate) use checks::check_eps;
pub use conv::ConvOptions;
pub use loss::{LossOptions, Reduction};
pub use norm::BatchNormOptions;
pub use operators::Operand;
pub use order_statistics::QuantileMode;
pub use pad::PadMode;
pub use pool::PoolOptions;
pub(crate) use promotion::promote;
pub use promotion::result_type;
pub use recurrent::RnnOptions;
pub(crate) use recurrent::{Cell, Recurrence, Sequences};
pub use resize::Interpolation;
pub use sampling::{GridMode, GridOptions, GridPadding};
pub use scatter_reduce::ScatterReduce;
pub use special::CloseOptions;
pub use statistics::VarOptions;
pub use unique::Unique;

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
