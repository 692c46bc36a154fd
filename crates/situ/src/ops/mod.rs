//! The ops. Each checks its arguments, and is then a primitive of the core or a few other ops.

mod attention;
mod binary;
mod checks;
mod conv;
mod deconv;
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
pub use binary::ClampBound;
pub(crate) use checks::check_eps;
pub use conv::ConvOptions;
pub use loss::{LossOptions, Reduction};
pub use norm::BatchNormOptions;
pub use operators::Operand;
pub use pad::PadMode;
pub use pool::PoolOptions;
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
