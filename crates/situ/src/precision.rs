//! Mixed precision.

use situ_core::DType;

/// The dtype that an operand of `op` is converted to, if it is.
pub(crate) fn dtype_for(_op: &str, _dtype: DType) -> Option<DType> {
    None
}
