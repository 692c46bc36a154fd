//! The ops. Each checks its arguments, and is then a primitive of the core or a few other ops.

mod attention;
mod binary;
mod conv;
mod einsum;
mod indexing;
mod join;
mod loss;
mod matmul;
mod norm;
mod operators;
mod pad;
mod pool;
mod promotion;
mod reduce;
mod resize;
mod sort;
mod statistics;
mod unary;
mod views;

pub use attention::AttentionOptions;
pub use binary::Bound;
pub use conv::ConvOptions;
pub use loss::{LossOptions, Reduction};
pub use norm::BatchNormOptions;
pub(crate) use norm::check_eps;
pub use operators::Operand;
pub use pad::Padding;
pub use pool::PoolOptions;
pub use resize::Interpolation;
pub use statistics::VarOptions;

/// Gives an options struct its `new`, lets `()` stand for its defaults, and adds setters.
macro_rules! builder {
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

        impl From<()> for $type {
            fn from((): ()) -> $type {
                $type::default()
            }
        }
    };
}
pub(crate) use builder;
